// The object in which Pepr keeps a module's Store, with Pepr's own names and key format.
import type { Watch } from '../../../contract/cluster.js';
import type { Permission } from '../../../contract/install.js';
import type { KubeObject, Unstructured } from '../../../kube/objects.js';
import { defineKind } from '../../../kube/resource.js';

export interface StoreObject extends KubeObject {
  data?: Record<string, string>;
}

export const PEPR_STORE = defineKind<StoreObject>({
  group: 'pepr.dev',
  version: 'v1',
  kind: 'PeprStore',
  resource: 'peprstores',
  scope: 'Namespaced',
});

/** A module has one such object for its Store, and one for the progress of its schedules. */
export type Purpose = 'store' | 'schedule';

/** The watch of one such object. */
export type StoreWatch = Watch<StoreObject> & { name: string; namespace: string };

export const DEFAULT_STORE_NAMESPACE = 'pepr-system';

/** What stands between a capability's name and a key. Keys that a Pepr before that version wrote lack it. */
export const KEY_VERSION = 'v2-';

/** Pepr's JSON Patches fail unless the object has some data. */
export const PLACEHOLDER = { __pepr_do_not_delete__: 'k-thx-bye' };

/** Pepr replaces this label with each write, which fails unless it is there. */
export const cacheLabel = (): Record<string, string> => ({ 'pepr.dev-cacheID': String(Date.now()) });

export function storeWatch(uuid: string, purpose: Purpose, namespace: string): StoreWatch {
  return { ...PEPR_STORE, name: `pepr-${uuid}-${purpose}`, namespace, optional: true };
}

/** The right to write the object. Creating it by an apply lets the right be limited to its name. */
export function writePermission({ group, resource, name, namespace }: StoreWatch): Permission {
  return { apiGroups: [group], resources: [resource], resourceNames: [name], verbs: ['create', 'patch'], namespace };
}

export const STORE_CRD: Unstructured = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${PEPR_STORE.resource}.${PEPR_STORE.group}` },
  spec: {
    group: PEPR_STORE.group,
    scope: PEPR_STORE.scope,
    names: { kind: PEPR_STORE.kind, plural: PEPR_STORE.resource, singular: 'peprstore' },
    versions: [
      {
        name: PEPR_STORE.version,
        served: true,
        storage: true,
        schema: {
          openAPIV3Schema: {
            type: 'object',
            properties: { data: { type: 'object', additionalProperties: { type: 'string' } } },
          },
        },
      },
    ],
  },
};

/** Pepr's namespace, marked so that neither Argo CD nor Flux removes it with the data. */
export const STORE_NAMESPACE: Unstructured = {
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: {
    name: DEFAULT_STORE_NAMESPACE,
    annotations: {
      'argocd.argoproj.io/sync-options': 'Prune=false,Delete=false',
      'kustomize.toolkit.fluxcd.io/prune': 'disabled',
    },
  },
};

/** A capability's items. Each key starts with `v2-`, also where it is stored without. */
export function itemsIn(object: StoreObject | undefined, capability: string, all: string[]): Map<string, string> {
  const data = object?.data ?? {};
  const items = new Map<string, string>();
  for (const key of oldKeysIn(object, capability, all)) items.set(KEY_VERSION + key, data[`${capability}-${key}`]!);
  for (const [key, value] of Object.entries(data)) {
    if (key.startsWith(`${capability}-${KEY_VERSION}`)) items.set(key.slice(capability.length + 1), value);
  }
  return items;
}

/** A capability's keys that lack the version. `shop` does not take those of `shop-admin`, as it would in Pepr. */
export function oldKeysIn(object: StoreObject | undefined, capability: string, all: string[]): string[] {
  const longer = all.filter((name) => name.length > capability.length);
  return Object.keys(object?.data ?? {})
    .filter((key) => key.startsWith(`${capability}-`) && !key.includes(`-${KEY_VERSION}`))
    .filter((key) => !longer.some((name) => key.startsWith(`${name}-`)))
    .map((key) => key.slice(capability.length + 1));
}
