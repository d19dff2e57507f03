// Tells a registry's own trouble from what a tenant can provoke. Only the first may pass under `failurePolicy: Ignore`.
import { FetchError, type FetchResponse } from '../../../src/sdk.js';

/** A registry that gives an answer within this time, or one of this size, is at work. */
const PROMPT_MILLISECONDS = 1000;
const LARGE_ANSWER_BYTES = 64 * 1024;

/** A registry or its token service answered with a status that usher cannot use. */
export class StatusError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Whether an error says that the registry is down or overloaded, and nothing about one image. */
export function isOutage(error: unknown): boolean {
  if (error instanceof StatusError) return error.status === 429 || error.status >= 500;
  return error instanceof FetchError && error.reason === 'failed';
}

/** Notices when one registry keeps all of usher's requests waiting. */
export class StallWatch {
  #pending = 0;
  /** Since when requests have been under way without a sign that the registry is at work. */
  #waitingSince = 0;
  /** When the last request ended, if it gave no such sign. */
  #lastSlowEnd = -Infinity;

  isStalledFor(milliseconds: number): boolean {
    return this.#pending > 0 && performance.now() - this.#waitingSince >= milliseconds;
  }

  /** Settles as `request` does. */
  async observe(request: Promise<FetchResponse>): Promise<FetchResponse> {
    const started = performance.now();
    // Slow requests that follow one another are one stall.
    if (this.#pending === 0 && started - this.#lastSlowEnd > PROMPT_MILLISECONDS) this.#waitingSince = started;
    this.#pending++;
    let isLarge = false;
    try {
      const response = await request;
      isLarge = response.bytes.length > LARGE_ANSWER_BYTES;
      return response;
    } catch (error) {
      isLarge = error instanceof FetchError && error.reason === 'too-large';
      throw error;
    } finally {
      this.#pending--;
      const ended = performance.now();
      const isAtWork = isLarge || ended - started < PROMPT_MILLISECONDS;
      if (isAtWork) this.#waitingSince = ended;
      this.#lastSlowEnd = isAtWork ? -Infinity : ended;
    }
  }
}
