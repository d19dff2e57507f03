import { matchesGlob } from '../base/glob.js';
import type { Finding } from '../contract/finding.js';
import { lineageOf, type Member } from '../kube/lineage.js';
import { labelOf } from '../kube/objects.js';
import { namespaceOf, subjectOf, type AdmissionRequest } from '../kube/request.js';
import { meetsAll, requirementsOf, type LabelSelector } from '../kube/selectors.js';
import type { WorkloadKind } from '../kube/workloads.js';
import { imageTest } from './exception-images.js';
import { matchesNamespaceSelector } from './match.js';

/** Excuses some requests from one handler. Every stated field must match; within a list, any entry may. */
export interface Exception {
  handler: string;
  /** A `*` matches any characters. */
  namespaces?: string[];
  namespaceSelector?: LabelSelector;
  /** `kinds` and `names` match the object itself, or a workload that it stems from. */
  kinds?: string[];
  /** A trailing `*` matches any ending, since controllers generate names. */
  names?: string[];
  labels?: Record<string, string>;
  users?: string[];
  groups?: string[];
  containers?: string[];
  images?: string[];
  checks?: string[];
  reason: string;
  /** A date (00:00 UTC) or a time with its zone. */
  expires?: string;
  /** Where it is written, such as `team-a.yaml:3`. usher adds this. */
  location?: string;
}

/** An exception that matches a request, with what it takes to tell which findings it excuses. */
export interface Fit {
  exception: Exception;
  /**
   * Whether the exception applies. Only `inForce` excuses; `needsLabels` is undecided until the Namespace has been
   * read.
   */
  state: 'inForce' | 'expired' | 'needsLabels';
  /** Whether its containers, images and checks cover a finding. `{}` stands for the object as a whole. */
  covers: (finding: Partial<Finding>) => boolean;
  /** Whether its `kinds` and `names` match only a workload that the object stems from. */
  isThroughOwner: boolean;
  /**
   * Set if the exception names only some Pods of a StatefulSet. It lists the exceptions that together name them all.
   */
  partners?: Exception[];
}

/** The fit of an exception that names only some Pods of a StatefulSet. */
interface PartialFit {
  fit: Fit;
  podNames: string[];
}

/** When an exception ends, in milliseconds since 1970. */
export function expiryOf({ expires }: Exception): number {
  return expires === undefined ? Infinity : Date.parse(expires);
}

export function hasExpired(exception: Exception): boolean {
  return Date.now() >= expiryOf(exception);
}

/** Whether an exception says where or for whom it holds. One that does not is for cluster-scoped objects alone. */
export function isConfined({ namespaces, namespaceSelector, users, groups }: Exception): boolean {
  return Boolean(namespaces ?? namespaceSelector ?? users ?? groups);
}

/** Whether a list of an exception has the value. A list that is not stated allows any. */
const allows = (list: string[] | undefined, value: string | undefined): boolean =>
  list === undefined || (value !== undefined && list.includes(value));

/** Whether an exception's `namespaces` allow this one. */
export function allowsNamespace({ namespaces }: Exception, namespace: string | undefined): boolean {
  return namespaces?.some((pattern) => Boolean(namespace) && matchesGlob(pattern, namespace ?? '')) ?? true;
}

/** The exceptions of a rule that fit a request. `namespaceLabels` are given once they have been looked up. */
export function fitsOf(
  { exceptions, workloadKinds }: { exceptions: Exception[]; workloadKinds: WorkloadKind[] },
  request: AdmissionRequest,
  namespaceLabels?: Record<string, string>,
): Fit[] {
  const fits: Fit[] = [];
  const partialFits: PartialFit[] = [];
  let lineage: Member[] = [];
  for (const exception of exceptions) {
    const { kinds, names, containers, images, checks } = exception;
    if (!fitsRequest(exception, request)) continue;
    const isSelected = selectsNamespace(exception, request, namespaceLabels);
    if (isSelected === false) continue;

    const hasImage = images && imageTest(images, request, workloadKinds);
    const covers: Fit['covers'] = (finding) =>
      allows(containers, finding.container) && allows(checks, finding.check) && (hasImage?.(finding) ?? true);
    const stateInTime = hasExpired(exception) ? 'expired' : 'inForce';
    const fit: Fit = { exception, state: isSelected ? stateInTime : 'needsLabels', covers, isThroughOwner: false };
    if (!kinds && !names) {
      fits.push(fit);
      continue;
    }

    if (lineage.length === 0) lineage = lineageOf(request, workloadKinds);
    const position = lineage.findIndex((member) => allows(kinds, member.kind) && (!names || coverAll(names, member)));
    if (position >= 0) {
      fits.push({ ...fit, isThroughOwner: position > 0 });
    } else if (names && allows(kinds, lineage[0]!.kind)) {
      const podNames = lineage[0]!.names.filter((name) => matchesAny(names, name));
      if (podNames.length > 0) partialFits.push({ fit, podNames });
    }
  }
  return partialFits.length > 0 ? [...fits, ...joined(partialFits, lineage[0]!.names.length)] : fits;
}

/** Lets exceptions that each name some Pods of a StatefulSet cover a finding, if together they cover it in every Pod. */
function joined(partialFits: PartialFit[], podCount: number): Fit[] {
  const haveEveryPod = (some: PartialFit[]): boolean =>
    new Set(some.flatMap(({ podNames }) => podNames)).size === podCount;
  return partialFits.flatMap(({ fit }) => {
    // The partners are the exceptions in force, and those in this one's own state. That lets a report tell of expired
    // or undecided exceptions that together would have covered it.
    const partners = partialFits.filter((other) => other.fit.state === 'inForce' || other.fit.state === fit.state);
    if (!haveEveryPod(partners)) return [];
    const covers: Fit['covers'] = (finding) => {
      if (!fit.covers(finding)) return false;
      const covering = partners.filter((other) => other.fit.covers(finding));
      return covering.length === partners.length || haveEveryPod(covering);
    };
    return { ...fit, covers, partners: partners.map((other) => other.fit.exception) };
  });
}

function fitsRequest(exception: Exception, request: AdmissionRequest): boolean {
  const { labels = {}, users, groups } = exception;
  return (
    (isConfined(exception) || namespaceOf(request) === undefined) &&
    allowsNamespace(exception, request.namespace) &&
    allows(users, request.userInfo.username) &&
    (groups?.some((group) => request.userInfo.groups?.includes(group)) ?? true) &&
    Object.entries(labels).every(([key, value]) => labelOf(subjectOf(request), key) === value)
  );
}

const matchesAny = (patterns: string[], name: string): boolean =>
  patterns.some((pattern) => matchesGlob(pattern, name));

/**
 * Whether the patterns cover an object or one of its owners: all of its known names, or any name made from its prefix.
 */
function coverAll(patterns: string[], { names, prefix }: Member): boolean {
  if (names.length > 0 && names.every((name) => matchesAny(patterns, name))) return true;
  return prefix !== undefined && patterns.some((pattern) => pattern.endsWith('*') && matchesGlob(pattern, prefix));
}

/** Whether an exception's selector matches the request's namespace. `undefined` if its labels must be looked up. */
function selectsNamespace(
  { namespaceSelector }: Exception,
  request: AdmissionRequest,
  labels: Record<string, string> | undefined,
): boolean | undefined {
  if (!namespaceSelector) return true;
  // A rule's selector lets cluster-scoped objects through. An exception's must not, or it would excuse them all.
  if (!request.namespace) return false;
  const requirements = requirementsOf(namespaceSelector);
  return matchesNamespaceSelector(requirements, request) ?? (labels && meetsAll(requirements, labels));
}
