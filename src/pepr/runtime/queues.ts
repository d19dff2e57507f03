// The queues of `Reconcile`: one action at a time in each, in the order of the changes.
import type { KubeObject } from '../../kube/objects.js';

/** The last action of each busy queue. All bindings share the queues, as in Pepr, for one term as the leader. */
const queuesOfTerm = new WeakMap<AbortSignal, Map<string, Promise<unknown>>>();

/** Which queue an object's changes join, by the value of `PEPR_RECONCILE_STRATEGY`. */
export function queueNameOf(strategy: string | undefined, { kind, metadata }: KubeObject): string {
  if (strategy === 'global') return '';
  if (strategy === 'kind') return `${kind}`;
  if (strategy === 'kindNs') return `${kind}/${metadata?.namespace}`;
  return `${kind}/${metadata?.namespace}/${metadata?.name}`;
}

/** Runs `action` after the earlier ones in its queue, unless the term has ended by then. It must not reject. */
export async function inQueue(name: string, term: AbortSignal, action: () => Promise<unknown>): Promise<void> {
  const queues = queuesOfTerm.get(term) ?? new Map<string, Promise<unknown>>();
  queuesOfTerm.set(term, queues);
  const earlier = queues.get(name) ?? Promise.resolve();
  const last = earlier.then(() => (term.aborted ? undefined : action()));
  queues.set(name, last);
  await last;
  if (queues.get(name) === last) queues.delete(name);
}
