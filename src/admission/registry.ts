// Makes a registry of configured handlers: a binding for each rule, sorted into groups, with the RBAC that they need.
import { own } from '../base/json.js';
import { PHASES, type Binding, type GroupSettings, type Mode, type Phase } from './binding.js';
import { DEFAULT_TIMEOUT_SECONDS, excluding, settingsOf, type EntrySettings } from './group-settings.js';
import { nameGroups, nameOfWebhook, place, type Group, type Webhook } from './groups.js';
import { schedulerConditions, withImplied } from './implied.js';
import { bindingsUnder, isAboutOverrides, modeUnder, type Override } from './override.js';
import { permissionsForParents } from './parent.js';
import { isAboutMirrorPod, NOT_API_SERVER } from './upkeep.js';
import type { Exception } from './exceptions.js';
import type { OutboundPolicy } from '../contract/fetch.js';
import type { CheckInfo } from '../contract/finding.js';
import type { Behaviour, Handler } from '../contract/handler.js';
import type { Permission } from '../contract/install.js';
import type { Rule } from '../contract/rule.js';
import { coversResource, type Scope } from './match.js';
import { kinds } from '../kube/kinds.js';
import type { KubeObject } from '../kube/objects.js';
import { grants, permissionsOf, watchesOfScope } from './permissions.js';
import type { AdmissionRequest, Operation } from '../kube/request.js';
import type { Match } from '../kube/resource.js';
import { NAMESPACE_NAME_LABEL, requirementsOf } from '../kube/selectors.js';
import { TEMPLATE_KINDS, type WorkloadKind } from '../kube/workloads.js';

/** A handler that has been set up with its options. One that is off has no rules. */
export interface ConfiguredHandler {
  /** The key of its entry under `handlers`. The handlers of one file share it. */
  key: string;
  handler: Handler;
  /** The handler that the entry's `use` names. `handler` is that one under the instance's name. */
  instanceOf?: Handler;
  behaviour: Behaviour;
  mode: Mode;
  /** The mode of its mutators. It can differ from `mode`, because `USHER_PERMISSIVE` softens only validators. */
  mutatorMode: Mode;
  /** What set the mode: a variable's name, the file, an override, or `default`. */
  modeSource: string;
  /** The mode that the file gives it, if any. */
  modeInFile?: Mode;
  /** The options that flags and variables give it, beside the file's. */
  optionsFromFlags?: object[];
  /** What its entry sets in place of the rules' own settings. */
  entrySettings: EntrySettings;
}

/** The settings of a configuration that concern all of its handlers. */
interface RegistryOptions {
  /** The namespace that usher runs in. */
  namespace: string;
  exceptions: Exception[];
  excludeNamespaces: string[];
  workloadKinds: WorkloadKind[];
  outbound: OutboundPolicy;
  annotateMutations: boolean;
}

/** A loaded configuration: its handlers, and all that follows from them. */
export interface Registry extends RegistryOptions {
  handlers: ConfiguredHandler[];
  /** The groups, in the order in which the API server calls them. */
  groups: Group[];
  /** The entry through which workloads reach the server, which previews their Pods. Absent if no rule judges Pods. */
  preview: Webhook | undefined;
  permissions: Permission[];
}

/** The namespaces that a rule or a controller sees only if it asks to. */
export function skippedNamespaces({
  namespace,
  excludeNamespaces,
}: Pick<RegistryOptions, 'namespace' | 'excludeNamespaces'>): string[] {
  return [...new Set([namespace, 'kube-system', ...excludeNamespaces])].sort();
}

