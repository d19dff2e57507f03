// Pepr's `metricsCollector`, through which a module adds metrics of its own. Their names start with `pepr_`.
import { Metric } from '../contract/metric.js';

type Labels = Record<string, string>;

class Tally extends Metric {
  constructor(
    readonly type: 'gauge' | 'counter',
    name: string,
    help: string,
    labels: string[] = [],
  ) {
    super({ name, help: help || name, labels });
    if (labels.length === 0) this.add({}, 0);
  }

  add(labels: Labels, amount: number): void {
    this.change(labels, (value) => value + amount);
  }
}

/** The metrics that modules have added. The server reads this list at each scrape, so it may grow at any time. */
export const moduleMetrics: Tally[] = [];

const find = (name: string): Tally | undefined => moduleMetrics.find(({ info }) => info.name === `pepr_${name}`);

function declare(type: Tally['type'], name: string, help: string, labels: string[] = []): void {
  // One bad name would fail the scrape of all metrics.
  const isUsable = /^[\w:]+$/.test(name) && labels.every((label) => /^[A-Za-z_]\w*$/.test(label));
  if (!isUsable) throw new Error(`the metric ${name} or a label of it is not usable; use letters, digits and _`);
  if (!find(name)) moduleMetrics.push(new Tally(type, `pepr_${name}`, help, labels));
}

/** Counts in one of the metrics that Pepr declares itself. It appears once a module uses it. */
function count(type: Tally['type'], name: string, help: string, labels: Labels = {}, amount: number = 1): void {
  declare(type, name, help, Object.keys(labels));
  find(name)!.add(labels, amount);
}

function textOf(metric: Tally): string {
  const { name, help } = metric.info;
  const lines = metric.series().map(({ labels, value }) => {
    const pairs = Object.entries(labels).map(([label, text]) => `${label}=${JSON.stringify(String(text))}`);
    return `${name}${pairs.length > 0 ? `{${pairs.join()}}` : ''} ${value}\n`;
  });
  return `# HELP ${name} ${help}\n# TYPE ${name} ${metric.type}\n${lines.join('')}`;
}

export const metricsCollector = {
  addCounter: (name: string, help: string): void => declare('counter', name, help),
  addGauge: (name: string, help: string, labelNames?: string[]): void => declare('gauge', name, help, labelNames),
  /** A summary has its sum and its count, and no quantiles. */
  addSummary: (name: string, help: string): void => {
    declare('counter', `${name}_sum`, help);
    declare('counter', `${name}_count`, help);
  },
  incCounter: (name: string): void => find(name)?.add({}, 1),
  incGauge: (name: string, labels: Labels = {}, amount: number = 1): void => find(name)?.add(labels, amount),
  observeEnd: (startTime: number, name: string = 'mutate'): void => {
    find(`${name}_sum`)?.add({}, performance.now() - startTime);
    find(`${name}_count`)?.add({}, 1);
  },
  error: (): void => count('counter', 'errors', 'Errors that a module has counted.'),
  alert: (): void => count('counter', 'alerts', 'Alerts that a module has counted.'),
  incCacheMiss: (window: string): void => count('gauge', 'cache_miss', 'Missed watch events.', { window }),
  initCacheMissWindow: (window: string): void => count('gauge', 'cache_miss', 'Missed watch events.', { window }, 0),
  incRetryCount: (failures: number): void =>
    count('gauge', 'resync_failure_count', 'Failed resyncs.', { count: String(failures) }),
  getMetrics: (): Promise<string> => Promise.resolve(moduleMetrics.map(textOf).join('\n')),
};
