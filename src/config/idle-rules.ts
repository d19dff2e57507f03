// Finds the rules that no request can reach, as far as that can be known without a cluster.
import { distance } from 'fastest-levenshtein';
import type { Binding } from '../admission/binding.js';
import type { Group } from '../admission/groups.js';
import type { Registry } from '../admission/registry.js';
import type { Problem } from '../base/schema.js';
import type { Rule } from '../contract/rule.js';
import { kinds } from '../kube/kinds.js';
import type { KubeObject } from '../kube/objects.js';
import { resourceName, type Match } from '../kube/resource.js';
import { NAMESPACE_NAME_LABEL } from '../kube/selectors.js';
import type { ListedHandler } from './listing.js';
import { unservedAmong, type ApiSurface } from './unserved.js';

/** The groups whose resources and versions are the same in every supported Kubernetes. */
const FIXED_GROUPS = ['', 'apps', 'autoscaling', 'batch', 'policy', 'rbac.authorization.k8s.io'];

const FIXED_SURFACE: ApiSurface = {
  resources: [
    ...Object.values(kinds).filter(({ group }) => FIXED_GROUPS.includes(group)),
    { ...kinds.HorizontalPodAutoscaler, version: 'v1' },
    { group: '', version: 'v1', kind: 'Binding', resource: 'bindings', scope: 'Namespaced' },
    { group: '', version: 'v1', kind: 'Event', resource: 'events', scope: 'Namespaced' },
  ],
  unavailableGroups: [],
};

/** The resources that configure admission. The API server keeps them from webhooks, so that none can lock itself in. */
const NEVER_SENT = /^(validating|mutating)(webhookconfigurations|admissionpolicies|admissionpolicybindings)$/;

/** The subresources of the core group that open a connection, and so arrive as CONNECT. */
const CONNECTIONS = ['attach', 'exec', 'portforward', 'proxy'];

/** Matches of one rule that no request can meet, with the reason and the fix. */
interface IdleMatches {
  matches: Match<KubeObject>[];
  message: string;
}

/** The matches of a rule that no request can meet in any cluster. usher refuses a rule that has one. */
export function idleMatchesOf({ match, operations }: Pick<Rule<KubeObject>, 'match' | 'operations'>): IdleMatches[] {
  const all = [match].flat();
  const idle = unservedAmong(all, FIXED_SURFACE)
    .filter(({ state }) => state === 'error')
    .map(({ resource, message }): IdleMatches => {
      // Collect the rule's matches for this resource in every group, since the error concerns them all.
      const meant = all.find((one) => resourceName(one) === resource);
      const matches = all.filter((one) => one.resource === meant?.resource && one.subresource === meant.subresource);
      return { matches, message };
    });
  for (const one of all) {
    const { group, resource, subresource = '' } = one;
    const add = (message: string): number => idle.push({ matches: [one], message });
    const meant = nearlyNamedBy(one);
    if (meant) add(`the group "${group}" has no resource "${resource}"; did you mean "${meant.resource}"?`);
    if (NEVER_SENT.test(resource) && [kinds.ValidatingWebhookConfiguration.group, '*'].includes(group)) {
      add(`Kubernetes never sends ${resource} to a webhook; remove the match, and guard them with RBAC`);
    }
    if (group === '' && CONNECTIONS.includes(subresource) && !operations?.includes('CONNECT')) {
      add(`${resourceName(one)} arrives only as the operation CONNECT; add that to the operations`);
    }
  }
  return idle;
}

/** The built-in kind that a match misses by a letter or two, in a group that may have more than usher knows of. */
function nearlyNamedBy({ group, resource }: Match<KubeObject>): Match<KubeObject> | undefined {
  if (FIXED_GROUPS.includes(group)) return undefined;
  return Object.values(kinds).find(
    (known) =>
      known.group === group &&
      known.resource !== resource &&
      (known.kind.toLowerCase() === resource || distance(known.resource, resource) <= 2),
  );
}

/** Finds the rules that select only namespaces which they also skip. */
export function problemsOfSelecting(registry: Registry, listed: ListedHandler[]): Problem[] {
  return registry.groups.flatMap((group) => {
    const selected = namespacesSelectedInVain(group);
    if (selected.length === 0) return [];
    const names = selected.join(', ');
    const fix = selected.every((name) => name === registry.namespace)
      ? 'that is where usher runs, so select another'
      : "list it under this handler's includeNamespaces, or select another";
    return group.bindings.filter(dependsOnNamespaces).map(({ handler, matches }) => {
      const resources = [...new Set(matches.map(resourceName))].join(', ');
      const { key } = listed.find((item) => item.handler.name === handler)!;
      return {
        path: ['handlers', key],
        message: `its rule on ${resources} selects only ${names}, which usher skips; ${fix}`,
      };
    });
  });
}

/** The namespaces that a group's selector names, if it also leaves out every one of them. */
function namespacesSelectedInVain({ settings }: Group): string[] {
  const byName = settings.namespaceSelector.filter(({ key }) => key === NAMESPACE_NAME_LABEL);
  const listsOf = (operator: string): string[][] =>
    byName.filter((requirement) => requirement.operator === operator).map(({ values = [] }) => values);
  const [first = [], ...others] = listsOf('In');
  const selected = first.filter((name) => others.every((list) => list.includes(name)));
  const skipped = listsOf('NotIn').flat();
  return selected.every((name) => skipped.includes(name)) ? selected : [];
}

/** Whether a namespace selector has a say. It has none for a cluster-scoped kind other than Namespace. */
function dependsOnNamespaces({ implied, matches }: Binding): boolean {
  const ignoresSelector = ({ group, resource, scope }: Match<KubeObject>): boolean => {
    const known = Object.values(kinds).find((kind) => kind.group === group && kind.resource === resource);
    return (scope ?? known?.scope) === 'Cluster' && known !== kinds.Namespace;
  };
  return !implied && !matches.every(ignoresSelector);
}
