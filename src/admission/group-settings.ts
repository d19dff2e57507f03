// Works out the failure policy, timeout, selectors and conditions with which a rule is registered.
import type { Registration, Rule } from '../contract/rule.js';
import { API_SERVER } from '../kube/callers.js';
import type { KubeObject } from '../kube/objects.js';
import { NAMESPACE_NAME_LABEL, requirementsOf, type LabelRequirement } from '../kube/selectors.js';
import type { Binding, GroupSettings, WorkloadAction } from './binding.js';
import { WILDCARD_CONDITION } from './match.js';
import { mayCoverOverrides, notAboutOverrides } from './override.js';
import { NOT_API_SERVER } from './upkeep.js';

/** The timeout of a rule that names none. It is the API server's default too. */
export const DEFAULT_TIMEOUT_SECONDS = 10;

/** What the administrator may say about any handler. */
export interface EntrySettings extends Registration {
  includeNamespaces?: string[];
  includeUsers?: string[];
  allowExisting?: boolean;
  /** A text or a URL, shown once with the handler's findings. */
  help?: string;
  workloads?: WorkloadAction;
}

/** The settings of the webhook entry that a rule needs. `home` is usher's own namespace. */
export function settingsOf(
  binding: Binding,
  entrySettings: EntrySettings,
  skipped: string[],
  home: string,
): GroupSettings {
  const { rule, mode, matches, includeUsers } = binding;
  const seesHome = rule.includeNamespaces === '*' || rule.includeNamespaces?.includes(home);
  return {
    // A rule that is not enforcing fails open, so that trying it out cannot cause an outage.
    failurePolicy: mode === 'enforce' ? (entrySettings.failurePolicy ?? rule.failurePolicy ?? 'Fail') : 'Ignore',
    timeoutSeconds: entrySettings.timeoutSeconds ?? rule.timeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS,
    namespaceSelector: namespaceSelectorOf(rule, entrySettings, skipped),
    objectSelector: requirementsOf(entrySettings.objectSelector ?? rule.objectSelector),
    matchConditions: [
      ...(matches.some(({ resource }) => resource === '*') ? [WILDCARD_CONDITION] : []),
      ...(rule.matchConditions ?? []),
    ],
    ownConditions: [
      ...(includeUsers?.includes(API_SERVER) ? [] : [NOT_API_SERVER]),
      ...(seesHome && mayCoverOverrides(binding) ? [notAboutOverrides(home)] : []),
    ],
  };
}

/** The namespaces that a rule or a controller sees, given what it asks for and what the administrator says. */
export function namespaceSelectorOf(
  { includeNamespaces = [], namespaceSelector }: Pick<Rule<KubeObject>, 'includeNamespaces' | 'namespaceSelector'>,
  entrySettings: EntrySettings,
  skipped: string[],
): LabelRequirement[] {
  const included = [
    ...(includeNamespaces === '*' ? skipped : includeNamespaces),
    ...(entrySettings.includeNamespaces ?? []),
  ];
  return [
    ...excluding(skipped.filter((name) => !included.includes(name))),
    ...requirementsOf(entrySettings.namespaceSelector ?? namespaceSelector),
  ];
}

/** A namespace selector that leaves out these namespaces. */
export function excluding(namespaces: string[]): LabelRequirement[] {
  return namespaces.length > 0 ? [{ key: NAMESPACE_NAME_LABEL, operator: 'NotIn', values: namespaces }] : [];
}
