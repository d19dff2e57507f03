// Calls the function of a rule, and makes reports of what it returns or throws.
import { TooManyChangesError } from '../base/patch.js';
import type { Finding } from '../contract/finding.js';
import type { Unstructured } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';
import { carriesSecret } from '../kube/secrets.js';
import { createContext, type Occasion } from './context.js';
import { fitsOf, type Fit } from './exceptions.js';
import { boundedReportsOn, describeFailure, readFindings } from './findings.js';
import type { Group } from './groups.js';
import type { Report } from './report.js';
import { isSureToBeExcused } from './sure-excuses.js';
import { callsWithSideEffects, StoppedError, type RuleCall } from './supervisor.js';

/** One rule that is about to see one request. */
export interface Task extends Occasion {
  group: Group;
  /** How long the rule's function has taken so far. `invoke` adds to it. */
  seconds: number;
}

/** Calls the rule's function. It never throws: a failure becomes a report. */
export async function invoke(task: Task, object: Unstructured | undefined): Promise<Report[]> {
  const { binding, group, request, deadline } = task;
  if (!object) {
    return reportsOn(task, [{ message: `the review of this ${request.operation} holds no object` }], 'malformed');
  }
  const { supervisor } = deadline;
  if (supervisor?.mustWait()) await supervisor.nextTurn();
  const ruleFunction = binding.rule[group.phase];
  const started = performance.now();
  let call: RuleCall | undefined;
  try {
    call = supervisor?.begin(binding, ruleFunction);
    const context = createContext(object, task, (finding) => isSureToBeExcused(task, finding), call);
    if (call && binding.rule.sideEffects) callsWithSideEffects.set(context, call);
    let result: unknown = ruleFunction?.call(binding.rule as never, context);
    if (isThenable(result)) {
      call?.suspend();
      result = await deadline.race(result);
    }
    return result === undefined ? [] : reportsOn(task, readFindings(result));
  } catch (error) {
    // End the call first. Describing the error walks the object, and the watchdog must not charge that time to the
    // rule.
    call?.end();
    return reportsOnFailure(task, error);
  } finally {
    call?.end();
    task.seconds += (performance.now() - started) / 1000;
  }
}

/**
 * The task of judging the stored object, to compare its findings with those of the update. Nobody is writing that
 * object, so a rule with side effects is given a dry run.
 */
export function onStoredObject(task: Task, request: AdmissionRequest): Task {
  return { ...task, request: task.binding.rule.sideEffects ? Object.freeze({ ...request, dryRun: true }) : request };
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === 'function';
}

export function exceptionsFor({ binding, request, namespaceLabels }: Task): Fit[] {
  return fitsOf(binding, request, namespaceLabels);
}

/** Makes reports of a task's findings. Without a `cause`, each finding's severity is its cause. */
export function reportsOn(task: Task, findings: Iterable<Finding>, cause?: Report['cause']): Report[] {
  if (Array.isArray(findings) && findings.length === 0) return [];
  return boundedReportsOn(
    findings,
    { binding: task.binding, group: task.group, exceptions: exceptionsFor(task) },
    cause,
  );
}

export function reportsOnFailure(task: Task, error: unknown): Report[] {
  // A tenant can make any rule slow with a large object, so the failure policy must not let that object in.
  if ((error instanceof StoppedError && error.isObjectLarge) || error instanceof TooManyChangesError) {
    return reportsOn(task, [{ message: `not judged: ${error.message}; make the object smaller` }], 'limit');
  }
  const maySeeSecret = task.binding.readsSecrets || carriesSecret(task.request);
  const { message, stack } = describeFailure(error, maySeeSecret);
  return reportsOn(task, [{ message, check: task.binding.rule.check }], 'failure').map((report) => ({
    ...report,
    stack,
  }));
}
