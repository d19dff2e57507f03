import { stringifyJson } from '../base/json-text.js';
import type { ObjectKey } from '../contract/cluster.js';
import type { Log } from '../contract/context.js';
import type { Change } from '../contract/controller.js';
import type { KubeObject } from '../kube/objects.js';
import { resourceName } from '../kube/resource.js';
import { keyOf, type View } from './view.js';

/** How many objects may have a call under way. The others wait for their turn. */
const MAX_BUSY_OBJECTS = 1000;
/**
 * How much JSON the calls that overlap an earlier call for the same object may hold. Each keeps its version in memory.
 */
const MAX_OVERLAPPING_BYTES = 16 * 2 ** 20;
/** The least time between two warnings that changes are merged. */
const WARNING_GAP_MILLISECONDS = 60_000;

/** The changes to one object that wait for a call, merged into one. */
interface Waiting {
  /** The object as the last call saw it. Absent if no call has, or that call was about its deletion. */
  before: KubeObject | undefined;
  /** The newest version, or the last one of an object that is gone. */
  newest: KubeObject;
  isGone: boolean;
}

/**
 * Passes on each object of a view as added, and then each change, in order and without waiting for earlier calls.
 * Memory stays bounded when calls fall behind: past the limits, the changes to one object wait and become one.
 */
export class ChangeFeed {
  readonly #waiting = new Map<string, Waiting>();
  /** The number of calls under way for each object. */
  readonly #calls = new Map<string, number>();
  #overlappingBytes = 0;
  #isDrainDue = false;
  #warnedAt = -Infinity;

  /** `call` must not reject. */
  constructor(
    private readonly call: (change: Change<KubeObject>) => Promise<void>,
    private readonly signal: AbortSignal,
  ) {}

  get depth(): number {
    return this.#waiting.size;
  }

  follow(view: View, log: Log): void {
    for (const object of view.list()) this.#add(keyOf(object.metadata), undefined, object);
    view.listen((key, before, after) => {
      if (this.#waiting.has(keyOf(key))) this.#warnOfMerging(log, { resource: resourceName(view.watch), ...key });
      this.#add(keyOf(key), before, after);
    }, this.signal);
  }

  #warnOfMerging(log: Log, { resource, namespace, name }: ObjectKey & { resource: string }): void {
    if (performance.now() < this.#warnedAt + WARNING_GAP_MILLISECONDS) return;
    this.#warnedAt = performance.now();
    log.warn({ resource, namespace, name }, 'changes come faster than a handler takes them, so some are merged');
  }

  #add(key: string, previous: KubeObject | undefined, after: KubeObject | undefined): void {
    const { before } = this.#waiting.get(key) ?? { before: previous };
    if (!before && !after) this.#waiting.delete(key);
    else this.#waiting.set(key, { before, newest: (after ?? previous)!, isGone: !after });
    this.#drain();
  }

  #drain(): void {
    for (const [key, waiting] of this.#waiting) {
      if (this.signal.aborted) return;
      const isBusy = this.#calls.has(key);
      if (!isBusy && this.#calls.size >= MAX_BUSY_OBJECTS) return;
      if (isBusy && this.#overlappingBytes >= MAX_OVERLAPPING_BYTES) continue;
      this.#waiting.delete(key);
      for (const change of changesOf(waiting)) void this.#pass(key, change);
    }
  }

  async #pass(key: string, change: Change<KubeObject>): Promise<void> {
    const earlier = this.#calls.get(key) ?? 0;
    const bytes = earlier > 0 ? stringifyJson(change.object).length : 0;
    this.#calls.set(key, earlier + 1);
    this.#overlappingBytes += bytes;

    await this.call(change);

    this.#overlappingBytes -= bytes;
    const left = this.#calls.get(key)! - 1;
    if (left > 0) this.#calls.set(key, left);
    else this.#calls.delete(key);
    if (this.#waiting.size === 0 || this.#isDrainDue) return;
    this.#isDrainDue = true;
    // Yield to the event loop first. Calls that never do would hold up reviews and the Lease.
    setImmediate(() => {
      this.#isDrainDue = false;
      this.#drain();
    });
  }
}

function changesOf({ before, newest, isGone }: Waiting): Change<KubeObject>[] {
  if (!before) return [{ type: 'ADDED', object: newest }];
  if (before.metadata?.uid === newest.metadata?.uid) return [{ type: isGone ? 'DELETED' : 'MODIFIED', object: newest }];
  // The old object was deleted and another took its name, while the watch was down or the change waited.
  const deletion: Change<KubeObject> = { type: 'DELETED', object: before };
  return isGone ? [deletion] : [deletion, { type: 'ADDED', object: newest }];
}
