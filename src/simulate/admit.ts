// The API server's part around the engine, for the server's preview, `check`, `audit` and `runHandler` alike.
import type { Services } from '../admission/context.js';
import { Deadline } from '../admission/deadline.js';
import { reportsIn, type MutatorChange, type Decision, type Run } from '../admission/decision.js';
import { mutate, validate, type Call } from '../admission/engine.js';
import { MutationHistory } from '../admission/history.js';
import type { Binding } from '../admission/binding.js';
import type { Group } from '../admission/groups.js';
import type { Registry } from '../admission/registry.js';
import { shownPathsOf } from '../admission/mutations.js';
import { describePaths, describeReport, type Report } from '../admission/report.js';
import type { RuleIndex } from '../admission/rule-index.js';
import { withFields } from '../base/json.js';
import { getOrCreate } from '../base/maps.js';
import { diff, sameJson } from '../base/patch.js';
import { withDefaults } from '../kube/defaults.js';
import { beforeValidation } from '../kube/defaults/before-validation.js';
import type { CustomSchema } from '../kube/defaults/custom-resources.js';
import type { Unstructured } from '../kube/objects.js';
import { UNREVIEWED_GROUP, type AdmissionRequest } from '../kube/request.js';
import { LONGEST_GENERATED_PREFIX } from '../kube/lineage.js';
import { podRequestOf } from '../kube/workloads.js';
import { MatchConditions } from './conditions.js';
import { Reinvocation } from './reinvocation.js';

export interface Simulation {
  services: Services;
  /** The rules for the request's own object. Without them, only a workload's Pod is judged. */
  rules?: RuleIndex;
  /** The rules for the Pod that a workload would create. Without them, that Pod is not judged. */
  podRules?: RuleIndex;
  /** Says which further kinds are workloads, and which handlers ignore workloads. */
  registry?: Pick<Registry, 'workloadKinds' | 'handlers'>;
  /** The schema of a custom resource. */
  schema?: CustomSchema;
  /** Set if the request's object is a stored one. Validators then see it with its status. */
  isStored?: boolean;
  /** One deadline for everything. Without it, each call of a webhook gets that webhook's timeout. */
  deadline?: Deadline;
  /** Whether to carry on after a mutator's denial, without that mutator's edits. The API server never does. */
  carriesOnAfter?: (denial: Report) => boolean;
  /** Whether to run each mutator again on its own result, and to count a second change as its failure. */
  repeatsMutators?: boolean;
  /** Whether the request's `dryRun` stands for a webhook with side effects. By default that always gets a dry run. */
  allowsSideEffects?: boolean;
}

/** What became of one request. */
export interface Admission {
  /** The request before any mutator. */
  received: AdmissionRequest;
  runs: Run[];
  /** The reports of all runs. What a reinvoked mutator said twice is listed once. */
  reports: Report[];
  /** The object as the mutators left it, with its defaults. */
  object: Unstructured | undefined;
  /** What each mutating call was given and gave back, if the two differ. `after` has not yet had its defaults. */
  mutations: { before: Unstructured; after: Unstructured }[];
  /** The request that each group was last offered, by the group's name. None is offered after a denial ends it all. */
  offered: Map<string, AdmissionRequest>;
  /** What became of the rules' match conditions. */
  conditions: MatchConditions;
  /** What became of the Pod that the workload would create. Its reports point into the workload's template. */
  pod?: Admission;
}

/**
 * Does with a request what the API server would: calls the mutating webhooks, applying its defaults after each and
 * reinvoking them as needed, and then the validating ones. If the object is a workload, it then does the same for the
 * Pod that its controller would create. The request's object must already have its defaults.
 */
export async function admit(request: AdmissionRequest, simulation: Simulation): Promise<Admission> {
  const admission = await callWebhooks(request, simulation);
  const { workloadKinds = [], handlers = [] } = simulation.registry ?? {};
  const creation = simulation.podRules && podRequestOf({ ...request, object: admission.object }, workloadKinds);
  if (!creation) return admission;

  const podRequest = withFields(creation.request, { object: withDefaults(creation.pod, creation.request.kind) });
  const forPod = { rules: simulation.podRules, schema: undefined, isStored: false };
  const pod = await callWebhooks(podRequest, withFields(simulation, forPod));
  // A mutator whose handler ignores workloads still shapes the Pod, but has no say about it.
  const ignoring = handlers
    .filter(({ entrySettings }) => entrySettings.workloads === 'ignore')
    .map(({ handler }) => handler.name);
  const runs = pod.runs.map((run) => (ignoring.includes(run.handler) ? { ...run, reports: [] } : run));
  return withFields(admission, { pod: pointingInto(creation.template, { ...pod, runs }) });
}

/** Whether `usher check` runs a rule on a workload's Pod. Every mutator runs, since the validators judge its result. */
export function isCheckedOnPods({ workloads }: Binding, { phase }: Group): boolean {
  return phase === 'mutate' || workloads !== 'ignore';
}

