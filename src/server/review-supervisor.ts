// Takes one review through its turns, and knows at each moment which of its rules has the thread.
import type { Binding } from '../admission/binding.js';
import { StoppedError, type RuleCall, type Supervisor } from '../admission/supervisor.js';
import { SMALL_BODY_BYTES } from './limits.js';
import { SLICE_MILLISECONDS, type Job, type Turn, type Turns } from './turns.js';

/** A review has waited for the thread for so long that its rules would run out of time. */
export class OverloadedError extends Error {}

/** How often a rule may go on after a lookup once its review is over. That lets it tidy up, but not retry for ever. */
const MAX_LATE_RESUMPTIONS = 100;

/** What all reviews of a server share. */
export interface Thread {
  turns: Turns;
  /** The calls that have returned a promise which has not settled yet. */
  suspended: Set<SupervisedCall>;
}

interface ReviewTurn extends Turn {
  /**
   * Set if the turn resumes a rule after a lookup. Such a turn is never cancelled, since other reviews may share the
   * result.
   */
  readonly isResumption: boolean;
  /** The rule that has the thread. */
  call: SupervisedCall | undefined;
}

/** The call of a rule that has the thread now, if it is in a turn. */
export function runningCall({ turns }: Thread): SupervisedCall | undefined {
  return (turns.current as ReviewTurn | undefined)?.call;
}

let reviewCount = 0;

export class ReviewSupervisor implements Supervisor, Job {
  readonly order = reviewCount++;
  tenant: string | undefined;

  /** The functions that were stopped. They count as failed when the review is run again. */
  #stopped: Set<unknown> | undefined;
  #task: { restart: () => void; reject: (error: Error) => void } | undefined;
  #attempt = 0;
  #patience: number;
  #waitingTurns = 0;
  #waitingSince = 0;
  #isOver = false;
  #lateResumptions = 0;

  /** `patience` is how many milliseconds it may spend waiting for turns. */
  constructor(
    readonly thread: Thread,
    readonly bytes: number,
    patience: number,
  ) {
    this.#patience = patience;
  }

  /**
   * Does `work` in a turn. If a rule is stopped, its promises never settle, so `work` is then done anew. Rejects with
   * an `OverloadedError` if its patience runs out.
   */
  run<T>(work: () => T | Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const restart = (): void => {
        const attempt = ++this.#attempt;
        this.nextTurn()
          .then(work)
          .then((result) => attempt === this.#attempt && resolve(result), reject);
      };
      this.#task = { restart, reject };
      restart();
    });
  }

  /** Call it when the review is answered. No rule starts after that. */
  finish(): void {
    this.#isOver = true;
    this.#task = undefined;
    this.#cancelStarts();
  }

  /** Runs the review again, after the watchdog has stopped one of its rules. */
  recoverFrom(call: SupervisedCall): void {
    call.end();
    (this.#stopped ??= new Set()).add(call.ruleFunction);
    this.#cancelStarts();
    this.#task?.restart();
  }

  onDelay(now: number): void {
    if (now - this.#waitingSince > this.#patience) this.#task?.reject(new OverloadedError());
  }

  mustWait(): boolean {
    const { turns } = this.thread;
    // Start no rule in a turn in which another is suspended, so that a loop after an `await` is blamed on the right
    // one.
    if (turns.current?.job !== this || runningCall(this.thread)) return true;
    return performance.now() - turns.startedAt > SLICE_MILLISECONDS;
  }

  nextTurn(): Promise<void> {
    return new Promise((resolve) => {
      if (!this.#isOver) this.#request(resolve, undefined);
    });
  }

  begin(binding: Binding, ruleFunction: unknown): RuleCall {
    if (this.#stopped?.has(ruleFunction)) throw new StoppedError(this.bytes > SMALL_BODY_BYTES);
    const call = new SupervisedCall(this, binding.handler, ruleFunction);
    const turn = this.thread.turns.current as ReviewTurn | undefined;
    if (turn?.job === this) turn.call = call;
    return call;
  }

  /** Calls `settle` in a turn of this call: the present one if the call still has it, as after a cached lookup. */
  resume(call: SupervisedCall, settle: () => void): void {
    if (runningCall(this.thread) === call) settle();
    else if (!this.#isOver || this.#lateResumptions++ < MAX_LATE_RESUMPTIONS) this.#request(settle, call);
  }

  #request(settle: () => void, call: SupervisedCall | undefined): void {
    if (this.#waitingTurns++ === 0) this.#waitingSince = performance.now();
    const start = (): void => {
      if (--this.#waitingTurns === 0) this.#patience -= this.thread.turns.startedAt - this.#waitingSince;
      settle();
    };
    const turn: ReviewTurn = { job: this, start, call, isResumption: call !== undefined };
    this.thread.turns.request(turn);
  }

  #cancelStarts(): void {
    if (this.#waitingTurns === 0) return;
    this.thread.turns.cancel((turn) => {
      const isUnwanted = turn.job === this && !(turn as ReviewTurn).isResumption;
      if (isUnwanted) this.#waitingTurns--;
      return isUnwanted;
    });
  }
}

export class SupervisedCall implements RuleCall {
  #isSuspended = false;

  constructor(
    readonly supervisor: ReviewSupervisor,
    readonly handler: string,
    readonly ruleFunction: unknown,
  ) {}

  suspend(): void {
    this.#isSuspended = true;
    this.supervisor.thread.suspended.add(this);
  }

  resumeAfter<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve) => {
      const resume = (): void => this.supervisor.resume(this, () => resolve(work));
      work.then(resume, resume);
    });
  }

  end(): void {
    const { turns, suspended } = this.supervisor.thread;
    if (this.#isSuspended) suspended.delete(this);
    const turn = turns.current as ReviewTurn | undefined;
    if (turn?.call === this) turn.call = undefined;
  }
}
