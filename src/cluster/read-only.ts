import { hasStatus, NotServedError, type Cluster, type Lookups, type Watch } from '../contract/cluster.js';
import { freeze } from '../base/json-text.js';
import type { KubeObject } from '../kube/objects.js';
import { failingCluster } from '../admission/offline.js';
import { apiVersionOf } from '../kube/resource.js';
import type { ApiClient } from './client.js';
import { liveLookups } from './lookups.js';

/** How many answers are kept. Objects are listed namespace by namespace, so only recent answers are needed again. */
const REMEMBERED_ANSWERS = 1000;

/** The cluster as handlers see it in one audit or check: it only reads, and does not ask again for each object. */
export function readOnlyCluster(client: ApiClient, signal: AbortSignal): Cluster {
  const source = liveLookups(client)({ signal });
  const { live } = source;
  const answers = new Map<string, { trim: unknown; answer: Promise<unknown> }>();
  const remember = <T>(
    { trim, ...watch }: Watch<KubeObject>,
    question: unknown[],
    ask: () => Promise<T>,
  ): Promise<T> => {
    const key = JSON.stringify([watch, ...question]);
    const known = answers.get(key);
    const entry = known && known.trim === trim ? known : { trim, answer: ask().then(freeze) };
    // Move the entry to the end of the map, so that the first key is always the least recently used.
    answers.delete(key);
    answers.set(key, entry);
    if (answers.size > REMEMBERED_ANSWERS) answers.delete(answers.keys().next().value!);
    return entry.answer as Promise<T>;
  };
  // Takes a 403 for "none" if the kind is not served. The API server checks RBAC first, and nobody should need rights
  // to a kind that is not there.
  const unlessNotServed = <T>(watch: Watch<KubeObject>, reading: Promise<T>): Promise<T | undefined> =>
    reading.catch(async (error: unknown) => {
      if (!hasStatus(error, 403) || !watch.kind) throw error;
      const found = await source.discover(apiVersionOf(watch), watch.kind).catch((reason: unknown) => reason);
      if (found instanceof NotServedError) return undefined;
      throw error;
    });
  const lookups: Lookups = {
    get: (watch, name, namespace) =>
      remember(watch, ['get', name, namespace], () => unlessNotServed(watch, live.get(watch, name, namespace))),
    // Give each caller a copy of the remembered list, since it may sort it.
    list: async (watch, options) => [
      ...((await remember(watch, ['list', options], () => unlessNotServed(watch, live.list(watch, options)))) ?? []),
    ],
  };
  const refusing = failingCluster(
    (action) => `an audit only reads, so it cannot ${action}; mark the rule admissionOnly`,
  );
  return {
    ...refusing,
    ...lookups,
    live: lookups,
    discover: source.discover.bind(source),
    groupsOf: source.groupsOf.bind(source),
  };
}
