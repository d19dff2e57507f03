// The verdict on a review that usher will not run its rules on, because it is too large or has waited too long.
import { isAboutNamespace, type AdmissionRequest } from '../kube/request.js';
import { decide, outcomeOf, type Decision, type Run } from './decision.js';
import { fitsOf } from './exceptions.js';
import { reportOn } from './findings.js';
import { matchesNamespaceSelector, whyScopeSkips } from './match.js';
import type { Binding, Phase } from './binding.js';
import type { Group } from './groups.js';
import { webhooksOf, type Registry } from './registry.js';

/** Why a review is not judged. */
export interface Obstacle {
  /** `size` if the review is too large, and `load` if the server is too busy, in which case a retry may pass. */
  type: 'size' | 'load';
  /** What is wrong, then what to do. */
  message: string;
}

/** Which webhook entry the API server called. */
export interface Entry {
  phase: Phase;
  group: string | undefined;
}

/**
 * Counts the obstacle as a violation of each handler that the request would have reached. Modes and exceptions apply,
 * but failure policies do not: a tenant could otherwise pad an object to get it past a rule that ignores failures.
 * The request's objects may be incomplete or absent.
 */
export function decideUnjudged(
  registry: Registry,
  entry: Entry,
  request: AdmissionRequest,
  obstacle: Obstacle,
): Decision {
  const runs = new Map<string, Run>();
  for (const group of groupsFor(registry, entry, request)) {
    for (const binding of group.bindings) {
      // A mutator that only restores stored values guards nothing, and must not block the update of a Pod.
      if (binding.implied === 'restore') continue;
      // The removal of a finalizer passes even a rule that asks to see it, or the object could never be deleted.
      if (whyScopeSkips({ ...binding, finalizerUpdates: false }, request)) continue;
      runs.set(`${binding.handler} ${binding.mode}`, runOf(binding, group, request, obstacle));
    }
  }
  return decide([...runs.values()], undefined);
}

function groupsFor(registry: Registry, { phase, group }: Entry, request: AdmissionRequest): Group[] {
  const groups = registry.groups.filter((candidate) => candidate.phase === phase);
  // The API server has applied the selectors of the entry that it called.
  const isKnown = webhooksOf(registry, phase).some(({ name }) => name === group);
  if (isKnown) return groups.filter(({ name }) => name === group);
  // Labels may be missing here, so only a namespace's name can rule a group out.
  if (isAboutNamespace(request)) return groups;
  return groups.filter(({ settings }) => matchesNamespaceSelector(settings.namespaceSelector, request) !== false);
}

function runOf(binding: Binding, group: Group, request: AdmissionRequest, { type, message }: Obstacle): Run {
  // The object may lack some of its containers here, so its images prove nothing.
  const exceptions = fitsOf(binding, request).filter(({ exception }) => !exception.images);
  const cause = type === 'size' ? 'limit' : 'load';
  const reports = [reportOn({ message: `not judged: ${message}` }, { binding, group, exceptions }, cause)];
  return { handler: binding.handler, phase: group.phase, outcome: outcomeOf(reports, false), seconds: 0, reports };
}
