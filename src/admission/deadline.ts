import type { Supervisor } from './supervisor.js';

/** A review ran out of time, or its caller went away. */
export class DeadlineError extends Error {}

/** One error serves every review that ends, since making one records a stack and nearly none is ever seen. */
const ENDED = new DeadlineError('the caller stopped waiting');

/** The time that one review may take. It starts no timer until something waits, since most reviews never do. */
export class Deadline {
  /** What shares the thread between this review and others. Only a server sets it. */
  supervisor: Supervisor | undefined;

  readonly #milliseconds: number;
  readonly #started = performance.now();
  #timer: NodeJS.Timeout | undefined;
  /** Why it is over, once it is. */
  #reason: DeadlineError | undefined;
  /** The controller of `signal`. It is made only if that is read, since making one costs more than most rules. */
  #controller: AbortController | undefined;
  /** The `reject` of each race that has no result yet. */
  readonly #races = new Set<(reason: DeadlineError) => void>();

  constructor(milliseconds: number) {
    this.#milliseconds = milliseconds;
  }

  /** Aborts when the time is up. Reading it starts the timer. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#reason) this.#controller.abort(this.#reason);
    else this.#startTimer();
    return this.#controller.signal;
  }

  /** When the time is up, by `performance.now`. */
  get dueAt(): number {
    return this.#started + this.#milliseconds;
  }

  /** Settles as `work` does, or rejects when the time is up. */
  race<T>(work: PromiseLike<T>): Promise<T> {
    if (this.#reason) return Promise.race([work, Promise.reject(this.#reason)]);
    // Start the timer only if the work outlasts the promise jobs that are queued now. A cached lookup never does.
    process.nextTick(() => {
      if (this.#races.size > 0) this.#startTimer();
    });
    return new Promise((resolve, reject) => {
      this.#races.add(reject);
      const onValue = (value: T): void => {
        this.#races.delete(reject);
        resolve(value);
      };
      const onError = (error: Error): void => {
        this.#races.delete(reject);
        reject(error);
      };
      Promise.resolve(work).then(onValue, onError);
    });
  }

  /** Stops the timer and whatever still waits. Call it when the review is answered or its caller is gone. */
  end(): void {
    clearTimeout(this.#timer);
    this.#abort(ENDED);
  }

  #startTimer(): void {
    if (this.#timer || this.#reason) return;
    const left = Math.max(0, this.dueAt - performance.now());
    this.#timer = setTimeout(() => this.#abort(new DeadlineError(`no answer within ${this.#milliseconds} ms`)), left);
  }

  #abort(reason: DeadlineError): void {
    if (this.#reason) return;
    this.#reason = reason;
    for (const reject of this.#races) reject(reason);
    this.#controller?.abort(reason);
  }
}
