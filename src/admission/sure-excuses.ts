// Tells a running rule which of its findings an exception is going to excuse.
import type { Finding } from '../contract/finding.js';
import { kinds } from '../kube/kinds.js';
import type { Occasion } from './context.js';
import { fitsOf, type Fit } from './exceptions.js';

/** The fits for each occasion that has asked. A rule may ask about thousands of containers, and they share one lookup. */
const fitsByOccasion = new WeakMap<Occasion, Promise<Fit[]>>();

export async function isSureToBeExcused(occasion: Occasion, finding: Partial<Finding>): Promise<boolean> {
  if (occasion.binding.exceptions.length === 0) return false;
  const fits = fitsByOccasion.get(occasion) ?? sureFitsOf(occasion);
  fitsByOccasion.set(occasion, fits);
  return (await fits).some(({ covers }) => covers(finding));
}

async function sureFitsOf(occasion: Occasion): Promise<Fit[]> {
  const { binding, request, services, deadline } = occasion;
  const currentFits = (): Fit[] => fitsOf(binding, request, occasion.namespaceLabels);
  if (currentFits().some(({ state }) => state === 'needsLabels')) {
    const cluster = services.lookups(deadline);
    // Look the Namespace up only in a cluster. Offline, a missing one would make even a clean object's verdict unknown.
    if (!cluster.offline) {
      // If this fails, `runWithSelectedExceptions` tries again for the findings that there are, and reports why.
      const namespace = await cluster.get(kinds.Namespace, request.namespace ?? '').catch(() => undefined);
      occasion.namespaceLabels = namespace?.metadata?.labels;
    }
  }
  // An excuse through an owner may be taken back on an update: see `withoutNewExcusesByOwner`.
  const isUpdate = request.operation === 'UPDATE';
  return currentFits().filter(({ state, isThroughOwner }) => state === 'inForce' && !(isThroughOwner && isUpdate));
}
