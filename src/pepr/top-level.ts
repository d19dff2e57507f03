// Runs the top-level code of a file that imports Pepr. That code reaches no cluster: its calls wait for a server.
import { setImmediate, setTimeout } from 'node:timers/promises';
import { storesMentionedIn } from './runtime/index.js';
import { Link, runIn, type Load, type Role } from './scope.js';

const POLL_MILLISECONDS = 10;
/** After this long, code that has not ended is taken to be waiting for something that only a server brings. */
const PATIENCE_MILLISECONDS = 1000;
const MAX_LOAD_MILLISECONDS = 10_000;

const EARLY_READ =
  'this call reads before "new PeprModule", and loading reaches no cluster or network; make the module first';

export type Exports = Record<string, unknown>;

/** A compiled file. Each call of `evaluate` runs a new copy of it, with variables of its own. */
export interface Compiled {
  code: string;
  evaluate(this: void, itsProcess: NodeJS.Process): Promise<Exports>;
}

export function makesModule({ code }: Compiled): boolean {
  return /\b(new|extends) [\w.]*PeprModule/.test(code);
}

/** A copy of a file, as far as its top-level code has run. */
export interface Copy {
  load: Load;
  exports: Exports;
}

/**
 * Runs a copy of the file until it has made its module, if it makes one. A copy that needs an answer from the cluster
 * is left waiting, and then has no module yet. One that has a role is left at its first call, even if that is a write.
 */
export function runTopLevel(file: Compiled, link: Link): Promise<Copy> {
  return run(file, link, processOf(link.role), (load, milliseconds) => {
    if (link.role && load.held.length > 0) return true;
    assumeWrites(load);
    if (load.held.length === 0 || milliseconds <= PATIENCE_MILLISECONDS) return false;
    if (!load.isModule) throw earlyCallIn(load);
    return true;
  });
}

/**
 * Runs a copy as `pepr build` does where there is no cluster: each read that keeps it from making its module fails.
 * No server ever makes its writes, so it may do what it likes about a failure, except give up.
 */
export async function runAsBuild(file: Compiled): Promise<Copy> {
  let firstRead: Error | undefined;
  let hasGivenUp = false;
  const giveUp = (): void => void (hasGivenUp = firstRead !== undefined);
  function failLastRead(load: Load, milliseconds: number): boolean {
    assumeWrites(load);
    if (hasGivenUp) throw firstRead!;
    if (load.held.length === 0 || milliseconds <= PATIENCE_MILLISECONDS) return false;
    // The last call is the likeliest to be the one that the code awaits.
    const { origin, fail } = load.held.pop()!;
    firstRead ??= asEarlyRead(origin);
    fail?.();
    return false;
  }

  process.on('unhandledRejection', giveUp);
  try {
    return await run(file, new Link('build'), overriding(process, { exit: giveUp }), failLastRead);
  } catch (error) {
    throw firstRead ?? error;
  } finally {
    process.off('unhandledRejection', giveUp);
  }
}

/** `whileWaiting` is called until the code is done, and says whether to leave it as it is. */
async function run(
  file: Compiled,
  link: Link,
  itsProcess: NodeJS.Process,
  whileWaiting: (load: Load, milliseconds: number) => boolean,
): Promise<Copy> {
  const isModule = makesModule(file);
  const stores = storesMentionedIn(file.code);
  const load: Load = { isModule, stores, link, held: [], assumed: [], capabilities: [], modules: [], warnings: [] };
  let exports: Exports | undefined;
  const evaluating = runIn({ link, load }, () => file.evaluate(itsProcess)).then((all) => (exports = all));

  const started = performance.now();
  await Promise.race([evaluating, setImmediate()]);
  for (;;) {
    const milliseconds = performance.now() - started;
    const hasModule = load.modules.length > 0;
    // Code after the module may wait for a server at the top level, and then never ends in a command.
    const isWaiting = load.held.length > 0 || milliseconds > PATIENCE_MILLISECONDS;
    const isDone = exports ? hasModule || !isModule : hasModule && isWaiting;
    if (isDone || whileWaiting(load, milliseconds)) return { load, exports: exports ?? {} };
    if (milliseconds > MAX_LOAD_MILLISECONDS) {
      const lack = isModule ? 'has not called "new PeprModule"' : 'has not ended';
      throw new Error(`its top-level code ${lack} after ${MAX_LOAD_MILLISECONDS / 1000} s; see what it awaits`);
    }
    const pause = setTimeout(POLL_MILLISECONDS);
    await (exports ? pause : Promise.race([evaluating, pause]));
  }
}

/**
 * Lets code go on that waits for a write, as one does that applies its CRDs first. A read cannot be assumed: a made-up
 * "not found" could have the module overwrite what exists.
 */
function assumeWrites(load: Load): void {
  for (const { assume } of load.held) if (assume) load.assumed.push(assume());
  load.held = load.held.filter(({ assume }) => !assume);
}

/** The error for a load that cannot go on without the answer to its first call. It has the stack of that call. */
export function earlyCallIn({ held }: Load): Error {
  return asEarlyRead(held[0]!.origin);
}

const asEarlyRead = (origin: Error): Error => Object.assign(origin, { message: EARLY_READ });

/** The `process` that a copy sees. Its `PEPR_WATCH_MODE` is that of Pepr's Deployment for the role. */
function processOf(role: Role | undefined): NodeJS.Process {
  if (!role) return process;
  const env = overriding(process.env, { PEPR_WATCH_MODE: String(role === 'watcher') });
  // The copy for dry runs may give up because a write was not made. That must not end the server.
  return overriding(process, role === 'dry runs' ? { env, exit: () => {} } : { env });
}

/** A live view of `original`, in which `fields` take the place of its own. */
function overriding<T extends object>(original: T, fields: object): T {
  return new Proxy(original, {
    get: (_, key): unknown => Reflect.get(Object.hasOwn(fields, key) ? fields : original, key),
    set: (_, key, value) => Reflect.set(original, key, value),
  });
}
