import { LookupError, type Cluster, type Lookups, type Watch } from '../contract/cluster.js';
import type { KubeObject } from '../kube/objects.js';
import { discoveryOver } from './discovery.js';
import { kinds } from '../kube/kinds.js';
import { resourceName, type Kind } from '../kube/resource.js';
import { honouringWatches } from './watch.js';

/** A cluster made of objects alone, such as those in files. Lookups and discovery work, and all else fails. */
export function offlineCluster(objects: Lookups): Cluster {
  const lookups = honouringWatches(objects);
  const served = async (): Promise<Kind[]> => [
    ...(Object.values(kinds) as Kind[]),
    ...(await objects.list(kinds.CustomResourceDefinition)).flatMap(({ spec: { group, names, scope, versions } }) =>
      versions
        .filter((version) => version.served)
        .map(({ name }) => ({ group, version: name, kind: names.kind, resource: names.plural, scope }) as Kind),
    ),
  ];
  const needsCluster = failingCluster((action) => `it takes a cluster to ${action}`);
  return {
    ...needsCluster,
    ...lookups,
    ...discoveryOver(async () => ({ kinds: await served(), unavailable: [] })),
    live: lookups,
    offline: true,
  };
}

/** A cluster whose calls fail with the message that `explain` gives. Only an optional watch lists as empty. */
export function failingCluster(explain: (action: string) => string): Cluster {
  const fail = (action: string): Promise<never> => Promise.reject(new LookupError(explain(action)));
  const read = (resource: { group: string; resource: string }): Promise<never> =>
    fail(`look up ${resourceName(resource)}`);
  const write = (): Promise<never> => fail('try a write');
  const lookups: Lookups = {
    get: read,
    list: (watch: Watch<KubeObject>) => (watch.optional ? Promise.resolve([]) : read(watch)),
  };
  return {
    ...lookups,
    offline: false,
    live: lookups,
    dryRun: { create: write, update: write, updateStatus: write, patch: write, apply: write, delete: write },
    discover: () => fail('look up a kind'),
    groupsOf: () => fail('look up a kind'),
    can: () => fail('review access'),
    reviewAccess: () => fail('review access'),
    isUsher: () => Promise.resolve(false),
  };
}
