import { createInterface } from 'node:readline';
import { ApiError, hasStatus, LookupError, type Watch } from '../contract/cluster.js';
import type { Log } from '../contract/context.js';
import { parseJson } from '../base/json-text.js';
import type { KubeObject } from '../kube/objects.js';
import { apiVersionOf, resourceName } from '../kube/resource.js';
import { backoff, pause } from './backoff.js';
import { reasonOf, type ApiClient } from './client.js';
import { collectionRequest, listPages, storageVersion } from './list.js';
import { SharedCall } from './shared-call.js';
import { keyOf, type View } from './view.js';

type WatchEvent =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: KubeObject }
  | { type: 'ERROR'; object: { code: number; message: string } };

/** The API server is asked to end each watch after a time in this range, so any longer silence is a stall. */
const WATCH_SECONDS = { least: 30, most: 45 };
const SILENCE_MILLISECONDS = (WATCH_SECONDS.most + 5) * 1000;
/** How long a watch must last for the backoff to start afresh. Otherwise a proxy that closes each would cause a busy loop. */
const HEALTHY_MILLISECONDS = 1000;
/** How much earlier than its timeout a watch may end and still count as complete, since clocks differ in pace. */
const EARLY_MILLISECONDS = 1000;
const LONGEST_BACKOFF_MILLISECONDS = 15_000;
const ABSENT_POLL_MILLISECONDS = 5000;

/** Lists a resource and then watches it, to fill its views. After a failure it starts again. */
export class Stream {
  readonly views: View[] = [];
  /** Whether the views are up to date, as far as can be known. */
  isCurrent = false;
  /** Whether it has ever been current, or found that the resource is not served. */
  hasLoaded = false;
  /** Resolves after the first try: to why that failed, if it did. */
  readonly firstTry: Promise<string | undefined>;

  #resolveFirstTry!: (failure?: string) => void;
  #heardAt = performance.now();
  /** Where the next watch starts. Without it, a list comes first. */
  #resourceVersion: string | undefined;
  #signal: AbortSignal | undefined;
  readonly #listing = new SharedCall(() => this.#list());
  /** The version of the last list, and until when it is recent enough to stand in for another. */
  #listed: { resourceVersion: string | undefined; until: number } | undefined;

  constructor(
    readonly watch: Watch<KubeObject>,
    private readonly client: ApiClient,
    private readonly log: Log,
  ) {
    this.firstTry = new Promise((resolve) => {
      this.#resolveFirstTry = resolve;
    });
  }

