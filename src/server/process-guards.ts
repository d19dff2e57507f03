// Keeps a handler from ending the process, by an error that nothing catches or by `process.exit`.
import { syncBuiltinESMExports } from 'node:module';
import { framesOf } from '../admission/findings.js';
import type { Registry } from '../admission/registry.js';
import { ExitError } from '../admission/supervisor.js';
import type { Log } from '../contract/context.js';
import type { ServerMetrics } from './metrics.js';
import { runningCall, type Thread } from './review-supervisor.js';
import { currentFrames, suspectIn } from './suspects.js';

export interface GuardOptions {
  thread: Thread;
  currentRegistry: () => Registry;
  metrics: ServerMetrics;
  log: Log;
}

/** The servers of this process. `process.exit` is replaced while there is one. */
const guarded = new Set<GuardOptions>();
let realExit: typeof process.exit | undefined;

/** Ends the process, whoever is on the stack. */
export function exitProcess(code: number): never {
  return (realExit ?? process.exit).call(process, code);
}

/** Installs the guards, and gives a function that removes them. */
export function guardProcess(options: GuardOptions): () => void {
  const { metrics, log } = options;
  // Only the stack frames are logged, since a message may quote the object that a handler was looking at.
  const onRejection = (error: unknown): void => {
    metrics.recordStrayRejection();
    log.error({ stack: framesOf(error) }, 'a promise was rejected and nothing handled it');
  };
  const onException = (error: unknown, origin: NodeJS.UncaughtExceptionOrigin): void => {
    // A rejection gets here only if the program's main module failed, which must end the process. `onRejection` gets
    // the rest.
    if (origin === 'unhandledRejection') {
      console.error(error);
      exitProcess(1);
    }
    metrics.recordStrayException();
    // Do not log a failure of standard output, since logging it would raise the same error again.
    if (error !== outputError) log.error({ stack: framesOf(error) }, 'an error was thrown and nothing caught it');
  };
  let outputError: unknown;
  const onOutputError = (error: unknown): void => {
    outputError = error;
  };

  process.on('unhandledRejection', onRejection).on('uncaughtException', onException);
  process.stdout.prependListener('error', onOutputError);
  guarded.add(options);
  replaceExit();
  return () => {
    process.off('unhandledRejection', onRejection).off('uncaughtException', onException);
    process.stdout.off('error', onOutputError);
    guarded.delete(options);
    if (guarded.size === 0) restoreExit();
  };
}

function guardedExit(...args: Parameters<typeof process.exit>): never {
  const frames = currentFrames(guardedExit);
  for (const { thread, currentRegistry, log } of guarded) {
    const { handler } = runningCall(thread) ?? suspectIn(frames, currentRegistry(), thread) ?? {};
    if (handler === undefined) continue;
    log.error({ handler }, 'a handler called process.exit, which throws instead');
    throw new ExitError();
  }
  return realExit!.apply(process, args);
}

function replaceExit(): void {
  if (realExit) return;
  // eslint-disable-next-line @typescript-eslint/unbound-method -- It is called with `process` as its receiver.
  realExit = process.exit;
  process.exit = guardedExit;
  // Update the ES exports of `node:process`, so that `import { exit }` gets the guard too.
  syncBuiltinESMExports();
}

function restoreExit(): void {
  // If the host has wrapped the guard in a function of its own, the guard stays and passes every call on.
  if (!realExit || process.exit !== guardedExit) return;
  process.exit = realExit;
  realExit = undefined;
  syncBuiltinESMExports();
}
