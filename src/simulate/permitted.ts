import { offlineCluster } from '../admission/offline.js';
import { LookupError, type Cluster, type ListOptions, type Lookups, type Watch } from '../contract/cluster.js';
import type { Permission } from '../contract/install.js';
import { kinds } from '../kube/kinds.js';
import type { KubeObject } from '../kube/objects.js';
import { permissionsForParents } from '../admission/parent.js';
import { adviceToGrant, grants, permissionsOf } from '../admission/permissions.js';
import { selectsByNamespaceLabels, type Registry } from '../admission/registry.js';
import { resourceName, type Resource } from '../kube/resource.js';

const permissionFor = (verb: string, { group, resource }: Resource<KubeObject>): Permission => ({
  apiGroups: [group],
  resources: [resource],
  verbs: [verb],
});

/** Throws if a cluster would refuse this call. */
export type PermissionCheck = (verb: string, resource: Resource<KubeObject>, namespace?: string, name?: string) => void;

/** Checks calls against the RBAC that `usher manifests` makes for the registry. */
export function permissionCheckOf({ handlers, groups, namespace: home }: Registry): PermissionCheck {
  const granted = handlers.flatMap(({ behaviour }) => permissionsOf(behaviour, home));
  granted.push(...permissionsForParents(groups.flatMap(({ bindings }) => bindings)));
  // Offline, namespace selectors work through lookups too, and need no permission from the handler.
  if (selectsByNamespaceLabels(groups)) granted.push(permissionFor('get', kinds.Namespace));

  return (verb, given, namespace, name) => {
    const resource = given.subresource ? { ...given, resource: `${given.resource}/${given.subresource}` } : given;
    const covers = (permission: Permission): boolean =>
      grants(permission, verb, resource) &&
      (permission.namespace === undefined || permission.namespace === namespace) &&
      (name === undefined || (permission.resourceNames?.includes(name) ?? true));
    if (granted.some(covers)) return;
    const what = `${resourceName(given)}${name ? ` named ${name}` : ''}${namespace ? ` in ${namespace}` : ''}`;
    const advice = adviceToGrant(permissionFor(verb, resource));
    throw new LookupError(`a cluster would not let usher ${verb} ${what}; ${advice}`);
  };
}

/** A cluster made of objects, which refuses the lookups that a real one would. */
export function permittedCluster(lookups: Lookups, registry: Registry): Cluster {
  const demand = permissionCheckOf(registry);
  const permitted: Lookups = {
    async get(resource, name, namespace) {
      demand('get', resource, namespace, name);
      return lookups.get(resource, name, namespace);
    },
    async list<T extends KubeObject>(watch: Watch<T>, options?: ListOptions) {
      // A permission for some names covers only a list that asks for one of them.
      demand('list', watch, options?.namespace, watch.name ?? '');
      return lookups.list(watch, options);
    },
  };
  // Discovery reads the definitions, but needs no permission.
  const { live } = offlineCluster(permitted);
  return { ...offlineCluster(lookups), ...live, live };
}
