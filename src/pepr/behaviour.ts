// Turns a capability into what a handler's `setup` returns.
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

const mutates = ({ type }: Binding): boolean => type === 'Mutate' || type === 'Finalize';

export function behaviourOf(capability: Declared, options: ModuleOptions, site: Site, module?: Module): Behaviour {
  logTo(site.log);
  for (const warning of capability.load?.warnings.splice(0) ?? []) site.log.warn({ handler: site.name }, warning);
  const bindings = capability.bindings.filter(({ type, selection: { match, filters, operations } }) => {
    // Pepr's rule about IsDeleted holds only for reviews.
    const reason = whyNeverRun(filters, type === 'Mutate' || type === 'Validate' ? operations : []);
    if (reason) site.log.warn({ handler: site.name, kind: match.kind, reason }, 'an action never runs, as in Pepr');
    return !reason;
  });
  const part: Part = { spelling: capability.spelling, bindings, module, options, site, link: new Link() };

  const rules = rulesOf(part);
  // The module's `afterHook` sees all mutations at once, so it runs after those of the last capability.
  if (module?.capabilities.findLast((one) => one.bindings.some(mutates)) === capability) {
    rules.push(...afterMutationRules(part, module.capabilities.flatMap((one) => one.bindings).filter(mutates)));
  }

  const running = capability.runtime.behaviourOf(part, rules);
  return {
    ...running,
    rules: running.rules.flatMap((rule) => registered(rule, part)),
    permissions: [...(running.permissions ?? []), ...(module ? permissionsIn(module.config) : [])],
    metrics: moduleMetrics,
    async onEveryReplica(replica) {
      part.link.connect(replica);
      untraced.link.connect(replica);
      if (capability.load) await releaseTopLevel(capability.load, replica);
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
