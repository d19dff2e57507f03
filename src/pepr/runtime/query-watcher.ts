// `K8s(…).Watch`. It runs where it is started: on every replica from top-level code, on the leader from its actions.
import { EventEmitter } from 'node:events';
import { withAdviceToGrant } from '../../admission/permissions.js';
import { recordOf } from '../../base/json.js';
import { copyJson } from '../../base/json-copy.js';
import { ChangeFeed } from '../../cluster/changes.js';
import { reasonOf } from '../../cluster/client.js';
import { keyOf, View } from '../../cluster/view.js';
import type { Watch } from '../../contract/cluster.js';
import type { Context, Log } from '../../contract/context.js';
import type { Change, ReplicaContext } from '../../contract/controller.js';
import { labelOf, type KubeObject } from '../../kube/objects.js';
import { resourceName } from '../../kube/resource.js';
import type { WatchPhase } from '../binding.js';
import { untraced } from '../calls.js';
import type { Query } from '../fluent/query.js';
import { currentScope, type Scope } from '../scope.js';
import { callAction } from './actions.js';

type Callback = (object: KubeObject, phase: WatchPhase) => unknown;

/** Where there is no cluster to watch, how long a list stands for the objects. */
const RELIST_MILLISECONDS = 10_000;

/** The watchers that have been started, and wait for a server. In a command such as `usher check` none ever comes. */
export const waitingWatchers = new Set<QueryWatcher>();

export class QueryWatcher {
  /** Emits `connect`, `data`, `data_error`, `list_error` and `abort`. usher reconnects by itself, and never gives up. */
  readonly events = new EventEmitter();
  readonly #watch: Watch<KubeObject>;
  readonly #closing = new AbortController();
  #scope: Scope | undefined;
  #listed: { view: View; until: number; listing: Promise<void> } | undefined;

  constructor(
    query: Query,
    private readonly callback: Callback,
  ) {
    this.#watch = watchOf(query);
    this.#closing.signal.addEventListener('abort', () => {
      waitingWatchers.delete(this);
      this.events.emit('abort', new Error('the watch was closed'));
    });
  }

  /** Resolves after the first list or, before a server has started, at once. */
  async start(): Promise<AbortController> {
    if (this.#scope) return this.#closing;
    const scope = (this.#scope = currentScope() ?? untraced);
    if (scope.link.replica) {
      await this.#follow(scope.link.replica, scope);
    } else {
      waitingWatchers.add(this);
      void scope.link.connected.then((replica) => this.#follow(replica, scope));
    }
    return this.#closing;
  }

  close(): void {
    this.#closing.abort();
  }

  /** Passes on what a lookup finds, so that a table which the callback fills is there for `check` and `audit` too. */
  lookUp(review: Context<KubeObject>): Promise<void> {
    if (this.#listed && performance.now() < this.#listed.until) return this.#listed.listing;
    const view = this.#listed?.view ?? new View({ ...this.#watch, optional: true });
    if (!this.#listed) {
      const scope = { link: this.#scope!.link, review, isOver: true };
      new ChangeFeed((change) => this.#pass(change, scope, review.log), this.#closing.signal).follow(view, review.log);
    }
    const listing = review.cluster.list(view.watch).then(
      (objects) => {
        for (const object of objects) view.put(object);
        view.retain(new Set(objects.map(({ metadata }) => keyOf(metadata))));
      },
      (error: unknown) => this.#reportFailure(reasonOf(error), review.log),
    );
    this.#listed = { view, until: performance.now() + RELIST_MILLISECONDS, listing };
    return listing;
  }

  async #follow(replica: ReplicaContext, scope: Scope): Promise<void> {
    waitingWatchers.delete(this);
    const term = scope.reconcile?.signal;
    const signal = term ? AbortSignal.any([term, this.#closing.signal]) : this.#closing.signal;
    // What a review has started goes on after it, as the work of the replica. A dry run's still may not write.
    const lasting = scope.review ? { ...scope, isOver: true } : scope;
    const failure = await replica.follow(this.#watch, (change) => this.#pass(change, lasting, replica.log), signal);
    if (signal.aborted) return;
    if (failure) this.#reportFailure(failure, replica.log);
    else this.events.emit('connect', resourceName(this.#watch));
  }

  async #pass({ type: phase, object }: Change<KubeObject>, scope: Scope, log: Log): Promise<void> {
    const { namespace, name } = object.metadata ?? {};
    const about = { action: 'K8s.Watch', kind: object.kind, namespace, name };
    await callAction({ scope, log, about, isAboutSecret: resourceName(this.#watch) === 'secrets' }, async () => {
      const copy = copyJson(object);
      try {
        this.events.emit('data', copy, phase);
        await this.callback(copy, phase);
      } catch (error) {
        if (!this.events.emit('data_error', error)) throw error;
      }
    });
  }

  #reportFailure(failure: string, log: Log): void {
    const reason = withAdviceToGrant(failure);
    log.warn({ resource: resourceName(this.#watch), reason }, 'a watch of a Pepr module could not list its objects');
    this.events.emit('list_error', new Error(reason));
  }
}

function watchOf({ resource, namespace, name, labels = {}, fields = {} }: Query): Watch<KubeObject> {
  const keys = Object.keys(labels);
  const hasKeys = (object: KubeObject): boolean => keys.every((key) => labelOf(object, key) !== undefined);
  return {
    ...resource,
    namespace: (resource.scope !== 'Cluster' && namespace) || undefined,
    name: name || undefined,
    labels: recordOf(Object.entries(labels).filter(([, value]) => value)),
    fields: Object.keys(fields).length > 0 ? fields : undefined,
    trim: (object) => (hasKeys(object) ? object : undefined),
  };
}
