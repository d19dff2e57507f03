import type { Metric, MetricValueWithName, Registry } from 'prom-client';
import { getOrCreate } from '../base/maps.js';

type Labels = Record<string, string>;

interface Series {
  labels: Labels;
  sum: number;
  /** How many values fell into each bucket. The last is for those above every bound. */
  counts: number[];
}

/**
 * A histogram for prom-client's registry that takes many values at once. prom-client's own looks up its labels and its
 * bucket for each value, which takes a twentieth of a review's time when there are twenty rules.
 */
export class BatchHistogram {
  readonly #bounds: number[];
  readonly #series = new Map<string, Series>();

  /** `bounds` are the buckets' upper bounds, in rising order. */
  constructor(
    readonly name: string,
    readonly help: string,
    readonly labelNames: string[],
    bounds: number[],
    registry: Registry,
  ) {
    this.#bounds = [...bounds, Infinity];
    // The registry needs only `name` and `get`, though its type asks for one of its own classes.
    registry.registerMetric(this as unknown as Metric);
  }

  observeAll(labels: Labels, values: number[]): void {
    const create = (): Series => ({ labels, sum: 0, counts: this.#bounds.map(() => 0) });
    const key = JSON.stringify(this.labelNames.map((name) => labels[name]));
    const series = getOrCreate(this.#series, key, create);
    for (const value of values) {
      const bucket = this.#bounds.findIndex((bound) => value <= bound);
      series.counts[bucket]!++;
      series.sum += value;
    }
  }

  /** Gives the samples. The registry calls it for each scrape. */
  get(): object {
    const { name, help } = this;
    const values: MetricValueWithName<string>[] = [];
    for (const { labels, sum, counts } of this.#series.values()) {
      let count = 0;
      for (const [bucket, bound] of this.#bounds.entries()) {
        count += counts[bucket]!;
        const le = bound === Infinity ? '+Inf' : bound;
        values.push({ metricName: `${name}_bucket`, labels: { le, ...labels }, value: count });
      }
      values.push({ metricName: `${name}_sum`, labels, value: sum });
      values.push({ metricName: `${name}_count`, labels, value: count });
    }
    return { name, help, type: 'histogram', values };
  }
}
