import type { KubeObject } from '../kube/objects.js';
import { API_SERVER, isApiServer } from '../kube/callers.js';
import { isAboutNamespace, namespaceOf, subjectOf, type AdmissionRequest, type Operation } from '../kube/request.js';
import { resourceName, type Match } from '../kube/resource.js';
import { meetsAll, NAMESPACE_NAME_LABEL, type LabelRequirement } from '../kube/selectors.js';
import { onlyReleasesFromOwners, onlyRemovesFinalizers } from './upkeep.js';

/**
 * The API groups that a rule on `*` does not see, as it does not see Events. Leader election and authentication must
 * never wait for a webhook by accident. A rule that wants them names them.
 */
const VITAL_GROUPS = ['coordination.k8s.io', 'authentication.k8s.io', 'authorization.k8s.io'];

/** The match condition that keeps the API server from sending those requests for a rule on `*`. */
export const WILDCARD_CONDITION = {
  name: 'not-leases-reviews-or-events',
  expression: `!(request.resource.group in ${JSON.stringify(VITAL_GROUPS)}) && request.resource.resource != "events"`,
};

/** Whether a match covers a resource, leaving aside version and scope. */
export function coversResource(
  match: Match<KubeObject>,
  group: string,
  resource: string,
  subresource: string,
): boolean {
  if (match.resource === '*' && (VITAL_GROUPS.includes(group) || resource === 'events')) return false;
  return (
    (match.resource === '*' || match.resource === resource) &&
    (match.group === '*' || match.group === group) &&
    (match.subresource === '*' || (match.subresource ?? '') === subresource)
  );
}

/** Whether one request could be covered by both matches, leaving aside their versions. */
export function overlap(a: Match<KubeObject>, b: Match<KubeObject>): boolean {
  const meet = (x: string = '', y: string = ''): boolean => x === y || x === '*' || y === '*';
  return meet(a.resource, b.resource) && meet(a.group, b.group) && meet(a.subresource, b.subresource);
}

function covers(match: Match<KubeObject>, request: AdmissionRequest): boolean {
  const { group, version, resource } = request.resource;
  if (!coversResource(match, group, resource, request.subResource ?? '')) return false;
  if (match.version !== undefined && match.version !== '*' && match.version !== version) return false;
  // Only a wildcard needs its scope tested, since a named resource has just one.
  if (match.resource !== '*' || !match.scope) return true;
  return match.scope === (namespaceOf(request) ? 'Namespaced' : 'Cluster');
}

/** The requests that a rule or a webhook entry is for, selectors aside. */
export interface Scope {
  matches: Match<KubeObject>[];
  operations: Operation[];
  finalizerUpdates: boolean;
  /** The users of Kubernetes whose upkeep it asks to see. */
  includeUsers?: string[];
  /**
   * A last test on a request that the other fields let in. It gives the reason to skip the request, if there is one.
   */
  whySkips?: (request: AdmissionRequest) => string | undefined;
}

/** Whether a scope has a request's resource and operation. */
export function isFor({ matches, operations }: Scope, request: AdmissionRequest): boolean {
  return operations.includes(request.operation) && matches.some((match) => covers(match, request));
}

/** Why a request is outside a scope. `undefined` if it is inside. */
export function whyScopeSkips(scope: Scope, request: AdmissionRequest): string | undefined {
  const { matches, operations, finalizerUpdates, includeUsers } = scope;
  if (!matches.some((match) => covers(match, request))) {
    const names = matches.map((match) => resourceName(match) + (match.version ? ` (${match.version})` : ''));
    return `it matches only ${names.join(', ')}`;
  }
  if (!operations.includes(request.operation)) return `it matches only ${operations.join(', ')}`;
  if (!finalizerUpdates && onlyRemovesFinalizers(request)) return 'the update only removes finalizers';
  const { userInfo } = request;
  if (!includeUsers?.includes(userInfo.username ?? '')) {
    if (isApiServer(userInfo)) return `the API server's own writes are left out; see includeUsers: [${API_SERVER}]`;
    if (onlyReleasesFromOwners(request)) return 'the garbage collector only releases the object from its owners';
  }
  return scope.whySkips?.(request);
}

/** Whether the old or the new object matches. As in the API server, removing a label is thus still reviewed. */
export function matchesObjectSelector(selector: LabelRequirement[], { object, oldObject }: AdmissionRequest): boolean {
  const matches = (candidate?: KubeObject | null): boolean =>
    candidate?.metadata != null && meetsAll(selector, candidate.metadata.labels);
  return selector.length === 0 || matches(object) || matches(oldObject);
}

/** Whether a request's namespace matches. `undefined` if that depends on labels that only a lookup can give. */
export function matchesNamespaceSelector(selector: LabelRequirement[], request: AdmissionRequest): boolean | undefined {
  if (isAboutNamespace(request)) {
    // A subresource of a Namespace is judged by the stored labels.
    const { metadata } = (request.subResource ? request.oldObject : subjectOf(request)) ?? {};
    return meetsAll(selector, { ...metadata?.labels, [NAMESPACE_NAME_LABEL]: metadata?.name ?? '' });
  }
  if (!request.namespace) return true;
  const byName = selector.filter(({ key }) => key === NAMESPACE_NAME_LABEL);
  if (!meetsAll(byName, { [NAMESPACE_NAME_LABEL]: request.namespace })) return false;
  return byName.length === selector.length ? true : undefined;
}
