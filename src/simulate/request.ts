import { randomUUID } from 'node:crypto';
import { stringifyJson } from '../base/json-text.js';
import { accountNamespaceOf, standInCallers } from '../kube/callers.js';
import type { KubeObject, Unstructured } from '../kube/objects.js';
import type { AdmissionRequest, Operation, UserInfo } from '../kube/request.js';
import type { Kind } from '../kube/resource.js';
import { withDefaults } from '../kube/defaults.js';
import type { CustomSchema } from '../kube/defaults/custom-resources.js';
import type { UnknownFieldListener } from '../kube/defaults/decode.js';

/** Stands in for a writer who is not known. It is an ordinary user, whom no handler exempts. */
export function standInCaller(username: string = 'usher-check', groups: string[] = []): UserInfo {
  const caller = callerOf(username, groups);
  standInCallers.add(caller);
  return caller;
}

/** A caller with the groups that `kubectl --as` would add. Without a name, it is a stand-in. */
export function callerOf(username?: string, groups: string[] = []): UserInfo {
  if (username === undefined) return standInCaller(undefined, groups);
  const namespace = accountNamespaceOf({ username });
  // A ServiceAccount gets its usual groups, unless groups are given.
  const implied =
    namespace && groups.length === 0 ? ['system:serviceaccounts', `system:serviceaccounts:${namespace}`] : [];
  const isAnonymous = username === 'system:anonymous' || groups.includes('system:unauthenticated');
  const standing = isAnonymous ? 'system:unauthenticated' : 'system:authenticated';
  return { username, groups: [...new Set([...groups, ...implied, standing])] };
}

/** A copy of a manifest as the API server would pass it on: with defaults, and in `namespace` if it names none. */
export function asReceived(
  manifest: Unstructured,
  kind: Kind<KubeObject>,
  namespace: string,
  schema?: CustomSchema,
  onUnknownField?: UnknownFieldListener,
): Unstructured {
  const object = withDefaults(manifest, kind, schema, onUnknownField);
  const metadata = (object.metadata ??= {});
  if (kind.scope === 'Cluster') delete metadata.namespace;
  else metadata.namespace ||= namespace;
  if (Array.isArray(metadata.ownerReferences)) metadata.ownerReferences = withoutRepeats(metadata.ownerReferences);
  return object;
}

function withoutRepeats<T>(items: T[]): T[] {
  return [...new Map(items.map((item) => [stringifyJson(Object.entries(item ?? {}).sort()), item])).values()];
}

export interface RequestOptions {
  /** Default CREATE. */
  operation?: Operation;
  /** The stored object, for an UPDATE. */
  oldObject?: Unstructured;
  userInfo?: UserInfo;
}

/** The dry-run request that the API server would send about `object`. It applies no defaults: see `asReceived`. */
export function requestFor(
  object: Unstructured,
  { group, version, kind, resource }: Kind<KubeObject>,
  { operation = 'CREATE', oldObject, userInfo = callerOf() }: RequestOptions = {},
): AdmissionRequest {
  const { name, namespace } = object.metadata ?? {};
  return {
    uid: randomUUID(),
    operation,
    kind: { group, version, kind },
    resource: { group, version, resource },
    requestKind: { group, version, kind },
    requestResource: { group, version, resource },
    name,
    namespace: group === '' && resource === 'namespaces' ? name : namespace,
    userInfo,
    object: operation === 'DELETE' ? null : object,
    oldObject: operation === 'DELETE' ? object : (oldObject ?? null),
    dryRun: true,
  };
}
