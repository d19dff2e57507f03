/** How many values are held before they are recorded, if no scrape comes first. */
const MAX_HELD = 256;

/**
 * Collects values by their labels, and hands them on in batches. prom-client checks and hashes the labels at each call,
 * which takes a twentieth of a review's time when it is done for each review.
 */
export class Observations<Labels> {
  readonly #record: (labels: Labels, values: number[]) => void;
  readonly #series = new Map<string, { labels: Labels; values: number[] }>();
  #held = 0;

  constructor(record: (labels: Labels, values: number[]) => void) {
    this.#record = record;
  }

  /** `key` must be the same exactly when the labels are. */
  add(key: string, labels: Labels, value: number): void {
    const series = this.#series.get(key);
    if (series) series.values.push(value);
    else this.#series.set(key, { labels, values: [value] });
    if (++this.#held >= MAX_HELD) this.flush();
  }

  flush(): void {
    for (const { labels, values } of this.#series.values()) this.#record(labels, values);
    this.#series.clear();
    this.#held = 0;
  }
}
