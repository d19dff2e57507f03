import { createHash } from 'node:crypto';
import { OVERRIDES_NAME, type Override } from '../admission/override.js';
import { canBeOverridden, type Registry } from '../admission/registry.js';
import { shorten } from '../base/text.js';
import { pause } from '../cluster/backoff.js';
import { Cache, type Watched } from '../cluster/cache.js';
import { reasonOf, type ApiClient } from '../cluster/client.js';
import { writesTo } from '../cluster/writes.js';
import { NAME } from '../config/names.js';
import { hasStatus } from '../contract/cluster.js';
import type { Log } from '../contract/context.js';
import { kinds } from '../kube/kinds.js';
import { defineKind } from '../kube/resource.js';
import { describeOverride, overridesWatch, readOverrides, timeOf } from '../registration/overrides.js';

const EVENTS = defineKind({ group: '', version: 'v1', kind: 'Event', resource: 'events', scope: 'Namespaced' });

/** How long a starting replica waits to learn of overrides. Without them it enforces, which is the safe side. */
const START_MILLISECONDS = 5000;

/** How often the end of an override is looked for. A long timer would run late after the machine was suspended. */
const EXPIRY_POLL_MILLISECONDS = 250;

const LONGEST_EVENT_MESSAGE = 1024;

interface FollowerOptions {
  client: ApiClient;
  log: Log;
  /** The configuration in force, without overrides. */
  currentRegistry: () => Registry;
  onChange: (overrides: Override[]) => void;
}

/** Keeps one replica's overrides up to date. It has its own watch, so that no handler's large cache can delay it. */
export class OverrideFollower {
  readonly #options: FollowerOptions;
  readonly #namespace: string;
  readonly #cache: Cache;
  readonly #watched: Watched;
  #inForce: Override[] = [];

  constructor(options: FollowerOptions) {
    this.#options = options;
    this.#namespace = options.currentRegistry().namespace;
    const watch = overridesWatch(this.#namespace);
    this.#cache = new Cache([watch], options.client, options.log);
    this.#watched = this.#cache.of(watch);
  }

  get inForce(): Override[] {
    return this.#inForce;
  }

  /** Whether a new override would be seen now. */
  get isCurrent(): boolean {
    return this.#watched.stream.isCurrent;
  }

  /** Follows the overrides until the signal aborts. Resolves once those that exist are in force. */
  async start(signal: AbortSignal): Promise<void> {
    this.#watched.view.listen(() => this.refresh(), signal);
    void this.#cache.run(signal);
    const timer = setInterval(() => {
      if (this.#inForce.some(hasExpired)) this.refresh();
    }, EXPIRY_POLL_MILLISECONDS);
    signal.addEventListener('abort', () => clearInterval(timer));
    await Promise.race([this.#watched.stream.firstTry, pause(START_MILLISECONDS, signal)]);
  }

  /** Works out anew which of the stored overrides apply to the configuration. */
  refresh(): void {
    const { log, currentRegistry, onChange } = this.#options;
    const { overrides, unreadable } = readOverrides(this.#watched.view.list()[0]);
    const applies = ({ handler }: Override): boolean => canBeOverridden(currentRegistry(), handler);
    for (const handler of unreadable) log.warn({ handler }, 'an override is ignored, as it is malformed or too long');
    for (const { handler } of overrides.filter((override) => !applies(override))) {
      log.warn({ handler }, 'an override is ignored, as it names no handler that can be softened');
    }

    const before = this.#inForce;
    const after = overrides.filter(applies);
    const begun = after.filter((override) => !before.some((other) => idOf(other) === idOf(override)));
    const ended = before.filter((override) => !after.some(({ handler }) => handler === override.handler));
    this.#inForce = after;
    if (begun.length + ended.length > 0) onChange(after);

    for (const override of begun) {
      log.warn({ ...override }, 'a handler is overridden');
      void this.#announce(override, { type: 'Warning', reason: 'Overridden', message: describeOverride(override) });
    }
    for (const override of ended) {
      const how = hasExpired(override) ? 'has expired' : 'was cleared';
      log.info({ ...override }, `an override ${how}`);
      const message = `the override of ${override.handler} by ${override.user} ${how}`;
      void this.#announce(override, { type: 'Normal', reason: 'OverrideEnded', message });
    }
  }

  /** Makes an Event. Every replica tries the same name, so there is one Event and no need for a leader. */
  async #announce(override: Override, event: { type: string; reason: string; message: string }): Promise<void> {
    const { client, log } = this.#options;
    const namespace = this.#namespace;
    const now = timeOf(Date.now());
    const uid = this.#watched.view.list()[0]?.metadata?.uid;
    try {
      await writesTo(client).create(EVENTS, {
        metadata: { name: `${OVERRIDES_NAME}.${idOf(override)}.${event.reason.toLowerCase()}`, namespace },
        involvedObject: { apiVersion: 'v1', kind: kinds.ConfigMap.kind, name: OVERRIDES_NAME, namespace, uid },
        ...event,
        message: shorten(event.message, LONGEST_EVENT_MESSAGE),
        source: { component: NAME },
        firstTimestamp: now,
        lastTimestamp: now,
        count: 1,
      });
    } catch (error) {
      if (!hasStatus(error, 409)) log.warn({ reason: reasonOf(error) }, 'the Event of an override could not be made');
    }
  }
}

function hasExpired({ until }: Override): boolean {
  return Date.parse(until) <= Date.now();
}

function idOf(override: Override): string {
  return createHash('sha256').update(JSON.stringify(override)).digest('hex').slice(0, 16);
}
