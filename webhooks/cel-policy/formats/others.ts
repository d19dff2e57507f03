// The objects that no format takes. Most are tests or fixtures, but some would change verdicts where they come from.
import { isRecord, own } from '../../../src/sdk.js';
import type { Source } from '../source.js';

const KYVERNO_GROUPS = ['kyverno.io', 'policies.kyverno.io'];

/** The groups whose objects affect admission, each with what to do about one that usher does not run. */
const ADVICE_BY_GROUP: Record<string, string> = {
  'admissionregistration.k8s.io': 'correct the kind or move the object elsewhere',
  'kyverno.io': 'leave it to Kyverno',
  'policies.kyverno.io': 'leave it to Kyverno',
  'config.gatekeeper.sh': 'write its excluded namespaces under excludeNamespaces in usher.yaml',
  'mutations.gatekeeper.sh': 'write it as a MutatingAdmissionPolicy',
  'expansion.gatekeeper.sh': 'set workloads in usher.yaml to judge the Pods of workloads',
  'templates.gatekeeper.sh': 'correct the kind',
};

const ADVICE_BY_KIND: Record<string, string> = {
  PolicyException: 'write it under exceptions in usher.yaml, since its policies would otherwise apply without it',
  ImageValidatingPolicy: 'use the handler verify-image',
};

/** The kinds that are surely meant as policies, whatever their `apiVersion` says. */
const POLICY_KIND = /^((Namespaced)?(Validating|Mutating)Policy|ConstraintTemplate)$/;

/** Whether an object only states the status that a test expects of a policy of Kyverno or Gatekeeper. */
export function isStatusStub({ group, object }: Source): boolean {
  const hasSpec = isRecord(object.spec) && Object.keys(object.spec).length > 0;
  return (KYVERNO_GROUPS.includes(group) || group.endsWith('.gatekeeper.sh')) && !hasSpec && 'status' in object;
}

/** Complains of an object that no format takes, if leaving it out in silence could change a verdict. */
export function complainIfUnsupported(source: Source): void {
  const { group, kind, object } = source;
  const advice = own(ADVICE_BY_GROUP, group);
  if (advice) {
    source.complain(['kind'], `usher does not run this kind; ${own(ADVICE_BY_KIND, kind) ?? advice}`);
  } else if (POLICY_KIND.test(kind) || (kind === 'ClusterPolicy' && isRecord(object.spec) && 'rules' in object.spec)) {
    source.complain(['apiVersion'], `usher knows no ${kind} in ${object.apiVersion}; correct the group`);
  }
}
