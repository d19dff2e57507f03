// Makes a controller of each Watch and Reconcile.
import { recordOf } from '../../base/json.js';
import { copyJson } from '../../base/json-copy.js';
import { keyOf } from '../../cluster/view.js';
import type { Watch } from '../../contract/cluster.js';
import type { Change, Controller, ReconcileContext } from '../../contract/controller.js';
import type { KubeObject } from '../../kube/objects.js';
import type { Operation } from '../../kube/request.js';
import type { Binding, Selection, WatchPhase } from '../binding.js';
import type { Part } from '../part.js';
import { callAction } from './actions.js';
import { inQueue, queueNameOf } from './queues.js';
import { controllerOf, filterOf, occasionOf, watchOf } from './selection.js';

const OPERATIONS: Record<WatchPhase, Operation> = { ADDED: 'CREATE', MODIFIED: 'UPDATE', DELETED: 'DELETE' };

export function watchController(part: Part, binding: Binding & { type: 'Watch' | 'Reconcile' }): Controller {
  const { selection, action } = binding;
  const watch = narrowWatchOf(part, selection);
  const isSelected = filterOf(part, selection);
  /** The objects that the action has seen only in dry runs. */
  const triedOnly = new Set<string>();

  /** Once the handler enforces again, each of those arrives as it would after a restart. */
  async function catchUp(context: ReconcileContext): Promise<Change<KubeObject> | undefined> {
    if (context.isDryRun || !triedOnly.has(keyOf(context))) return undefined;
    const object = await context.cluster.get(watch, context.name, context.namespace);
    return object && { type: selection.operations.includes('CREATE') ? 'ADDED' : 'MODIFIED', object };
  }

  async function reconcile(context: ReconcileContext): Promise<void> {
    if (context.isOutOfScope) return;
    const change = context.change ?? (await catchUp(context));
    if (!change) return;
    const { type: phase, object } = change;
    if (phase === 'DELETED') triedOnly.delete(keyOf(context));
    if (!selection.operations.includes(OPERATIONS[phase]) || !isSelected(object)) return;
    if (context.isDryRun && phase !== 'DELETED') triedOnly.add(keyOf(context));
    else triedOnly.delete(keyOf(context));

    const occasion = occasionOf(part, binding, context);
    const call = (): Promise<unknown> => callAction(occasion, () => action(copyJson(object), phase, selection.log));
    if (binding.type === 'Watch') await call();
    else await inQueue(queueNameOf(process.env.PEPR_RECONCILE_STRATEGY, object), context.signal, call);
  }

  return { ...controllerOf(part, binding), for: watch, reconcile };
}

/**
 * The watch of a chain. As in Pepr, an object that gains a label is added and one that loses it is deleted, while its
 * annotations and its deletionTimestamp only decide which of its changes the action sees.
 */
function narrowWatchOf(part: Part, selection: Selection): Watch<KubeObject> {
  const filters = { ...selection.filters, annotations: new Map<string, string>(), deletionTimestamp: false };
  const isHeld = filterOf(part, { ...selection, filters });
  return {
    ...watchOf(selection),
    labels: recordOf([...filters.labels].filter(([, value]) => value !== '')),
    trim: (object) => (isHeld(object) ? object : undefined),
  };
}