export function createRegistry(handlers: ConfiguredHandler[], options: RegistryOptions): Registry {
  const { namespace, exceptions, excludeNamespaces, workloadKinds, outbound, annotateMutations } = options;
  const skipped = skippedNamespaces(options);
  const groups: Group[] = [];
  const crds = handlers.flatMap(({ handler }) => handler.crds ?? []);

  for (const configured of handlers) {
    for (const [phase, binding] of bindingsOf(configured, options)) {
      const settings = settingsOf(binding, configured.entrySettings, skipped, namespace);
      if (phase === 'mutate' && binding.rule.once) settings.once = true;
      for (const placement of withImplied({ phase, binding, settings }, crds)) place(groups, placement);
    }
  }
  for (const group of groups) {
    const ownConditions = [...group.settings.ownConditions, ...schedulerConditions(group.bindings)];
    group.settings = { ...group.settings, ownConditions };
    group.sideEffects = group.bindings.some(({ rule }) => rule.sideEffects);
  }
  nameGroups(groups);
  // Workloads are previewed if a validator judges Pods, or if a Pod mutator's handler has `workloads: deny`.
  const needsPreview = groups.some(({ phase, bindings }) =>
    bindings.some((binding) => judgesPodTemplates(binding) && (phase === 'validate' || binding.workloads === 'deny')),
  );
  const preview = needsPreview ? previewWebhook(skipped, workloadKinds) : undefined;

  const permissions = handlers.flatMap(({ handler, behaviour }) => permissionsOf(behaviour, namespace, handler.crds));
  const scopeWatches = handlers.flatMap((configured) => watchesOfScope(configured, exceptions));
  permissions.push(...permissionsOf({ watches: scopeWatches }, namespace));
  permissions.push(...permissionsForParents(groups.flatMap(({ bindings }) => bindings)));
  if (selectsByNamespaceLabels(groups)) {
    permissions.push({ apiGroups: [''], resources: ['namespaces'], verbs: ['get'] });
  }
  return {
    namespace,
    handlers,
    groups,
    preview,
    exceptions,
    excludeNamespaces,
    workloadKinds,
    outbound,
    annotateMutations,
    permissions,
  };
}

/** A binding for each function of each of a handler's rules. */
function* bindingsOf(configured: ConfiguredHandler, options: RegistryOptions): Generator<[Phase, Binding]> {
  const { handler, behaviour, mode, mutatorMode, entrySettings } = configured;
  const exceptions = options.exceptions.filter((exception) => exception.handler === handler.name);
  const readsSecrets = permissionsOf(behaviour, options.namespace).some(
    (permission) => grants(permission, 'get', kinds.Secret) || grants(permission, 'list', kinds.Secret),
  );
  for (const rule of behaviour.rules) {
    const matches = [rule.match].flat();
    for (const phase of PHASES) {
      if (!rule[phase]) continue;
      const binding: Binding = {
        handler: handler.name,
        mode: phase === 'mutate' ? mutatorMode : mode,
        rule,
        matches,
        operations: rule.operations ?? defaultOperations(phase, matches),
        finalizerUpdates: rule.finalizerUpdates === true,
        includeUsers: [...(rule.includeUsers ?? []), ...(entrySettings.includeUsers ?? [])],
        whySkips: (request) => whyEveryRuleSkips(phase, request, options.namespace),
        allowExisting: entrySettings.allowExisting === true && !rule.admissionOnly,
        workloads: entrySettings.workloads,
        workloadKinds: options.workloadKinds,
        help: entrySettings.help?.trim(),
        exceptions,
        readsSecrets,
        annotates: options.annotateMutations,
      };
      yield [phase, binding];
    }
  }
}

function whyEveryRuleSkips(phase: Phase, request: AdmissionRequest, home: string): string | undefined {
  if (isAboutOverrides(request, home)) return 'no rule sees an override';
  return phase === 'mutate' && isAboutMirrorPod(request) ? 'a mirror Pod is not mutated' : undefined;
}

function defaultOperations(phase: Phase, matches: Match<KubeObject>[]): Operation[] {
  // A Pod's spec cannot change after its creation. On updates such a mutator only restores: see `withImplied`.
  return phase === 'mutate' && coversPods(matches) ? ['CREATE'] : ['CREATE', 'UPDATE'];
}