  /** The seconds since the API server last confirmed what the views hold. */
  get ageSeconds(): number {
    return (performance.now() - this.#heardAt) / 1000;
  }

  get isRunning(): boolean {
    return this.#signal?.aborted === false;
  }

  /**
   * Fills the views by a list, for when the stream is not current, and gives that list's version. All callers share
   * one list. Its result is reused for as long as the listing took, so that listing takes at most half of the time.
   */
  async refresh(): Promise<string | undefined> {
    const listed = this.#listed;
    return listed && performance.now() < listed.until ? listed.resourceVersion : this.#listing.run();
  }

  async run(signal: AbortSignal): Promise<void> {
    this.#signal = signal;
    const resource = resourceName(this.watch);
    let failures = 0;
    let wasAbsent = false;
    while (!signal.aborted) {
      let openedAt = Infinity;
      let failure: unknown;
      try {
        this.#resourceVersion ??= await this.refresh();
        const canResume = await this.#follow(signal, () => {
          openedAt = performance.now();
        });
        if (canResume) {
          failures = 0;
          continue;
        }
      } catch (error) {
        failure = error;
      }
      if (performance.now() - openedAt > HEALTHY_MILLISECONDS) failures = 0;

      // List again after any break. etcd may have been restored meanwhile, and the API server accepts a watch from a
      // version that it has not reached, and then sends nothing.
      this.#resourceVersion = undefined;
      this.isCurrent = false;
      if (signal.aborted) break;
      failures++;
      const isAbsent = hasStatus(failure, 404);
      if (isAbsent) {
        for (const view of this.views) view.retain(new Set());
        this.#confirm();
        if (!wasAbsent) this.log.info({ resource }, 'not served; waiting for it to appear');
      } else if (failure) {
        const level = hasStatus(failure, 410) ? 'debug' : 'warn';
        this.log[level]({ resource, reason: reasonOf(failure) }, 'a watch failed; reading live until it is back');
        this.#resolveFirstTry(reasonOf(failure));
      }
      wasAbsent = isAbsent;
      await pause(backoff(failures, isAbsent ? ABSENT_POLL_MILLISECONDS : LONGEST_BACKOFF_MILLISECONDS), signal);
    }
    this.isCurrent = false;
    this.#resolveFirstTry('stopped');
  }

  async #list(): Promise<string | undefined> {
    const startedAt = performance.now();
    const listed = new Set<string>();
    let resourceVersion;
    for await (const page of listPages(this.client, this.watch, this.#signal)) {
      resourceVersion = page.resourceVersion;
      for (const item of page.items) {
        listed.add(keyOf(item.metadata));
        this.#put(item);
      }
    }
    for (const view of this.views) view.retain(listed);
    const now = performance.now();
    this.#listed = { resourceVersion, until: now + (now - startedAt) };
    return resourceVersion;
  }

  /** Runs one watch. Says whether the next one can go on from where this one ended. */
  async #follow(signal: AbortSignal, onOpen: () => void): Promise<boolean> {
    const request = collectionRequest(this.watch, 'PartialObjectMetadata');
    const { least, most } = WATCH_SECONDS;
    const seconds = Math.round(least + Math.random() * (most - least));
    const query = {
      ...request.query,
      watch: 'true',
      allowWatchBookmarks: 'true',
      resourceVersion: this.#resourceVersion,
      timeoutSeconds: String(seconds),
    };
    // Do not retry at a busy API server while the views count as current, or lookups would get stale objects meanwhile.
    const retries = this.isCurrent ? 0 : undefined;
    const silenceMilliseconds = SILENCE_MILLISECONDS;
    const dueAt = performance.now() + seconds * 1000;
    const response = await this.client.open({ ...request, query, signal, retries, silenceMilliseconds });
    try {
      // Let a lookup's list finish first, or its pages would overwrite newer events.
      while (this.#listing.running) await this.#listing.running.catch(() => {});
      if (response.destroyed) throw new LookupError('the connection broke');
      this.#listed = undefined;
      onOpen();
      this.isCurrent = true;
      this.#confirm();
      for await (const line of createInterface({ input: response })) this.#receive(parseJson(line) as WatchEvent);
      if (!response.complete) throw new LookupError('the connection broke');
    } finally {
      response.destroy();
    }
    // An API server that shuts down ends its watches in good order, but early.
    if (performance.now() < dueAt - EARLY_MILLISECONDS) return false;
    if (Number(await storageVersion(this.client, this.watch, signal)) < Number(this.#resourceVersion)) {
      throw new LookupError('the cluster went back to an older version, as when etcd is restored');
    }
    return true;
  }

  #receive({ type, object }: WatchEvent): void {
    if (type === 'ERROR') throw new ApiError(object.code, object.message);
    if (type === 'DELETED') for (const view of this.views) view.remove(object.metadata);
    else if (type !== 'BOOKMARK') this.#put(object);
    this.#resourceVersion = object.metadata?.resourceVersion;
    this.#heardAt = performance.now();
  }

  #put(received: KubeObject): void {
    const metadata = Object.entries(received.metadata ?? {}).filter(([field]) => field !== 'managedFields');
    const object = Object.freeze({
      ...received,
      apiVersion: apiVersionOf(this.watch),
      kind: this.watch.kind ?? received.kind,
      metadata: Object.freeze(Object.fromEntries(metadata)),
    });
    for (const view of this.views) view.put(object);
  }

  #confirm(): void {
    this.hasLoaded = true;
    this.#heardAt = performance.now();
    this.#resolveFirstTry();
  }
}
