// Turns the review of a Scale or a Binding into the update of its parent that it amounts to.
import { isRecord, own, valueAt } from '../base/json.js';
import { freeze } from '../base/json-text.js';
import { LookupError, type Cluster } from '../contract/cluster.js';
import type { Permission } from '../contract/install.js';
import { kinds } from '../kube/kinds.js';
import type { KubeObject, Unstructured } from '../kube/objects.js';
import { nameOf, namespaceOf, type AdmissionRequest } from '../kube/request.js';
import { resourceName, type Match, type Resource } from '../kube/resource.js';
import { isCustomGroup, replicasOf, SCALED_KINDS } from '../kube/subresources.js';
import type { Binding } from './binding.js';

const DEFINITIONS = kinds.CustomResourceDefinition;

/** The resource that holds the parent. A Binding's is a Pod, also where it is sent to the resource `bindings`. */
function parentOf<M extends Match<KubeObject>>(match: M): M {
  return match.group === '' && match.resource === 'bindings' ? { ...match, resource: 'pods' } : match;
}

/** The RBAC for reading the parents that these bindings are shown. */
export function permissionsForParents(bindings: Binding[]): Permission[] {
  const parents = bindings
    .filter(({ implied }) => implied === 'parent')
    .flatMap(({ matches }) => matches.map(parentOf));
  const distinct = new Map(parents.map((parent) => [`${parent.resource}.${parent.group}`, parent]));
  const permissions: Permission[] = [];
  for (const [name, { group, resource }] of distinct) {
    permissions.push({ apiGroups: [group], resources: [resource], verbs: ['get'] });
    if (!isCustomGroup(group)) continue;
    permissions.push({
      apiGroups: [DEFINITIONS.group],
      resources: [DEFINITIONS.resource],
      resourceNames: [name],
      verbs: ['get'],
    });
  }
  return permissions;
}

/**
 * Turns a request on a Scale or a Binding into the update that it makes to its workload or Pod. That parent is read
 * live, because a cache could miss a change that was made a moment ago.
 */
export async function parentUpdateOf(request: AdmissionRequest, cluster: Cluster): Promise<AdmissionRequest> {
  const resource = parentOf(request.resource);
  const known = [kinds.Pod, ...SCALED_KINDS].find((kind) => resourceName(kind) === resourceName(resource));
  const name = nameOf(request) ?? '';
  const stored: KubeObject | undefined = await cluster.live.get({ ...known, ...resource }, name, namespaceOf(request));
  if (!stored) throw new LookupError(`${resourceName(resource)} ${name} was not found`);

  const object =
    request.subResource === 'scale'
      ? withValue(stored, await replicasPathOf(resource, cluster), replicasOf(request.object))
      : boundPod(stored, request.object ?? {});
  return freeze({
    ...request,
    operation: 'UPDATE',
    kind: { group: resource.group, version: resource.version, kind: stored.kind ?? '' },
    resource,
    subResource: undefined,
    requestSubResource: request.subResource,
    object: object as Unstructured,
    oldObject: stored as Unstructured,
  });
}

/** Where a kind keeps its count. A custom resource's definition says so for each version. */
async function replicasPathOf({ group, version, resource }: Resource, cluster: Cluster): Promise<string[]> {
  const definition = isCustomGroup(group) ? await cluster.live.get(DEFINITIONS, `${resource}.${group}`) : undefined;
  const scale = definition?.spec.versions.find(({ name }) => name === version)?.subresources?.scale;
  return (scale?.specReplicasPath ?? '.spec.replicas').split('.').slice(1);
}

/** The Pod as a Binding leaves it: on its node, and with the Binding's annotations added. */
function boundPod(pod: KubeObject, binding: Unstructured): unknown {
  const bound = withValue(pod, ['spec', 'nodeName'], valueAt(binding, 'target.name'));
  const added = binding.metadata?.annotations;
  return added ? withValue(bound, ['metadata', 'annotations'], { ...pod.metadata?.annotations, ...added }) : bound;
}

/** A copy with the value at a path replaced. It shares all else with the original. */
function withValue(root: unknown, [key, ...rest]: string[], value: unknown): unknown {
  if (key === undefined) return value;
  const map = isRecord(root) ? root : {};
  return { ...map, [key]: withValue(own(map, key), rest, value) };
}
