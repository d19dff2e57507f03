// The engine: from an admission request and some rules to a decision. It does no I/O of its own, so the server and
// the commands that call it cannot disagree.
import { copyJson } from '../base/json-copy.js';
import { freeze } from '../base/json-text.js';
import { diff } from '../base/patch.js';
import { LookupError } from '../contract/cluster.js';
import { kinds } from '../kube/kinds.js';
import type { Unstructured } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';
import { meetsAll } from '../kube/selectors.js';
import type { Services } from './context.js';
import type { Deadline } from './deadline.js';
import { decide, type Decision, type Run } from './decision.js';
import type { Task } from './invoke.js';
import { Edits } from './edits.js';
import type { MutationHistory } from './history.js';
import { matchesNamespaceSelector, matchesObjectSelector, whyScopeSkips } from './match.js';
import { mutatorOf, withMutatorsNamed } from './mutations.js';
import { parentUpdateOf } from './parent.js';
import type { Group } from './groups.js';
import { describeReport, type Report } from './report.js';
import { failedRun, runMutator, runValidator } from './run.js';

/** What the engine needs for one call, besides the request and the rules. */
export interface Call {
  services: Services;
  deadline: Deadline;
  /** The name of the webhook entry that the API server called, if it did. */
  group?: string;
  /** Carries what the mutators add over to the findings. Without it, no finding names a mutator. */
  history?: MutationHistory;
  /** Evaluates a group's match conditions, where no API server has done so. */
  conditions?: { evaluate(group: Group, request: AdmissionRequest): Promise<{ unmet?: string; error?: Error }> };
}

interface Selection {
  tasks: Task[];
  /** The rules that may apply, but whose selectors could not be evaluated. */
  failed: Run[];
}

/** Runs the mutators of `groups` one after another, each on the last one's result. */
export async function mutate(groups: Group[], received: AdmissionRequest, call: Call): Promise<Decision> {
  const original = freeze(received).object ?? undefined;
  const runs: Run[] = [];
  let object = original;
  let request = received;
  let objectInRequest = original;
  call.history?.begin(received);

  for (const group of groups) {
    if (object !== objectInRequest) request = await withObject(received, object, call.deadline);
    objectInRequest = object;
    const { tasks, failed } = await select(group, request, call);
    runs.push(...failed);
    const edits = new Edits(request, object);
    await (group.isTentative ? runTentatively(tasks, edits) : runInTurn(tasks, edits, group));
    object = edits.finish();
    runs.push(...edits.runs);
  }

  const decision = decide(runs, original);
  const authors = runs.filter(({ change }) => change);
  const last = authors.at(-1)?.change;
  if (last) call.history?.remember(received, authors, object);
  if (!decision.allowed) return decide(call.history?.attribute(received, runs, object) ?? runs, original);
  if (!last) return decision;

  // The API server ignores the metadata in most subresources, and a CONNECT has none.
  const annotates = last.binding.annotates && !received.subResource;
  if (annotates) {
    const handlers = authors.map(mutatorOf);
    last.object = withMutatorsNamed(last.object, handlers, received);
  }
  // Comparing a large object and writing out its patch take long, so other reviews get the thread before each.
  const { supervisor } = call.deadline;
  if (supervisor?.mustWait()) await supervisor.nextTurn();
  // If only one mutator changed the object, its patch is the whole patch, which saves a second diff.
  const patch = authors.length > 1 || annotates ? diff(original, last.object) : last.patch;
  if (supervisor?.mustWait()) await supervisor.nextTurn();
  return { allowed: true, reports: decision.reports, patch, object: last.object, runs };
}

async function runInTurn(tasks: Task[], edits: Edits, { settings }: Group): Promise<void> {
  const given = new Map<Task, Unstructured | undefined>();
  for (const task of tasks) {
    const current = edits.objectFor(task.binding);
    given.set(task, current);
    edits.add(task.binding, await runMutator(task, current));
  }
  if (!settings.once) await runExactAgain(given, edits);
}

/**
 * Keeps only the edits that a second run would leave alone, so that it does no harm if the mutator runs elsewhere too.
 * A refusal of the object as it came stands, since no other entry may run the mutator.
 */
async function runTentatively(tasks: Task[], edits: Edits): Promise<void> {
  for (const task of tasks.filter(({ binding }) => !binding.rule.sideEffects)) {
    const first = await runMutator(task, edits.objectFor(task.binding));
    if (first.reports.some(({ effect }) => effect === 'deny')) edits.add(task.binding, first);
    if (first.outcome !== 'patched') continue;
    const { outcome } = await runMutator({ ...task, seconds: 0 }, first.change?.object);
    if (!['patched', 'denied', 'failed'].includes(outcome)) edits.add(task.binding, first);
  }
}

/**
 * Gives exact mutators a second round after a change, even their own, as Kubernetes does its policies. `given` holds the
 * object that each task had in the first round.
 */
