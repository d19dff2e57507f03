interface Entry<Value> {
  value: Value;
  expires: number;
  size: number;
}

/** Holds each value for a limited time. When the sizes add up to more than its capacity, the oldest values go. */
export class ExpiringMap<Value> {
  readonly #entries = new Map<string, Entry<Value>>();
  readonly #capacity: number;
  #size = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  get(key: string): Value | undefined {
    const entry = this.#entries.get(key);
    if (!entry || performance.now() < entry.expires) return entry?.value;
    this.delete(key);
    return undefined;
  }

  set(key: string, value: Value, seconds: number, size: number = 1): void {
    this.delete(key);
    this.#entries.set(key, { value, expires: performance.now() + seconds * 1000, size });
    this.#size += size;
    // A Map keeps the order of insertion, so its first key is the oldest.
    for (const oldest of this.#entries.keys()) {
      if (this.#size <= this.#capacity) break;
      this.delete(oldest);
    }
  }

  delete(key: string): void {
    this.#size -= this.#entries.get(key)?.size ?? 0;
    this.#entries.delete(key);
  }
}
