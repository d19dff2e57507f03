import { setImmediate } from 'node:timers/promises';

/** Work that runs once for all who ask while it is under way. */
export class SharedCall<T> {
  /** The run that is under way, if any. */
  running: Promise<T> | undefined;

  constructor(private readonly work: () => Promise<T>) {}

  /** Joins the run under way, or starts one. */
  run(): Promise<T> {
    // Start outside the caller's turn. The watchdog drops the promise jobs of a review that loops, and all would hang.
    this.running ??= setImmediate()
      .then(this.work)
      .finally(() => {
        this.running = undefined;
      });
    return this.running;
  }
}
