import type { Services } from '../admission/context.js';
import type { Run } from '../admission/decision.js';
import type { Exception } from '../admission/exceptions.js';
import type { Binding } from '../admission/binding.js';
import type { Group } from '../admission/groups.js';
import { judgesPodTemplates, type Registry } from '../admission/registry.js';
import { describeChange } from '../admission/mutations.js';
import { describeReport, type Report } from '../admission/report.js';
import { RuleIndex } from '../admission/rule-index.js';
import type { Unstructured } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';
import { templatePathOf } from '../kube/workloads.js';
import { admit, distinctReports, notesOf, type Admission } from '../simulate/admit.js';
import { explain } from '../simulate/explain.js';
import { requestFor, standInCaller } from '../simulate/request.js';
import { ownershipOf, type Ownership } from './owners.js';
import type { AuditReport } from './results.js';
import { isAudited, type Listing } from './scope.js';
import { withoutSecretValues } from './secrets.js';
import type { Selection } from './selection.js';

/** What the audited handlers made of one stored object. */
export interface Judgement {
  /** The handlers that saw the object. */
  ran: Set<string>;
  /** The handlers that have a rule for its kind but did not see it, each with the reason. */
  passedOver: Map<string, string>;
  reports: AuditReport[];
  /** The exceptions that excused something, in the object or in its Pod. */
  used: Exception[];
  /** What was assumed. */
  notes: string[];
  ownership?: Ownership;
  /** The path of its Pod template, if it has one. */
  template?: string;
}

export type Judge = (object: Unstructured) => Promise<Judgement>;

/** The rules for an object, and for the Pod that it would create. */
interface Rules {
  rules: RuleIndex;
  podRules?: RuleIndex;
}

const CALLER = standInCaller('usher-audit');

/** Gives a function that says what would become of an object of a listing if someone created it now. */
export function judgeFor(listing: Listing, selection: Selection, services: Services): Judge {
  const { audited, running, onTrial } = selection;
  const names = new Set(audited.handlers.map(({ handler }) => handler.name));
  const isShown = ({ handler }: { handler: string }): boolean => names.has(handler);
  const allRules = rulesFor(listing, running, isShown, new Set());
  const rulesOfToday = rulesFor(listing, running, isShown, onTrial);
  const template = templatePathOf(listing.kind, running.workloadKinds);
  // One handler's denial must not hide what the others have to say.
  const simulate = (request: AdmissionRequest, rules: Rules): Promise<Admission> =>
    admit(request, { ...rules, services, registry: running, isStored: true, carriesOnAfter: () => true });

  return async (object) => {
    const request = requestFor(object, listing.kind, { userInfo: CALLER });
    const admission = await simulate(request, allRules);
    const reports: AuditReport[] = reportsOf(admission);
    const runs = runsOf(admission);

    // The edits of a mutator on trial are not made today, so judge the object without them too.
    const editors = new Set(runs.filter((run) => run.change && onTrial.has(run.handler)).map((run) => run.handler));
    if (editors.size > 0) {
      const today = await simulate(request, rulesOfToday);
      const known = new Set(reports.map(identityOf));
      const hidden = reportsOf(today).filter((report) => report.cause !== 'change' && !known.has(identityOf(report)));
      reports.push(...hidden.map((report) => ({ ...report, mendedBy: [...editors] })));
      runs.push(...runsOf(today));
    }

    const ran = new Set(runs.filter(isShown).map(({ handler }) => handler));
    const failedAside = reports.filter((report) => report.cause === 'failure' && !isShown(report));
    return {
      ran,
      passedOver: whyPassedOver(admission, allRules, audited, ran),
      reports: withoutSecretValues(reports.filter(isShown), request),
      used: runs.flatMap((run) => run.reports).flatMap(({ exception, partners }) => partners ?? exception ?? []),
      notes: [
        ...notesOf(admission),
        ...failedAside.map(({ handler }) => `${handler} failed, so some objects were judged without its edits`),
      ],
      ownership: reports.length > 0 ? ownershipOf(request) : undefined,
      template,
    };
  };
}

/** The rules for a listing, without the mutators of the handlers in `leftOut`. */
function rulesFor(
  { bindings, judgesPods }: Listing,
  { groups }: Registry,
  isShown: (binding: Binding) => boolean,
  leftOut: Set<string>,
): Rules {
  // Mutators run even if they are not reported on, or a validator would miss what an object is going to be given.
  const isForObject = (binding: Binding, { phase }: Group): boolean => {
    if (phase === 'validate') return bindings.has(binding);
    if (leftOut.has(binding.handler)) return false;
    return isShown(binding) ? bindings.has(binding) : isAudited(binding);
  };
  const isForPod = (binding: Binding, { phase }: Group): boolean =>
    isAudited(binding) &&
    (phase === 'mutate' ? !leftOut.has(binding.handler) : isShown(binding) && judgesPodTemplates(binding));
  return {
    rules: new RuleIndex(groups, isForObject),
    podRules: judgesPods ? new RuleIndex(groups, isForPod) : undefined,
  };
}

const runsOf = ({ runs, pod }: Admission): Run[] => [...runs, ...(pod?.runs ?? [])];

const identityOf = (report: Report): string =>
  `${report.effect} ${report.container} ${report.check} ${describeReport(report)}`;

function reportsOf({ runs, pod }: Admission): Report[] {
  // Changes to the Pod are left out. Its template never gets them, so they would be reported for ever.
  const ofPod = (pod?.reports ?? []).filter(({ cause }) => cause !== 'change');
  return [...distinctReports(runs.map(withChangeReported)), ...ofPod].map(failingClosed);
}

/** Why each handler that has a rule for the object or its Pod did not run. */
function whyPassedOver(
  admission: Admission,
  { rules, podRules }: Rules,
  audited: Registry,
  ran: Set<string>,
): Map<string, string> {
  const reasons = new Map<string, string>();
  const explainWithin = (part: Admission, index: RuleIndex): void => {
    const groups = index.find(part.received);
    const hasRule = (name: string): boolean =>
      groups.some(({ bindings }) => bindings.some(({ handler }) => handler === name));
    const handlers = audited.handlers.filter(({ handler: { name } }) => !ran.has(name) && hasRule(name));
    for (const { handler, message } of explain({ ...audited, handlers, groups }, part)) reasons.set(handler, message);
  };
  if (admission.pod && podRules) explainWithin(admission.pod, podRules);
  explainWithin(admission, rules);
  return reasons;
}

/** Adds a report of a mutator's edits to its run. The engine itself reports only edits that it does not apply. */
function withChangeReported(run: Run): Run {
  const { handler, change, reports } = run;
  if (!change) return run;
  const message = describeChange(change);
  return {
    ...run,
    reports: [...reports, { handler, message, cause: 'change', effect: 'apply', help: change.binding.help }],
  };
}

/** A failure leaves the object unjudged whatever the failure policy, so it counts as under `Fail`. */
function failingClosed(report: Report): Report {
  return report.cause === 'failure' && report.effect === 'warn' ? { ...report, effect: 'deny' } : report;
}
