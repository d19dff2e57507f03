import type { IncomingMessage } from 'node:http';

/** How much of all refused bodies is read at full speed in one round of the event loop. */
const BYTES_PER_ROUND = 4 * 1024 * 1024;

/**
 * Gives a function that reads the rest of a refused body and drops it. Node would read up to 2 MiB from each socket in
 * one round, so with hundreds of such bodies every other review would wait. Past a shared budget, each gets one chunk.
 */
export function bodyDropper(): (request: IncomingMessage) => void {
  let bytesInRound = 0;
  return (request) => {
    request.on('data', (chunk: Buffer) => {
      if (bytesInRound === 0) setImmediate(() => (bytesInRound = 0));
      bytesInRound += chunk.length;
      if (bytesInRound <= BYTES_PER_ROUND) return;
      request.pause();
      setImmediate(() => request.resume());
    });
    request.resume();
  };
}
