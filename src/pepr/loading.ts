// Makes handlers of a file that imports Pepr.
import type { Handler } from '../contract/handler.js';
import { Capability } from './capability.js';
import { withCopyForDryRuns } from './dry-run-copy.js';
import { handlersOf, PeprModule } from './module.js';
import { loadInRoles, readsRole } from './roles.js';
import { Link } from './scope.js';
import { runTopLevel, type Compiled, type Exports } from './top-level.js';

/** Gives the handlers of the file's module, if it makes one, and its exports without what the module runs. */
export async function loadPepr(file: Compiled): Promise<{ handlers: Handler[]; exports: Exports }> {
  const { handlers, exports } = await (readsRole(file) ? loadInRoles(file) : loadOnce(file));
  const isInModule = (value: unknown): boolean =>
    value instanceof PeprModule || (handlers.length > 0 && [value].flat()[0] instanceof Capability);
  const others = Object.entries(exports).filter(([, value]) => !isInModule(value));
  return { handlers: withCopyForDryRuns(handlers, file), exports: Object.fromEntries(others) };
}

async function loadOnce(file: Compiled): Promise<{ handlers: Handler[]; exports: Exports }> {
  const { load, exports } = await runTopLevel(file, new Link());
  return { handlers: handlersOf(load), exports };
}