async function callWebhooks(received: AdmissionRequest, simulation: Simulation): Promise<Admission> {
  const { rules, schema, carriesOnAfter = () => false } = simulation;
  const groups = received.resource.group === UNREVIEWED_GROUP ? [] : (rules?.find(received) ?? []);
  const runs: Run[] = [];
  const mutations: Admission['mutations'] = [];
  const offered: Admission['offered'] = new Map();
  const conditions = new MatchConditions();
  const shared = { history: new MutationHistory(), conditions };
  let request = received;
  const result = (): Admission => {
    const object = request.object ?? undefined;
    return { received, runs, reports: distinctReports(runs), object, mutations, offered, conditions };
  };

  const defaulted = defaulterFor(received, schema);
  const reinvocation = new Reinvocation(received);
  for (const group of reinvocation.order(groups.filter(({ phase }) => phase === 'mutate'))) {
    offered.set(group.name, request);
    const decision = await call(group, request, simulation, shared);
    runs.push(...decision.runs);
    if (decision.reports.some((report) => report.effect === 'deny' && !carriesOnAfter(report))) return result();
    if (decision.runs.length === 0) continue;
    const failures = simulation.repeatsMutators
      ? await repeatMutators(group, request, decision.runs, simulation, defaulted)
      : [];
    runs.push(...failures);
    if (failures.length > 0) return result();

    // Take the object from the runs, because a decision that denies drops the edits of the other mutators too.
    const before = request.object;
    const after = decision.runs.findLast(({ change }) => change)?.change?.object;
    if (before && after && !sameJson(before, after)) {
      mutations.push({ before, after });
      request = withFields(request, { object: defaulted(after) });
    }
    reinvocation.called(group, request);
  }

  const validating = groups.filter(({ phase }) => phase === 'validate');
  if (validating.length === 0) return result();
  const named = withGeneratedName(request);
  const prepared = simulation.isStored ? named : withFields(named, { object: beforeValidation(named, schema) });
  for (const { name } of validating) offered.set(name, prepared);
  const decisions = await Promise.all(validating.map((group) => call(group, prepared, simulation, shared)));
  for (const decision of decisions) runs.push(...decision.runs);
  return result();
}

/**
 * Gives a failed run for each mutator that changes its own result. A cluster shows that only when it happens to call the
 * webhook again, and then with an error such as `Duplicate value` that names no mutator.
 */
async function repeatMutators(
  group: Group,
  request: AdmissionRequest,
  runs: Run[],
  simulation: Simulation,
  defaulted: Defaulter,
): Promise<Run[]> {
  const secondChangesOf = async ({ binding, draft, maySeeSecret }: MutatorChange): Promise<string[]> => {
    const once = defaulted(draft);
    const alone = { ...group, bindings: [{ ...binding, annotates: false }] };
    const { object = once } = await call(alone, withFields(request, { object: once }), simulation);
    if (object === once) return [];
    return shownPathsOf({ before: once, patch: diff(once, defaulted(object)), maySeeSecret });
  };

  const failures: Run[] = [];
  for (const { handler, change } of runs) {
    // An exact mutator has already run twice, and Kubernetes lets its second change stand.
    if (!change || change.binding.rule.once || change.binding.rule.exact) continue;
    const paths = await secondChangesOf(change);
    if (paths.length === 0) continue;
    const message = `a second run changed ${describePaths(paths)}; the API server may call a mutator twice, so skip what is already done`;
    const reports: Report[] = [
      { handler, check: change.binding.rule.check, message, cause: 'failure', effect: 'deny' },
    ];
    failures.push({ handler, phase: 'mutate', outcome: 'failed', seconds: 0, reports });
  }
  return failures;
}

/** One call of one webhook. */
async function call(
  group: Group,
  request: AdmissionRequest,
  simulation: Simulation,
  shared?: Pick<Call, 'history' | 'conditions'>,
): Promise<Decision> {
  const deadline = simulation.deadline ?? new Deadline(1000 * group.settings.timeoutSeconds);
  const runRules = group.phase === 'mutate' ? mutate : validate;
  const sent = group.sideEffects && !simulation.allowsSideEffects ? withFields(request, { dryRun: true }) : request;
  try {
    return await runRules([group], sent, { services: simulation.services, deadline, ...shared });
  } finally {
    if (!simulation.deadline) deadline.end();
  }
}

type Defaulter = (object: Unstructured) => Unstructured;

/** Applies the defaults of a request's kind. It remembers, since a mutator's result is needed with them twice. */
function defaulterFor({ kind }: AdmissionRequest, schema?: CustomSchema): Defaulter {
  const results = new Map<Unstructured, Unstructured>();
  return (object) => getOrCreate(results, object, () => withDefaults(object, kind, schema));
}

/** Completes a `generateName`, as the API server does between mutation and validation. */
function withGeneratedName(request: AdmissionRequest): AdmissionRequest {
  const { object } = request;
  if (!object?.metadata?.generateName || object.metadata.name) return request;
  const name = `${object.metadata.generateName.slice(0, LONGEST_GENERATED_PREFIX)}xxxxx`;
  return withFields(request, { name, object: { ...object, metadata: { ...object.metadata, name } } });
}

/** What was assumed while admitting an object and its Pod. */
export function notesOf({ conditions, pod }: Admission): string[] {
  return [...new Set([...conditions.notes, ...(pod?.conditions.notes ?? [])])];
}

/** The reports of some runs, in order and without repeats. */
export function distinctReports(runs: Run[]): Report[] {
  const reports = reportsIn(runs);
  if (reports.length < 2) return reports;
  const distinct = new Map<string, Report>();
  for (const report of reports) {
    distinct.set(`${report.effect} ${report.container} ${report.check} ${describeReport(report)}`, report);
  }
  return [...distinct.values()];
}

/** A Pod's admission, with the fields of its reports moved under the path of the workload's template. */
function pointingInto(template: string, admission: Admission): Admission {
  const move = (report: Report): Report => {
    const field = report.field ? `${template}.${report.field}` : template;
    return withFields(report, { field, pod: true as const });
  };
  const runs = admission.runs.map((run) => ({ ...run, reports: run.reports.map(move) }));
  return { ...admission, runs, reports: distinctReports(runs) };
}
