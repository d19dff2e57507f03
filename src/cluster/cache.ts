import { isDeepStrictEqual } from 'node:util';
import { hasStatus, type ListOptions, type Watch } from '../contract/cluster.js';
import type { Log } from '../contract/context.js';
import type { KubeObject } from '../kube/objects.js';
import { narrowed, selects, trimmed } from '../admission/watch.js';
import type { ApiClient } from './client.js';
import { PAGE_SIZE } from './list.js';
import { Stream } from './stream.js';
import { View } from './view.js';

type AnyWatch = Watch<KubeObject>;

/** A declared watch: the view that holds its objects, and the stream that fills the view. */
export interface Watched {
  view: View;
  stream: Stream;
}

/**
 * Holds the objects of the declared watches in memory. Watches share a connection where one covers another.
 * A lookup is answered from here only while its connection is up to date, or after a list of its own.
 */
export class Cache {
  readonly streams: Stream[] = [];
  readonly #watched: Watched[] = [];

  constructor(watches: AnyWatch[], client: ApiClient, log: Log) {
    for (const watch of watches) {
      if (this.find(watch)) continue;
      const widest = watches.reduce((best, other) => (carries(other, best) ? other : best), watch);
      let stream = this.streams.find((open) => carries(open.watch, watch));
      if (!stream) {
        stream = new Stream(widest, client, log);
        this.streams.push(stream);
      }
      const view = new View(watch);
      stream.views.push(view);
      this.#watched.push({ view, stream });
    }
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all(this.streams.map((stream) => stream.run(signal)));
  }

  /** The view and the stream of a watch, which must be one that was given to the constructor. */
  of(watch: AnyWatch): Watched {
    return this.find(watch)!;
  }

  /** The same for any watch: `undefined` if it was not given to the constructor. */
  find(watch: AnyWatch): Watched | undefined {
    return this.#watched.find(
      ({ view }) => sameShape(view.watch, watch) && carries(view.watch, watch) && carries(watch, view.watch),
    );
  }

  /** The cached object. On `undefined`, ask the API server: the object may be too new to be in the cache. */
  get<T extends KubeObject>(watch: Watch<T>, name: string, namespace = watch.namespace): T | undefined {
    const key = { name, namespace: watch.scope === 'Cluster' ? undefined : namespace };
    for (const { view, stream } of this.#fitting(watch)) {
      const object = stream.isCurrent && view.get(key);
      if (object) return this.#asAskedFor(watch, view, [object])[0];
    }
    return undefined;
  }

  /** The cached objects, or `undefined` if no view holds all that is asked for. */
  list<T extends KubeObject>(watch: Watch<T>, options?: ListOptions): T[] | undefined {
    const wanted = narrowed(watch, options);
    if (!wanted) return [];
    const found = this.#fitting(watch).find(({ view, stream }) => stream.isCurrent && includes(view.watch, wanted));
    return found && this.#listFrom(found.view, wanted);
  }

  /**
   * The objects of a watch that is down, from one list that all callers share to save memory.
   * On `undefined`, ask the API server: no watch covers the question, or it is about one small namespace.
   */
  async relist<T extends KubeObject>(watch: Watch<T>, options?: ListOptions): Promise<T[] | undefined> {
    const wanted = narrowed(watch, options);
    if (!wanted) return [];
    const found = this.#fitting(watch).find(({ view, stream }) => stream.isRunning && includes(view.watch, wanted));
    if (!found) return undefined;
    const { view, stream } = found;
    if (wanted.namespace !== stream.watch.namespace && view.list(wanted.namespace).length < PAGE_SIZE) return undefined;
    try {
      if (!stream.isCurrent) await stream.refresh();
    } catch (error) {
      if (hasStatus(error, 404)) return [];
      if (!stream.isRunning) return undefined;
      throw error;
    }
    return this.#listFrom(view, wanted);
  }

  /** The watches that keep enough of each object to answer for this one. */
  #fitting(watch: AnyWatch): Watched[] {
    return this.#watched.filter(({ view }) => sameSource(view.watch, watch) && keepsEnough(view.watch, watch));
  }

  #listFrom<T extends KubeObject>(view: View, wanted: Watch<T>): T[] {
    const objects = view.list(wanted.namespace);
    const isExact = sameShape(view.watch, wanted) && includes({ ...wanted, namespace: undefined }, view.watch);
    return isExact ? (objects as T[]) : this.#asAskedFor(wanted, view, objects);
  }

  /** Selects and trims a view's objects as `watch` says, since the view may hold more than it asks for. */
  #asAskedFor<T extends KubeObject>(watch: Watch<T>, view: View, objects: KubeObject[]): T[] {
    const selection = { ...watch, fields: undefined };
    const selected = objects.filter((object) => selects(selection, object)) as T[];
    return sameShape(view.watch, watch) ? selected : selected.flatMap((object) => trimmed(watch, object) ?? []);
  }
}

function sameSource(a: AnyWatch, b: AnyWatch): boolean {
  return (
    a.resource === b.resource &&
    a.group === b.group &&
    a.version === b.version &&
    a.subresource === b.subresource &&
    isDeepStrictEqual(a.fields, b.fields)
  );
}

/** Whether what `held` keeps of an object has all that `wanted` would keep. */
function keepsEnough(held: AnyWatch, wanted: AnyWatch): boolean {
  if (sameShape(held, wanted)) return true;
  return !held.trim && fetchesEnough(held, wanted);
}

/** Whether `held` fetches whole objects, or `wanted` needs only their metadata. */
function fetchesEnough(held: AnyWatch, wanted: AnyWatch): boolean {
  return !held.metadataOnly || Boolean(wanted.metadataOnly);
}

/** Whether two watches keep the same parts of each object. */
function sameShape(a: AnyWatch, b: AnyWatch): boolean {
  return a.trim === b.trim && Boolean(a.metadataOnly) === Boolean(b.metadataOnly);
}

/** Whether `wide` selects every object that `narrow` can. */
function includes(wide: AnyWatch, { namespace, name, labels }: AnyWatch): boolean {
  return selects({ ...wide, fields: undefined }, { metadata: { namespace, name, labels } });
}

/** Whether a connection for `wide` brings all that `narrow` needs. */
function carries(wide: AnyWatch, narrow: AnyWatch): boolean {
  return sameSource(wide, narrow) && includes(wide, narrow) && fetchesEnough(wide, narrow);
}
