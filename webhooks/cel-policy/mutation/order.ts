// Kubernetes chooses the policies for a write before any of them runs. In usher, a webhook entry is chosen by the object
// as the entries before it have left it. This keeps one policy's label from bringing a `Never` policy into play.
import type { Policy } from '../policy.js';
import type { MutatingSpec } from './mutation.js';

const isRepeatable = ({ ruleSettings }: Policy): boolean => ruleSettings?.once === false;
const isKubernetesNever = ({ ruleSettings }: Policy): boolean => Boolean(ruleSettings?.once && ruleSettings.exact);

function maySetLabels({ sources: [{ spec }] }: Policy): boolean {
  const { mutations, variables } = spec as MutatingSpec & { variables?: unknown };
  return JSON.stringify([mutations, variables]).includes('labels');
}

/**
 * The policies with the `IfNeeded` ones last. Where one `Never` policy may set labels that select another, they all leave
 * their object selectors unregistered, and so share an entry.
 */
export function withMutatorsArranged(policies: Policy[]): Policy[] {
  const never = policies.filter(isKubernetesNever);
  const selectsLater = never.some(
    (policy, index) => maySetLabels(policy) && never.slice(index + 1).some(({ selection }) => selection.objectSelector),
  );
  const arrange = (policy: Policy): Policy =>
    selectsLater && isKubernetesNever(policy)
      ? { ...policy, selection: { ...policy.selection, objectSelector: undefined } }
      : policy;
  return [...policies.filter((policy) => !isRepeatable(policy)).map(arrange), ...policies.filter(isRepeatable)];
}
