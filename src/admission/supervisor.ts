// What the engine asks of a server that shares one thread among many reviews. Commands run without a supervisor.
import type { Binding } from './binding.js';

/** Decides when a review's rules may use the thread, and knows which of them is running. */
export interface Supervisor {
  /**
   * Whether the review must wait for `nextTurn` before more work. The two are separate, since even an `await` that
   * does not wait would slow every rule.
   */
  mustWait(): boolean;
  nextTurn(): Promise<void>;
  /** Announces a call of a rule's function. Throws a `StoppedError` if that was already stopped in this review. */
  begin(binding: Binding, ruleFunction: unknown): RuleCall;
}

/** One call of a rule's function, from its start until its findings have been read. */
export interface RuleCall {
  /** Says that the function returned a promise. */
  suspend(): void;
  /** Settles as `work` does, but at a moment when the function may use the thread and can be stopped. */
  resumeAfter<T>(work: Promise<T>): Promise<T>;
  end(): void;
}

/** A rule's function was stopped, because it kept the thread to itself. */
export class StoppedError extends Error {
  /** `isObjectLarge` means that the object may be to blame, and not the handler. */
  constructor(readonly isObjectLarge: boolean) {
    super('it was stopped after computing for over half a second without a pause');
  }
}

/** A rule's function called `process.exit`. */
export class ExitError extends Error {
  constructor() {
    super('it called process.exit');
  }
}

/**
 * The running call of each rule with side effects, by its context. Such a rule does I/O outside its context, and
 * `resumeInTurn` needs the call to bring it back into a turn.
 */
export const callsWithSideEffects = new WeakMap<object, RuleCall>();

/** Settles as `work` does, but in a turn of the review, as a lookup through the context would. */
export function resumeInTurn<T>(context: object, work: Promise<T>): Promise<T> {
  return callsWithSideEffects.get(context)?.resumeAfter(work) ?? work;
}
