import type { Registry } from '../admission/registry.js';
import { groupBy } from '../base/maps.js';
import type { Cache } from '../cluster/cache.js';
import type { ApiClient } from '../cluster/client.js';
import { fieldManagerOf, otherAppliersOf } from '../cluster/field-managers.js';
import { Election, type Term } from '../cluster/lease.js';
import type { ClusterSource } from '../cluster/lookups.js';
import { Reconciler, type ScopedController } from '../cluster/reconciler.js';
import { writesTo, type WriteOptions } from '../cluster/writes.js';
import { LookupError } from '../contract/cluster.js';
import type { Log } from '../contract/context.js';
import type { Controller } from '../contract/controller.js';
import type { FetchSource } from '../contract/fetch.js';
import { Counter, Gauge, type Metric } from '../contract/metric.js';
import { scoped } from './controller-scope.js';

export interface OwnedController {
  controller: Controller;
  /** The name of the handler that declares it. usher's own controllers have none. */
  handler?: string;
  otherAppliers?: WriteOptions['otherAppliers'];
}

/** What a generation provides to the work that handlers do outside reviews. */
export interface WorkServices {
  currentRegistry: () => Registry;
  lookups: ClusterSource;
  fetch: FetchSource;
  log: Log;
}

/** usher's own controllers, followed by those of the handlers. */
export function controllersOf({ handlers }: Registry, own: Controller[]): OwnedController[] {
  const ofHandlers = handlers.flatMap(({ handler, behaviour: { controllers = [] } }) =>
    controllers.map((controller) => ({
      controller,
      handler: handler.name,
      otherAppliers: otherAppliersOf(handlers, controller),
    })),
  );
  return [...own.map((controller) => ({ controller })), ...ofHandlers];
}

/** Runs the controllers of one generation whenever this replica holds the Lease. */
export class ControllerRunner {
  readonly #controllers: OwnedController[];
  readonly #services: WorkServices;
  readonly #results = new Counter({
    name: 'usher_reconciles_total',
    help: 'Reconciles by result.',
    labels: ['controller', 'result'],
  });
  readonly #dryRuns = new Counter({
    name: 'usher_controller_dry_runs_total',
    help: "A controller's writes that its handler's mode made dry runs.",
    labels: ['handler', 'controller', 'verb'],
  });
  #election: Election | undefined;
  /** One for each controller. They are made anew for each term as the leader. */
  #reconcilers: Reconciler[] = [];

  constructor(controllers: OwnedController[], services: WorkServices) {
    this.#controllers = controllers;
    this.#services = services;
    // Each series starts at 0, because Prometheus sees no increase in a series that first appears at 1.
    for (const { controller } of controllers) {
      for (const result of ['done', 'conflict', 'failed'])
        this.#results.inc({ controller: controller.name, result }, 0);
    }
  }

  get isEmpty(): boolean {
    return this.#controllers.length === 0;
  }

  /** The API server's reason for denying the Lease, if that keeps a handler's controller from running. */
  get leaseDenial(): string | undefined {
    return this.#controllers.some(({ handler }) => handler !== undefined) ? this.#election?.denial : undefined;
  }

  /** Competes for the Lease in `namespace`. Resolves once the signal has aborted and the Lease is handed on. */
  run(
    client: ApiClient,
    cache: Cache,
    namespace: string,
    signal: AbortSignal,
    standsAside?: () => boolean,
  ): Promise<void> {
    this.#election = new Election(client, namespace, this.#services.log);
    return this.#election.run((term) => this.#lead(term, client, cache), signal, standsAside);
  }

  /** Has these controllers reconcile all their keys again. */
  resync(controllers: Controller[]): void {
    for (const [index, { controller }] of this.#controllers.entries()) {
      if (controllers.includes(controller)) this.#reconcilers[index]?.resync();
    }
  }

  metrics(): Metric[] {
    const leader = new Gauge({ name: 'usher_leader', help: '1 on the replica that runs the controllers.' });
    leader.set({}, this.#election?.isLeader ? 1 : 0);
    const depth = new Gauge({
      name: 'usher_reconcile_queue_depth',
      help: 'Keys waiting for their turn.',
      labels: ['controller'],
    });
    // The instances of one handler have controllers of the same name, whose queues add up.
    for (const [controller, named] of groupBy(this.#reconcilers, (one) => one.controller.name)) {
      const waiting = named.reduce((sum, one) => sum + one.depth, 0);
      depth.set({ controller }, waiting);
    }
    return [leader, depth, this.#results, this.#dryRuns, ...this.#declaredMetrics()];
  }

  #declaredMetrics(): Metric[] {
    return this.#controllers.flatMap(({ controller }) => controller.metrics ?? []);
  }

  /** A handler's controller, held to that handler's scope and mode. usher's own controllers have neither. */
  #inScope(controller: Controller, handler: string | undefined): ScopedController {
    if (handler === undefined) return controller;
    const onDryRun = (verb: string): void => this.#dryRuns.inc({ handler, controller: controller.name, verb });
    return scoped(controller, { handler, currentRegistry: this.#services.currentRegistry, onDryRun });
  }

  #lead(term: Term, client: ApiClient, cache: Cache): void {
    const { lookups, fetch, log } = this.#services;
    const { signal } = term;
    const guard = (): void => {
      if (term.isOver) throw new LookupError('this replica no longer leads, so it may not write');
    };
    // usher's own controllers need no Lease, since each of their writes names the version that it read. Without them,
    // a policy that denies Leases would leave the cluster with no webhook entries. They come first in `#controllers`,
    // so `resync` finds each reconciler at its controller's index either way.
    const running = this.#controllers.filter(({ handler }) => term.hasLease || handler === undefined);
    this.#reconcilers = running.map(({ controller, handler, otherAppliers }) => {
      const fieldManager = handler === undefined ? undefined : fieldManagerOf(handler, controller.name);
      const cluster = {
        ...lookups({ signal }),
        ...writesTo(client, { signal, guard, fieldManager, otherAppliers }),
        dryRun: writesTo(client, { signal, fieldManager, dryRun: true }),
      };
      return new Reconciler(this.#inScope(controller, handler), {
        cluster,
        fetch: fetch(signal, handler),
        cache,
        signal,
        isLeading: () => !term.isOver,
        log,
        handler,
        results: this.#results,
      });
    });
    // Empty the controllers' metrics when the term ends, or they would contradict those of the next leader.
    signal.addEventListener('abort', () => {
      for (const metric of this.#declaredMetrics()) metric.clear();
      this.#reconcilers = [];
    });
    for (const reconciler of this.#reconcilers) void reconciler.start();
  }
}
