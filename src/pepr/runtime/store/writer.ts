import { setImmediate } from 'node:timers';
import { recordOf } from '../../../base/json.js';
import { backoff, pause } from '../../../cluster/backoff.js';
import { reasonOf } from '../../../cluster/client.js';
import { ApiError, hasStatus } from '../../../contract/cluster.js';
import type { ReplicaContext } from '../../../contract/controller.js';
import { Edits, type Edit } from './edits.js';
import { cacheLabel, PEPR_STORE, PLACEHOLDER, type StoreObject, type StoreWatch } from './object.js';

/** The least time between two writes. The edits that are made meanwhile go out together. */
const GAP_MILLISECONDS = 200;
const LONGEST_BACKOFF_MILLISECONDS = 4000;

/** Is told that an edit is stored, or why it never will be. */
export type Acknowledge = (refusal?: string) => void;

type Batch = [key: string, edit: Edit][];

/** Sends edits to the stored object, and tries again until each is stored or refused. */
export class StoreWriter {
  readonly #pending = new Edits();
  /** Who waits for each key, with the number of the edit that it waits for. */
  readonly #waiting = new Set<{ key: string; number: number; acknowledge: Acknowledge }>();
  #editCount = 0;
  #sending: Promise<void> | undefined;
  #isExiting = false;

  constructor(
    private readonly watch: StoreWatch,
    private readonly replica: ReplicaContext,
    private readonly onStored: (object: StoreObject) => void,
  ) {}

  /** Gives a function that stops waiting for the acknowledgement. The edit is sent all the same. */
  write(key: string, edit: Edit, acknowledge?: Acknowledge): () => void {
    if (!this.#pending.set(key, edit)) {
      const reason = 'too many writes are waiting to be stored';
      this.#logRefusal(key, reason);
      acknowledge?.(reason);
      return () => {};
    }
    const number = ++this.#editCount;
    const waiter = acknowledge && { key, number, acknowledge };
    if (waiter) this.#waiting.add(waiter);
    // Start outside the caller's turn. Its other edits then join this one, and stopping its rule cannot stop the writer.
    this.#sending ??= new Promise((resolve) => setImmediate(() => void this.#sendAll().then(resolve)));
    return () => void (waiter && this.#waiting.delete(waiter));
  }

  /** Sends what is left, and gives up at the next failure. */
  async finish(): Promise<void> {
    this.#isExiting = true;
    await this.#sending;
  }

  async #sendAll(): Promise<void> {
    let failures = 0;
    while (this.#pending.byKey.size > 0) {
      try {
        await this.#send([...this.#pending.byKey], this.#editCount);
        failures = 0;
      } catch (error) {
        failures++;
        const reason = hasStatus(error, 404)
          ? `${reasonOf(error)}; apply what "usher manifests --crds" prints`
          : reasonOf(error);
        this.replica.log.error({ store: this.watch.name, reason }, 'the Store could not be written');
        if (this.#isExiting) break;
      }
      await pause(failures > 0 ? backoff(failures, LONGEST_BACKOFF_MILLISECONDS) : GAP_MILLISECONDS, undefined);
    }
    this.#sending = undefined;
  }

  /** Stores a batch. If its content is refused, stores each half, so that only the edits at fault are dropped. */
  async #send(batch: Batch, upTo: number): Promise<void> {
    // An override can soften the handler while edits wait. A dry run's answer must not pass for the stored object.
    if (this.replica.isDryRun) return this.#settle(batch, upTo, 'the handler no longer enforces');
    try {
      this.onStored(await this.#patch(batch));
      this.#settle(batch, upTo);
    } catch (error) {
      if (!isAboutContent(error)) throw error;
      if (batch.length > 1) {
        const half = Math.ceil(batch.length / 2);
        await this.#send(batch.slice(0, half), upTo);
        return this.#send(batch.slice(half), upTo);
      }
      // The API server's message is left out, since it can quote the value.
      this.#settle(batch, upTo, `the API server answered ${error.status}; store only text, and under 1 MiB in all`);
    }
  }

  /** A merge patch touches only its keys, so replicas cannot undo each other's, and may remove one that is absent. */
  async #patch(batch: Batch): Promise<StoreObject> {
    const { cluster } = this.replica;
    const { name, namespace } = this.watch;
    const patch = { metadata: { labels: cacheLabel() }, data: recordOf(batch) };
    try {
      return await cluster.patch(PEPR_STORE, { name, namespace }, patch);
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      await cluster.apply(PEPR_STORE, { metadata: { name, namespace, labels: cacheLabel() }, data: PLACEHOLDER });
      return cluster.patch(PEPR_STORE, { name, namespace }, patch);
    }
  }

  /** Ends the wait for a batch, which holds the edits numbered up to `upTo`. */
  #settle(batch: Batch, upTo: number, refusal?: string): void {
    const keys = new Set(batch.map(([key]) => key));
    for (const [key, edit] of batch) {
      this.#pending.forget(key, edit);
      if (refusal) this.#logRefusal(key, refusal);
    }
    for (const waiter of this.#waiting) {
      // A later edit is settled too if it only repeated this one.
      if (!keys.has(waiter.key) || (waiter.number > upTo && this.#pending.byKey.has(waiter.key))) continue;
      this.#waiting.delete(waiter);
      waiter.acknowledge(refusal);
    }
  }

  #logRefusal(key: string, reason: string): void {
    this.replica.log.error({ store: this.watch.name, key, reason }, 'a write to the Store was dropped');
  }
}

/** Whether the API server refused what was written, so that the same write would fail again. */
function isAboutContent(error: unknown): error is ApiError {
  if (!(error instanceof ApiError)) return false;
  // etcd's limit on the size of an object comes back as a 500.
  return [400, 413, 422].includes(error.status) || /request is too large|larger than max/.test(error.message);
}
