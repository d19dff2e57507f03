// Kubernetes' way to say which requests a policy is for. Kyverno's newer formats use it too.
import { matchesSelector, type AdmissionRequest, type KubeObject, type LabelSelector } from '../../src/sdk.js';
import type { Match, Operation } from '../../src/sdk.js';
import { isAboutNamespace, keysOf, matchesNamespace, watchesFor } from './namespaces.js';
import type { Selection } from './policy.js';
import type { MatchConstraints, MatchResources, ResourceRule } from './schema.js';

export const OPERATIONS: Operation[] = ['CREATE', 'UPDATE', 'DELETE', 'CONNECT'];

const allows = (list: string[], value: string): boolean => list.includes(value) || list.includes('*');

export const isEmpty = (selector: LabelSelector | undefined): boolean => !selector || keysOf(selector).length === 0;

/** The requests that both a policy's `matchConstraints` and its binding's `matchResources` accept. */
export function selectionOf(ofPolicy: MatchConstraints, ofBinding?: MatchResources): Selection {
  const wide = ofPolicy.resourceRules.flatMap(matchesOf);
  const limits = (ofBinding?.resourceRules ?? []).flatMap(matchesOf);
  const narrow = limits.flatMap((limit) => wide.flatMap((match) => narrowed(match, limit) ?? []));
  const namespaceSelector = allOf([ofPolicy.namespaceSelector, ofBinding?.namespaceSelector]);
  return {
    matches: narrow.length > 0 ? narrow : wide,
    operations: OPERATIONS.filter((one) => ofPolicy.resourceRules.some(({ operations }) => allows(operations, one))),
    namespaceSelector,
    // Register one of the two object selectors, not both: one may match the old object and the other the new.
    objectSelector: [ofBinding?.objectSelector, ofPolicy.objectSelector].find((each) => !isEmpty(each)),
    watches: watchesFor([namespaceSelector]),
    selects: (request, context) =>
      matchesRequest(ofPolicy, request) &&
      (!ofBinding || matchesRequest(ofBinding, request)) &&
      matchesNamespace(namespaceSelector, request, context),
  };
}

function matchesOf({ apiGroups, apiVersions, resources, scope }: ResourceRule): Match[] {
  const named = <T>(value: T | '*'): T | undefined => (value === '*' ? undefined : value);
  return apiGroups.flatMap((group) =>
    apiVersions.flatMap((version) =>
      resources
        .map((path) => path.split('/'))
        .map(([resource = '', subresource]) => ({
          group,
          version: named(version),
          resource,
          subresource,
          scope: named(scope),
        })),
    ),
  );
}

/** `match` with its wildcards cut down to `limit`, if the two have anything in common. */
function narrowed(match: Match, limit: Match): Match | undefined {
  const result = { ...match };
  for (const key of ['group', 'resource', 'subresource'] as const) {
    if (match[key] === '*') result[key] = limit[key]!;
    else if (limit[key] !== '*' && limit[key] !== match[key]) return undefined;
  }
  return result;
}

/** Whether a request passes all of a filter but its namespace selector. */
function matchesRequest(filter: MatchResources, request: AdmissionRequest): boolean {
  const { resourceRules = [], excludeResourceRules = [], objectSelector, matchPolicy } = filter;
  const { group, version, resource } = (matchPolicy === 'Exact' && request.requestResource) || request.resource;
  const isNamespaced = Boolean(request.namespace) && !isAboutNamespace(request);
  const subresource = request.subResource ?? '';
  const isPath = (path: string): boolean => {
    const slash = path.indexOf('/');
    if (slash < 0) return subresource === '' && (path === resource || path === '*');
    return [resource, '*'].includes(path.slice(0, slash)) && [subresource, '*'].includes(path.slice(slash + 1));
  };

  // Under `Equivalent` any version will do: the API server has converted the object to one that was registered.
  const fits = (rule: ResourceRule): boolean =>
    allows(rule.operations, request.operation) &&
    allows(rule.apiGroups, group) &&
    (matchPolicy !== 'Exact' || allows(rule.apiVersions, version)) &&
    rule.resources.some(isPath) &&
    rule.scope !== (isNamespaced ? 'Cluster' : 'Namespaced') &&
    (!rule.resourceNames?.length || rule.resourceNames.includes(request.name ?? ''));

  return (
    (resourceRules.length === 0 || resourceRules.some(fits)) &&
    !excludeResourceRules.some(fits) &&
    (isEmpty(objectSelector) ||
      hasLabels(objectSelector, request.object) ||
      hasLabels(objectSelector, request.oldObject))
  );
}

function hasLabels(selector: LabelSelector | undefined, object: KubeObject | null | undefined): boolean {
  return object?.metadata != null && matchesSelector(selector, object.metadata.labels);
}

/** The selector that holds where all of these do. `undefined` if that is everywhere. */
export function allOf(selectors: (LabelSelector | undefined)[]): LabelSelector | undefined {
  const matchExpressions = selectors.flatMap(({ matchLabels = {}, matchExpressions = [] } = {}) => [
    ...Object.entries(matchLabels).map(([key, value]) => ({ key, operator: 'In' as const, values: [value] })),
    ...matchExpressions,
  ]);
  return matchExpressions.length > 0 ? { matchExpressions } : undefined;
}
