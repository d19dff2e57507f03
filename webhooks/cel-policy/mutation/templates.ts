// Kyverno's "autogen" for a mutating policy: which Pod templates it edits, and how the edit gets into the workload.
import { sameJson, type AdmissionRequest, type Unstructured } from '../../../src/sdk.js';
import { templateOf, type Workload } from '../autogen.js';
import { mapAt } from '../fields.js';

/**
 * Whether the request's own author wrote the template. Editing one that an update leaves alone would start a rollout,
 * and a Deployment makes ReplicaSets without end if theirs differs from its own.
 */
export function isTemplateToMutate({ object, oldObject }: AdmissionRequest, workload: Workload): boolean {
  if (!object || object.metadata?.ownerReferences?.some(({ controller }) => controller)) return false;
  return !oldObject || !sameJson(templateOf(oldObject, workload), templateOf(object, workload));
}

/** The way back from `asPod`: a copy of the workload whose template has the Pod's metadata and spec. */
export function withPod(object: Unstructured, workload: Workload, pod: Unstructured): Unstructured {
  const template = templateOf(object, workload);
  const { name, namespace } = template.metadata ?? {};
  const metadata = { ...pod.metadata, name, namespace };
  const hasMetadata = template.metadata ?? Object.values(metadata).some((value) => value !== undefined);
  return withValueAt(object, workload.template, { ...template, ...(hasMetadata && { metadata }), spec: pod.spec });
}

function withValueAt(map: Unstructured, [key, ...rest]: string[], value: Unstructured): Unstructured {
  return key === undefined ? value : { ...map, [key]: withValueAt(mapAt(map, key), rest, value) };
}
