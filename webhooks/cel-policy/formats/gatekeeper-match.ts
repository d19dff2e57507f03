// The `match` of a Gatekeeper constraint.
import { matchesSelector, type AdmissionRequest, type LabelSelector, type Operation } from '../../../src/sdk.js';
import { allOf, isEmpty } from '../matching.js';
import { isAboutNamespace, isNamespaceName, matchesNamespace, NAME_LABEL, watchesFor } from '../namespaces.js';
import type { Selection } from '../policy.js';
import { listOf, record, selector, text } from '../schema.js';
import { fitsAny, fitsWildcard, hasWildcard } from '../wildcards.js';
import { kindTestOf, matchOf, withPodSubresources, type KindSelector } from './kind-selectors.js';

export interface ConstraintMatch {
  kinds?: { apiGroups?: string[]; kinds?: string[] }[];
  scope?: '*' | 'Cluster' | 'Namespaced';
  namespaces?: string[];
  excludedNamespaces?: string[];
  labelSelector?: LabelSelector;
  namespaceSelector?: LabelSelector;
  name?: string;
  source?: 'All' | 'Original' | 'Generated';
}

export const constraintMatch = record(
  {},
  {
    kinds: listOf(record({}, { apiGroups: listOf(text), kinds: listOf(text) })),
    scope: { enum: ['*', 'Cluster', 'Namespaced'] },
    namespaces: listOf(text),
    excludedNamespaces: listOf(text),
    labelSelector: selector,
    namespaceSelector: selector,
    name: text,
    source: { enum: ['All', 'Original', 'Generated'] },
  },
);

/** The kinds that exist only as the object of a subresource. Gatekeeper goes by the object's kind. */
const SUBRESOURCE_KINDS = new Map<string, KindSelector>([
  ['Scale', { group: '*', version: '*', kind: '*', subresource: 'scale' }],
  ['Eviction', { group: '', version: '*', kind: 'Pod', subresource: 'eviction' }],
  ['PodExecOptions', { group: '', version: '*', kind: 'Pod', subresource: 'exec' }],
  ['PodAttachOptions', { group: '', version: '*', kind: 'Pod', subresource: 'attach' }],
  ['PodPortForwardOptions', { group: '', version: '*', kind: 'Pod', subresource: 'portforward' }],
]);

/** An empty list stands for all. */
const orAll = (list: string[] = []): string[] => (list.length > 0 ? list : ['*']);

function selectorsOf({ kinds }: ConstraintMatch): KindSelector[] {
  const pairs = (kinds?.length ? kinds : [{}]).flatMap((entry) =>
    orAll(entry.apiGroups).flatMap((group) => orAll(entry.kinds).map((kind) => ({ group, version: '*', kind }))),
  );
  return pairs.flatMap(
    (pair) => SUBRESOURCE_KINDS.get(pair.kind) ?? withPodSubresources(pair, ['ephemeralcontainers', 'resize']),
  );
}

/** `operations` are those that the template names. */
export function selectionOfConstraint(match: ConstraintMatch, operations: Operation[] | undefined): Selection {
  const { scope = '*', namespaces = [], excludedNamespaces = [], labelSelector, namespaceSelector, name } = match;
  const selectors = selectorsOf(match);
  const kindTests = selectors.map(kindTestOf);

  function fitsPlace(request: AdmissionRequest): boolean {
    // For a Namespace, `request.namespace` is its own name.
    const { namespace } = request;
    const isNamespaced = Boolean(namespace) && !isAboutNamespace(request);
    if (scope !== '*' && (scope === 'Namespaced') !== isNamespaced) return false;
    return !namespace || (fitsAny(orAll(namespaces), namespace) && !fitsAny(excludedNamespaces, namespace));
  }
  const fitsObject = ({ object, oldObject, name: actual = '' }: AdmissionRequest): boolean =>
    (!name || fitsWildcard(name, actual)) &&
    [object, oldObject].some((one) => one && matchesSelector(labelSelector, one.metadata?.labels));

  const byName = (operator: 'In' | 'NotIn', values: string[]): LabelSelector | undefined =>
    values.length > 0 ? { matchExpressions: [{ key: NAME_LABEL, operator, values }] } : undefined;
  const connects = selectors.some(({ subresource = '' }) => ['exec', 'attach', 'portforward'].includes(subresource));
  return {
    matches: selectors.map(matchOf),
    operations: operations ?? (connects ? ['CREATE', 'UPDATE', 'CONNECT'] : ['CREATE', 'UPDATE']),
    namespaceSelector: allOf([
      namespaceSelector,
      byName('In', namespaces.some(hasWildcard) ? [] : namespaces.filter(isNamespaceName)),
      byName('NotIn', excludedNamespaces.filter(isNamespaceName)),
    ]),
    objectSelector: isEmpty(labelSelector) ? undefined : labelSelector,
    watches: watchesFor([namespaceSelector]),
    selects: (request, context) =>
      kindTests.some((test) => test(request)) &&
      fitsPlace(request) &&
      fitsObject(request) &&
      matchesNamespace(namespaceSelector, request, context),
  };
}
