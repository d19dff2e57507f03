// The selectors that are registered for the policies. Each different pair is a webhook entry of its own.
import { kinds, type LabelSelector, type Match, type Site } from '../../src/sdk.js';
import { builtInKindOf } from './built-in-kinds.js';
import { NAME_LABEL } from './namespaces.js';
import type { Policy, Selection } from './policy.js';

type Selectors = Pick<Selection, 'namespaceSelector' | 'objectSelector'>;

/** How many pairs are registered for policies that fail open. An entry may be one more call for a write. */
const MAX_OPEN_PAIRS = 16;

const failsClosed = ({ action, failurePolicy }: Policy): boolean => action === 'violation' && failurePolicy === 'Fail';
const keyOf = ({ namespaceSelector, objectSelector }: Selectors): string =>
  JSON.stringify([namespaceSelector, objectSelector]);

/**
 * What to register for each policy. It may cover more than the policy, which applies its own selectors inside usher.
 * But it never adds to the writes that fail while usher is down.
 */
export function selectorsToRegister(policies: Policy[]): Selectors[] {
  const wanted = withNamespacesPooled(policies);
  const open = wanted.filter((pair, index) => !failsClosed(policies[index]!) && keyOf(pair) !== keyOf({}));
  const kept = [...new Set(open.map(keyOf))].slice(0, MAX_OPEN_PAIRS);
  return wanted.map((pair, index) => (failsClosed(policies[index]!) || kept.includes(keyOf(pair)) ? pair : {}));
}

/** Gives one selector to all policies that differ only in the namespaces that they name, such as namespaced ones. */
function withNamespacesPooled(policies: Policy[]): Selectors[] {
  const pools = new Map<string, Set<string>>();
  const poolOfEach = policies.map((policy) => {
    const { matches, operations, namespaceSelector, objectSelector } = policy.selection;
    const [names] = namesIn(namespaceSelector);
    if (!names || namespaceSelector?.matchExpressions?.length !== 1) return undefined;
    const key = JSON.stringify([
      matches,
      operations,
      policy.workloads,
      objectSelector,
      policy.phase,
      failsClosed(policy),
    ]);
    const pool = pools.get(key) ?? new Set();
    for (const name of names) pool.add(name);
    pools.set(key, pool);
    return pool;
  });
  return policies.map(({ selection: { namespaceSelector, objectSelector } }, index) => {
    const pool = poolOfEach[index];
    if (!pool) return { namespaceSelector, objectSelector };
    return {
      namespaceSelector: { matchExpressions: [{ key: NAME_LABEL, operator: 'In', values: [...pool] }] },
      objectSelector,
    };
  });
}

/** Each list of names that a namespace must be in. The selector comes from `allOf`, so it has no `matchLabels`. */
function namesIn(selector: LabelSelector | undefined): string[][] {
  return (selector?.matchExpressions ?? [])
    .filter(({ key, operator }) => key === NAME_LABEL && operator === 'In')
    .map(({ values = [] }) => values);
}

/** Complains of a policy that is only for namespaces which usher skips. It would never run. */
export function complainIfUnreachable({ selection, sources }: Policy, site: Site): void {
  const [first = [], ...others] = namesIn(selection.namespaceSelector);
  const names = first.filter((name) => others.every((list) => list.includes(name)));
  if (names.length === 0 || !names.every((name) => site.skipsNamespace(name))) return;
  // A namespace selector has no say over a cluster-scoped object.
  if (selection.matches.every(isClusterScoped)) return;
  const fix = "list it under the handler's includeNamespaces, or select another";
  sources[0].complain(['spec'], `selects only ${names.join(', ')}, which usher skips; ${fix}`);
}

function isClusterScoped({ group, resource, scope }: Match): boolean {
  const known = builtInKindOf(group, resource);
  return (scope ?? known?.scope) === 'Cluster' && known !== kinds.Namespace;
}
