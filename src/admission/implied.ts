// Adds the bindings that a rule does not ask for, so that no subresource gets round it and no outage stops Kubernetes.
import { valueAt } from '../base/json.js';
import { AUTOSCALERS, isAutoscaler, SCHEDULER } from '../kube/callers.js';
import { kinds } from '../kube/kinds.js';
import type { KubeObject, Unstructured } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';
import type { Kind, Match } from '../kube/resource.js';
import { isCustomGroup, POD_SPEC_SUBRESOURCES, replicasOf, SCALED_KINDS } from '../kube/subresources.js';
import type { Binding, Placement } from './binding.js';
import { coversResource, type Scope } from './match.js';
import { USERNAME, type MatchCondition } from './upkeep.js';

/** A rule's own placement, and those that follow from it. `crds` are the definitions that handlers bring. */
export function withImplied(own: Placement, crds: Unstructured[]): Placement[] {
  const { phase, binding } = own;
  if (binding.rule.exact) return [own];
  const implied = phase === 'mutate' ? forPodUpdates(own) : forSubresources(own, crds);
  return [own, ...implied].filter((one) => one.binding.matches.length > 0).flatMap(withScalesApart);
}

/**
 * The longest that a Pod's update waits for its mutators. If packets to usher are dropped it waits this long for each
 * entry in turn, and the API server gives up on a write after 34 s.
 */
const RESTORE_TIMEOUT_SECONDS = 4;

/** Runs a mutator of new Pods on updates too, so that the manifest of a mutated Pod can be applied again. */
function forPodUpdates({ phase, binding, settings }: Placement): Placement[] {
  if (binding.operations.includes('UPDATE') || binding.rule.operations || binding.mode !== 'enforce') return [];
  const matches = matchesOn(binding, kinds.Pod);
  const timeoutSeconds = Math.min(settings.timeoutSeconds, RESTORE_TIMEOUT_SECONDS);
  return [
    {
      phase,
      binding: { ...binding, matches, operations: ['UPDATE'], implied: 'restore' },
      settings: { ...settings, failurePolicy: 'Ignore', timeoutSeconds },
    },
  ];
}

/** Shows a validator of updates each subresource that changes the spec of what it judges. */
function forSubresources({ phase, binding, settings }: Placement, crds: Unstructured[]): Placement[] {
  if (!binding.operations.includes('UPDATE')) return [];
  const below = (parents: Match<KubeObject>[], subresource: string): Match<KubeObject>[] =>
    parents.map((parent) => ({ ...parent, subresource })).filter((match) => !names(binding, match));
  const pods = matchesOn(binding, kinds.Pod);
  const scaled = [
    ...SCALED_KINDS.flatMap((kind) => matchesOn(binding, kind)),
    ...binding.matches.filter((match) => mayBeScaledCustomKind(match, crds)),
  ];
  const ofPodSpec = POD_SPEC_SUBRESOURCES.flatMap((subresource) => below(pods, subresource));
  // A Pod can be given its node through its subresource, or through the older resource `bindings`.
  const olderForm = pods.map(({ version }) => ({ group: '', version, resource: 'bindings' }));
  const ofNode = [...below(pods, 'binding'), ...olderForm.filter((match) => !names(binding, match))];

  // Leave out the rule's object selector and conditions. They are about the parent, which these reviews do not hold.
  const forParent = (scope: Pick<Scope, 'matches' | 'operations' | 'whySkips'>): Placement => ({
    phase,
    binding: { ...binding, ...scope, implied: 'parent', parentSelector: settings.objectSelector },
    settings: { ...settings, objectSelector: [], matchConditions: [] },
  });
  return [
    { phase, binding: { ...binding, matches: ofPodSpec, operations: ['UPDATE'], implied: 'plain' }, settings },
    forParent({ matches: below(scaled, 'scale'), operations: ['UPDATE'] }),
    forParent({ matches: ofNode, operations: ['CREATE'], whySkips: whySchedulerSkips }),
  ];
}

/** A match for a built-in kind in the version that a rule wants, or none if the rule does not cover the kind. */
function matchesOn({ matches }: Binding, { group, resource, kind }: Kind<KubeObject>): Match<KubeObject>[] {
  const found = matches.find((match) => match.scope !== 'Cluster' && coversResource(match, group, resource, ''));
  return found ? [{ group, version: found.version, resource, kind, scope: found.scope }] : [];
}

function names({ matches }: Scope, { group, resource, subresource = '' }: Match<KubeObject>): boolean {
  return matches.some((match) => coversResource(match, group, resource, subresource));
}

