// The fields of built-in kinds that an update cannot change, as the API server's validation has them.
import { isRecord, own, valueAt } from '../base/json.js';
import { stringifyJson } from '../base/json-text.js';
import { sameJson } from '../base/patch.js';
import type { Unstructured } from './objects.js';
import type { AdmissionRequest } from './request.js';
import { resourceName } from './resource.js';

/**
 * What an update may do to a value.
 *
 * - `free` and `fixed` hold for all of it.
 * - A function says whether the stored value may become the new one. If not, the value is fixed.
 * - A map gives the mutability of each field, with `*` for the rest, which are otherwise free.
 * - A list of one gives the mutability of each item. No item may go, and one may come only if a function says so.
 */
export type Mutability = 'free' | 'fixed' | MayBecome | FieldMutability | [Mutability];
type MayBecome = (stored: unknown, value: unknown) => boolean;
export interface FieldMutability {
  [field: string]: Mutability;
}

const freeIf = (condition: boolean): Mutability => (condition ? 'free' : 'fixed');
const fixed = (...fields: string[]): FieldMutability => Object.fromEntries(fields.map((field) => [field, 'fixed']));
const fixedBut = (...fields: string[]): FieldMutability => ({
  '*': 'fixed',
  ...Object.fromEntries(fields.map((field) => [field, 'free'])),
});

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const isUnset: MayBecome = (stored) => stored == null;
const isLowered: MayBecome = (stored, value) => stored == null || Number(value) <= Number(stored);

/** Whether each item of `part` is in `whole`. Items are compared by these fields, or as they are if none is given. */
function isWithin(part: unknown, whole: unknown, fields: string[] = []): boolean {
  const identity = (item: unknown): unknown =>
    isRecord(item) ? stringifyJson(fields.map((field) => item[field] ?? '')) : item;
  const known = new Set(listOf(whole).map(identity));
  return listOf(part).every((item) => known.has(identity(item)));
}

const APPARMOR_PREFIX = 'container.apparmor.security.beta.kubernetes.io/';

function ofPod(stored: Unstructured, updated: Unstructured): FieldMutability {
  const annotations = Object.keys({ ...stored.metadata?.annotations, ...updated.metadata?.annotations });
  const isGated = listOf(valueAt(stored, 'spec.schedulingGates')).length > 0;
  return {
    metadata: { annotations: fixed(...annotations.filter((key) => key.startsWith(APPARMOR_PREFIX))) },
    spec: {
      '*': 'fixed',
      containers: [fixedBut('image')],
      initContainers: [fixedBut('image')],
      activeDeadlineSeconds: isLowered,
      tolerations: (before, after) => isWithin(before, after, ['key', 'operator', 'value', 'effect']),
      schedulingGates: (before, after) => isWithin(after, before, ['name']),
      // Until its gates are gone, a Pod's choice of nodes can be narrowed.
      ...(isGated && { nodeSelector: { '*': isUnset }, affinity: { '*': 'fixed', nodeAffinity: NARROWED_AFFINITY } }),
    },
  };
}

const startsWith: MayBecome = (stored, value) => listOf(stored).every((item, at) => sameJson(item, listOf(value)[at]));

/** Required terms can be set where there are none. Otherwise each can only gain requirements. */
const NARROWED_AFFINITY: FieldMutability = {
  requiredDuringSchedulingIgnoredDuringExecution(stored, value) {
    const before = listOf(valueAt(stored, 'nodeSelectorTerms'));
    const after = listOf(valueAt(value, 'nodeSelectorTerms'));
    const isNarrowed = (term: unknown, at: number): boolean =>
      ['matchExpressions', 'matchFields'].every((key) => startsWith(valueAt(term, key), valueAt(after[at], key)));
    return before.length === 0 || (before.length === after.length && before.every(isNarrowed));
  },
};

function ofJob(stored: Unstructured, updated: Unstructured): FieldMutability {
  const isWaiting = valueAt(stored, 'spec.suspend') === true && !valueAt(stored, 'status.startTime');
  const isIndexed = valueAt(stored, 'spec.completionMode') === 'Indexed';
  const placement = {
    metadata: fixedBut('labels', 'annotations'),
    spec: { ...fixedBut('nodeSelector', 'tolerations', 'schedulingGates'), affinity: fixedBut('nodeAffinity') },
  };
  return {
    spec: {
      ...fixed('selector', 'completionMode', 'podFailurePolicy', 'backoffLimitPerIndex', 'managedBy', 'successPolicy'),
      completions: (_before, after) => isIndexed && after === valueAt(updated, 'spec.parallelism'),
      template: isWaiting ? placement : 'fixed',
    },
  };
}

