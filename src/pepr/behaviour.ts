// Turns a capability into what a handler's `setup` returns.
import { setTimeout } from 'node:timers/promises';
import { withAdviceToGrant } from '../admission/permissions.js';
import { messageOf } from '../base/errors.js';
import type { ReplicaContext } from '../contract/controller.js';
import type { Behaviour } from '../contract/handler.js';
import type { Site } from '../contract/site.js';
import { rulesOf } from './actions.js';
import type { Binding } from './binding.js';
import { errorOf, untraced } from './calls.js';
import { whyNeverRun } from './filters.js';
import { afterMutationRules, type Hooks } from './hooks.js';
import { logTo } from './log.js';
import { moduleMetrics } from './metrics.js';
import type { ModuleOptions, Part } from './part.js';
import { registered } from './registration.js';
import type { CapabilityRuntime } from './runtime/index.js';
import { Link, type Load } from './scope.js';
import { permissionsIn, type ModuleConfig } from './settings.js';

interface Declared {
  spelling: string;
  bindings: Binding[];
  runtime: CapabilityRuntime;
  load: Load | undefined;
}

interface Module {
  config: ModuleConfig;
  hooks: Hooks;
  capabilities: Declared[];
}

/** How long a server waits for top-level code that reads from the cluster before it makes its module. */
const MAX_START_SECONDS = 60;
const POLL_MILLISECONDS = 10;

const mutates = ({ type }: Binding): boolean => type === 'Mutate' || type === 'Finalize';

export function behaviourOf(capability: Declared, options: ModuleOptions, site: Site, module?: Module): Behaviour {
  const { load } = capability;
  const link = new Link(load?.link.role);
  for (const one of load ? [link, load.link] : [link]) {
    one.readOnlyUrls = options.readOnlyUrls;
    one.isSoftened = site.softenedBy.includes('mode');
  }
  logTo(site.log);
  const warn = (fields: object, message: string): void => {
    // Each copy of a module would say the same.
    if (!link.role || link.role === 'admission') site.log.warn({ handler: site.name, ...fields }, message);
  };
  for (const warning of load?.warnings.splice(0) ?? []) warn({}, warning);
  const bindings = capability.bindings.filter(({ type, selection: { match, filters, operations } }) => {
    // Pepr's rule about IsDeleted holds only for reviews.
    const reason = whyNeverRun(filters, type === 'Mutate' || type === 'Validate' ? operations : []);
    if (reason) warn({ kind: match.kind, reason }, 'an action never runs, as in Pepr');
    return !reason;
  });
  const part: Part = { spelling: capability.spelling, bindings, module, options, site, link };

  const rules = rulesOf(part);
  // The module's `afterHook` sees all mutations at once, so it runs after those of the last capability.
  if (module?.capabilities.findLast((one) => one.bindings.some(mutates)) === capability) {
    rules.push(...afterMutationRules(part, module.capabilities.flatMap((one) => one.bindings).filter(mutates)));
  }

  const watches = !link.role || link.role === 'watcher';
  const running = capability.runtime.behaviourOf(watches ? part : { ...part, bindings: [] }, rules);
  return {
    ...running,
    rules: running.rules.flatMap((rule) => registered(rule, part)),
    permissions: [...(running.permissions ?? []), ...(module ? permissionsIn(module.config) : [])],
    metrics: moduleMetrics,
    async onEveryReplica(replica) {
      link.connect(replica);
      if (link.role !== 'dry runs') untraced.link.connect(replica);
      if (load) await releaseTopLevel(load, replica);
      if (load) await waitForModule(load, replica);
      await running.onEveryReplica?.(replica);
    },
  };
}

/** Lets the calls of a file's top-level code through, unless another of its capabilities has done so. */
async function releaseTopLevel({ link, assumed }: Load, replica: ReplicaContext): Promise<void> {
  if (link.replica && !link.replica.signal.aborted) return;
  link.replica = replica;
  // These go first and one by one, since the code that made them believes that they are done.
  for (const write of assumed.splice(0)) {
    await write().catch((thrown: unknown) => {
      const reason = withAdviceToGrant(messageOf(errorOf(thrown)));
      replica.log.error({ reason }, 'a write that a Pepr module made while loading has failed');
    });
  }
  link.connect(replica);
}

/** Waits until top-level code that first reads from the cluster has made its module. No action may run before that. */
async function waitForModule({ ahead, link }: Load, { signal }: ReplicaContext): Promise<void> {
  if (!ahead) return;
  // Only the watcher's own work waits for the watcher, so that may take as long as it likes.
  const deadline = link.role === 'watcher' ? Infinity : performance.now() + MAX_START_SECONDS * 1000;
  while (!ahead.isMade()) {
    if (performance.now() > deadline) {
      throw new Error(`its top-level code has not called "new PeprModule" after ${MAX_START_SECONDS} s`);
    }
    await setTimeout(POLL_MILLISECONDS, undefined, { signal });
  }
  ahead.confirm();
}
