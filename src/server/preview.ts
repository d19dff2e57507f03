// Judges the Pod that a workload would create, so that its author hears of a denial at `kubectl apply`.
import { decide, outcomeOf, type Decision, type Run } from '../admission/decision.js';
import type { Call } from '../admission/engine.js';
import { matchesNamespaceSelector, whyScopeSkips } from '../admission/match.js';
import type { Webhook } from '../admission/groups.js';
import { judgesPodTemplates, type Registry } from '../admission/registry.js';
import type { Report } from '../admission/report.js';
import { RuleIndex } from '../admission/rule-index.js';
import { valueAt } from '../base/json.js';
import { sameJson } from '../base/patch.js';
import type { AdmissionRequest } from '../kube/request.js';
import { controllingWorkloadOf, templatePathOf } from '../kube/workloads.js';
import { admit } from '../simulate/admit.js';

export class Preview {
  readonly #registry: Registry;
  readonly #rules: RuleIndex;
  /** The API groups of workloads. Testing for them first keeps the preview's cost from all other reviews. */
  readonly #groups: Set<string>;

  constructor(
    registry: Registry,
    readonly webhook: Webhook,
  ) {
    this.#registry = registry;
    // The mutators run too, or a validator would complain of something that the Pod is going to be given.
    this.#rules = new RuleIndex(registry.groups, (binding, { phase }) =>
      phase === 'mutate' ? binding.mode === 'enforce' : judgesPodTemplates(binding),
    );
    this.#groups = new Set(webhook.bindings.flatMap(({ matches }) => matches).map(({ group }) => group));
  }

  isFor(request: AdmissionRequest): boolean {
    const { bindings, settings } = this.webhook;
    if (!this.#groups.has(request.resource.group)) return false;
    if (bindings.every((scope) => whyScopeSkips(scope, request))) return false;
    return matchesNamespaceSelector(settings.namespaceSelector, request) !== false;
  }

  /** The decision on a workload, with what is found about its Pod. */
  async addTo(
    deciding: Promise<Decision>,
    workload: AdmissionRequest,
    { services, deadline }: Call,
  ): Promise<Decision> {
    const registry = this.#registry;
    const previewing = admit(workload, { services, deadline, podRules: this.#rules, registry });
    const [decision, { pod }] = await Promise.all([deciding, previewing]);
    if (!pod) return decision;

    const mayDeny = pod.reports.length > 0 && this.#mayDeny(workload);
    const onWorkload = (report: Report): Report => {
      if (report.effect !== 'deny') return report;
      // A failure says nothing of what will become of the Pods.
      if (report.cause === 'failure') return { ...report, effect: 'warn' };
      const action = registry.handlers.find(({ handler }) => handler.name === report.handler)?.entrySettings.workloads;
      return action === 'deny' && mayDeny ? report : { ...report, effect: 'warn', deniesPods: true };
    };
    const runs = pod.runs.map(({ handler, seconds, reports: ofPod }): Run => {
      const reports = ofPod.map(onWorkload);
      return { handler, phase: 'template', outcome: outcomeOf(reports, false), seconds, reports };
    });
    // The reports are not taken from the runs, in which a reinvoked mutator says everything twice.
    const reports = [...decision.reports, ...pod.reports.map(onWorkload)];
    return { ...decide([...decision.runs, ...runs], decision.object), reports };
  }

  /**
   * Whether the workload may be denied for its Pod: only if its template is new or changed, and no other workload owns
   * it. A stored violator must stay editable, and nobody would see the denial of a controller's write.
   */
  #mayDeny({ resource, object, oldObject }: AdmissionRequest): boolean {
    const { workloadKinds } = this.#registry;
    if (controllingWorkloadOf(object, workloadKinds)) return false;
    const template = templatePathOf(resource, workloadKinds) ?? '';
    return !oldObject || !sameJson(valueAt(oldObject, template), valueAt(object, template));
  }
}