/**
 * Whether a match may cover a custom kind that scales. Only a cluster knows for sure, unless a handler brings the CRD.
 */
function mayBeScaledCustomKind({ group, resource, subresource }: Match<KubeObject>, crds: Unstructured[]): boolean {
  if (!isCustomGroup(group) || resource === '*' || subresource) return false;
  const definition = crds.find(({ metadata }) => metadata?.name === `${resource}.${group}`);
  const versions = valueAt(definition, 'spec.versions');
  return !Array.isArray(versions) || versions.some((version) => valueAt(version, 'subresources.scale'));
}

const replicasIn = (scale: string): string =>
  `(has(${scale}.spec) && has(${scale}.spec.replicas) ? ${scale}.spec.replicas : 0)`;

/** The test of `mustSurviveOutage` as a CEL match condition: a scale that is the autoscaler's, or adds no replica. */
const MUST_SURVIVE_OUTAGE =
  'has(request.subResource) && request.subResource == "scale" && ' +
  `(${USERNAME} in ${JSON.stringify(AUTOSCALERS)} || ${replicasIn('object')} <= ${replicasIn('oldObject')})`;

function mustSurviveOutage({ subResource, userInfo, object, oldObject }: AdmissionRequest): boolean {
  return subResource === 'scale' && (isAutoscaler(userInfo) || replicasOf(object) <= replicasOf(oldObject));
}

function mayCoverScale(match: Match<KubeObject>): boolean {
  if (match.subresource !== '*') return match.subresource === 'scale';
  return (
    isCustomGroup(match.group) || SCALED_KINDS.some((kind) => coversResource(match, kind.group, kind.resource, ''))
  );
}

/**
 * Splits a rule on scales that fails closed between two webhook entries. A scale down, or one by the autoscaler, goes
 * to the entry that fails open, so it is judged while usher answers and passes while usher is down.
 */
function withScalesApart(whole: Placement): Placement[] {
  const { phase, binding, settings } = whole;
  const covering = binding.matches.filter(mayCoverScale);
  if (covering.length === 0 || settings.failurePolicy === 'Ignore' || !binding.operations.includes('UPDATE')) {
    return [whole];
  }

  const part = (matches: Match<KubeObject>[], isOpen: boolean, condition: MatchCondition): Placement => ({
    phase,
    binding: {
      ...binding,
      matches,
      implied: binding.implied ?? (isOpen ? 'plain' : undefined),
      whySkips: (request) =>
        mustSurviveOutage(request) === isOpen ? binding.whySkips?.(request) : 'its other entry gets this scale',
    },
    settings: {
      ...settings,
      failurePolicy: isOpen ? 'Ignore' : 'Fail',
      ownConditions: [...settings.ownConditions, condition],
    },
  });
  // The rule's other matches stay in the entry that they share with other rules. Beside a wildcard they cannot, because
  // it may cover them too, and the rule would run twice.
  const closed = covering.some(({ subresource }) => subresource === '*') ? binding.matches : covering;
  const rest = binding.matches.filter((match) => !closed.includes(match));
  const scales = covering.map((match) => ({ ...match, subresource: 'scale' }));
  return [
    ...(rest.length > 0 ? [{ ...whole, binding: { ...binding, matches: rest } }] : []),
    part(closed, false, { name: 'usher/no-scale-down-or-autoscaler', expression: `!(${MUST_SURVIVE_OUTAGE})` }),
    part(scales, true, { name: 'usher/scale-down-or-autoscaler', expression: MUST_SURVIVE_OUTAGE }),
  ];
}

function whySchedulerSkips({ userInfo }: AdmissionRequest): string | undefined {
  return userInfo.username === SCHEDULER ? "it is the scheduler's choice of a node" : undefined;
}

const NOT_SCHEDULER: MatchCondition = {
  name: 'usher/not-the-scheduler',
  expression: `!(request.kind.kind == "Binding" && request.kind.group == "" && ${USERNAME} == "${SCHEDULER}")`,
};

/** Keeps the scheduler from waiting for an entry, unless one of the entry's rules asked to see bindings. */
export function schedulerConditions(bindings: Binding[]): MatchCondition[] {
  const seeing = bindings.filter(
    (binding) =>
      names(binding, { group: '', resource: 'pods', subresource: 'binding' }) ||
      binding.matches.some(({ resource }) => resource === 'bindings'),
  );
  return seeing.length > 0 && seeing.every(({ implied }) => implied) ? [NOT_SCHEDULER] : [];
}
