// Undoes a mutator's edits to the containers and image volumes that exceptions cover.
import { copyJson } from '../base/json-copy.js';
import { sameJson } from '../base/patch.js';
import type { Finding } from '../contract/finding.js';
import { containersOf, type Pod, type PodSpec } from '../kube/containers.js';
import type { Unstructured } from '../kube/objects.js';
import { subjectOf } from '../kube/request.js';
import { podIn } from './exception-images.js';
import type { Fit } from './exceptions.js';
import type { Task } from './invoke.js';

type Volume = NonNullable<PodSpec['volumes']>[number];

/** One Pod or Pod template in its three states. */
interface Pods {
  /** As in the request. Exceptions know a volume by its place there. */
  sent: Pod | undefined;
  /** As the mutator got it. */
  before: Pod | undefined;
  draft: Pod | undefined;
}

/** Restores the excused parts of `draft` from `before`, and gives a finding for each edit that it undid. */
export function undoExcusedEdits(task: Task, exceptions: Fit[], before: Unstructured, draft: Unstructured): Finding[] {
  const named = exceptions.filter(({ exception }) => exception.containers ?? exception.images);
  if (named.length === 0) return [];
  const { request, binding } = task;
  const podOf = (object: unknown): Pod | undefined => podIn(object, request, binding.workloadKinds);
  const pods = { sent: podOf(subjectOf(request)), before: podOf(before), draft: podOf(draft) };
  const byImage = named.filter(({ exception }) => exception.images);
  return [...restoreContainers(named, pods), ...restoreImageVolumes(byImage, pods)];
}

function restoreContainers(exceptions: Fit[], { before, draft }: Pods): Finding[] {
  const originals = new Map(containersOf(before).map(({ container }) => [container.name, container]));
  const undone: Finding[] = [];
  for (const { container } of containersOf(draft)) {
    const original = originals.get(container.name);
    const isExcused = exceptions.some(({ covers }) => covers({ container: container.name }));
    if (!original || !isExcused || sameJson(original, container)) continue;
    // Replace the container's fields in place. `Object.assign` would mistake a key `__proto__` for the prototype.
    for (const key of Object.keys(container)) Reflect.deleteProperty(container, key);
    Object.defineProperties(container, Object.getOwnPropertyDescriptors(copyJson(original)));
    undone.push({ container: original.name, message: `would change container ${original.name}` });
  }
  return undone;
}

function restoreImageVolumes(exceptions: Fit[], { sent, before, draft }: Pods): Finding[] {
  if (exceptions.length === 0) return [];
  const [originals, edited] = [volumesByName(before), volumesByName(draft)];
  const undone: Finding[] = [];
  for (const [index, volume] of volumesOf(sent).entries()) {
    const [original, edit] = [originals.get(volume?.name), edited.get(volume?.name)];
    if (!original?.image || !edit?.image || sameJson(original.image, edit.image)) continue;
    const field = `spec.volumes[${index}]`;
    if (!exceptions.some(({ covers }) => covers({ field }))) continue;
    edit.image = copyJson(original.image);
    undone.push({ field, message: 'would change this image volume' });
  }
  return undone;
}

function volumesByName(pod: Pod | undefined): Map<string, Volume> {
  return new Map(volumesOf(pod).map((volume) => [volume?.name, volume]));
}

/** A Pod's volumes. A custom resource may have a `volumes` that is no list. */
function volumesOf(pod: Pod | undefined): Volume[] {
  return Array.isArray(pod?.spec?.volumes) ? pod.spec.volumes : [];
}
