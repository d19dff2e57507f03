import { scoped } from '../app/controller-scope.js';
import { suggest } from '../base/schema.js';
import type { ObjectKey } from '../contract/cluster.js';
import { OUT_OF_SCOPE } from '../cluster/reconciler.js';
import { silentLog } from '../contract/context.js';
import type { Controller } from '../contract/controller.js';
import type { Handler } from '../contract/handler.js';
import { kinds } from '../kube/kinds.js';
import type { Unstructured } from '../kube/objects.js';
import { resourceName } from '../kube/resource.js';
import { permittedCluster } from '../simulate/permitted.js';
import { fetchOf, objectOf, registryOf, type FetchStub, type ObjectOrYaml } from './inputs.js';
import { MemoryCluster, type Write } from './memory-cluster.js';

export interface ControllerRunOptions<Options = unknown> {
  /** As in `usher.yaml`: checked against the handler's schema, and its defaults filled in. */
  options?: Partial<Options>;
  /** All that the cluster holds at the start. */
  objects?: ObjectOrYaml[];
  /** The name of the one controller to run. Default: each of the handler's, in order. */
  controller?: string;
  /** The keys to reconcile, such as that of an object which is gone. Default: every object of `for`. */
  keys?: ObjectKey[];
  /** Answers the controller's `fetch`. */
  fetch?: FetchStub;
}

export interface ControllerResult {
  /** In the order in which they were made. */
  writes: Write[];
  /** All that the cluster holds at the end. Pass it in again to see that a second pass writes nothing. */
  objects: Unstructured[];
  /** The soonest that a reconcile asked to be run again. */
  requeueAfterSeconds?: number;
}

/** Reconciles each key once, in a cluster that is held in memory. Rejects with whatever a reconcile throws. */
export async function runController<Options = unknown>(
  handler: Handler<Options>,
  given: ControllerRunOptions<NoInfer<Options>> = {},
): Promise<ControllerResult> {
  const registry = await registryOf(handler, given.options, 'runController');
  const controllers = chosen(registry.handlers[0]?.behaviour.controllers ?? [], handler.name, given.controller);
  const memory = new MemoryCluster(registry, (given.objects ?? []).map(objectOf));
  const cleanup = memory.writer({ dryRun: false });
  const lookups = permittedCluster(memory.lookups, registry);
  const cluster = { ...lookups, ...cleanup, offline: false, dryRun: memory.writer({ dryRun: true }) };
  const ending = new AbortController();
  const { signal } = ending;
  const isLeading = (): boolean => !signal.aborted;
  const services = { cluster, cleanup, fetch: fetchOf(given.fetch ?? {}), signal, isLeading, log: silentLog };

  const delays: number[] = [];
  try {
    for (const controller of controllers) {
      const {
        name,
        for: watch,
        reconcile,
      } = scoped(controller, { handler: handler.name, currentRegistry: () => registry });
      const isUninstalling = async (): Promise<boolean> => {
        const crd = watch && (await memory.lookups.get(kinds.CustomResourceDefinition, resourceName(watch)));
        return crd?.metadata?.deletionTimestamp !== undefined;
      };
      const all: ObjectKey[] = watch ? (await cluster.list(watch)).map(({ metadata }) => metadata ?? {}) : [{ name }];
      for (const key of given.keys ?? all) {
        const { name = '', namespace } = key;
        const object = controller.eachChange && watch && (await cluster.get(watch, name, namespace));
        const change = object ? ({ type: 'ADDED', object } as const) : undefined;
        const result = await reconcile({ ...services, name, namespace, change, isUninstalling });
        if (result && result !== OUT_OF_SCOPE) delays.push(result.requeueAfterSeconds);
      }
    }
  } finally {
    ending.abort();
  }
  return {
    writes: memory.writes,
    objects: memory.objects(),
    ...(delays.length > 0 && { requeueAfterSeconds: Math.min(...delays) }),
  };
}

function chosen(controllers: Controller[], handler: string, wanted: string | undefined): Controller[] {
  if (controllers.length === 0) throw new Error(`${handler} has no controllers; test its rules with runHandler`);
  if (wanted === undefined) return controllers;
  const names = controllers.map(({ name }) => name);
  if (!names.includes(wanted)) throw new Error(`${handler} has no controller ${wanted}; ${suggest(wanted, names)}`);
  return controllers.filter(({ name }) => name === wanted);
}
