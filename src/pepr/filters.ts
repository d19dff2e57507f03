import { own } from '../base/json.js';
import { isAboutNamespace, namespaceOf, subjectOf, type AdmissionRequest, type Operation } from '../kube/request.js';

/** What a `When` chain has collected. */
export interface Filters {
  /** The capability's `namespaces`. */
  scope: string[];
  namespaces: string[];
  namespacePatterns: RegExp[];
  name?: string;
  namePattern?: RegExp;
  /** An empty value asks only for the key. */
  labels: Map<string, string>;
  annotations: Map<string, string>;
  deletionTimestamp: boolean;
}

/** Whether a request meets the filters. As in Pepr, they see the object as it arrived, before any action. */
export function passes(filters: Filters, request: AdmissionRequest): boolean {
  const { name = '', labels, annotations, deletionTimestamp } = subjectOf(request)?.metadata ?? {};
  const namespace = namespaceOf(request) ?? '';
  const anyOf = <T>(choices: T[], test: (choice: T) => boolean): boolean => choices.length === 0 || choices.some(test);
  return (
    anyOf(filters.scope, (choice) => choice === (isAboutNamespace(request) ? name : namespace)) &&
    anyOf(filters.namespaces, (choice) => choice === namespace) &&
    anyOf(filters.namespacePatterns, (pattern) => pattern.test(namespace)) &&
    (!filters.name || filters.name === name) &&
    (filters.namePattern?.test(name) ?? true) &&
    carries(labels, filters.labels) &&
    carries(annotations, filters.annotations) &&
    (!filters.deletionTimestamp || Boolean(deletionTimestamp))
  );
}

function carries(actual: Record<string, string> | undefined, wanted: Map<string, string>): boolean {
  return [...wanted].every(([key, value]) => (value ? own(actual, key) === value : own(actual, key) !== undefined));
}

/** Why Pepr never runs an action with these filters. usher skips it too, or it could deny what Pepr allows. */
export function whyNeverRun(
  { scope, namespaces, deletionTimestamp }: Filters,
  operations: Operation[],
): string | undefined {
  if (deletionTimestamp && operations.includes('DELETE')) return 'WithDeletionTimestamp does not go with IsDeleted';
  const outside = scope.length > 0 && namespaces.find((namespace) => !scope.includes(namespace));
  return outside ? `${outside} is not among the capability's namespaces` : undefined;
}
