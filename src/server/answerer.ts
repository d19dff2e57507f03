// Makes the answer to a request's body. Whatever the API server can send gets a verdict.
import type { Deadline } from '../admission/deadline.js';
import type { Decision } from '../admission/decision.js';
import { framesOf } from '../admission/findings.js';
import { matchesNamespaceSelector, matchesObjectSelector, whyScopeSkips } from '../admission/match.js';
import type { Phase } from '../admission/binding.js';
import type { Group, Webhook } from '../admission/groups.js';
import type { Registry } from '../admission/registry.js';
import { answerReview } from '../admission/answer.js';
import { parseReview, TooDeepReviewError, UnreadableReviewError, type Review } from '../admission/review.js';
import { decideUnjudged, type Entry, type Obstacle } from '../admission/unjudged.js';
import { MAX_DEPTH } from '../base/json.js';
import type { Log } from '../contract/context.js';
import type { AdmissionRequest } from '../kube/request.js';
import { countValues } from './count-values.js';
import { HttpError } from './http.js';
import { busy, type Body } from './intake.js';
import { MAX_VALUES, SMALL_BODY_BYTES } from './limits.js';
import type { ServerMetrics } from './metrics.js';
import { Outline, watchGaps } from './outline.js';
import { answerProbe, PROBE_GROUP, type SelfReport } from './probe.js';
import { logDecision } from './review-log.js';
import type { ServedRules } from './served-rules.js';
import { OverloadedError, ReviewSupervisor, type Thread } from './review-supervisor.js';
import { LIGHT_BYTES } from './turns.js';

/** Observers for those who embed the server. They cannot change a verdict, and their errors are only logged. */
export interface Hooks {
  beforeReview?(request: AdmissionRequest, phase: Phase): unknown;
  afterReview?(request: AdmissionRequest, phase: Phase, decision: Decision): unknown;
}

export interface AnswererOptions {
  currentRules: () => ServedRules;
  thread: Thread;
  onLargeReview: () => void;
  /** Whether the rules hold users' own code or policies. */
  mayLoop: () => boolean;
  maxBodyBytes: number;
  hooks: Hooks;
  selfReport?: SelfReport;
  metrics: ServerMetrics;
  log: Log;
}

/** One call of the API server. Its times are by `performance.now`. */
export interface Exchange extends Entry {
  deadline: Deadline;
  started: number;
  /** When to stop waiting for the thread. */
  giveUpAt: number;
  /** Whether it has the server to itself. */
  isAlone: boolean;
}

/** A parsed review. With an obstacle, its objects are only outlined, or absent. */
interface Reading {
  review: Review;
  obstacle?: Obstacle;
  isOutline?: boolean;
}

const OVERLOAD: Obstacle = { type: 'load', message: 'usher is busy with large or slow reviews; try again' };

export class Answerer {
  readonly #options: AnswererOptions;

  constructor(options: AnswererOptions) {
    this.#options = options;
  }

  /** Rejects with an `HttpError` or an `UnreadableReviewError` if the body is no review. */
  async answer(body: Body, exchange: Exchange): Promise<string> {
    if (body.type === 'start') return this.#answerUnjudged(readStart(body.bytes, body.refusal), OVERLOAD, exchange);
    const { thread, maxBodyBytes, onLargeReview } = this.#options;
    const bytes = body.type === 'oversized' ? maxBodyBytes : body.bytes.length;
    if (bytes > SMALL_BODY_BYTES) onLargeReview();
    const supervisor = new ReviewSupervisor(thread, bytes, exchange.giveUpAt - performance.now());
    // A lone, light review of built-ins needs no turns: nobody waits behind it, and it has nothing to stop.
    const takesTurns = !exchange.isAlone || bytes > LIGHT_BYTES || this.#options.mayLoop();
    if (takesTurns) exchange.deadline.supervisor = supervisor;
    let reading: Reading | undefined;
    try {
      reading = bytes <= LIGHT_BYTES ? this.#read(body) : await supervisor.run(() => this.#read(body));
      const { review, obstacle } = reading;
      supervisor.tenant = review.request.namespace || review.request.userInfo.username;
      if (exchange.group === PROBE_GROUP) return await answerProbe(review, this.#options.selfReport);
      if (!obstacle) return await this.#judge(review, takesTurns ? supervisor : undefined, exchange);
      const decision = reading.isOutline ? await this.#judgeDeletion(review, supervisor, exchange) : undefined;
      return decision ? this.#conclude(review, decision, exchange) : this.#answerUnjudged(review, obstacle, exchange);
    } catch (error) {
      if (!(error instanceof OverloadedError)) throw error;
      const review =
        reading?.review ?? (body.type === 'oversized' ? readHead(body.outline, busy()) : readStart(body.bytes, busy()));
      return this.#answerUnjudged(review, OVERLOAD, exchange);
    } finally {
      supervisor.finish();
    }
  }

  #read(body: Exclude<Body, { type: 'start' }>): Reading {
    if (body.type === 'oversized') {
      return readOutline(body.outline, 413, `is larger than ${this.#options.maxBodyBytes} bytes`);
    }
    const outlineOf = (): Outline => new Outline(body.bytes.length).write(body.bytes);
    if (body.type === 'dense') return readOutline(outlineOf(), 400, `holds more than ${MAX_VALUES} values`);
    try {
      return { review: parseReview(body.bytes.toString()) };
    } catch (error) {
      if (!(error instanceof TooDeepReviewError)) throw error;
      return readOutline(outlineOf(), 400, `is nested deeper than ${MAX_DEPTH} levels`);
    }
  }

