// Turns a capability into what a handler's `setup` returns.
import type { Behaviour } from '../contract/handler.js';
import type { Site } from '../contract/site.js';
import { rulesOf } from './actions.js';
import type { Binding } from './binding.js';
import { untraced } from './calls.js';
import { whyNeverRun } from './filters.js';
import { afterMutationRules, type Hooks } from './hooks.js';
import { logTo } from './log.js';
import { moduleMetrics } from './metrics.js';
import type { Part } from './part.js';
import { registered } from './registration.js';
import type { CapabilityRuntime } from './runtime/index.js';
import { Link } from './scope.js';
import { permissionsIn, type ModuleConfig } from './settings.js';

interface Declared {
  spelling: string;
  bindings: Binding[];
  runtime: CapabilityRuntime;
}

interface Module {
  config: ModuleConfig;
  hooks: Hooks;
  capabilities: Declared[];
}

const mutates = ({ type }: Binding): boolean => type === 'Mutate' || type === 'Finalize';

export function behaviourOf(capability: Declared, site: Site, module?: Module): Behaviour {
  logTo(site.log);
  const bindings = capability.bindings.filter(({ selection: { match, filters, operations } }) => {
    const reason = whyNeverRun(filters, operations);
    if (reason) site.log.warn({ handler: site.name, kind: match.kind, reason }, 'an action never runs, as in Pepr');
    return !reason;
  });
  const part: Part = { spelling: capability.spelling, bindings, module, site, link: new Link() };

  const rules = rulesOf(part);
  // The module's `afterHook` sees all mutations at once, so it runs after those of the last capability.
  if (module?.capabilities.findLast((one) => one.bindings.some(mutates)) === capability) {
    rules.push(...afterMutationRules(part, module.capabilities.flatMap((one) => one.bindings).filter(mutates)));
  }

  const running = capability.runtime.behaviourOf(part);
  return {
    ...running,
    rules: rules.flatMap((rule) => registered(rule, part)),
    permissions: [...(running.permissions ?? []), ...(module ? permissionsIn(module.config) : [])],
    metrics: moduleMetrics,
    async onEveryReplica(replica) {
      part.link.connect(replica);
      untraced.link.connect(replica);
      await running.onEveryReplica?.(replica);
    },
  };
}
