// Finds the roles of whoever makes a request, for a ClusterPolicy that matches or excludes by role.
import { kinds, type Context, type UserInfo } from '../../../src/sdk.js';
import { fitsWildcard } from '../wildcards.js';

/** A user, a group or a ServiceAccount. */
export interface RbacSubject {
  kind: string;
  name: string;
  namespace?: string;
}

export interface Roles {
  /** Each as `namespace:name`. */
  roles: string[];
  clusterRoles: string[];
}

// Where there is no cluster and the files hold no binding, the caller has no role.
const ROLE_BINDINGS = { ...kinds.RoleBinding, optional: true };
const CLUSTER_ROLE_BINDINGS = { ...kinds.ClusterRoleBinding, optional: true };
export const ROLE_WATCHES = [ROLE_BINDINGS, CLUSTER_ROLE_BINDINGS];

/** Whether a subject stands for a user. A policy's subjects may have wildcards, and a binding's may not. */
export function isSubject(
  { kind, name, namespace }: RbacSubject,
  { username = '', groups = [] }: UserInfo,
  fits: (written: string, actual: string) => boolean = fitsWildcard,
): boolean {
  if (kind === 'Group') return groups.some((group) => fits(name, group));
  return fits(kind === 'ServiceAccount' ? `system:serviceaccount:${namespace}:${name}` : name, username);
}

export async function rolesOfCaller({ cluster, request, namespace: reviewed }: Context): Promise<Roles> {
  const bindings = await Promise.all([cluster.list(ROLE_BINDINGS), cluster.list(CLUSTER_ROLE_BINDINGS)]);
  const found: Roles = { roles: [], clusterRoles: [] };
  for (const { metadata, subjects, roleRef } of bindings.flat()) {
    const namespace = metadata?.namespace;
    const isCaller = (subject: RbacSubject): boolean =>
      isSubject({ namespace, ...subject }, request.userInfo, (written, actual) => written === actual);
    if (!subjects?.some(isCaller)) continue;
    if (roleRef.kind === 'Role') found.roles.push(`${namespace}:${roleRef.name}`);
    // A ClusterRole that is bound in one namespace counts only there, or a tenant could gain an exclusion everywhere.
    else if (!namespace || namespace === reviewed) found.clusterRoles.push(roleRef.name);
  }
  return found;
}
