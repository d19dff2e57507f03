// Makes handlers of a file that imports Pepr.
import { buildOnce, loadedFrom, type Loaded } from './ahead.js';
import { Capability } from './capability.js';
import { withCopyForDryRuns } from './dry-run-copy.js';
import { PeprModule } from './module.js';
import { loadInRoles, readsRole } from './roles.js';
import { Link } from './scope.js';
import { runTopLevel, type Compiled } from './top-level.js';

/** Gives the handlers of the file's module, if it makes one, and its exports without what the module runs. */
export async function loadPepr(file: Compiled): Promise<Loaded> {
  const { handlers, exports } = await (readsRole(file) ? loadInRoles(file) : loadOnce(file));
  const isInModule = (value: unknown): boolean =>
    value instanceof PeprModule || (handlers.length > 0 && [value].flat()[0] instanceof Capability);
  const others = Object.entries(exports).filter(([, value]) => !isInModule(value));
  return { handlers: withCopyForDryRuns(handlers, file), exports: Object.fromEntries(others) };
}

async function loadOnce(file: Compiled): Promise<Loaded> {
  return loadedFrom(await runTopLevel(file, new Link()), buildOnce(file));
}