async function runExactAgain(given: Map<Task, Unstructured | undefined>, edits: Edits): Promise<void> {
  const exact = [...given.keys()].filter(({ binding }) => binding.rule.exact && binding.mode === 'enforce');
  if (exact.length === 0 || !edits.runs.some(({ change }) => change)) return;
  const { allowed, reports } = decide(edits.runs, undefined);
  if (!allowed) return;
  const said = new Set(reports.map(describeReport));
  for (const task of exact) {
    const current = edits.objectFor(task.binding);
    // A mutator that has left this very object alone would do so again.
    if (current === given.get(task)) continue;
    const run = await runMutator({ ...task, seconds: 0 }, current);
    const isNew = (report: Report): boolean => report.effect === 'deny' || !said.has(describeReport(report));
    edits.add(task.binding, { ...run, reports: run.reports.filter(isNew) });
  }
}

/** Runs the validators of `groups` side by side, so that one slow lookup does not use up the others' time. */
export async function validate(groups: Group[], request: AdmissionRequest, call: Call): Promise<Decision> {
  freeze(request);
  const runGroup = async (group: Group): Promise<Run[]> => {
    const { tasks, failed } = await select(group, request, call);
    return [...failed, ...(await Promise.all(tasks.map(runValidator)))];
  };
  // The lists are joined with `concat`, since `flat` is several times slower and this runs for every review.
  const runs = ([] as Run[]).concat(...(await Promise.all(groups.map(runGroup))));
  const object = request.object ?? undefined;
  const decision = decide(runs, object);
  if (decision.reports.length === 0 || !call.history) return decision;
  const isAnnotated = groups[0]?.bindings[0]?.annotates;
  return decide(call.history.attribute(request, runs, object, isAnnotated), object);
}

/** Picks the rules of a group that apply to the request. */
async function select(group: Group, request: AdmissionRequest, call: Call): Promise<Selection> {
  const { services, deadline } = call;
  const tasks: Task[] = [];
  for (const binding of group.bindings) {
    if (!whyScopeSkips(binding, request)) tasks.push({ binding, group, request, services, deadline, seconds: 0 });
  }
  if (tasks.length === 0) return { tasks, failed: [] };

  try {
    // Evaluate the match conditions first, since a false one saves the lookup of a Namespace. An error in them counts
    // only if the selectors match.
    const conditions = call.conditions && (await call.conditions.evaluate(group, request));
    const isSelected = !conditions?.unmet && (await matchesSelectors(group, request, call));
    if (!isSelected) return { tasks: [], failed: [] };
    if (conditions?.error) throw conditions.error;
  } catch (error) {
    return { tasks: [], failed: tasks.map((task) => failedRun(task, error)) };
  }
  return tasks.some(isForParent) ? withParent(tasks, request, call) : { tasks, failed: [] };
}

const isForParent = ({ binding }: Task): boolean => binding.implied === 'parent';

/**
 * For a Scale or a Binding, gives each rule on its parent (the workload or Pod) the update that the parent would get.
 * Those rules share one lookup of the parent.
 */
async function withParent(tasks: Task[], request: AdmissionRequest, { services, deadline }: Call): Promise<Selection> {
  try {
    const update = await deadline.race(parentUpdateOf(request, services.lookups(deadline)));
    const selected = tasks.filter(({ binding }) => matchesObjectSelector(binding.parentSelector ?? [], update));
    return { tasks: selected.map((task) => (isForParent(task) ? { ...task, request: update } : task)), failed: [] };
  } catch (error) {
    const failed = tasks.filter(isForParent).map((task) => failedRun(task, error));
    return { tasks: tasks.filter((task) => !isForParent(task)), failed };
  }
}

async function matchesSelectors({ name, settings }: Group, request: AdmissionRequest, call: Call): Promise<boolean> {
  if (!matchesObjectSelector(settings.objectSelector, request)) return false;
  const matches = matchesNamespaceSelector(settings.namespaceSelector, request);
  if (matches !== undefined) return matches;
  // The API server calls an entry only if its namespace selector matches, so the lookup can be skipped.
  if (name === call.group) return true;

  const cluster = call.services.lookups(call.deadline);
  const namespace = await call.deadline.race(cluster.get(kinds.Namespace, request.namespace ?? ''));
  if (!namespace) throw new LookupError(`Namespace ${request.namespace} was not found`);
  return meetsAll(settings.namespaceSelector, namespace.metadata?.labels);
}

/** The request with the object that the mutators have made so far. */
async function withObject(
  request: AdmissionRequest,
  object: Unstructured | undefined,
  { supervisor }: Deadline,
): Promise<AdmissionRequest> {
  // Copying and freezing a large object take long, so other reviews get the thread before each.
  if (supervisor?.mustWait()) await supervisor.nextTurn();
  const copy = copyJson(object);
  if (supervisor?.mustWait()) await supervisor.nextTurn();
  return Object.freeze({ ...request, object: freeze(copy) });
}
