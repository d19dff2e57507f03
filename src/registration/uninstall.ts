// Lets an uninstall through while usher is down. Helm and Kustomize delete the webhook configurations last, so a rule
// on deletions would stop them from deleting usher's other objects.
import type { Phase } from '../admission/binding.js';
import type { Registry } from '../admission/registry.js';
import { manifestsOf } from '../admission/shipped.js';
import { AUDIT_NAME, NAME, roleName } from '../config/names.js';
import type { Unstructured } from '../kube/objects.js';
import { kinds } from '../kube/kinds.js';
import { NAMESPACE_NAME_LABEL } from '../kube/selectors.js';
import { CONFIGURATION_KINDS, type WebhookEntry } from './webhook-configurations.js';

const RBAC_GROUP = kinds.ClusterRole.group;

/** Short, since an uninstall behind a firewall waits this long for each object. */
const TIMEOUT_SECONDS = 2;

/**
 * Moves the deletions of usher's own objects from each entry that fails closed to a second entry that fails open. A
 * running usher still judges them.
 */
export function withUninstallEntries(entries: WebhookEntry[], registry: Registry, phase: Phase): WebhookEntry[] {
  const isUninstall = uninstallExpression(registry, phase);
  const withCondition = (entry: WebhookEntry, name: string, expression: string): WebhookEntry => ({
    ...entry,
    matchConditions: [...(entry.matchConditions ?? []), { name, expression }],
  });

  return entries.flatMap((entry) => {
    if (!couldStopUninstall(entry, registry)) return [entry];
    const open = {
      ...entry,
      name: entry.name.replace(/^required(-\w+)/, 'optional$1-uninstall'),
      failurePolicy: 'Ignore',
      timeoutSeconds: TIMEOUT_SECONDS,
      rules: entry.rules?.filter(isOnDeletions).map((rule) => ({ ...rule, operations: ['DELETE'] })),
    };
    return [
      withCondition(entry, 'usher/not-an-uninstall', `!(${isUninstall})`),
      withCondition(open, 'usher/an-uninstall', isUninstall),
    ];
  });
}

type EntryRule = NonNullable<WebhookEntry['rules']>[number];

const isOnDeletions = ({ operations = [] }: EntryRule): boolean => operations.includes('DELETE');

const groupOf = ({ apiVersion = '' }: Unstructured): string =>
  apiVersion.includes('/') ? apiVersion.split('/')[0]! : '';

function couldStopUninstall(entry: WebhookEntry, registry: Registry): boolean {
  if (entry.failurePolicy !== 'Fail') return false;
  const skipsHome = entry.namespaceSelector?.matchExpressions?.some(
    ({ key, operator, values }) =>
      key === NAMESPACE_NAME_LABEL && operator === 'NotIn' && values?.includes(registry.namespace),
  );
  const groupsElsewhere = ['*', RBAC_GROUP, ...manifestsOf(registry).map(groupOf)];
  return (entry.rules ?? [])
    .filter(isOnDeletions)
    .some(({ apiGroups = [] }) => !skipsHome || apiGroups.some((group) => groupsElsewhere.includes(group)));
}

/**
 * CEL for the deletion of one of usher's objects by somebody who could as well delete the webhook configuration, and so
 * gains nothing. That user must be able to create it too, which leaves out the garbage collector.
 */
function uninstallExpression(registry: Registry, phase: Phase): string {
  const quote = JSON.stringify;
  const name = '(has(request.name) ? request.name : "")';
  const namespace = '(has(request.namespace) ? request.namespace : "")';
  const roles = [NAME, AUDIT_NAME].map((account) => roleName(account, registry.namespace));
  const ofHandlers = manifestsOf(registry).map(
    ({ kind, metadata }) => `${kind}/${metadata?.namespace ?? ''}/${metadata?.name}`,
  );
  // A request about a Namespace has that Namespace's name as its namespace, so the first test covers usher-system.
  const isOwn = [
    `${namespace} == ${quote(registry.namespace)} && ${name}.startsWith(${quote(NAME)})`,
    `request.resource.group == ${quote(RBAC_GROUP)} && ${name} in ${quote(roles)}`,
    ...(ofHandlers.length > 0
      ? [`(request.kind.kind + "/" + ${namespace} + "/" + ${name}) in ${quote(ofHandlers)}`]
      : []),
  ];
  const { group, resource } = CONFIGURATION_KINDS[phase];
  const configuration = `authorizer.group(${quote(group)}).resource(${quote(resource)}).name(${quote(NAME)})`;
  const isInstaller = ['delete', 'create'].map((verb) => `${configuration}.check(${quote(verb)}).allowed()`);
  return ['request.operation == "DELETE"', `(${isOwn.join(' || ')})`, ...isInstaller].join(' && ');
}
