import { X509Certificate } from 'node:crypto';
import { collectDefaultMetrics, Counter, Gauge, Registry as MetricRegistry } from 'prom-client';
import type { Decision, Run } from '../admission/decision.js';
import { expiryOf } from '../admission/exceptions.js';
import type { Metric } from '../contract/metric.js';
import { PHASES, type Phase } from '../admission/binding.js';
import type { Obstacle } from '../admission/unjudged.js';
import { InputError, messageOf } from '../base/errors.js';
import { BatchHistogram } from './batch-histogram.js';
import { Observations } from './observations.js';
import type { ServedRules } from './served-rules.js';

type RunLabels = Record<'handler' | 'phase' | 'decision', string>;

const BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 8, 15, 30];

/**
 * What `/metrics` serves. Every label takes its values from the configuration or a fixed list, never from a request.
 */
export class ServerMetrics {
  /** The server's own metrics. They go on counting when the rules are replaced. */
  readonly #own = new MetricRegistry();
  readonly contentType = this.#own.contentType;
  #rules: ServedRules;

  readonly #requests = this.#counter('usher_requests_total', 'Requests by HTTP status.', 'route', 'code');
  readonly #reviews = this.#counter('usher_reviews_total', 'Reviews by verdict.', 'route', 'decision');
  readonly #reviewSeconds = this.#histogram('usher_review_duration_seconds', 'From request to answer.', 'route');
  readonly #decisions = this.#counter(
    'usher_handler_decisions_total',
    'Runs by outcome.',
    'handler',
    'phase',
    'decision',
  );
  readonly #failures = this.#counter(
    'usher_handler_failures_total',
    'Throws, failed lookups and missed deadlines.',
    'handler',
  );
  readonly #handlerSeconds = this.#histogram('usher_handler_duration_seconds', 'Time per run.', 'handler', 'phase');
  readonly #excused = this.#counter(
    'usher_exception_uses_total',
    'Runs that an exception excused.',
    'handler',
    'exception',
  );
  readonly #certificateExpiry = this.#gauge(
    'usher_certificate_expiry_timestamp_seconds',
    'End of the served certificate.',
  );
  readonly #strayRejections = this.#counter('usher_stray_rejections_total', 'Promise rejections that nothing handled.');
  readonly #strayExceptions = this.#counter('usher_stray_exceptions_total', 'Thrown errors that nothing caught.');
  readonly #stops = this.#counter('usher_handler_stops_total', 'Runs that were stopped as loops.', 'handler');
  readonly #unjudged = this.#counter('usher_unjudged_reviews_total', 'Reviews that no rule was run on.', 'reason');
  readonly #modes = this.#gauge('usher_handler_mode', '1 for the mode that a handler is in.', 'handler', 'mode');
  readonly #exceptionExpiry = this.#gauge(
    'usher_exception_expiry_timestamp_seconds',
    'When an exception ends.',
    'handler',
    'exception',
  );

  readonly #reviewTimes = new Observations<{ route: Phase; decision: string }>((labels, times) => {
    const { route } = labels;
    this.#requests.inc({ route, code: 200 }, times.length);
    this.#reviews.inc(labels, times.length);
    this.#reviewSeconds.observeAll({ route }, times);
  });
  readonly #runTimes = new Observations<RunLabels>((labels, times) => {
    const { handler, phase } = labels;
    this.#decisions.inc(labels, times.length);
    this.#handlerSeconds.observeAll({ handler, phase }, times);
  });

  constructor(rules: ServedRules) {
    this.#rules = rules;
    collectDefaultMetrics({ register: this.#own });
    // Counters start at 0, because Prometheus sees no increase in a series that first appears at 1.
    for (const route of PHASES) {
      for (const decision of ['allowed', 'denied', 'failed']) this.#reviews.inc({ route, decision }, 0);
    }
    for (const reason of ['size', 'load']) this.#unjudged.inc({ reason }, 0);
    this.follow(rules);
  }

  /** Reports on these rules from now on. Throws, and changes nothing, if one of their metrics cannot be served. */
  follow(rules: ServedRules): void {
    this.#together(rules.metrics());
    this.#rules = rules;
    const { handlers, exceptions } = rules.registry;
    for (const { handler } of handlers) {
      this.#failures.inc({ handler: handler.name }, 0);
      this.#stops.inc({ handler: handler.name }, 0);
    }

    // Exceptions are labelled by their position, which means something else in another configuration.
    this.#excused.reset();
    this.#exceptionExpiry.reset();
    for (const [index, exception] of exceptions.entries()) {
      const labels = { handler: exception.handler, exception: index };
      this.#excused.inc(labels, 0);
      if (exception.expires) this.#exceptionExpiry.set(labels, expiryOf(exception) / 1000);
    }
  }

  render(): Promise<string> {
    this.#reviewTimes.flush();
    this.#runTimes.flush();
    this.#modes.reset();
    for (const { handler, mode } of this.#rules.inForce.handlers) this.#modes.set({ handler: handler.name, mode }, 1);
    return this.#together(this.#rules.metrics()).metrics();
  }

  recordReview(route: Phase, { allowed, reports, runs }: Decision, seconds: number): void {
    const denied = reports.some(({ effect, cause }) => effect === 'deny' && cause !== 'failure');
    const whyNotAllowed = denied ? 'denied' : 'failed';
    const decision = allowed ? 'allowed' : whyNotAllowed;
    this.#reviewTimes.add(`${route} ${decision}`, { route, decision }, seconds);
    this.#timeRuns(runs);
    for (const run of runs) this.#countTrouble(run);
  }

  recordRefusal(route: Phase, code: number): void {
    this.#requests.inc({ route, code });
  }

  recordStrayRejection(): void {
    this.#strayRejections.inc();
  }

  recordStrayException(): void {
    this.#strayExceptions.inc();
  }

  recordStop(handler: string): void {
    this.#stops.inc({ handler });
  }

  recordUnjudged(reason: Obstacle['type']): void {
    this.#unjudged.inc({ reason });
  }

  recordCertificate(certificate: string): void {
    this.#certificateExpiry.set(Date.parse(new X509Certificate(certificate).validTo) / 1000);
  }

  /** A handler's rules follow each other and mostly end alike, so they share one key. Each new key must be hashed. */
  #timeRuns(runs: Run[]): void {
    let labels: RunLabels | undefined;
    let key = '';
    for (const { handler, phase, outcome, seconds } of runs) {
      if (labels?.handler !== handler || labels.phase !== phase || labels.decision !== outcome) {
        labels = { handler, phase, decision: outcome };
        key = `${handler} ${phase} ${outcome}`;
      }
      this.#runTimes.add(key, labels, seconds);
    }
  }

  /** Counts a run's failure, and its uses of exceptions. */
  #countTrouble({ handler, outcome, reports }: Run): void {
    if (outcome === 'failed') this.#failures.inc({ handler });
    if (reports.length === 0) return;
    const excused = reports.filter(({ effect }) => effect === 'excuse');
    for (const used of new Set(excused.map(({ exception }) => exception))) {
      const exception = used ? this.#rules.registry.exceptions.indexOf(used) : 'allowExisting';
      // An exception is not found if the rules were replaced while this review was under way.
      if (exception !== -1) this.#excused.inc({ handler, exception });
    }
  }

  /** A registry with the server's own metrics and a snapshot of the others. */
  #together(others: Metric[]): MetricRegistry {
    const all = MetricRegistry.merge([this.#own]);
    for (const metric of others) {
      const { name, help, labels: labelNames = [] } = metric.info;
      try {
        const settings = { name, help, labelNames, registers: [all] };
        const snapshot = metric.type === 'counter' ? new Counter(settings) : new Gauge(settings);
        // prom-client starts a gauge without labels at 0, which would pass for a measurement.
        if (metric.type === 'gauge' && labelNames.length === 0) snapshot.remove();
        for (const { labels, value } of metric.series()) snapshot.inc(labels, value);
      } catch (error) {
        throw new InputError(`a handler's metric ${name} cannot be served: ${messageOf(error)}`);
      }
    }
    return all;
  }

  #counter(name: string, help: string, ...labelNames: string[]): Counter {
    return new Counter({ name, help, labelNames, registers: [this.#own] });
  }

  #gauge(name: string, help: string, ...labelNames: string[]): Gauge {
    return new Gauge({ name, help, labelNames, registers: [this.#own] });
  }

  #histogram(name: string, help: string, ...labelNames: string[]): BatchHistogram {
    return new BatchHistogram(name, help, labelNames, BUCKETS, this.#own);
  }
}
