import type { Exception } from './exceptions.js';
import type { Watch } from '../contract/cluster.js';
import type { Controller } from '../contract/controller.js';
import type { Behaviour } from '../contract/handler.js';
import type { Permission } from '../contract/install.js';
import { kinds } from '../kube/kinds.js';
import type { Registration } from '../contract/rule.js';
import type { KubeObject } from '../kube/objects.js';
import type { Resource } from '../kube/resource.js';

/** The Lease, in usher's namespace, whose holder runs the controllers. */
export const LEASE_NAME = 'usher';

type Needs = Pick<Behaviour, 'permissions' | 'watches' | 'controllers' | 'liveRules'>;

/** The watches that every replica holds, since rules read them. */
export function watchesOfRules({ watches = [], liveRules }: Needs): Watch<KubeObject>[] {
  return liveRules ? [...watches, liveRules.watch, ...(liveRules.others ?? [])] : watches;
}

/** The watches that tell a controller what to reconcile. */
export function watchesOfController(controller: Pick<Controller, 'for' | 'triggers'>): Watch<KubeObject>[] {
  return [...(controller.for ? [controller.for] : []), ...(controller.triggers ?? []).map(({ watch }) => watch)];
}

/** The watch by which usher tells whether a controller's key is in a selected namespace. */
export const namespaceLabels: Watch<KubeObject> = { ...kinds.Namespace, metadataOnly: true };

/** A handler, with what the administrator says about its scope. */
interface Scoped {
  handler: { name: string };
  behaviour: Needs;
  entrySettings: Registration;
}

/**
 * Whether usher must read the labels of Namespaces to tell which of a controller's objects are in its handler's scope.
 */
export function readsNamespaceLabels(
  watch: Watch<KubeObject>,
  { handler, entrySettings }: Scoped,
  exceptions: Exception[],
): boolean {
  const settings = [entrySettings, ...exceptions.filter((exception) => exception.handler === handler.name)];
  return settings.some(({ namespaceSelector }) => namespaceSelector) && watch.scope !== 'Cluster';
}

/** The watches that usher needs to hold a handler's controllers to its scope. */
export function watchesOfScope(scoped: Scoped, exceptions: Exception[]): Watch<KubeObject>[] {
  const { controllers = [] } = scoped.behaviour;
  return controllers.some((one) => one.for && readsNamespaceLabels(one.for, scoped, exceptions))
    ? [namespaceLabels]
    : [];
}

/** The declared permissions, and those that follow from the watches and controllers. `home` is usher's namespace. */
export function permissionsOf(needs: Needs, home: string, crds: KubeObject[] = []): Permission[] {
  const { permissions = [], controllers = [] } = needs;
  const watches = [...watchesOfRules(needs), ...controllers.flatMap(watchesOfController)];
  const all: Permission[] = [
    ...permissions,
    ...watches.map(({ group, resource, namespace, name }) => ({
      apiGroups: [group],
      resources: [resource],
      verbs: ['get', 'list', 'watch'],
      ...(name !== undefined && { resourceNames: [name] }),
      ...(namespace !== undefined && { namespace }),
    })),
  ];
  if (controllers.length === 0) return all;

  all.push({
    apiGroups: ['coordination.k8s.io'],
    resources: ['leases'],
    resourceNames: [LEASE_NAME],
    verbs: ['get', 'create', 'update', 'patch'],
    namespace: home,
  });
  if (crds.length > 0) {
    all.push({
      apiGroups: ['apiextensions.k8s.io'],
      resources: ['customresourcedefinitions'],
      resourceNames: crds.map(({ metadata }) => metadata?.name ?? ''),
      verbs: ['get'],
    });
  }
  return all;
}

/** Whether a permission has this verb on this resource, leaving aside its namespace and resource names. */
export function grants(permission: Permission, verb: string, { group, resource }: Resource<KubeObject>): boolean {
  // A handler in plain JavaScript may leave a list out.
  const has = (list: string[] | undefined, item: string): boolean => [item, '*'].some((one) => list?.includes(one));
  return has(permission.verbs, verb) && has(permission.apiGroups, group) && has(permission.resources, resource);
}

/** How to grant a permission, for the end of a message. It is written as YAML takes it. */
export function adviceToGrant(permission: Permission): string {
  return `add ${JSON.stringify(permission)} to the handler's permissions in usher.yaml`;
}

/** How the API server words a refusal by RBAC. */
const FORBIDDEN =
  /^\S+ (?:"[^"]*" )?is forbidden: User "[^"]*" cannot (\w+) resource "([^"]+)" in API group "([^"]*)"(?: in the namespace "([^"]+)")?/;

/** Adds what to grant to the message of a call that RBAC refused. Any other message stays as it is. */
export function withAdviceToGrant(message: string): string {
  const [, verb, resource = '', group = '', namespace] = FORBIDDEN.exec(message) ?? [];
  if (verb === undefined) return message;
  return `${message}; ${adviceToGrant({ apiGroups: [group], resources: [resource], verbs: [verb], namespace })}`;
}
