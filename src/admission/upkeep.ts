// The writes with which Kubernetes keeps itself running and cleans up. No rule may stop them by accident.
import { valueAt } from '../base/json.js';
import { sameJson } from '../base/patch.js';
import { API_SERVER, API_SERVER_GROUP, GARBAGE_COLLECTORS } from '../kube/callers.js';
import { annotationOf, type KubeObject } from '../kube/objects.js';
import { isAboutNamespace, type AdmissionRequest } from '../kube/request.js';
import { isAboutPod } from '../kube/subresources.js';

export interface MatchCondition {
  name: string;
  expression: string;
}

/** CEL for the name of a request's user. */
export const USERNAME = '(has(request.userInfo.username) ? request.userInfo.username : "")';

/** Keeps the API server from sending its own writes. It exits if those that it makes at its start do not succeed. */
export const NOT_API_SERVER: MatchCondition = {
  name: 'usher/not-the-api-server',
  expression: `!(${USERNAME} == "${API_SERVER}" && has(request.userInfo.groups) && "${API_SERVER_GROUP}" in request.userInfo.groups)`,
};

export function onlyRemovesFinalizers(request: AdmissionRequest): boolean {
  const { operation, object, oldObject } = request;
  if (operation !== 'UPDATE' || !object || !oldObject) return false;
  if (request.subResource === 'finalize' && isAboutNamespace(request)) {
    // The subresource `finalize` edits the finalizers in a Namespace's spec. The API server ignores the status that is
    // sent with it, so only the metadata must be unchanged.
    const [before, after] = [oldObject, object].map((one) => valueAt(one, 'spec.finalizers'));
    return (
      isShortened(before, after) &&
      differOnlyIn('managedFields', { metadata: object.metadata }, { metadata: oldObject.metadata })
    );
  }
  return (
    isShortened(oldObject.metadata?.finalizers, object.metadata?.finalizers) &&
    differOnlyIn('finalizers', object, oldObject)
  );
}

/** Whether `after` is the list `before` less some of its items. */
function isShortened(before: unknown, after: unknown): boolean {
  const left: unknown[] = Array.isArray(after) ? after : [];
  if (!Array.isArray(before) || left.length >= before.length) return false;
  const known = new Set<unknown>(before);
  return left.every((item) => known.has(item));
}

/** Whether the garbage collector only removes owner references, or clears their `blockOwnerDeletion`. */
export function onlyReleasesFromOwners({ operation, object, oldObject, userInfo }: AdmissionRequest): boolean {
  if (operation !== 'UPDATE' || !object || !oldObject) return false;
  if (!GARBAGE_COLLECTORS.includes(userInfo.username ?? '')) return false;
  const before = oldObject.metadata?.ownerReferences ?? [];
  const after = object.metadata?.ownerReferences ?? [];
  if (!Array.isArray(before) || !Array.isArray(after) || sameJson(before, after)) return false;

  const stored = new Map(before.map((owner) => [owner?.uid, owner]));
  const isKeptOrUnblocked = (owner: (typeof after)[number]): boolean => {
    const old = stored.get(owner?.uid);
    if (!old || (owner.blockOwnerDeletion && !old.blockOwnerDeletion)) return false;
    return sameJson({ ...old, blockOwnerDeletion: false }, { ...owner, blockOwnerDeletion: false });
  };
  return after.every(isKeptOrUnblocked) && differOnlyIn('ownerReferences', object, oldObject);
}

/** Whether two objects are equal but for one field of their metadata, and the record of who wrote it. */
function differOnlyIn(field: string, a: KubeObject, b: KubeObject): boolean {
  const rest = ({ metadata, ...body }: KubeObject): KubeObject => ({
    ...body,
    metadata: { ...metadata, [field]: undefined, managedFields: undefined },
  });
  return sameJson(rest(a), rest(b));
}

/**
 * Whether a request is about a mirror Pod, which only shows a static Pod in the API. Forging the annotation gains
 * nothing: the kubelet runs no Pod that has it, and the API server lets nobody add or remove it later.
 */
export function isAboutMirrorPod(request: AdmissionRequest): boolean {
  if (!isAboutPod(request) || request.kind.kind !== 'Pod') return false;
  // On an update the stored Pod decides. A subresource ignores the annotations that are sent to it, forged ones too.
  return annotationOf(request.oldObject ?? request.object, 'kubernetes.io/config.mirror') !== undefined;
}
