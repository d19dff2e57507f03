// Runs the top-level code of a file that imports Pepr. That code reaches no cluster: its calls wait for a server.
import { setImmediate, setTimeout } from 'node:timers/promises';
import { storesMentionedIn } from './runtime/index.js';
import { runIn, type Link, type Load, type Role } from './scope.js';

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

/**
 * Runs a copy of the file until it has made its module, if it makes one. A copy that has a role is left waiting at its
 * first call to the cluster, and may then have no module yet.
 */
export async function runTopLevel(file: Compiled, link: Link): Promise<{ load: Load; exports: Exports }> {
  const isModule = makesModule(file);
  const stores = storesMentionedIn(file.code);
  const load: Load = { isModule, stores, link, held: [], assumed: [], capabilities: [], modules: [], warnings: [] };
  let exports: Exports | undefined;
  const evaluating = runIn({ link, load }, () => file.evaluate(processOf(link.role))).then((all) => (exports = all));

  const started = performance.now();
  await Promise.race([evaluating, setImmediate()]);
  for (;;) {
    const milliseconds = performance.now() - started;
    const hasModule = load.modules.length > 0;
    // Code after the module may wait for a server at the top level, and then never ends in a command.
    const isWaiting = load.held.length > 0 || milliseconds > PATIENCE_MILLISECONDS;
    const isDone = exports ? hasModule || !isModule : hasModule && isWaiting;
    if (isDone || (link.role && load.held.length > 0)) return { load, exports: exports ?? {} };
    unblock(load, milliseconds);
    const pause = setTimeout(POLL_MILLISECONDS);
    await (exports ? pause : Promise.race([evaluating, pause]));
  }
}

/**
 * Lets code go on that waits for a write, as one does that applies its CRDs first. A read cannot be assumed: a made-up
 * "not found" could have the module overwrite what exists. So it is an error, with the stack of the call.
 */
function unblock(load: Load, milliseconds: number): void {
  for (const { assume } of load.held) if (assume) load.assumed.push(assume());
  load.held = load.held.filter(({ assume }) => !assume);
  if (load.held.length > 0 && milliseconds > PATIENCE_MILLISECONDS) throw earlyCallIn(load);
  if (milliseconds > MAX_LOAD_MILLISECONDS) {
    const lack = load.isModule ? 'has not called "new PeprModule"' : 'has not ended';
    throw new Error(`its top-level code ${lack} after ${MAX_LOAD_MILLISECONDS / 1000} s; see what it awaits`);
  }
}

/** The error for a load that cannot go on without the answer to its first call. */
export function earlyCallIn({ held }: Load): Error {
  return Object.assign(held[0]!.origin, { message: EARLY_READ });
}

/** The `process` that a copy sees. Its `PEPR_WATCH_MODE` is that of Pepr's Deployment for the role. */
function processOf(role: Role | undefined): NodeJS.Process {
  if (!role) return process;
  const env = withFields(process.env, { PEPR_WATCH_MODE: String(role === 'watcher') });
  // The copy for dry runs may give up because a write was not made. That must not end the server.
  return withFields(process, role === 'dry runs' ? { env, exit: () => {} } : { env });
}

function withFields<T extends object>(original: T, fields: object): T {
  return new Proxy(original, {
    get: (_, key): unknown => Reflect.get(Object.hasOwn(fields, key) ? fields : original, key),
    set: (_, key, value) => Reflect.set(original, key, value),
  });
}