function ofClaim(stored: Unstructured): FieldMutability {
  const onceBound = freeIf(valueAt(stored, 'status.phase') === 'Bound');
  return {
    spec: {
      '*': 'fixed',
      volumeName: isUnset,
      storageClassName: isUnset,
      volumeAttributesClassName: onceBound,
      resources: { '*': 'fixed', requests: { '*': 'fixed', storage: onceBound } },
    },
  };
}

function ofService(stored: Unstructured, updated: Unstructured): FieldMutability {
  if (valueAt(stored, 'spec.type') !== valueAt(updated, 'spec.type')) return {};
  const keepsFirst: MayBecome = (before, after) => before == null || listOf(before)[0] === listOf(after)[0];
  return { spec: { clusterIP: isUnset, clusterIPs: keepsFirst, ipFamilies: keepsFirst, loadBalancerClass: 'fixed' } };
}

const ofData = (stored: Unstructured): FieldMutability =>
  stored.immutable === true ? fixed('immutable', 'data', 'binaryData', 'stringData') : {};

const RESIZED: Mutability = [{ resources: { '*': fixedBut('cpu', 'memory') } }];
const FIXED_SELECTOR = { spec: fixed('selector') };

/** By the name of a resource, as kubectl gives it. */
const BY_RESOURCE: Record<string, FieldMutability | typeof ofPod> = {
  pods: ofPod,
  'pods/ephemeralcontainers': { spec: { ephemeralContainers: [isUnset] } },
  'pods/resize': { spec: { containers: RESIZED, initContainers: RESIZED } },
  services: ofService,
  configmaps: ofData,
  secrets: (stored) => ({ ...ofData(stored), type: 'fixed' }),
  persistentvolumeclaims: ofClaim,
  persistentvolumes: {
    spec: {
      ...fixedBut('capacity', 'accessModes', 'claimRef', 'persistentVolumeReclaimPolicy', 'mountOptions'),
      storageClassName: 'free',
      volumeAttributesClassName: 'free',
      nodeAffinity: isUnset,
      csi: { '*': 'fixed', controllerExpandSecretRef: isUnset },
    },
  },
  nodes: { spec: { podCIDR: isUnset, podCIDRs: isUnset, providerID: isUnset } },
  resourcequotas: { spec: fixed('scopes') },
  'jobs.batch': ofJob,
  'deployments.apps': FIXED_SELECTOR,
  'replicasets.apps': FIXED_SELECTOR,
  'daemonsets.apps': FIXED_SELECTOR,
  'statefulsets.apps': { spec: fixed('selector', 'serviceName', 'volumeClaimTemplates', 'podManagementPolicy') },
  'controllerrevisions.apps': fixed('data'),
  'rolebindings.rbac.authorization.k8s.io': fixed('roleRef'),
  'clusterrolebindings.rbac.authorization.k8s.io': fixed('roleRef'),
  'storageclasses.storage.k8s.io': fixed('provisioner', 'parameters', 'reclaimPolicy', 'volumeBindingMode'),
  'volumeattributesclasses.storage.k8s.io': fixed('driverName', 'parameters'),
  'volumeattachments.storage.k8s.io': fixed('spec'),
  'csidrivers.storage.k8s.io': { spec: fixed('attachRequired', 'volumeLifecycleModes') },
  'csistoragecapacities.storage.k8s.io': fixed('nodeTopology', 'storageClassName'),
  'priorityclasses.scheduling.k8s.io': fixed('value', 'preemptionPolicy'),
  'runtimeclasses.node.k8s.io': fixed('handler'),
  'ingressclasses.networking.k8s.io': { spec: fixed('controller') },
  'ipaddresses.networking.k8s.io': fixed('spec'),
  'endpointslices.discovery.k8s.io': fixed('addressType'),
  'resourceclaims.resource.k8s.io': fixed('spec'),
  'resourceclaimtemplates.resource.k8s.io': fixed('spec'),
  'customresourcedefinitions.apiextensions.k8s.io': {
    spec: { ...fixed('group', 'scope'), names: fixed('kind', 'plural') },
  },
};

/** What the API server lets this request do to the stored object, if the result is `updated`. */
export function mutabilityOf(request: AdmissionRequest, stored: Unstructured, updated: Unstructured): FieldMutability {
  const found = own(BY_RESOURCE, resourceName({ ...request.resource, subresource: request.subResource })) ?? {};
  const ofKind = typeof found === 'function' ? found(stored, updated) : found;
  const metadata: FieldMutability = {
    ...(ofKind.metadata as FieldMutability | undefined),
    ...fixed('name', 'namespace', 'uid'),
    // An object that is being deleted cannot gain a finalizer.
    finalizers: stored.metadata?.deletionTimestamp ? (before, after) => isWithin(after, before) : 'free',
  };
  return { ...ofKind, metadata };
}