function previewWebhook(skipped: string[], workloadKinds: WorkloadKind[]): Webhook {
  const matches: Match<KubeObject>[] = [...TEMPLATE_KINDS];
  for (const { group, kind, resource } of workloadKinds) {
    const isListed = matches.some((match) => match.group === group && match.resource === resource);
    if (!isListed) matches.push({ group, kind, resource, scope: 'Namespaced' });
  }
  const scope: Scope = { matches, operations: ['CREATE', 'UPDATE'], finalizerUpdates: false };
  const settings: GroupSettings = {
    // The Pods are judged in any case, so an outage of usher need not stop a workload.
    failurePolicy: 'Ignore',
    timeoutSeconds: DEFAULT_TIMEOUT_SECONDS,
    namespaceSelector: excluding(skipped),
    objectSelector: [],
    matchConditions: [],
    ownConditions: [NOT_API_SERVER],
  };
  const name = nameOfWebhook('validate', settings, [['pod-templates', scope.matches, scope.operations]]);
  return { name, phase: 'validate', settings, bindings: [scope] };
}

/** The entries of one of the two webhook configurations, in the order in which the API server calls them. */
export function webhooksOf({ groups, preview }: Registry, phase: Phase): Webhook[] {
  const all: Webhook[] = preview ? [...groups, preview] : groups;
  return all.filter((webhook) => webhook.phase === phase);
}

/** Whether a rule or an exception selects namespaces by a label other than their name. Applying that takes a lookup. */
export function selectsByNamespaceLabels(groups: Group[]): boolean {
  const exceptions = groups.flatMap(({ bindings }) => bindings).flatMap((binding) => binding.exceptions);
  const requirements = [
    ...groups.flatMap(({ settings }) => settings.namespaceSelector),
    ...exceptions.flatMap(({ namespaceSelector }) => requirementsOf(namespaceSelector)),
  ];
  return requirements.some(({ key }) => key !== NAMESPACE_NAME_LABEL);
}

/** The registry with one handler's rules replaced. */
export function withRules(registry: Registry, name: string, rules: Rule<KubeObject>[]): Registry {
  const handlers = registry.handlers.map((one) =>
    one.handler.name === name ? { ...one, behaviour: { ...one.behaviour, rules } } : one,
  );
  return createRegistry(handlers, registry);
}

/** What a report's handler has declared about its check. */
export function checkInfoOf(
  { handlers }: Pick<Registry, 'handlers'>,
  { handler, check }: { handler: string; check?: string },
): CheckInfo | undefined {
  const configured = handlers.find((one) => one.handler.name === handler);
  return check === undefined ? undefined : own(configured?.behaviour.checks, check);
}

/**
 * The registry with the modes of these overrides, for a replica and for `usher check`. Its groups keep their names and
 * settings, since an override changes nothing that is registered. A strict handler stays as it is.
 */
export function withOverrides(registry: Registry, given: Override[]): Registry {
  const overrides = given.filter((override) => canBeOverridden(registry, override.handler));
  if (overrides.length === 0) return registry;
  const handlers = registry.handlers.map((configured) => {
    const override = overrides.find(({ handler }) => handler === configured.handler.name);
    return override ? overridden(configured, override) : configured;
  });
  const groups = registry.groups.map((group) => ({ ...group, bindings: bindingsUnder(overrides, group.bindings) }));
  return { ...registry, handlers, groups };
}

/** Whether the registry has a handler of this name that is not strict. */
export function canBeOverridden({ handlers }: Registry, name: string): boolean {
  return handlers.some(({ handler }) => handler.name === name && !handler.strict);
}

function overridden(configured: ConfiguredHandler, override: Override): ConfiguredHandler {
  const mode = modeUnder(override, configured.mode);
  const mutatorMode = modeUnder(override, configured.mutatorMode);
  if (mode === configured.mode && mutatorMode === configured.mutatorMode) return configured;
  const modeSource = `overridden by ${override.user} until ${override.until}: ${override.reason}`;
  return { ...configured, mode, mutatorMode, modeSource };
}

/** Whether a rule on Pods is also meant for the Pod that a workload would create. */
export function judgesPodTemplates({ rule, matches, operations, workloads }: Binding): boolean {
  const isWanted = workloads === undefined ? rule.podTemplates !== false : workloads !== 'ignore';
  return isWanted && !rule.admissionOnly && operations.includes('CREATE') && coversPods(matches);
}

function coversPods(matches: Match<KubeObject>[]): boolean {
  return matches.some((match) => match.resource === 'pods' && coversResource(match, '', 'pods', ''));
}
