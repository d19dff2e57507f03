// Pepr's `sdk`.
import type { V1OwnerReference } from '@kubernetes/client-node';
import type { Container, Pod } from '../kube/containers.js';
import type { KubeObject } from '../kube/objects.js';
import { CoreEvent } from './a.js';
import { K8s } from './fluent/k8s.js';

type List = 'containers' | 'initContainers' | 'ephemeralContainers';

interface EventSource {
  eventType: string;
  eventReason: string;
  reportingComponent: string;
  reportingInstance: string;
}

/** One list of a Pod's containers or, in Pepr's order, all of them. */
export function containers({ Raw }: { Raw: Pod }, list?: List): Container[] {
  const of = (name: List): Container[] => Raw.spec?.[name] ?? [];
  return list ? of(list) : [...of('containers'), ...of('initContainers'), ...of('ephemeralContainers')];
}

/** Creates an Event about an object. */
export async function writeEvent(about: KubeObject, event: Partial<CoreEvent>, source: EventSource): Promise<void> {
  const { apiVersion, kind, metadata: { name, namespace, uid } = {} } = about;
  await K8s(CoreEvent).Create({
    type: source.eventType,
    reason: source.eventReason,
    ...event,
    metadata: { namespace, generateName: name },
    involvedObject: { apiVersion, kind, name, namespace, uid },
    firstTimestamp: new Date().toISOString(),
    reportingComponent: source.reportingComponent,
    reportingInstance: source.reportingInstance,
  });
}

/** The `ownerReferences` for an object that `owner` is to own. */
export function getOwnerRefFrom(
  owner: KubeObject,
  blockOwnerDeletion?: boolean,
  controller?: boolean,
): V1OwnerReference[] {
  const { apiVersion, kind, metadata: { uid, name } = {} } = owner;
  const reference = { apiVersion, kind, uid, name } as V1OwnerReference;
  if (blockOwnerDeletion !== undefined) reference.blockOwnerDeletion = blockOwnerDeletion;
  if (controller !== undefined) reference.controller = controller;
  return [reference];
}

/** Makes a name that Kubernetes takes: up to 63 lower-case letters, digits and dashes, with no dash at either end. */
export function sanitizeResourceName(name: string): string {
  const dashed = name.toLowerCase().replace(/[^-a-z0-9]+/g, '-');
  return dashed.slice(0, 63).replace(/^-+|-+$/g, '');
}
