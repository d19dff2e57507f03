// Shares the thread among reviews. A turn is one stretch of one review's code, with all the promise jobs that it queues.
import { MessageChannel } from 'node:worker_threads';

/** How long turns may follow each other before the sockets are served. A review also gives up its turn after this. */
export const SLICE_MILLISECONDS = 20;

/** A review up to this size is light: it never waits for a rest to end, unless its tenant has been slow. */
export const LIGHT_BYTES = 16 * 1024;

/** After a slice, heavy reviews rest for this share of its length. In that time new connections get through. */
const REST_SHARE = 1 / 4;
const MAX_REST_MILLISECONDS = 100;

/**
 * While connections keep coming, heavy reviews rest in steps of this length, up to the limit below for each slice. Node
 * accepts one connection in each round of its event loop, so the last of many would wait for all the slices in between.
 */
const REST_STEP_MILLISECONDS = 5;
const MAX_REST_STEPS = 400;

/** A light review of a slow tenant rests for fewer steps, since it may well be an ordinary one. */
const MAX_LIGHT_REST_STEPS = 40;

/** A turn longer than this puts its tenant's reviews of that weight, light or heavy, behind all others for a while. */
const SLOW_TURN_MILLISECONDS = 50;
const PENALTY_MILLISECONDS = 5000;

const SETTLED = Promise.resolve();

/** A review, as far as the order of turns depends on it. */
export interface Job {
  /** Lower for a job that came earlier. */
  readonly order: number;
  readonly bytes: number;
  /** Whose review it is. It is unknown until the body is parsed. */
  readonly tenant: string | undefined;
  /** Called now and then while the job waits on a busy thread, so that it can give up. */
  onDelay(now: number): void;
}

export interface Turn {
  readonly job: Job;
  /** Lets the job go on. It must only settle a promise. */
  readonly start: () => void;
}

/**
 * The key under which a slow tenant is remembered. Its light and heavy reviews have a key each, so that a flood of
 * large objects does not hold up the small ones of the same namespace.
 */
function penaltyKeyOf({ tenant, bytes }: Job): string {
  return `${bytes > LIGHT_BYTES ? 'heavy' : 'light'} ${tenant}`;
}

/**
 * Runs each turn in a message of its own. Node empties the queue of promise jobs after each message, so during a turn
 * that queue holds the work of one review, and stopping the turn loses nothing of another's.
 */
export class Turns {
  /** The turn that has the thread. */
  current: Turn | undefined;
  /** When the current turn began, by `performance.now`. */
  startedAt = 0;
  /** How many turns have begun. */
  count = 0;

  readonly #channel = new MessageChannel();
  readonly #onSlowTurn: () => void;
  /** Until when the reviews of a slow tenant come last, by `penaltyKeyOf`. */
  readonly #penalties = new Map<string, number>();
  #waiting: Turn[] = [];
  #isWaking = false;
  #sliceUsed = 0;
  #restUntil = 0;
  #restSteps = 0;
  #hasNewConnection = false;
  #restTimer: NodeJS.Timeout | undefined;
  #afterStop: (() => void) | undefined;

  constructor(onSlowTurn: () => void) {
    this.#onSlowTurn = onSlowTurn;
    this.#channel.port1.on('message', () => this.#runNext()).unref();
  }

  request(turn: Turn): void {
    this.#waiting.push(turn);
    // Wake the queue only if no turn is running. The end of a turn starts the next by itself.
    if (!this.current) this.#wake();
  }

  /** Says that a connection was accepted or has finished its handshake, so more may be waiting. */
  noteConnection(): void {
    this.#hasNewConnection = true;
  }

  cancel(isUnwanted: (turn: Turn) => boolean): void {
    this.#waiting = this.#waiting.filter((turn) => !isUnwanted(turn));
  }

