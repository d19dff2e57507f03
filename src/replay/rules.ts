// The rules by which a log is replayed.
import { coversResource, isFor, matchesNamespaceSelector, whyScopeSkips, type Scope } from '../admission/match.js';
import type { Webhook } from '../admission/groups.js';
import { createRegistry, type Registry } from '../admission/registry.js';
import type { KubeObject } from '../kube/objects.js';
import { isAboutNamespace, UNREVIEWED_GROUP, type AdmissionRequest } from '../kube/request.js';
import type { Match } from '../kube/resource.js';
import { meetsAll, NAMESPACE_NAME_LABEL, type LabelRequirement } from '../kube/selectors.js';

/** The registry with every validator enforcing, and without the mutators that do not enforce. */
export function asEnforcing(configured: Registry): Registry {
  const handlers = configured.handlers.map(
    (one) => ({ ...one, mode: one.mode === 'off' ? one.mode : 'enforce' }) as const,
  );
  const registry = createRegistry(handlers, configured);
  const groups = registry.groups
    .map((group) => ({ ...group, bindings: group.bindings.filter(({ mode }) => mode === 'enforce') }))
    .filter(({ bindings }) => bindings.length > 0);
  // A workload's Pods are in the log themselves, so its preview matters only if it can deny.
  const deniesWorkloads = handlers.some(
    ({ mode, entrySettings }) => mode !== 'off' && entrySettings.workloads === 'deny',
  );
  return { ...registry, groups, preview: deniesWorkloads ? registry.preview : undefined };
}

export function entriesOf({ groups, preview }: Registry): Webhook[] {
  return preview ? [...groups, preview] : groups;
}

export function matchesOf(registry: Registry): Match<KubeObject>[] {
  return entriesOf(registry).flatMap(({ bindings }) => bindings.flatMap(({ matches }) => matches));
}

/** Whether a rule is for a request, in whichever version: a cluster converts the object for it. */
export function isForAnyVersion({ operations, matches }: Scope, request: AdmissionRequest): boolean {
  const { group, resource } = request.resource;
  return (
    operations.includes(request.operation) &&
    matches.some((match) => coversResource(match, group, resource, request.subResource ?? ''))
  );
}

/** Whether an entry may get a request, as far as that is known without its objects. */
export function mayGet({ bindings, settings }: Webhook, request: AdmissionRequest): boolean {
  if (request.resource.group === UNREVIEWED_GROUP) return false;
  const mayMatch = (scope: Scope): boolean =>
    isForAnyVersion(scope, request) && (wantsOtherVersion(scope, request) || !whyScopeSkips(scope, request));
  return bindings.some(mayMatch) && maySelectNamespace(settings.namespaceSelector, request);
}

export function wantsOtherVersion(scope: Scope, request: AdmissionRequest): boolean {
  const matches = scope.matches.map((match) => ({ ...match, version: undefined }));
  return !isFor(scope, request) && isFor({ ...scope, matches }, request);
}

function maySelectNamespace(selector: LabelRequirement[], request: AdmissionRequest): boolean {
  if (!isAboutNamespace(request)) return matchesNamespaceSelector(selector, request) !== false;
  const byName = selector.filter(({ key }) => key === NAMESPACE_NAME_LABEL);
  return !request.name || meetsAll(byName, { [NAMESPACE_NAME_LABEL]: request.name });
}
