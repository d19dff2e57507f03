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

/** Each kind of policy, binding, template and constraint has one of these keys to say what it is for. */
const SCOPE_KEYS = ['matchConstraints', 'rules', 'policyName', 'targets', 'match'];

const hasScope = ({ spec }: Source): boolean => isRecord(spec) && SCOPE_KEYS.some((key) => key in spec);

/** The object that `source` patches, as in a kustomization: it has the same kind and name, and the scope that this lacks. */
export function originalOf(source: Source, sources: Source[]): Source | undefined {
  if (hasScope(source)) return undefined;
  const { group, kind, name, object } = source;
  const isNamesake = (other: Source): boolean =>
    other.group === group &&
    other.kind === kind &&
    other.name === name &&
    other.object.metadata?.namespace === object.metadata?.namespace;
  return sources.find((other) => isNamesake(other) && hasScope(other));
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
