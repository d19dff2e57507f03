import type { ListOptions, Lookups, Watch } from '../contract/cluster.js';
import { valueAt, withFields } from '../base/json.js';
import { freeze } from '../base/json-text.js';
import { labelOf, type KubeObject } from '../kube/objects.js';

type Selection = Pick<Watch, 'namespace' | 'name' | 'labels' | 'fields'>;

/** Whether an object meets a watch's selectors, as the API server would decide. */
export function selects({ namespace, name, labels = {}, fields = {} }: Selection, object: KubeObject): boolean {
  return (
    (namespace === undefined || namespace === object.metadata?.namespace) &&
    (name === undefined || name === object.metadata?.name) &&
    Object.entries(labels).every(([key, value]) => labelOf(object, key) === value) &&
    Object.entries(fields).every(([path, value]) => fieldOf(object, path) === value)
  );
}

function fieldOf(object: KubeObject, path: string): string {
  const value = valueAt(object, path);
  return String((value as string | number | boolean | undefined) ?? '');
}

/** What a watch holds of an object. `undefined` if its `trim` leaves the object out. */
export function trimmed<T extends KubeObject>({ metadataOnly, trim }: Watch<T>, object: T): T | undefined {
  const { apiVersion, kind, metadata } = object;
  const fetched = metadataOnly ? ({ apiVersion, kind, metadata } as T) : object;
  return freeze(trim ? trim(fetched) : fetched);
}

/** A watch on the objects that both `watch` and `options` select. `undefined` if the two contradict each other. */
export function narrowed<T extends KubeObject>(watch: Watch<T>, options: ListOptions = {}): Watch<T> | undefined {
  const namespace = watch.scope === 'Cluster' ? undefined : (watch.namespace ?? options.namespace);
  const labels = { ...options.labels, ...watch.labels };
  // Where both give a value, the merge above kept the watch's. Test that it is also what `options` asked for.
  const asked = { labels: options.labels, namespace: namespace && options.namespace };
  return selects(asked, { metadata: { namespace, labels } }) ? withFields(watch, { namespace, labels }) : undefined;
}

/** Wraps plain lookups so that, given a watch, they select and trim objects as that watch's cache would. */
export function honouringWatches(lookups: Lookups): Lookups {
  return {
    async get<T extends KubeObject>(watch: Watch<T>, name: string, namespace = watch.namespace) {
      const object = await lookups.get(watch, name, namespace);
      return object && selects(watch, object) ? trimmed(watch, object) : undefined;
    },
    async list<T extends KubeObject>(watch: Watch<T>, options?: ListOptions) {
      const wanted = narrowed(watch, options);
      const objects = wanted ? await lookups.list(watch, { namespace: wanted.namespace, labels: wanted.labels }) : [];
      return objects.filter((object) => selects(watch, object)).flatMap((object) => trimmed(watch, object) ?? []);
    },
  };
}
