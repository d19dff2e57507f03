import { isRecord } from '../base/json.js';
import { LookupError, type Cluster } from '../contract/cluster.js';
import type { Context, Log } from '../contract/context.js';
import { failingFetch, type FetchSource } from '../contract/fetch.js';
import type { Unstructured } from '../kube/objects.js';
import { nameOf, namespaceOf, type AdmissionRequest } from '../kube/request.js';
import type { Deadline } from './deadline.js';
import type { RuleCall } from './supervisor.js';

/** What the server or a command provides to handlers. The engine does no I/O except through these. */
export interface Services {
  /** Gives the cluster for one review. One that does I/O reads the deadline's `signal`, to end its calls. */
  lookups: (deadline: Deadline) => Cluster;
  /** Absent where usher works offline. */
  fetch?: FetchSource;
  log: Log;
}

const FETCH_IS_OFFLINE = 'it takes a running server to fetch a URL';

const fetchOffline = failingFetch(() => new LookupError(FETCH_IS_OFFLINE));

/** The argument for one call of a rule's function. */
export function createContext(
  object: Unstructured,
  request: AdmissionRequest,
  { lookups, fetch, log }: Services,
  deadline: Deadline,
  handler: string,
  call?: RuleCall,
): Context {
  return {
    object,
    oldObject: request.oldObject ?? undefined,
    name: nameOf(request),
    namespace: namespaceOf(request),
    request,
    log,
    // These three are getters because reading `deadline.signal` starts a timer, which most handlers never need.
    get cluster() {
      const cluster = lookups(deadline);
      return call ? resuming(cluster, call) : cluster;
    },
    get fetch() {
      const online = fetch?.(deadline.signal, handler) ?? fetchOffline;
      if (!call) return online;
      // Detached work takes no turns of this review: they end with it, and others may be waiting for that work.
      return Object.assign(resuming(online, call), { requestDetached: online.requestDetached });
    },
    get signal() {
      return deadline.signal;
    },
    get millisecondsLeft() {
      return deadline.millisecondsLeft;
    },
  };
}

/**
 * Wraps an asynchronous function, or all those in an object, so that the rule goes on after each in a turn of its own.
 */
function resuming<T>(service: T, call: RuleCall): T {
  let wrapped: object;
  if (typeof service === 'function') {
    const original = service as (...args: unknown[]) => Promise<unknown>;
    wrapped = (...args: unknown[]) => call.resumeAfter(Promise.resolve(original(...args)));
  } else if (isRecord(service)) {
    wrapped = {};
  } else {
    return service;
  }
  const members = service as Record<string, unknown>;
  for (const key in members) (wrapped as Record<string, unknown>)[key] = resuming(members[key], call);
  return wrapped as T;
}
