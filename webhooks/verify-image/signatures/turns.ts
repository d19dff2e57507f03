// Has all readings of attachments take turns on the thread. Otherwise each would take a step between any two steps of
// a review, and a flood of large attachments would hold up every write.
import { setImmediate, setTimeout } from 'node:timers/promises';

/** A step that took longer than this is followed by a rest of its own length, which leaves half the time to reviews. */
const SHORT_STEP_MILLISECONDS = 2;

interface Step {
  spent: number;
  run: () => void;
}

/** All instances of the handler share these, as they share the thread. */
const waiting = new Set<Step>();
let isRunning = false;

/** Runs `work` in a turn of its own. Whoever has `spent` the least goes first, so a flood delays no ordinary image. */
export function inTurn<T>(spent: number, work: () => T): Promise<T> {
  const turn = new Promise<void>((run) => waiting.add({ spent, run }));
  const result = turn.then(work);
  if (!isRunning) void giveTurns();
  return result;
}

async function giveTurns(): Promise<void> {
  isRunning = true;
  await setImmediate();
  while (waiting.size > 0) {
    const next = [...waiting].reduce((least, step) => (step.spent < least.spent ? step : least));
    waiting.delete(next);
    const started = performance.now();
    next.run();
    // The step's work was queued as a microtask just now, so it has run when this goes on.
    await Promise.resolve();
    const milliseconds = performance.now() - started;
    await (milliseconds > SHORT_STEP_MILLISECONDS ? setTimeout(milliseconds) : setImmediate());
  }
  isRunning = false;
}
