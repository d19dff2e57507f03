// The objects that handlers add to an install.
import { sameJson } from '../base/patch.js';
import type { Unstructured } from '../kube/objects.js';
import type { Registry } from './registry.js';

/** The CRDs of all handlers, even those that are off: removing a CRD would delete its objects. */
export function crdsOf({ handlers }: Registry): Unstructured[] {
  return withoutRepeats(handlers.flatMap(({ handler }) => handler.crds ?? []));
}

/** What ships apart from the install, so that an uninstall leaves it: the CRDs, and what handlers want kept. */
export function keptObjectsOf(registry: Registry): Unstructured[] {
  const kept = registry.handlers.flatMap(({ behaviour }) => behaviour.keptManifests ?? []);
  return [...crdsOf(registry), ...withoutRepeats(kept)];
}

export function manifestsOf({ handlers }: Registry): Unstructured[] {
  return withoutRepeats(handlers.flatMap(({ behaviour }) => behaviour.manifests ?? []));
}

/** Lists once what several instances of a handler bring alike. */
function withoutRepeats(objects: Unstructured[]): Unstructured[] {
  return objects.filter((object, index) => objects.findIndex((other) => sameJson(object, other)) === index);
}
