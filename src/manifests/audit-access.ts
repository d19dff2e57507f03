import type { Permission } from '../contract/install.js';
import type { KubeObject } from '../kube/objects.js';
import { permissionsOf } from '../admission/permissions.js';
import type { Registry } from '../admission/registry.js';
import type { Match } from '../kube/resource.js';
import { CLUSTER_POLICY_REPORT, POLICY_REPORT } from '../audit/policy-report.js';
import { auditedMatches } from '../audit/scope.js';
import { suggestionsOf } from '../config/suggestions.js';

const READ_VERBS = ['get', 'list', 'watch'];

/** The right to write the audit's PolicyReports, and to find and remove stale ones. */
export const REPORT_PERMISSION: Permission = {
  apiGroups: [POLICY_REPORT.group],
  resources: [POLICY_REPORT.resource, CLUSTER_POLICY_REPORT.resource],
  verbs: ['list', 'create', 'patch', 'delete'],
};

/** The kinds between a Pod and its top owner. */
const OWNER_LISTS: Permission[] = [
  { apiGroups: ['apps'], resources: ['replicasets'], verbs: ['list'] },
  { apiGroups: ['batch'], resources: ['jobs'], verbs: ['list'] },
];

const isWildcard = ({ group, resource }: Match<KubeObject>): boolean => group === '*' || resource === '*';

/** The audit's rights: to list what the audited rules match, and to make their lookups. It gets none that writes. */
export function auditPermissionsOf(registry: Registry): Permission[] {
  const audited = auditedMatches(registry);
  const lists = audited
    .filter(({ match }) => !isWildcard(match))
    .map(({ match: { group, resource } }) => ({ apiGroups: [group], resources: [resource], verbs: ['list'] }));
  const lookups = registry.handlers.flatMap(({ handler, behaviour: { permissions, watches, liveRules } }) =>
    liveRules || audited.some(({ binding }) => binding?.handler === handler.name)
      ? permissionsOf(
          { permissions, watches, liveRules: liveRules && { ...liveRules, others: [] } },
          registry.namespace,
        )
      : [],
  );
  const namespaces = { apiGroups: [''], resources: ['namespaces'], verbs: ['get'] };
  const owners = audited.some(({ match }) => match.resource === 'pods') ? OWNER_LISTS : [];
  return [namespaces, ...lists, ...owners, ...lookups, ...(suggestionsOf(registry).auditPermissions ?? [])]
    .map((permission) => ({ ...permission, verbs: permission.verbs.filter((verb) => READ_VERBS.includes(verb)) }))
    .filter(({ verbs }) => verbs.length > 0);
}

/** The handlers with an audited rule on `*`, for which no RBAC is generated. */
export function auditedWithWildcards(registry: Registry): string[] {
  const wild = auditedMatches(registry).filter(({ match }) => isWildcard(match));
  return [...new Set(wild.flatMap(({ binding }) => binding?.handler ?? []))];
}