  async #judge(review: Review, supervisor: ReviewSupervisor | undefined, exchange: Exchange): Promise<string> {
    const { hooks, currentRules } = this.#options;
    const { request } = review;
    const { phase, group, deadline } = exchange;
    if (hooks.beforeReview) void this.#observe(() => hooks.beforeReview?.(request, phase));
    const { reviewer } = currentRules();
    const decide = (): Promise<Decision> => reviewer[phase](request, { deadline, group });
    const decision = await (supervisor ? supervisor.run(decide) : decide());
    const answer = this.#conclude(review, decision, exchange);
    // The hook comes last, so that nothing it does to the decision reaches the answer, the log or the metrics.
    if (hooks.afterReview) void this.#observe(() => hooks.afterReview?.(request, phase, decision));
    return answer;
  }

  /**
   * Judges a deletion by the outline of its object, so that what was stored can always be removed. Gives `undefined`
   * for any other operation, and if a rule looked at a part that the outline lacks.
   */
  async #judgeDeletion(
    review: Review,
    supervisor: ReviewSupervisor,
    exchange: Exchange,
  ): Promise<Decision | undefined> {
    if (review.request.operation !== 'DELETE') return undefined;
    const { phase, group, deadline } = exchange;
    const { reviewer } = this.#options.currentRules();
    let hasSeenGap = false;
    const decision = await supervisor.run(() => {
      const request = watchGaps(review.request, () => (hasSeenGap = true));
      return reviewer[phase](request, { deadline, group });
    });
    return hasSeenGap ? undefined : decision;
  }

  #answerUnjudged(review: Review, obstacle: Obstacle, exchange: Exchange): string {
    const decision = decideUnjudged(this.#options.currentRules().inForce, exchange, review.request, obstacle);
    if (decision.runs.length > 0) this.#options.metrics.recordUnjudged(obstacle.type);
    return this.#conclude(review, decision, exchange);
  }

  /** Logs and counts a decision, and gives its answer. */
  #conclude(review: Review, decision: Decision, { phase, started }: Exchange): string {
    const { currentRules, metrics, log } = this.#options;
    const answer = answerReview(review, decision, () => countEntries(currentRules().registry, phase, review.request));
    const milliseconds = performance.now() - started;
    logDecision(log, phase, review.request, decision, milliseconds);
    metrics.recordReview(phase, decision, milliseconds / 1000);
    return answer;
  }

  async #observe(hook: () => unknown): Promise<void> {
    try {
      await hook();
    } catch (error) {
      this.#options.log.error({ stack: framesOf(error) }, 'a hook failed');
    }
  }
}

/** Reads a review that is past a limit. `status` is the answer if it is no review, and `excess` says which limit. */
function readOutline(outline: Outline, status: number, excess: string): Reading {
  const obstacle: Obstacle = { type: 'size', message: `the review of this object ${excess}; make the object smaller` };
  const refusal = new HttpError(status, `the body ${excess}`);
  const whole = outline.whole();
  if (!whole || countValues(whole, MAX_VALUES) > MAX_VALUES) return { review: readHead(outline, refusal), obstacle };
  return { review: parseOr(whole.toString(), refusal), obstacle, isOutline: true };
}

/** Reads who asks for what from the first bytes of a body. */
function readStart(bytes: Buffer, refusal: HttpError): Review {
  const start = bytes.subarray(0, SMALL_BODY_BYTES);
  return readHead(new Outline(start.length).write(start), refusal);
}

function readHead(outline: Outline, refusal: HttpError): Review {
  return parseOr(outline.head(), refusal);
}

function parseOr(text: string, refusal: HttpError): Review {
  try {
    return parseReview(text);
  } catch (error) {
    throw error instanceof UnreadableReviewError ? refusal : error;
  }
}

/** How many webhook entries the API server may call for a request, as far as can be told in this phase. */
function countEntries({ groups, preview }: Registry, phase: Phase, request: AdmissionRequest): number {
  const isInScope = ({ bindings, settings }: Webhook): boolean =>
    matchesNamespaceSelector(settings.namespaceSelector, request) !== false &&
    bindings.some((scope) => !whyScopeSkips({ ...scope, finalizerUpdates: true }, request));
  // Test an entry's object selector only if both it and this call validate. Before that, a mutator may change the
  // labels.
  const maySelect = (group: Group): boolean =>
    phase === 'mutate' || group.phase === 'mutate' || matchesObjectSelector(group.settings.objectSelector, request);
  return [...groups.filter(maySelect), ...(preview ? [preview] : [])].filter(isInScope).length;
}
