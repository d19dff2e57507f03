import { setImmediate } from 'node:timers/promises';
import { backoff } from './backoff.js';

/** What came of one visit to a key. */
export type VisitResult = 'done' | 'failed' | { againInMilliseconds: number };

const LONGEST_BACKOFF_MILLISECONDS = 300_000;
/** The longest delay that a timer can have. With a longer one, Node runs it at once. */
export const LONGEST_TIMER_MILLISECONDS = 2 ** 31 - 1;

/** Visits keys in the order given. A key that is added many times while it waits is visited once. */
export class KeyedQueue {
  readonly #waiting = new Set<string>();
  /** The keys being visited, and whether each was added again meanwhile. */
  readonly #active = new Map<string, boolean>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #failures = new Map<string, number>();
  #workers = 0;

  constructor(
    private readonly visit: (key: string) => Promise<VisitResult>,
    private readonly concurrency: number,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener('abort', () => {
      for (const timer of this.#timers.values()) clearTimeout(timer);
      this.#waiting.clear();
    });
  }

  get depth(): number {
    return this.#waiting.size;
  }

  add(key: string): void {
    if (this.signal.aborted) return;
    if (this.#active.has(key)) {
      this.#active.set(key, true);
      return;
    }
    this.#waiting.add(key);
    if (this.#workers < this.concurrency) void this.#work();
  }

  /** Takes the result of a visit that was made outside the queue, and visits the key again if that asks for it. */
  followUp(key: string, result: VisitResult): void {
    if (result !== 'done') this.#addLater(key, this.#delayAfter(key, result));
  }

  #addLater(key: string, delay: number | undefined): void {
    if (delay === undefined || this.signal.aborted) return;
    clearTimeout(this.#timers.get(key));
    const timer = setTimeout(() => this.add(key), Math.min(delay, LONGEST_TIMER_MILLISECONDS));
    this.#timers.set(key, timer);
  }

  async #work(): Promise<void> {
    this.#workers++;
    await setImmediate();
    while (this.#waiting.size > 0) {
      const [key = ''] = this.#waiting;
      this.#waiting.delete(key);
      clearTimeout(this.#timers.get(key));
      this.#timers.delete(key);

      this.#active.set(key, false);
      const delay = this.#delayAfter(key, await this.visit(key));
      const wasAdded = this.#active.get(key);
      this.#active.delete(key);
      if (wasAdded) this.add(key);
      else this.#addLater(key, delay);
      // Yield to the event loop. Visits served from memory never do, and would hold up reviews and the Lease.
      await setImmediate();
    }
    this.#workers--;
  }

  #delayAfter(key: string, visit: VisitResult): number | undefined {
    if (visit !== 'failed') {
      this.#failures.delete(key);
      return visit === 'done' ? undefined : visit.againInMilliseconds;
    }
    const failures = (this.#failures.get(key) ?? 0) + 1;
    this.#failures.set(key, failures);
    return backoff(failures, LONGEST_BACKOFF_MILLISECONDS);
  }
}
