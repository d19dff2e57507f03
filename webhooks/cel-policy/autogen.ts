// Kyverno's "autogen": a policy on Pods also sees the Pod templates of workloads. Kyverno rewrites the text of each
// expression for that. Here the expressions stay as they are, and the workload is made to look like its Pod.
import { kinds, sameJson, type AdmissionRequest, type Kind, type KubeObject } from '../../src/sdk.js';
import type { Unstructured } from '../../src/sdk.js';
import { mapAt } from './fields.js';

export interface Workload {
  kind: Kind<KubeObject>;
  /** The keys that lead to its Pod template. */
  template: string[];
}

const { DaemonSet, Deployment, ReplicaSet, StatefulSet, Job, ReplicationController, CronJob } = kinds;

export const WORKLOADS: Workload[] = [
  ...[DaemonSet, Deployment, ReplicaSet, StatefulSet, Job, ReplicationController].map((kind) => ({
    kind,
    template: ['spec', 'template'],
  })),
  { kind: CronJob, template: ['spec', 'jobTemplate', 'spec', 'template'] },
];

/** The one of these workloads that a request is about, if any. */
export function workloadIn(request: AdmissionRequest, workloads: Workload[]): Workload | undefined {
  const { group, resource } = request.resource;
  if (request.subResource) return undefined;
  return workloads.find(({ kind }) => kind.resource === resource && kind.group === group);
}

/** The Pod template in a workload. It is the workload's own, not a copy. */
export function templateOf(object: Unstructured, { template }: Workload): Unstructured {
  return mapAt(object, ...template);
}

/**
 * Whether a request updates a workload that another one controls, and keeps its template. A Deployment must be able to
 * scale down its old ReplicaSet, or the rollout that mends a violation would never end.
 */
export function isControllersUpkeep({ object, oldObject }: AdmissionRequest, workload: Workload): boolean {
  if (!object || !oldObject?.metadata?.ownerReferences?.some(({ controller }) => controller)) return false;
  return sameJson(templateOf(object, workload), templateOf(oldObject, workload));
}

/** A workload with the metadata and spec of its template. It keeps its kind, name and namespace. */
export function asPod(object: Unstructured, workload: Workload): Unstructured {
  const { metadata, spec } = templateOf(object, workload);
  const { name, namespace } = object.metadata ?? {};
  return { apiVersion: object.apiVersion, kind: object.kind, metadata: { name, ...metadata, namespace }, spec };
}

/** One result is kept for each request, so that all policies share the conversion of its objects to CEL's values. */
const podRequests = new WeakMap<AdmissionRequest, AdmissionRequest>();

/** A request about a workload, with `asPod` applied to its objects. */
export function withPodObjects(request: AdmissionRequest, workload: Workload): AdmissionRequest {
  let result = podRequests.get(request);
  if (!result) {
    const { object, oldObject } = request;
    // Only what is frozen is shared. The objects of a request never change, so neither do these.
    result = Object.freeze({
      ...request,
      object: object && Object.freeze(asPod(object, workload)),
      oldObject: oldObject && Object.freeze(asPod(oldObject, workload)),
    });
    podRequests.set(request, result);
  }
  return result;
}
