// The cluster of `usher check --kubeconfig`. It is only read.
import { InputError, messageOf } from '../base/errors.js';
import { ApiClient } from '../cluster/client.js';
import type { Connection } from '../cluster/connection.js';
import { discoverKinds } from '../cluster/discovery.js';
import { liveLookups } from '../cluster/lookups.js';
import { readOnlyCluster } from '../cluster/read-only.js';
import type { Cluster } from '../contract/cluster.js';
import { kinds } from '../kube/kinds.js';
import type { Unstructured } from '../kube/objects.js';
import { groupVersionOf, resourceName, type Kind } from '../kube/resource.js';
import { UnreadError } from '../simulate/object-store.js';

export interface LiveCluster extends Pick<Cluster, 'get' | 'list' | 'can' | 'reviewAccess' | 'discover' | 'groupsOf'> {
  served: Kind[];
  /** The definitions of the custom resources that are checked. */
  definitions: Unstructured[];
  /** The resources whose definition could not be read, by name. */
  undefinedResources: Set<string>;
}

/** Connects, and reads what it takes to know the kinds of `manifests`. A later read that fails is an `UnreadError`. */
export async function openCluster(connection: Connection, manifests: Unstructured[]): Promise<LiveCluster> {
  const client = new ApiClient(connection);
  const { kinds: served } = await discoverKinds(client).catch((error: unknown) => {
    throw new InputError(`${connection.server}: ${messageOf(error)}`);
  });
  const { signal } = new AbortController();
  const reader = readOnlyCluster(client, signal);
  const asker = liveLookups(client)({ signal });
  const unread = (error: unknown): never => {
    throw new UnreadError(`cannot read the cluster: ${messageOf(error)}`);
  };

  const definitions: Unstructured[] = [];
  const undefinedResources = new Set<string>();
  for (const name of customResourcesOf(manifests, served)) {
    const definition = await reader.get(kinds.CustomResourceDefinition, name).catch(() => {
      undefinedResources.add(name);
    });
    if (definition) definitions.push(definition as unknown as Unstructured);
  }
  return {
    served,
    definitions,
    undefinedResources,
    get: (...question) => reader.get(...question).catch(unread),
    list: (...question) => reader.list(...question).catch(unread),
    discover: (...question) => reader.discover(...question),
    groupsOf: (kind) => reader.groupsOf(kind),
    // An access review is a question too: the API server stores nothing for it.
    can: (...question) => asker.can(...question).catch(unread),
    reviewAccess: (...question) => asker.reviewAccess(...question).catch(unread),
  };
}

/** The names of the resources that serve these manifests and are not built in. */
function customResourcesOf(manifests: Unstructured[], served: Kind[]): Set<string> {
  const wanted = new Set(manifests.map(({ apiVersion, kind }) => `${groupVersionOf(apiVersion).group}/${kind}`));
  const builtInGroups = new Set(Object.values(kinds).map(({ group }) => group));
  const custom = served.filter(({ group, kind }) => !builtInGroups.has(group) && wanted.has(`${group}/${kind}`));
  return new Set(custom.map(resourceName));
}
