// `K8s`, the client that Pepr takes from kubernetes-fluent-client, on usher's own connection.
import { setOwn } from '../../base/json.js';
import type { ApiCall } from '../../contract/cluster.js';
import type { KubeObject, Unstructured } from '../../kube/objects.js';
import { apiVersionOf } from '../../kube/resource.js';
import type { WatchPhase } from '../binding.js';
import { matchOf, resourceOf, type GroupVersionKind, type Model } from '../models.js';
import type { DeepPartial } from '../request.js';
import { QueryWatcher } from '../runtime/query-watcher.js';
import { get, type List, type Query } from './query.js';
import * as verbs from './verbs.js';

type Filters = Omit<Query, 'resource'> & { kindOverride?: GroupVersionKind };

/** A failed call throws a plain `{ data, ok, status, statusText, headers }`, as in Pepr. */
export interface Client<T extends KubeObject> {
  InNamespace(this: void, namespace: string): Client<T>;
  /** Without a value, it asks only for the key. */
  WithLabel(this: void, key: string, value?: string): Client<T>;
  WithField(this: void, path: string, value: string): Client<T>;
  Get(this: void): Promise<List<T>>;
  Get(this: void, name: string): Promise<T>;
  Create(this: void, object: T): Promise<T>;
  /** Server-side apply. */
  Apply(this: void, object: DeepPartial<T>, options?: { force?: boolean }): Promise<T>;
  /** A JSON Patch of the object that the filters name. */
  Patch(this: void, operations: object[]): Promise<T>;
  PatchStatus(this: void, object: DeepPartial<T>): Promise<T>;
  /** Without an argument, it deletes all that the filters select. An object that is not there is no failure. */
  Delete(this: void, target?: T | string): Promise<void>;
  Evict(this: void, target?: T | string): Promise<void>;
  Scale(this: void, replicas: number, name?: string): Promise<void>;
  Finalize(this: void, operation: 'add' | 'remove', finalizer: string, name?: string): Promise<void>;
  Logs(this: void, name?: string): Promise<string[]>;
  Proxy(this: void, name?: string, port?: string): Promise<string>;
  Raw(this: void, path: string, method?: ApiCall['method']): Promise<T>;
  Watch(this: void, callback: (object: T, phase: WatchPhase) => unknown, options?: object): QueryWatcher;
}

export function K8s<T extends KubeObject>(model: Model<T>, filters: Filters = {}): Client<T> {
  // Modules also pass an object's whole `metadata` as the filters, so only the known keys are taken.
  const { kindOverride, name, namespace, labels, fields } = filters;
  const selected = { name, namespace, labels: { ...labels }, fields: { ...fields } };

  /** The query so far. The kind is looked up only now, since `Raw` needs none. */
  const queryOf = (): Query => ({ ...selected, resource: resourceOf(matchOf(model, kindOverride)) });

  function named(given: string | undefined): Query {
    if (given && name) throw new Error(`Name already specified: ${name}`);
    return { ...queryOf(), name: given || name };
  }

  /** The query for an object. As in Pepr, the object gains its `apiVersion` and `kind`. */
  function about(object: KubeObject): Query {
    const query = queryOf();
    const metadata = (object.metadata ??= {});
    object.apiVersion ||= apiVersionOf(query.resource);
    object.kind ||= query.resource.kind;
    return { ...query, name: query.name || metadata.name, namespace: query.namespace || metadata.namespace };
  }

  function targeted(verb: string, targets: [(KubeObject | string)?]): Query {
    const [target] = targets;
    const query = typeof target === 'object' && target ? about(target) : { ...queryOf(), name: target || name };
    // In Pepr, a name that turns out to be empty deletes every object of the kind.
    if (targets.length > 0 && !query.name) throw new Error(`${verb} was given no name`);
    return query;
  }

  const client = {
    InNamespace(given: string) {
      if (selected.namespace) throw new Error(`Namespace already specified: ${selected.namespace}`);
      selected.namespace = given;
      return client;
    },
    WithLabel(key: string, value: string = '') {
      setOwn(selected.labels, key, value);
      return client;
    },
    WithField(path: string, value: string) {
      setOwn(selected.fields, path, value);
      return client;
    },
    Get: async (given?: string) => get(named(given)),
    Create: async (object: T) => verbs.create(about(object), object),
    Apply: async (object: T, options?: { force?: boolean }) =>
      verbs.apply(about(object), object, Boolean(options?.force)),
    Patch: async (operations: object[]) => verbs.patch(queryOf(), operations),
    PatchStatus: async (object: Unstructured) => verbs.patchStatus(about(object), object),
    Delete: async (...targets: [(T | string)?]) => verbs.remove(targeted('Delete', targets)),
    Evict: async (...targets: [(T | string)?]) => verbs.evict(targeted('Evict', targets)),
    Scale: async (replicas: number, given?: string) => verbs.scale(named(given), replicas),
    Finalize: async (operation: 'add' | 'remove', finalizer: string, given?: string) =>
      verbs.finalize(named(given), operation, finalizer),
    Logs: async (given?: string) => verbs.logs(named(given)),
    Proxy: async (given?: string, port?: string) => verbs.proxy(named(given), port),
    Raw: async (path: string, method: ApiCall['method'] = 'GET') => verbs.raw(path, method),
    Watch: (callback: (object: KubeObject, phase: WatchPhase) => unknown) => new QueryWatcher(queryOf(), callback),
  };
  return client as unknown as Client<T>;
}
