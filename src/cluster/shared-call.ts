import { setImmediate } from 'node:timers/promises';

/** Work that runs once for all who ask while it is under way. */
export class SharedCall<T> {
  /** The run that is under way, if any. */
  running: Promise<T> | undefined;

  constructor(private readonly work: () => Promise<T>) {}

  /** Joins the run under way, or starts one. */
  run(): Promise<T> {
    // Start the work outside the caller's turn. If the watchdog stopped that turn, it would drop the work's promise
    // jobs, and every caller would hang.
    this.running ??= setImmediate()
      .then(this.work)
      .finally(() => {
        this.running = undefined;
      });
    return this.running;
  }
}
