// Runs a module that asks for its role as Pepr does: one copy answers reviews, and another is the watcher.
//
// `PEPR_MODE=dev` would have one copy do both. But modules also take it to mean a laptop, and then call localhost.
import type { Controller, ReplicaContext } from '../contract/controller.js';
import type { Behaviour, Handler } from '../contract/handler.js';
import type { Capability } from './capability.js';
import { handlersOf, PeprModule } from './module.js';
import { passedOn } from './rule.js';
import { Link, type Load } from './scope.js';
import { earlyCallIn, makesModule, runTopLevel, type Compiled, type Exports } from './top-level.js';

const READS_ROLE = /\bPEPR_WATCH_MODE\b(?!"?:)|\bisWatchMode\(/;

/** What a copy does for a capability that only the other copy has. */
const NOTHING: Behaviour = { rules: [] };

export function readsRole(file: Compiled): boolean {
  return makesModule(file) && READS_ROLE.test(file.code);
}

export async function loadInRoles(file: Compiled): Promise<{ handlers: Handler[]; exports: Exports }> {
  const admission = await runTopLevel(file, new Link('admission'));
  const watcher = await runTopLevel(file, new Link('watcher'));
  const isWaiting = ({ load }: { load: Load }): boolean => load.modules.length === 0;
  // A copy that waits for the cluster has no module yet. As in Pepr's build, a copy with no role shows what it will be.
  const built = [admission, watcher].some(isWaiting) ? await runTopLevel(file, new Link()) : undefined;
  const [answering = [], watching = []] = [admission, watcher].map((copy) =>
    isWaiting(copy) ? handlersAhead(copy.load, built!.load) : handlersOf(copy.load),
  );
  const offline = isWaiting(admission) ? handlersOf(built!.load) : [];

  const handlers = [...new Set([...answering, ...watching].map(({ name }) => name))].map((name): Handler => {
    const copies = [answering, watching, offline].map((all) => all.find((one) => one.name === name));
    return {
      ...(copies[0] ?? copies[1])!,
      crds: [...new Set(copies.flatMap((copy) => copy?.crds ?? []))],
      setup: (options, site) => joined(site.name, ...copies.map((copy) => copy?.setup(options, site) as Behaviour)),
    };
  });
  return { handlers, exports: (built ?? admission).exports };
}

/** The handlers of the modules that `load` is going to make of its capabilities. `built` has made them already. */
function handlersAhead(load: Load, built: Load): Handler[] {
  const modules = (built.modules as PeprModule[]).map(({ config, capabilities, hooks }) => {
    const own = capabilities.map((one) => load.capabilities[built.capabilities.indexOf(one)] as Capability | undefined);
    if (outlineOf(own) !== outlineOf(capabilities)) throw earlyCallIn(load);
    return new PeprModule({ pepr: config }, own as Capability[], { ...hooks });
  });
  const outlines = modules.map(({ capabilities }) => outlineOf(capabilities));
  load.ahead = {
    isMade: () => load.modules.length >= modules.length,
    confirm() {
      for (const [index, { hooks }] of modules.entries()) {
        const made = load.modules[index] as PeprModule;
        if (outlineOf(made.capabilities) !== outlines[index]) {
          throw new Error('its actions depend on what it read from the cluster; declare them before it reads');
        }
        Object.assign(hooks, made.hooks);
      }
    },
  };
  return modules.flatMap(({ handlers }) => handlers);
}

function outlineOf(capabilities: (Capability | undefined)[]): string {
  return JSON.stringify(capabilities.map((one) => [one?.spelling, one?.bindings.map(({ type }) => type)]));
}

/** The rules of one copy with the controllers of the other. The rules of `offline` answer where there is no cluster. */
function joined(
  name: string,
  admission: Behaviour = NOTHING,
  watcher: Behaviour = NOTHING,
  offline?: Behaviour,
): Behaviour {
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

  const { rules } = admission;
  return {
    ...admission,
    rules: offline ? passedOn(rules, () => (replica ? undefined : offline.rules)) : rules,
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
