// Decides which findings an exception's `images` cover.
import { isRecord, valueAt } from '../base/json.js';
import type { Finding } from '../contract/finding.js';
import { containersOf, type Pod } from '../kube/containers.js';
import { matchesImage, parseImage, parseImagePattern } from '../kube/images.js';
import { subjectOf, type AdmissionRequest } from '../kube/request.js';
import { templatePathOf, type WorkloadKind } from '../kube/workloads.js';

/** Whether the images of a Pod match: all of them, those of each container by name, and those at each field. */
interface Survey {
  all: boolean;
  byContainer: Map<string, boolean>;
  byField: Map<string, boolean>;
}

/** The part of a finding's field that leads from a Pod to one container or volume. */
const ITEM_FIELD = /\bspec\.(initContainers|containers|ephemeralContainers|volumes)\[\d+\]/;

/**
 * Gives a test of whether a finding is about a container or an image volume whose image matches one of the patterns. A
 * finding about anything else concerns the whole Pod, so all of its images must match.
 */
export function imageTest(
  patterns: string[],
  request: AdmissionRequest,
  workloadKinds: WorkloadKind[],
): (finding: Partial<Finding>) => boolean {
  let survey: Survey | undefined;
  return ({ container, field = '' }) => {
    if (!survey) {
      const pod = podIn(subjectOf(request), request, workloadKinds);
      survey = surveyOf(pod && isWellFormed(pod) ? pod : undefined, patterns);
    }
    if (container !== undefined) return survey.byContainer.get(container) ?? false;
    return survey.byField.get(ITEM_FIELD.exec(field)?.[0] ?? '') ?? survey.all;
  };
}

/** The Pod template of a request's object if that is a workload, or else the object itself. */
export function podIn(object: unknown, request: AdmissionRequest, workloadKinds: WorkloadKind[]): Pod | undefined {
  const template = templatePathOf(request.resource, workloadKinds);
  const pod = template ? valueAt(object, template) : object;
  return isRecord(pod) ? pod : undefined;
}

/** Whether the lists of a Pod's spec are lists. Those of a custom resource may be anything. */
function isWellFormed({ spec }: Pod): boolean {
  if (!isRecord(spec)) return false;
  const lists = [spec.initContainers, spec.containers, spec.ephemeralContainers, spec.volumes];
  return lists.every((list) => Array.isArray(list ?? []));
}

function surveyOf(pod: Pod | undefined, texts: string[]): Survey {
  const patterns = texts.flatMap((text) => parseImagePattern(text) ?? []);
  const matches = (text: unknown): boolean => {
    const image = typeof text === 'string' ? parseImage(text) : undefined;
    return image !== undefined && patterns.some((pattern) => matchesImage(pattern, image));
  };

  const byContainer = new Map<string, boolean>();
  const byField = new Map<string, boolean>();
  for (const { container, field } of containersOf(pod)) {
    const isMatch = matches(container.image);
    byField.set(field, isMatch);
    // Two containers can share a name until the API server has validated the Pod.
    byContainer.set(container.name, isMatch && byContainer.get(container.name) !== false);
  }
  for (const [index, volume] of pod?.spec?.volumes?.entries() ?? []) {
    if (volume?.image) byField.set(`spec.volumes[${index}]`, matches(volume.image.reference));
  }
  return { all: byField.size > 0 && [...byField.values()].every(Boolean), byContainer, byField };
}
