// Runs the top-level code of a file that imports Pepr. That code reaches no cluster: its calls wait for a server.
import { setImmediate, setTimeout } from 'node:timers/promises';
import type { Handler } from '../contract/handler.js';
import { Capability } from './capability.js';
import type { PeprModule } from './module.js';
import { storesMentionedIn } from './runtime/index.js';
import { Link, runIn, type Load } from './scope.js';

const POLL_MILLISECONDS = 10;
/** After this long, code that has not ended is taken to be waiting for something that only a server brings. */
const PATIENCE_MILLISECONDS = 1000;
const MAX_LOAD_MILLISECONDS = 10_000;

const READS_ROLE = /\.PEPR_WATCH_MODE\b|\["PEPR_WATCH_MODE"\]|\bisWatchMode\(/;

const EARLY_READ =
  'this call reads before "new PeprModule", and loading reaches no cluster or network; make the module first';
const ROLE_UNKNOWN =
  'the module reads PEPR_WATCH_MODE, which is not set, since each replica has both roles; ' +
  'to run the code of both, set PEPR_MODE to dev in pepr.env';

type Exports = Record<string, unknown>;

/**
 * Calls `evaluate`, which runs `code`, and waits until that has made its module, if it makes one. Gives the module's
 * handlers, and the file's exports without what the module runs.
 */
export async function loadPepr(
  code: string,
  evaluate: () => Promise<Exports>,
): Promise<{ handlers: Handler[]; exports: Exports }> {
  const isModule = /\b(new|extends) [\w.]*PeprModule/.test(code);
  const stores = storesMentionedIn(code);
  const load: Load = { isModule, stores, link: new Link(), held: [], assumed: [], modules: [], warnings: [] };
  let exports: Exports | undefined;
  const evaluating = runIn({ link: load.link, load }, evaluate).then((all) => (exports = all));

  const started = performance.now();
  await Promise.race([evaluating, setImmediate()]);
  for (;;) {
    const milliseconds = performance.now() - started;
    const hasModule = load.modules.length > 0;
    // Code after the module may wait for a server at the top level, and then never ends in a command.
    const isWaiting = load.held.length > 0 || milliseconds > PATIENCE_MILLISECONDS;
    const isDone = exports ? hasModule || !isModule : hasModule && isWaiting;
    if (isDone) break;
    unblock(load, milliseconds);
    const pause = setTimeout(POLL_MILLISECONDS);
    await (exports ? pause : Promise.race([evaluating, pause]));
  }

  const { PEPR_MODE, PEPR_WATCH_MODE } = process.env;
  if (!PEPR_MODE && !PEPR_WATCH_MODE && READS_ROLE.test(code)) load.warnings.push(ROLE_UNKNOWN);
  const modules = load.modules as PeprModule[];
  const isInModule = (value: unknown): boolean =>
    modules.includes(value as PeprModule) || (modules.length > 0 && [value].flat()[0] instanceof Capability);
  const others = Object.entries(exports ?? {}).filter(([, value]) => !isInModule(value));
  return { handlers: modules.flatMap(({ handlers }) => handlers), exports: Object.fromEntries(others) };
}

/**
 * Lets code go on that waits for a write, as one does that applies its CRDs first. A read cannot be assumed: a made-up
 * "not found" could have the module overwrite what exists. So it is an error, with the stack of the call.
 */
function unblock(load: Load, milliseconds: number): void {
  for (const { assume } of load.held) if (assume) load.assumed.push(assume());
  load.held = load.held.filter(({ assume }) => !assume);
  const [read] = load.held;
  if (read && milliseconds > PATIENCE_MILLISECONDS) throw Object.assign(read.origin, { message: EARLY_READ });
  if (milliseconds > MAX_LOAD_MILLISECONDS) {
    const lack = load.isModule ? 'has not called "new PeprModule"' : 'has not ended';
    throw new Error(`its top-level code ${lack} after ${MAX_LOAD_MILLISECONDS / 1000} s; see what it awaits`);
  }
}
