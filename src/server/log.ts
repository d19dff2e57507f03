import { pino } from 'pino';
import { printableJson } from '../base/text.js';
import type { Log } from '../contract/context.js';

/** How much of the log may wait for a slow reader. Past that, lines are dropped, so that reviews never wait for it. */
const MAX_BUFFERED_BYTES = 4 * 1024 * 1024;

/** Makes a log that writes JSON lines to standard output. */
export function createLog(level: string): Log & { level: string } {
  // Write to standard output directly. At exit, pino's own destination waits for ever on a reader that has stopped.
  const write = (line: string): void => {
    if (process.stdout.writableLength < MAX_BUFFERED_BYTES) process.stdout.write(printableJson(line));
  };
  return pino(
    {
      level,
      base: undefined,
      timestamp: isoTimestamps(),
      formatters: { level: (label) => ({ level: label }) },
    },
    { write },
  );
}

/** Gives what pino's `isoTime` gives, but formats the date only once a second, since that is slow. */
function isoTimestamps(): () => string {
  let secondStartedAt: number | undefined;
  let upToSecond = '';
  return () => {
    const now = Date.now();
    const milliseconds = now % 1000;
    if (secondStartedAt !== now - milliseconds) {
      secondStartedAt = now - milliseconds;
      upToSecond = new Date(secondStartedAt).toISOString().replace('.000Z', '');
    }
    return `,"time":"${upToSecond}.${String(milliseconds).padStart(3, '0')}Z"`;
  };
}
