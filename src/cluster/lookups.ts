import {
  hasStatus,
  LookupError,
  type AccessDecision,
  type Cluster,
  type ListOptions,
  type Lookups,
  type Watch,
} from '../contract/cluster.js';
import { getOrCreate } from '../base/maps.js';
import { discoveryOver } from '../admission/discovery.js';
import type { Action } from '../kube/actions.js';
import type { KubeObject } from '../kube/objects.js';
import { failingCluster } from '../admission/offline.js';
import type { UserInfo } from '../kube/request.js';
import { resourceName } from '../kube/resource.js';
import { honouringWatches } from '../admission/watch.js';
import type { Cache } from './cache.js';
import { pathOf, type ApiClient } from './client.js';
import { servedKinds } from './discovery.js';
import { listPages } from './list.js';
import { SharedCall } from './shared-call.js';
import { writesTo } from './writes.js';

/**
 * The review or reconcile that calls the cluster. Its `signal` is read only when a call is made, since making one is
 * slow.
 */
export interface Caller {
  readonly signal: AbortSignal;
}

/** Gives the cluster for one review or reconcile. */
export type ClusterSource = (caller: Caller) => Cluster;

const ACCESS_REVIEWS = { group: 'authorization.k8s.io', version: 'v1', resource: 'subjectaccessreviews' };
const SELF_REVIEWS = { group: 'authentication.k8s.io', version: 'v1', resource: 'selfsubjectreviews' };

/** The cluster behind an API server. Lookups ask it whenever the `cache` has no answer. */
export function liveLookups(client: ApiClient, cache?: Cache): ClusterSource {
  const { discover, groupsOf } = discoveryOver(servedKinds(client));
  const shared = honouringWatches(sharedReadsOf(client));
  let ownName: string | undefined;
  return (caller) => {
    const live = honouringWatches(readsOf(client, caller));
    return {
      offline: false,
      get: async (watch, name, namespace) => cache?.get(watch, name, namespace) ?? live.get(watch, name, namespace),
      list: async <T extends KubeObject>(watch: Watch<T>, options?: ListOptions) =>
        cache?.list(watch, options) ??
        (await cache?.relist(watch, options)) ??
        (watch.limit === undefined ? live : shared).list(watch, options),
      live,
      dryRun: writesTo(client, { dryRun: true, signal: () => caller.signal }),
      discover,
      groupsOf,
      async isUsher({ username }) {
        const request = { method: 'POST', path: pathOf(SELF_REVIEWS), body: {}, signal: caller.signal } as const;
        ownName ??= (await client.request<{ status: { userInfo: UserInfo } }>(request)).status.userInfo.username;
        return username !== undefined && username === ownName;
      },
      async can(user, verb, { group, resource, subresource }, { namespace, name } = {}) {
        const action = { verb, group, resource, subresource, namespace, name };
        return (await reviewAccess(client, caller, user, action)).allowed;
      },
      reviewAccess: (user, action) => reviewAccess(client, caller, user, action),
    };
  };
}

async function reviewAccess(
  client: ApiClient,
  { signal }: Caller,
  { username: user, uid, groups, extra }: UserInfo,
  action: Action,
): Promise<AccessDecision> {
  const { status } = await client.request<{ status: { allowed: boolean; reason?: string; evaluationError?: string } }>({
    method: 'POST',
    path: pathOf(ACCESS_REVIEWS),
    body: { spec: { user, uid, groups, extra, ...attributesOf(action) } },
    signal,
  });
  return { allowed: status.allowed, reason: status.reason ?? '', error: status.evaluationError ?? '' };
}

function attributesOf(action: Action): object {
  if ('path' in action) return { nonResourceAttributes: action };
  const raw = (selector?: string): object | undefined => (selector ? { rawSelector: selector } : undefined);
  const { fieldSelector, labelSelector } = action;
  return { resourceAttributes: { ...action, fieldSelector: raw(fieldSelector), labelSelector: raw(labelSelector) } };
}

const NO_CLUSTER = failingCluster((action) => `there is no cluster to ${action} in; start usher with --kubeconfig`);

/** The cluster of a server that was given none: lookups fail, and say how to connect one. */
export const noLookups: ClusterSource = () => NO_CLUSTER;

function readsOf(client: ApiClient, caller: Caller): Lookups {
  return {
    async get<T extends KubeObject>(watch: Watch<T>, name: string, namespace?: string) {
      if (watch.scope === 'Namespaced' && namespace === undefined) {
        throw new LookupError(`a lookup of ${resourceName(watch)} needs a namespace`);
      }
      return unlessAbsent(client.request<T>({ path: pathOf(watch, namespace, name ?? ''), signal: caller.signal }));
    },

    async list<T extends KubeObject>(watch: Watch<T>, options?: ListOptions) {
      // Fetch whole objects if the watch selects by `fields`, since `honouringWatches` tests those fields again.
      const wanted = { ...watch, ...options, metadataOnly: watch.metadataOnly && !watch.fields };
      const collect = async (): Promise<T[]> => {
        const all: T[] = [];
        for await (const { items } of listPages(client, wanted, caller.signal)) {
          for (const item of items) all.push(item);
          if (all.length <= (watch.limit ?? Infinity)) continue;
          throw new LookupError(
            `there are over ${watch.limit} ${resourceName(watch)}; list one namespace, or select by labels`,
          );
        }
        return all;
      };
      return (await unlessAbsent(collect())) ?? [];
    },
  };
}

/** The longest that the API server waits for a webhook. */
const SHARED_LIST_MILLISECONDS = 30_000;

/** Lookups in which equal lists that overlap in time share one call. No single caller can end that call. */
function sharedReadsOf(client: ApiClient): Lookups {
  const reads = readsOf(client, {
    get signal() {
      return AbortSignal.timeout(SHARED_LIST_MILLISECONDS);
    },
  });
  const underWay = new Map<string, SharedCall<KubeObject[]>>();
  return {
    ...reads,
    list<T extends KubeObject>(watch: Watch<T>, options?: ListOptions) {
      const key = JSON.stringify([watch, options]);
      const list = (): Promise<T[]> => reads.list(watch, options).finally(() => underWay.delete(key));
      return getOrCreate(underWay, key, () => new SharedCall<KubeObject[]>(list)).run() as Promise<T[]>;
    },
  };
}

/** The result of a read, or `undefined` if the API server answered 404. */
export async function unlessAbsent<T>(reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (hasStatus(error, 404)) return undefined;
    throw error;
  }
}
