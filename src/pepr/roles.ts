// Runs a module that asks for its role as Pepr does: one copy answers reviews, and another is the watcher.
//
// `PEPR_MODE=dev` would have one copy do both. But modules also take it to mean a laptop, and then call localhost.
import type { Controller, ReplicaContext } from '../contract/controller.js';
import type { Behaviour, Handler } from '../contract/handler.js';
import { buildOnce, loadedFrom, type Loaded } from './ahead.js';
import { Link } from './scope.js';
import { makesModule, runTopLevel, type Compiled } from './top-level.js';

const READS_ROLE = /\bPEPR_WATCH_MODE\b(?!"?:)|\bisWatchMode\(/;

/** What a copy does for a capability that only the other copy has. */
const NOTHING: Behaviour = { rules: [] };

export function readsRole(file: Compiled): boolean {
  return makesModule(file) && READS_ROLE.test(file.code);
}

export async function loadInRoles(file: Compiled): Promise<Loaded> {
  const admission = await runTopLevel(file, new Link('admission'));
  const watcher = await runTopLevel(file, new Link('watcher'));
  const build = buildOnce(file);
  const { handlers: answering, exports } = await loadedFrom(admission, build);
  const { handlers: watching } = await loadedFrom(watcher, build);

  const handlers = [...new Set([...answering, ...watching].map(({ name }) => name))].map((name): Handler => {
    const copies = [answering, watching].map((all) => all.find((one) => one.name === name));
    return {
      ...(copies[0] ?? copies[1])!,
      crds: [...new Set(copies.flatMap((copy) => copy?.crds ?? []))],
      setup: (options, site) => joined(site.name, ...copies.map((copy) => copy?.setup(options, site) as Behaviour)),
    };
  });
  return { handlers, exports };
}

/** The rules of one copy with the controllers of the other. */
function joined(name: string, admission: Behaviour = NOTHING, watcher: Behaviour = NOTHING): Behaviour {
  let replica: ReplicaContext | undefined;
  let starting: Promise<void> | undefined;
  /** The watcher starts when its replica first leads, so that its top-level code does not run on every replica. */
  function startWatcher(): Promise<void> {
    starting ??= Promise.resolve(watcher.onEveryReplica?.(replica!)).catch((error: unknown) => {
      starting = undefined;
      throw error;
    });
    return starting;
  }
  const start: Controller = { name: `${name}-start`, includeNamespaces: '*', reconcile: () => {} };
  const controllers = [start, ...(watcher.controllers ?? [])].map((controller): Controller => ({
    ...controller,
    async reconcile(context) {
      await startWatcher();
      return context.signal.aborted ? undefined : controller.reconcile(context);
    },
  }));

  return {
    ...admission,
    controllers,
    watches: [...(admission.watches ?? []), ...(watcher.watches ?? [])],
    permissions: [...(admission.permissions ?? []), ...(watcher.permissions ?? [])],
    keptManifests: admission.keptManifests ?? watcher.keptManifests,
    async onEveryReplica(context) {
      replica = context;
      await admission.onEveryReplica?.(context);
    },
  };
}
