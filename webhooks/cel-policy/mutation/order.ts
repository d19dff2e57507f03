// Kubernetes chooses the policies for a write before any of them runs. A webhook entry is chosen by the object as the
// entries before it have left it. So a policy that selects by labels must come before those that set them.
import { keysOf } from '../namespaces.js';
import type { Policy } from '../policy.js';
import type { MutatingSpec } from './mutation.js';

const isRepeatable = ({ ruleSettings }: Policy): boolean => ruleSettings?.once === false;

/** The labels by which one of Kubernetes' mutating policies selects objects. A key is given without its prefix. */
function selectedLabelsOf({ ruleSettings, selection: { objectSelector } }: Policy): string[] {
  if (!ruleSettings?.exact || !objectSelector) return [];
  return keysOf(objectSelector).map((key) => key.slice(key.indexOf('/') + 1));
}

/** The text of a policy's expressions, if it may set labels. */
function labellingTextOf({ phase, sources: [{ spec }] }: Policy): string | undefined {
  if (phase !== 'mutate') return undefined;
  const { mutations, variables } = spec as MutatingSpec & { variables?: unknown };
  const text = JSON.stringify([mutations, variables]);
  return text.includes('labels') ? text : undefined;
}

/** The policies with the `IfNeeded` ones last, but for those whose object selector another policy may sway. */
export function withMutatorsArranged(policies: Policy[]): Policy[] {
  const ordered = [...policies.filter((policy) => !isRepeatable(policy)), ...policies.filter(isRepeatable)];
  const labelling = ordered.filter(labellingTextOf);
  if (labelling.length === 0) return ordered;

  const selecting = ordered.filter((policy) => selectedLabelsOf(policy).length > 0);
  const first = new Set<Policy>();
  const visited = new Set<Policy>();
  function addThoseSwayedBy(policy: Policy): void {
    if (visited.has(policy)) return;
    visited.add(policy);
    const text = labellingTextOf(policy) ?? '';
    for (const other of selecting) {
      if (other === policy || !selectedLabelsOf(other).some((key) => text.includes(key))) continue;
      addThoseSwayedBy(other);
      first.add(other);
    }
  }
  labelling.forEach(addThoseSwayedBy);

  // A label's key may also be computed, so the others that select and set no label come next. The `IfNeeded` ones stay
  // last, or the API server would call them again after every change.
  const next = selecting.filter((policy) => !labelling.includes(policy) && !isRepeatable(policy));
  return [...new Set([...first, ...next, ...ordered])];
}
