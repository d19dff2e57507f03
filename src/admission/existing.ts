// Excuses the violations that an object already had before an update.
import { isRecord, own } from '../base/json.js';
import { getOrCreate } from '../base/maps.js';
import { sameJson } from '../base/patch.js';
import { isAutoscaler } from '../kube/callers.js';
import type { AdmissionRequest } from '../kube/request.js';
import { isAboutPod, POD_SPEC_SUBRESOURCES } from '../kube/subresources.js';
import type { Binding } from './binding.js';
import { stepsOfField } from './field-path.js';
import { coversResource } from './match.js';
import type { Report } from './report.js';

export interface Excuse {
  /** An update of the stored object that changes nothing. The rule's findings on it are the existing ones. */
  unchanged: AdmissionRequest;
  /** Whether a violation is excused if the stored object has it too. */
  covers: (report: Report) => boolean;
}

/** How a validator's existing violations are excused in a request. `undefined` if they are not. */
export function excuseFor(binding: Binding, request: AdmissionRequest): Excuse | undefined {
  const { operation, object, oldObject: stored } = request;
  if (operation !== 'UPDATE' || !stored) return undefined;
  const isParent = binding.implied === 'parent';
  // Without `allowExisting`, only a scale or a Pod's subresource is excused. An `admissionOnly` rule is left out unless
  // the autoscaler is writing: it finds the same on the stored object, so all of its findings would be excused.
  const isByDefault =
    (isParent || isBelowJudgedPod(binding, request)) && (!binding.rule.admissionOnly || isAutoscaler(request.userInfo));
  if (!isByDefault && !binding.allowExisting) return undefined;

  // Judge the stored object without the subresource, or a finding such as "no debugging" would count as existing.
  const asPlainUpdate = isByDefault && { subResource: undefined, requestSubResource: undefined };
  const unchanged = Object.freeze({ ...request, ...asPlainUpdate, object: stored });
  if (binding.allowExisting) return { unchanged, covers: () => true };

  const isUnchanged = fieldComparer(stored, object);
  // Excuse a finding if its field is unchanged. One with no field is excused only for a parent, since otherwise it may
  // be about the very resources or container that a resize or a debug changes.
  return { unchanged, covers: ({ field }) => (field ? isUnchanged(field) : isParent) };
}

/** Whether a request changes a Pod's spec through a subresource, and the rule is one on Pods. */
function isBelowJudgedPod({ rule, implied, matches }: Binding, request: AdmissionRequest): boolean {
  if (rule.exact || !isAboutPod(request) || !POD_SPEC_SUBRESOURCES.includes(request.subResource ?? '')) return false;
  return implied !== undefined || matches.some((match) => coversResource(match, '', 'pods', ''));
}

/**
 * Gives a test of whether the value at a finding's field is the same in two objects. A field is free text, so where it
 * cannot be followed to its end, as in `containers[*].image`, all that it leads to must be the same.
 */
function fieldComparer(stored: unknown, updated: unknown): (field: string) => boolean {
  // Many findings can name one large value, which is compared only once.
  const compared = new Map<unknown, Map<unknown, boolean>>();
  const same = (before: unknown, after: unknown): boolean => {
    const results = getOrCreate(compared, before, () => new Map<unknown, boolean>());
    return getOrCreate(results, after, () => sameJson(before, after));
  };

  return (field) => {
    let before = stored;
    let after = updated;
    for (const { key, dottedKey } of stepsOfField(field)) {
      if (Array.isArray(before) && Array.isArray(after) && /^\d+$/.test(key)) {
        [before, after] = [before[Number(key)], after[Number(key)]] as unknown[];
      } else if (isRecord(before) && isRecord(after)) {
        if (own(before, key) === undefined && own(after, key) === undefined) {
          // If both objects lack the very first key, the field is no path, and does not count as unchanged.
          return before !== stored && same(own(before, dottedKey), own(after, dottedKey));
        }
        [before, after] = [own(before, key), own(after, key)];
      } else {
        break;
      }
    }
    return same(before, after);
  };
}

/** Excuses each violation that `covers` accepts and the stored object has too, once for each time that it has it. */
export function excuseExisting(reports: Report[], existing: Report[], covers: Excuse['covers']): Report[] {
  const identity = ({ cause, field, container, check, message }: Report): string =>
    JSON.stringify([cause, field, container, check, message]);
  const counts = new Map<string, number>();
  for (const key of existing.map(identity)) counts.set(key, (counts.get(key) ?? 0) + 1);
  return reports.map((report) => {
    const key = identity(report);
    const left = counts.get(key) ?? 0;
    if (report.cause !== 'violation' || report.effect === 'excuse' || left === 0 || !covers(report)) return report;
    counts.set(key, left - 1);
    return { ...report, effect: 'excuse' };
  });
}
