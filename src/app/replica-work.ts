// Runs each handler's `onEveryReplica`, whether this replica leads or not.
import { setMaxListeners } from 'node:events';
import { framesOf } from '../admission/findings.js';
import { withAdviceToGrant } from '../admission/permissions.js';
import { InputError } from '../base/errors.js';
import { callApi } from '../cluster/api-calls.js';
import { pause } from '../cluster/backoff.js';
import { Cache } from '../cluster/cache.js';
import { ChangeFeed } from '../cluster/changes.js';
import { reasonOf, type ApiClient } from '../cluster/client.js';
import { fieldManagerOf } from '../cluster/field-managers.js';
import { writesTo } from '../cluster/writes.js';
import type { Watch, WritableCluster } from '../contract/cluster.js';
import type { Change, ReplicaContext } from '../contract/controller.js';
import type { KubeObject } from '../kube/objects.js';
import type { WorkServices } from './controllers.js';

interface ReplicaServices extends WorkServices {
  client: ApiClient;
  cache: Cache;
  /** Aborts when the generation stops. */
  signal: AbortSignal;
}

const FINISH_MILLISECONDS = 5000;

/** The `onEveryReplica` of each handler of one generation. */
export class ReplicaWork {
  readonly #finishers: (() => Promise<void>)[] = [];
  /** Aborts after the finishers. Until then, calls must work for the reviews of a draining replica. */
  readonly #exited = new AbortController();

  constructor(private readonly services: ReplicaServices) {
    setMaxListeners(0, this.#exited.signal);
  }

  async start(): Promise<void> {
    for (const { handler, behaviour } of this.services.currentRegistry().handlers) {
      try {
        await behaviour.onEveryReplica?.(this.#contextFor(handler.name));
      } catch (error) {
        throw new InputError(`${handler.name}: ${withAdviceToGrant(reasonOf(error))}`);
      }
    }
  }

  async finish(): Promise<void> {
    const finishing = Promise.allSettled(this.#finishers.map((finish) => finish()));
    await Promise.race([finishing, pause(FINISH_MILLISECONDS, this.#exited.signal)]);
    this.#exited.abort();
  }

  #contextFor(handler: string): ReplicaContext {
    const { client, currentRegistry, lookups, fetch, log, signal: stopping } = this.services;
    const { signal } = this.#exited;
    const isDryRun = (): boolean =>
      currentRegistry().handlers.find((one) => one.handler.name === handler)?.mutatorMode !== 'enforce';
    const fieldManager = fieldManagerOf(handler, 'replica');
    const real = writesTo(client, { signal, fieldManager });
    const dryRun = writesTo(client, { signal, fieldManager, dryRun: true });
    const inMode = (): typeof real => (isDryRun() ? dryRun : real);
    const cluster: WritableCluster = {
      ...lookups({ signal }),
      dryRun,
      create: (...args) => inMode().create(...args),
      update: (...args) => inMode().update(...args),
      updateStatus: (...args) => inMode().updateStatus(...args),
      patch: (...args) => inMode().patch(...args),
      apply: (...args) => inMode().apply(...args),
      delete: (...args) => inMode().delete(...args),
    };
    return {
      cluster,
      get isDryRun() {
        return isDryRun();
      },
      fetch: fetch(signal, handler),
      callApi: (call) => callApi(client, call, signal, isDryRun),
      signal: stopping,
      log,
      follow: (watch, listener, until) => this.#follow(handler, watch, listener, until),
      beforeExit: (finish) => void this.#finishers.push(finish),
    };
  }

  async #follow<T extends KubeObject>(
    handler: string,
    watch: Watch<T>,
    listener: (change: Change<T>) => unknown,
    until: AbortSignal | undefined,
  ): Promise<string | undefined> {
    const { client, cache, log, signal: stopping } = this.services;
    const signal = until ? AbortSignal.any([stopping, until]) : stopping;
    const holder = cache.find(watch) ? cache : new Cache([watch], client, log);
    if (holder !== cache) void holder.run(signal);
    const { view, stream } = holder.of(watch);
    const failure = await stream.firstTry;
    const tell = async (change: Change<KubeObject>): Promise<void> => {
      try {
        await listener(change as Change<T>);
      } catch (error) {
        log.error({ handler, reason: reasonOf(error), stack: framesOf(error) }, 'the listener of a watch failed');
      }
    };
    new ChangeFeed(tell, signal).follow(view, log);
    return stream.hasLoaded ? undefined : failure;
  }
}
