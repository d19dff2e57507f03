import { setMaxListeners } from 'node:events';
import type { Services } from '../admission/context.js';
import type { Override } from '../admission/override.js';
import { watchesOfController, watchesOfRules, watchesOfScope, withAdviceToGrant } from '../admission/permissions.js';
import { withOverrides, withRules, type ConfiguredHandler, type Registry } from '../admission/registry.js';
import { InputError } from '../base/errors.js';
import { Cache } from '../cluster/cache.js';
import { reasonOf, type ApiClient } from '../cluster/client.js';
import { liveLookups, noLookups, type ClusterSource } from '../cluster/lookups.js';
import type { ReplicaRole } from '../cluster/roles.js';
import { mistakesInRules } from '../config/setup.js';
import type { Watch } from '../contract/cluster.js';
import type { Log } from '../contract/context.js';
import type { Controller } from '../contract/controller.js';
import type { LiveRules } from '../contract/rule.js';
import { Gauge, type Metric } from '../contract/metric.js';
import type { KubeObject } from '../kube/objects.js';
import { resourceName } from '../kube/resource.js';
import { createFetchSource } from '../outbound/client.js';
import { Reviewer } from '../server/reviewer.js';
import type { ServedRules } from '../server/served-rules.js';
import { ControllerRunner, controllersOf } from './controllers.js';
import { labelledByInstance } from './instance-metrics.js';
import type { ReplicaWork } from './replica-work.js';

/** What the process lends to each of its generations. */
export interface GenerationOptions {
  /** The connection to the cluster. Without one, lookups fail and no controller runs. */
  client: ApiClient | undefined;
  log: Log;
  role: ReplicaRole;
  /** usher's own controllers. They run beside the handlers', and run again whenever the rules change. */
  ownControllers?: Controller[];
  /** usher's own watches, which every replica holds, leader or not. */
  ownWatches?: Watch<KubeObject>[];
  /** While this is true, the replica leaves the Lease to its successors. */
  isSuperseded?: () => boolean;
  /** The metrics of what lives as long as the process. */
  ownMetrics?: () => Metric[];
}

/**
 * One loaded configuration at work: its engine, its watches and its controllers.
 *
 * Call `start`, `startReplicaWork` and `runControllers`, and at last `stop` and `finish`. A stopped generation is not
 * started again; a new one takes its place. No step runs a handler's `setup`, which ran when the registry was loaded.
 */
export class Generation implements ServedRules {
  readonly lookups: ClusterSource;

  readonly #options: GenerationOptions;
  readonly #services: Services;
  readonly #cache: Cache | undefined;
  readonly #controllers: ControllerRunner;
  readonly #stopping = new AbortController();
  readonly #running: Promise<void>[] = [];
  /**
   * The registry and its reviewer are replaced together, so that a review runs wholly on the rules that it began with.
   */
  #current: { registry: Registry; inForce: Registry; reviewer: Reviewer };
  #overrides: Override[] = [];
  #replicaWork: ReplicaWork | undefined;

  constructor(registry: Registry, options: GenerationOptions) {
    const { client, log, role, ownControllers = [], ownWatches = [] } = options;
    const controllers = role === 'admission' ? [] : controllersOf(registry, ownControllers);
    const watches = [
      ...ownWatches,
      ...watchesOfAllRules(registry),
      ...controllers.flatMap(({ controller }) => watchesOfController(controller)),
      ...(role === 'admission' ? [] : registry.handlers).flatMap((one) => watchesOfScope(one, registry.exceptions)),
    ];
    const fetch = createFetchSource(registry.outbound, registry.handlers);
    this.#options = options;
    this.#cache = client && new Cache(watches, client, log);
    this.lookups = client ? liveLookups(client, this.#cache) : noLookups;
    this.#services = { lookups: this.lookups, fetch, log };
    this.#controllers = new ControllerRunner(controllers, {
      currentRegistry: () => this.inForce,
      lookups: this.lookups,
      fetch,
      log,
    });
    this.#current = { registry, inForce: registry, reviewer: new Reviewer(registry, this.#services) };
    // Every watch and every listener waits for this one signal.
    setMaxListeners(0, this.#stopping.signal);
  }

  get registry(): Registry {
    return this.#current.registry;
  }

  get inForce(): Registry {
    return this.#current.inForce;
  }

  get reviewer(): Reviewer {
    return this.#current.reviewer;
  }

  get leaseDenial(): string | undefined {
    return this.#controllers.leaseDenial;
  }

