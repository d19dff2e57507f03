// Makes handlers of a copy that waits for the cluster before it makes its module. A build shows what that will be.
import type { Behaviour, Handler } from '../contract/handler.js';
import type { Capability } from './capability.js';
import { handlersOf, PeprModule } from './module.js';
import { passedOn } from './rule.js';
import type { Load } from './scope.js';
import { earlyCallIn, runAsBuild, type Compiled, type Copy, type Exports } from './top-level.js';

const READS_FIRST = 'its top-level code reads before "new PeprModule"; only a server with a cluster makes that read';

export interface Loaded {
  handlers: Handler[];
  exports: Exports;
}

/** Gives a function that runs the file as `pepr build` does, with no cluster. Later calls share the first copy. */
export function buildOnce(file: Compiled): () => Promise<Copy> {
  let building: Promise<Copy> | undefined;
  return () => (building ??= runAsBuild(file));
}

/** The handlers and exports of a copy, whether or not it has made its module. */
export async function loadedFrom({ load, exports }: Copy, build: () => Promise<Copy>): Promise<Loaded> {
  if (!load.isModule || load.modules.length > 0) return { handlers: handlersOf(load), exports };
  const built = await build();
  load.warnings.push(...built.load.warnings);
  if (load.held.some(({ fail }) => fail)) load.warnings.push(READS_FIRST);
  const offline = handlersOf(built.load);
  const handlers = handlersAhead(load, built.load).map((handler, index) => orOffline(handler, offline[index]!));
  return { handlers, exports: built.exports };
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

/** Has the rules of `offline` answer where no server lets the copy go on. */
function orOffline(handler: Handler, offline: Handler): Handler {
  return {
    ...handler,
    setup(options, site) {
      const behaviour = handler.setup(options, site) as Behaviour;
      const { rules } = offline.setup(options, site) as Behaviour;
      let isServed = false;
      return {
        ...behaviour,
        rules: passedOn(behaviour.rules, () => (isServed ? undefined : rules)),
        async onEveryReplica(replica) {
          isServed = true;
          await behaviour.onEveryReplica?.(replica);
        },
      };
    },
  };
}