  /** Says that the current turn is about to be terminated. `recover` runs once the thread is free again. */
  abandon(recover: () => void): void {
    const { job } = this.current!;
    this.current = undefined;
    this.#isWaking = true;
    this.#afterStop = () => {
      this.#account(job);
      recover();
    };
    this.#channel.port2.postMessage(0);
  }

  close(): void {
    clearTimeout(this.#restTimer);
    this.#channel.port1.close();
  }

  #wake(): void {
    if (this.#isWaking) return;
    this.#isWaking = true;
    this.#channel.port2.postMessage(0);
  }

  #runNext(): void {
    this.#isWaking = false;
    const afterStop = this.#afterStop;
    if (afterStop) {
      this.#afterStop = undefined;
      return afterStop();
    }
    const now = performance.now();
    const turn = this.#takeNext(now);
    if (!turn) return;
    this.current = turn;
    this.startedAt = now;
    this.count++;
    turn.start();
    // End the turn in a tick that is queued from a promise job. Such a tick runs only once no promise job is left.
    void SETTLED.then(this.#queueEnd);
  }

  readonly #queueEnd = (): void => process.nextTick(this.#end);

  readonly #end = (): void => {
    const turn = this.current;
    if (!turn) return;
    this.current = undefined;
    this.#account(turn.job);
  };

  /** Takes the best turn that may run now. If all must rest, it arranges to be called again. */
  #takeNext(now: number): Turn | undefined {
    let best: Turn | undefined;
    for (const turn of this.#waiting) if (!best || this.#comesBefore(turn.job, best.job, now)) best = turn;
    if (!best) return undefined;
    const isHeavy = best.job.bytes > LIGHT_BYTES || this.#isPenalized(best.job, now);
    if (isHeavy && this.#hasNewConnection && now >= this.#restUntil) this.#yieldToConnections(best.job, now);
    if (isHeavy && now < this.#restUntil) {
      clearTimeout(this.#restTimer);
      // The immediate lets Node look for connections once more, even if the whole rest went into reading bodies.
      this.#restTimer = setTimeout(() => setImmediate(() => this.#wake()), this.#restUntil - now);
      return undefined;
    }
    this.#waiting.splice(this.#waiting.indexOf(best), 1);
    return best;
  }

  #yieldToConnections({ bytes }: Job, now: number): void {
    this.#hasNewConnection = false;
    if (this.#restSteps++ >= (bytes > LIGHT_BYTES ? MAX_REST_STEPS : MAX_LIGHT_REST_STEPS)) return;
    this.#restUntil = now + REST_STEP_MILLISECONDS;
  }

  /** Slow tenants come last. Otherwise the smaller review comes first, and then the earlier one. */
  #comesBefore(a: Job, b: Job, now: number): boolean {
    const isPenalized = this.#isPenalized(a, now);
    if (isPenalized !== this.#isPenalized(b, now)) return !isPenalized;
    return a.bytes === b.bytes ? a.order < b.order : a.bytes < b.bytes;
  }

  #isPenalized(job: Job, now: number): boolean {
    return this.#penalties.size > 0 && job.tenant !== undefined && now < (this.#penalties.get(penaltyKeyOf(job)) ?? 0);
  }

  /** Books the time of the turn that has just ended, and arranges for the next. */
  #account(job: Job): void {
    const now = performance.now();
    const took = now - this.startedAt;
    if (took > SLOW_TURN_MILLISECONDS) this.#penalize(job, now);
    this.#sliceUsed += took;
    if (this.#sliceUsed > SLICE_MILLISECONDS) this.#endSlice(now);
    // Serve the sockets before a heavy turn, so that the answers that are ready do not wait for it.
    else if (this.#waiting.some((turn) => turn.job.bytes > LIGHT_BYTES)) this.#wakeAfterSockets();
    else if (this.#waiting.length > 0) this.#wake();
    else this.#resetSlice();
  }

  #resetSlice(): void {
    this.#sliceUsed = 0;
    this.#restSteps = 0;
  }

  #penalize(job: Job, now: number): void {
    for (const [other, until] of this.#penalties) if (until < now) this.#penalties.delete(other);
    if (job.tenant !== undefined) this.#penalties.set(penaltyKeyOf(job), now + PENALTY_MILLISECONDS);
    this.#onSlowTurn();
  }

  #endSlice(now: number): void {
    const rest = Math.min(this.#sliceUsed * REST_SHARE, MAX_REST_MILLISECONDS);
    this.#restUntil = Math.max(this.#restUntil, now + rest);
    this.#resetSlice();
    for (const job of new Set(this.#waiting.map((turn) => turn.job))) job.onDelay(now);
    this.#wakeAfterSockets();
  }

  /** Node delivers up to a thousand messages in a row. An immediate in between lets it serve the sockets. */
  #wakeAfterSockets(): void {
    if (this.#isWaking) return;
    this.#isWaking = true;
    setImmediate(() => this.#channel.port2.postMessage(0));
  }
}
