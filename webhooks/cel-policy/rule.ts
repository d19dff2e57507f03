// Makes a rule of usher from a policy.
import { workloadRequestOf, type AdmissionRequest, type Context, type Finding, type Rule } from '../../src/sdk.js';
import type { KubeObject } from '../../src/sdk.js';
import { isControllersUpkeep, withPodObjects, workloadIn } from './autogen.js';
import { andThen, collectInTurn, type Awaitable } from './awaitable.js';
import { lookUpNamespace, namedNamespace } from './namespaces.js';
import type { Policy } from './policy.js';
import type { Remark } from './subject.js';

/** All of a rule but what it matches and selects, which depends on the other policies and on the cluster. */
export function ruleOf(policy: Policy): Omit<Rule, 'match'> {
  const { selection, program, phase, action, failurePolicy, timeoutSeconds } = policy;
  const readsCaller = selection.readsCaller || program.reads.has('request.userInfo') || program.lookups.asksAuthorizer;
  return {
    check: policy.name,
    // A delete has no object to edit.
    operations: selection.operations.filter((operation) => phase === 'validate' || operation !== 'DELETE'),
    failurePolicy: action === 'violation' ? failurePolicy : 'Ignore',
    timeoutSeconds,
    exact: true,
    // An object that is older than a policy on its content must still be able to lose its finalizers, and go.
    finalizerUpdates: readsCaller || mayGuardUpdates(policy),
    // Do not preview Pods from templates. They lack the name and some defaults that a policy may count on.
    podTemplates: false,
    admissionOnly: policy.admissionOnly || readsCaller,
    ...policy.ruleSettings,
    [phase]: (context: Context) =>
      andThen(judge(policy, context.request, context), (findings) =>
        findings.length === 0 || phase === 'mutate' ? findings : trimForWorkload(findings, policy, context),
      ),
  };
}

/** Whether a policy may object to an update as such, or to the loss of a finalizer, and not only to what is stored. */
function mayGuardUpdates({ selection, program, sources }: Policy): boolean {
  if (!selection.operations.includes('CREATE') || program.reads.has('request.operation')) return true;
  // The text is searched, since `reads` has no fields of the object, and Gatekeeper's `anyObject` reads `oldObject`.
  return sources.some(({ spec }) => /finalizers|oldObject/i.test(JSON.stringify(spec)));
}

/** Cuts down the findings on the Pod that a workload would create. Those on any other object stay as they are. */
function trimForWorkload(findings: Finding[], policy: Policy, context: Context): Awaitable<Finding[]> {
  const { workloads, sparesOtherWorkloads, action } = policy;
  const ofWorkload = workloadRequestOf(context.request);
  if (!workloads || !ofWorkload) return findings;

  const isSpared = sparesOtherWorkloads && !workloadIn(ofWorkload, workloads);
  if (isSpared && action !== 'violation') return [];
  return andThen(judge(policy, ofWorkload, context), (reported) => {
    // If the policy has found fault with the workload itself, once is enough.
    const news = findings.filter(({ severity }) => !reported.some((one) => one.severity === severity));
    // A cluster admits a spared workload, but then refuses its Pods.
    return isSpared ? news.map(softened) : news;
  });
}

function softened(finding: Finding): Finding {
  return finding.severity === 'violation' ? { ...finding, severity: 'warning' } : finding;
}

function judge(policy: Policy, received: AdmissionRequest, context: Context): Awaitable<Finding[]> {
  const workload = policy.workloads && workloadIn(received, policy.workloads);
  if (workload && isControllersUpkeep(received, workload)) return [];
  const request = workload ? withPodObjects(received, workload) : received;

  return andThen(policy.selection.selects(workload ? asPodRequest(request) : request, context), (isSelected) => {
    if (!isSelected) return [];
    // For a Namespace, `request.namespace` is its own name. Kubernetes looks for its parameters there too.
    const applying = andThen(policy.findParams?.(request.namespace, context) ?? [undefined], (found) => {
      if (!Array.isArray(found)) return [found];
      return andThen(namespaceFor(policy, context), (namespace) =>
        collectInTurn(found, (params) => policy.apply({ context, request, workload, namespace, params })),
      );
    });
    return andThen(applying, (remarks) => remarks.map((remark) => findingOf(policy, remark)));
  });
}

/** As much of `namespaceObject` as a policy reads. */
function namespaceFor({ program }: Policy, context: Context): Awaitable<KubeObject | undefined> {
  if (!program.reads.has('namespaceObject')) return undefined;
  return program.needsNamespace ? lookUpNamespace(context) : namedNamespace(context);
}

const POD_KIND = { group: '', version: 'v1', kind: 'Pod' };
const PODS = { group: '', version: 'v1', resource: 'pods' };

function asPodRequest(request: AdmissionRequest): AdmissionRequest {
  return { ...request, kind: POD_KIND, requestKind: POD_KIND, resource: PODS, requestResource: PODS };
}

function findingOf(policy: Policy, remark: Remark): Finding {
  // As in Kubernetes, a mutating policy refuses with code 403.
  const { type, message, reason = policy.phase === 'mutate' ? 'Forbidden' : 'Invalid' } = remark;
  return { check: policy.name, message: `${message} (${policy.label})`, severity: severityOf(policy, type), reason };
}

function severityOf(policy: Policy, type: Remark['type']): Finding['severity'] {
  const { action, failurePolicy, errorsAlwaysFail, graveErrorsDeny } = policy;
  if (type === 'failed' || (type === 'error' && errorsAlwaysFail)) return action;
  if (type === 'undecided') return 'failure';
  // An error that the failure policy ignores is still recorded.
  if (type === 'note' || failurePolicy === 'Ignore') return 'audit';
  return type === 'grave error' && graveErrorsDeny ? 'violation' : action;
}
