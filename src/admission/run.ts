// Runs one function of one rule on one request.
import { copyJson } from '../base/json-copy.js';
import { diff, type PatchOperation } from '../base/patch.js';
import type { Finding } from '../contract/finding.js';
import type { Unstructured } from '../kube/objects.js';
import { subjectOf } from '../kube/request.js';
import { carriesSecret } from '../kube/secrets.js';
import { outcomeOf, type Run } from './decision.js';
import { withoutNewExcusesByOwner } from './exception-owners.js';
import { runWithSelectedExceptions } from './exception-selectors.js';
import type { Fit } from './exceptions.js';
import { undoExcusedEdits } from './excused-edits.js';
import { excuseExisting, excuseFor } from './existing.js';
import { exceptionsFor, invoke, onStoredObject, reportsOn, reportsOnFailure, type Task } from './invoke.js';
import { describeChange } from './mutations.js';
import type { Report } from './report.js';
import { withAllowedEdits } from './restore.js';

/** The most operations in one mutator's patch. A longer one takes too long to write out, and no real object needs it. */
const MAX_CHANGES = 50_000;

export function runValidator(task: Task): Promise<Run> {
  return task.binding.exceptions.length > 0 ? runWithSelectedExceptions(task, validateOnce) : validateOnce(task);
}

export function runMutator(task: Task, current: Unstructured | undefined): Promise<Run> {
  if (task.binding.exceptions.length === 0) return mutateOnce(task, current);
  return runWithSelectedExceptions(task, (one) => mutateOnce(one, current));
}

async function validateOnce(task: Task): Promise<Run> {
  const { binding, request } = task;
  let reports = await invoke(task, subjectOf(request));
  if (reports.some(({ exception }) => exception)) reports = await withoutNewExcusesByOwner(task, reports);

  const excuse = reports.some(({ cause }) => cause === 'violation') && excuseFor(binding, request);
  if (excuse) {
    // Run the rule on the stored object too, to learn which of the violations it already has.
    const again = onStoredObject(task, excuse.unchanged);
    const existing = await invoke(again, subjectOf(excuse.unchanged));
    task.seconds = again.seconds;
    // Leave out the stored violations that an `images` exception excused, or they would stay excused under a new image.
    const kept = request.subResource ? existing : existing.filter(({ exception }) => !exception?.images);
    reports = excuseExisting(reports, kept, excuse.covers);
  }
  return finish(task, reports);
}

/** Lets a mutator edit a copy of `current`, so that its edits can simply be dropped if they may not stand. */
async function mutateOnce(task: Task, current: Unstructured | undefined): Promise<Run> {
  // Copying and comparing a large object take long, so other reviews get the thread before each.
  const { supervisor } = task.deadline;
  if (supervisor?.mustWait()) await supervisor.nextTurn();
  try {
    if (current && task.binding.rule.needsMutation?.(current) === false) return finish(task, []);
  } catch (error) {
    return failedRun(task, error);
  }
  const draft = current && copyJson(current);
  let reports = await invoke(task, draft);
  // A failure that names a field was returned, not thrown, so the mutator did finish its other edits.
  const refused = reports.some(({ cause, effect, field }) => effect === 'deny' || (cause === 'failure' && !field));
  // A mutator of new Pods only restores on an update. What it finds is about a new Pod, and must not block an old one.
  if (task.binding.implied === 'restore') reports = reports.filter(({ cause }) => cause === 'failure');
  if (!current || !draft || refused) return finish(task, reports);

  if (supervisor?.mustWait()) await supervisor.nextTurn();
  const exceptions = exceptionsOnEdits(task);
  const { check } = task.binding.rule;
  const reportOnChange = ({ message, ...place }: Finding): Report[] =>
    reportsOn(task, [{ ...place, check, message: check ? `${check} ${message}` : message }], 'change');
  let patch: PatchOperation[];
  try {
    for (const undone of undoExcusedEdits(task, exceptions, current, draft)) reports.push(...reportOnChange(undone));
    patch = diff(current, draft, MAX_CHANGES);
  } catch (error) {
    return failedRun(task, error);
  }
  if (patch.length === 0) return finish(task, reports);

  const { binding } = task;
  const change = { binding, before: current, draft, object: draft, patch, maySeeSecret: maySeeSecret(task) };
  const isWhollyExcused = exceptions.some(({ covers }) => covers({}));
  if (binding.mode === 'enforce' && !isWhollyExcused) return finish(task, reports, change);
  // Report only the edits that would have stood.
  const allowed = withAllowedEdits(binding, task.request, current, draft);
  if (allowed !== draft) patch = diff(current, allowed);
  const heldBack = patch.length > 0 ? reportOnChange({ message: describeChange({ ...change, patch }) }) : [];
  return finish(task, [...reports, ...heldBack]);
}

/** Whether a mutator may have seen a Secret. Pods are not searched, to save time: no object is created from a Pod. */
function maySeeSecret({ binding, request }: Task): boolean {
  return binding.readsSecrets || (request.resource.resource !== 'pods' && carriesSecret(request));
}

/** The exceptions that are in force for a mutator. Its edits count as findings of its rule's check. */
function exceptionsOnEdits(task: Task): Fit[] {
  const { check } = task.binding.rule;
  return exceptionsFor(task)
    .filter(({ state }) => state === 'inForce')
    .map((fit) => ({ ...fit, covers: (finding) => fit.covers({ ...finding, check }) }));
}

/** The run of a rule that failed outside its own function, as when its selectors could not be evaluated. */
export function failedRun(task: Task, error: unknown): Run {
  return finish(task, reportsOnFailure(task, error));
}

function finish({ binding, group, seconds }: Task, reports: Report[], change?: Run['change']): Run {
  const outcome = outcomeOf(reports, change !== undefined);
  return { handler: binding.handler, phase: group.phase, outcome, seconds, reports, change };
}
