import { hasStatus, LookupError, type ObjectKey, type WritableCluster } from '../contract/cluster.js';
import type { Log } from '../contract/context.js';
import type { Change, Controller, ReconcileContext, Reconciled, Trigger } from '../contract/controller.js';
import type { Fetch } from '../contract/fetch.js';
import { framesOf } from '../admission/findings.js';
import { kinds } from '../kube/kinds.js';
import type { Counter } from '../contract/metric.js';
import type { KubeObject } from '../kube/objects.js';
import { watchesOfController, withAdviceToGrant } from '../admission/permissions.js';
import { resourceName } from '../kube/resource.js';
import type { Cache } from './cache.js';
import { ChangeFeed } from './changes.js';
import { reasonOf } from './client.js';
import { KeyedQueue, LONGEST_TIMER_MILLISECONDS, type VisitResult } from './queue.js';
import { keyOf } from './view.js';

/** What the controllers are given for one term as the leader. */
export interface Leadership {
  cluster: WritableCluster;
  fetch: Fetch;
  cache: Cache;
  /** Aborts at the end of the term. */
  signal: AbortSignal;
  isLeading: () => boolean;
  log: Log;
  /** The handler that declares the controller, for the log. Its name alone does not tell two instances apart. */
  handler?: string;
  results: Counter<'controller' | 'result'>;
}

const DEFAULT_RESYNC_SECONDS = 600;

/** What a reconcile gives if it left the key alone as out of scope. That is not counted as a reconcile. */
export const OUT_OF_SCOPE = Symbol('out of scope');

/** A controller as usher runs it. */
export interface ScopedController extends Omit<Controller, 'reconcile'> {
  reconcile(this: void, context: ReconcileContext): ScopedResult | Promise<ScopedResult>;
}

export type ScopedResult = Reconciled | typeof OUT_OF_SCOPE;

/** Runs one controller for one term: turns changes into keys, and keys into calls of `reconcile`. */
export class Reconciler {
  readonly queue: KeyedQueue;
  readonly #changes: ChangeFeed;
  /** The queue of calls to triggers. They run one at a time, since each may make lookups. */
  #mapping = Promise.resolve();

  constructor(
    readonly controller: ScopedController,
    private readonly leadership: Leadership,
  ) {
    this.queue = new KeyedQueue((key) => this.#visit(key), controller.concurrency ?? 1, leadership.signal);
    this.#changes = new ChangeFeed(async (change) => {
      const key = keyOf(change.object.metadata);
      this.queue.followUp(key, await this.#visit(key, change));
    }, leadership.signal);
  }

  /** How many keys wait for their turn. */
  get depth(): number {
    return this.queue.depth + this.#changes.depth;
  }

  async start(): Promise<void> {
    const { controller, queue } = this;
    const { cache, signal } = this.leadership;
    // Wait for the caches. Starting early is safe, but every lookup would miss them.
    await Promise.all(watchesOfController(controller).map((watch) => cache.of(watch).stream.firstTry));
    if (signal.aborted) return;

    for (const trigger of controller.triggers ?? []) {
      cache.of(trigger.watch).view.listen((_key, ...objects) => {
        this.#mapping = this.#mapping.then(() => this.#addKeysOf(trigger, objects));
      }, signal);
    }
    const period = (controller.resyncSeconds ?? DEFAULT_RESYNC_SECONDS) * 1000;
    const timer = setInterval(() => this.resync(), Math.min(period, LONGEST_TIMER_MILLISECONDS));
    signal.addEventListener('abort', () => clearInterval(timer));

    const view = controller.for && cache.of(controller.for).view;
    if (view && controller.eachChange) return this.#changes.follow(view, this.leadership.log);
    view?.listen((key) => queue.add(keyOf(key)), signal);
    this.resync();
  }

  resync(): void {
    const { name, for: watch } = this.controller;
    for (const key of watch ? this.leadership.cache.of(watch).view.keys() : [{ name }]) this.queue.add(keyOf(key));
  }

  async #addKeysOf({ keys }: Trigger<KubeObject>, objects: (KubeObject | undefined)[]): Promise<void> {
    const { cluster, signal, log } = this.leadership;
    if (signal.aborted) return;
    if (!keys) return this.resync();
    try {
      for (const object of objects) {
        for (const key of object ? await keys(object, cluster) : []) this.queue.add(keyOf(key));
      }
    } catch (error) {
      log.warn({ controller: this.controller.name, reason: reasonOf(error) }, 'a trigger failed; reconciling all keys');
      this.resync();
    }
  }

  async #visit(key: string, change?: Change<KubeObject>): Promise<VisitResult> {
    const { cluster, fetch, signal, isLeading, log, handler, results } = this.leadership;
    const controller = this.controller.name;
    const slash = key.indexOf('/');
    const target = { namespace: key.slice(0, slash) || undefined, name: key.slice(slash + 1) } satisfies ObjectKey;
    try {
      const isUninstalling = (): Promise<boolean> => this.#isUninstalling();
      const result = await this.controller.reconcile({
        ...target,
        change,
        cluster,
        cleanup: cluster,
        fetch,
        signal,
        isLeading,
        log,
        isUninstalling,
      });
      if (result === OUT_OF_SCOPE) return 'done';
      results.inc({ controller, result: 'done' });
      const seconds = result?.requeueAfterSeconds;
      return seconds === undefined ? 'done' : { againInMilliseconds: seconds * 1000 };
    } catch (error) {
      if (signal.aborted) return 'done';
      // A conflict is not logged as an error: it only means that the object changed after it was read.
      const isConflict = hasStatus(error, 409);
      results.inc({ controller, result: isConflict ? 'conflict' : 'failed' });
      const stack = error instanceof LookupError ? undefined : framesOf(error);
      const reason = handler === undefined ? reasonOf(error) : withAdviceToGrant(reasonOf(error));
      const fields = { handler, controller, ...target, reason, stack };
      log[isConflict ? 'debug' : 'error'](fields, 'a reconcile failed, and will be tried again');
      return 'failed';
    } finally {
      // Empty the metrics again if this visit outlasted the term, or they would contradict the next leader's.
      if (signal.aborted) for (const metric of this.controller.metrics ?? []) metric.clear();
    }
  }

  async #isUninstalling(): Promise<boolean> {
    const watch = this.controller.for;
    if (!watch) return false;
    const crd = await this.leadership.cluster.live.get(kinds.CustomResourceDefinition, resourceName(watch));
    return !crd || crd.metadata?.deletionTimestamp !== undefined;
  }
}