  /** Opens the watches and runs the preflights. Resolves once the rules are known, while the caches go on loading. */
  async start(): Promise<void> {
    const cache = this.#cache;
    if (!cache) {
      if (this.#options.role === 'controllers') throw new InputError('controllers need a cluster; pass --kubeconfig');
      return;
    }
    this.#running.push(cache.run(this.#stopping.signal));
    for (const configured of this.registry.handlers) {
      const { liveRules } = configured.behaviour;
      await this.#preflight(configured);
      if (liveRules) await this.#followLiveRules(configured, liveRules, cache);
    }
  }

  /** Starts what handlers do on every replica. Put the overrides in force first, since its writes obey them. */
  async startReplicaWork(): Promise<void> {
    const { client, log } = this.#options;
    const cache = this.#cache;
    if (!client || !cache || !this.registry.handlers.some(({ behaviour }) => behaviour.onEveryReplica)) return;
    const { ReplicaWork } = await import('./replica-work.js');
    const { lookups } = this;
    const fetch = this.#services.fetch!;
    const { signal } = this.#stopping;
    const currentRegistry = (): Registry => this.inForce;
    this.#replicaWork = new ReplicaWork({ client, cache, currentRegistry, lookups, fetch, log, signal });
    await this.#replicaWork.start();
  }

  /** Lets the work on every replica end. Call it once the last review is answered. */
  async finish(): Promise<void> {
    await this.#replicaWork?.finish();
  }

  /** Resolves once each watch has loaded or has failed for the first time. */
  async waitForCaches(): Promise<void> {
    const streams = this.#cache?.streams ?? [];
    await Promise.all(streams.map((stream) => stream.firstTry));
  }

  /** Stands for election, and runs the controllers while this replica leads. */
  runControllers(): void {
    const { client, log, isSuperseded } = this.#options;
    if (this.#controllers.isEmpty) return;
    if (client && this.#cache) {
      const { signal } = this.#stopping;
      this.#running.push(this.#controllers.run(client, this.#cache, this.registry.namespace, signal, isSuperseded));
    } else {
      log.warn({}, 'there is no cluster, so no controller runs');
    }
  }

  /** Puts these overrides in force, in place of the last ones. */
  override(overrides: Override[]): void {
    const before = this.inForce.handlers;
    this.#overrides = overrides;
    this.#useRegistry(this.registry);
    // A controller whose writes were dry runs has work to catch up on, and one that is softened may have to clean up.
    const changed = this.inForce.handlers.filter((one, index) => one.mutatorMode !== before[index]?.mutatorMode);
    this.#controllers.resync(changed.flatMap(({ behaviour }) => behaviour.controllers ?? []));
  }

  /** Stops the watches and controllers, and hands the Lease on. The engine still answers, with live lookups. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all(this.#running);
  }

  /**
   * Whether the caches of the rules have loaded. That stays true through a later outage of the API server: lookups then
   * go live, and an unready replica would only fail more calls.
   */
  isReady(): boolean {
    const cache = this.#cache;
    return !cache || watchesOfAllRules(this.registry).every((watch) => cache.of(watch).stream.hasLoaded);
  }

  /** The metrics of the caches, the controllers and the handlers, with their present values. */
  metrics(): Metric[] {
    const ofReplica = this.#options.ownMetrics?.() ?? [];
    const ofHandlers = this.registry.handlers.flatMap(({ behaviour }) => behaviour.metrics ?? []);
    const all = new Set([...ofReplica, ...cacheMetrics(this.#cache), ...this.#controllers.metrics(), ...ofHandlers]);
    return labelledByInstance([...all], this.registry.handlers);
  }

  async #preflight({ handler, behaviour }: ConfiguredHandler): Promise<void> {
    try {
      await behaviour.preflight?.(this.lookups(this.#stopping));
    } catch (error) {
      throw new InputError(`${handler.name}: ${withAdviceToGrant(reasonOf(error))}`);
    }
  }

  /** Gives a handler the rules that follow from the cluster's objects: now, and after each change to those objects. */
  async #followLiveRules(configured: ConfiguredHandler, live: LiveRules<KubeObject>, cache: Cache): Promise<void> {
    const { name } = configured.handler;
    const { log, ownControllers = [] } = this.#options;
    const watches = [live.watch, ...(live.others ?? [])];
    for (const watch of watches) {
      const failure = await cache.of(watch).stream.firstTry;
      if (failure) throw new InputError(`${name} takes its rules from ${resourceName(watch)}, but: ${failure}`);
    }

    const views = watches.map((watch) => cache.of(watch).view);
    const update = (): void => {
      try {
        const [objects = [], ...others] = views.map((view) => view.list());
        const rules = live.rules(objects, ...others);
        const mistakes = mistakesInRules(rules, name);
        if (mistakes.length > 0) throw new Error(mistakes.join('; '));
        this.#useRegistry(withRules(this.registry, name, rules));
        this.#controllers.resync([...ownControllers, ...(configured.behaviour.controllers ?? [])]);
      } catch (error) {
        log.error({ handler: name, reason: reasonOf(error) }, 'live rules failed; the last ones stay');
      }
    };
    update();
    for (const view of views) view.listen(update, this.#stopping.signal);
  }

  /** Puts a changed registry of the same handlers in force. The watches and controllers go on. */
  #useRegistry(registry: Registry): void {
    const inForce = withOverrides(registry, this.#overrides);
    this.#current = { registry, inForce, reviewer: new Reviewer(inForce, this.#services) };
  }
}

function watchesOfAllRules({ handlers }: Registry): Watch<KubeObject>[] {
  return handlers.flatMap(({ behaviour }) => watchesOfRules(behaviour));
}

function cacheMetrics(cache: Cache | undefined): Metric[] {
  const labels = ['resource'] as const;
  const age = new Gauge({
    name: 'usher_cache_age_seconds',
    help: 'Since the API server last confirmed the cache.',
    labels,
  });
  const size = new Gauge({ name: 'usher_cache_objects', help: 'Objects held in memory.', labels });
  const streams = cache?.streams ?? [];
  for (const resource of new Set(streams.map(({ watch }) => resourceName(watch)))) {
    const ofResource = streams.filter(({ watch }) => resourceName(watch) === resource);
    const held = ofResource.flatMap(({ views }) => views).reduce((sum, view) => sum + view.size, 0);
    age.set({ resource }, Math.max(...ofResource.map(({ ageSeconds }) => ageSeconds)));
    size.set({ resource }, held);
  }
  return [age, size];
}
