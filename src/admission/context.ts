import { isRecord } from '../base/json.js';
import { LookupError, type Cluster } from '../contract/cluster.js';
import type { Context, Log } from '../contract/context.js';
import { failingFetch, type FetchSource } from '../contract/fetch.js';
import type { Finding } from '../contract/finding.js';
import type { Unstructured } from '../kube/objects.js';
import { nameOf, namespaceOf, type AdmissionRequest } from '../kube/request.js';
import type { Binding } from './binding.js';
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

/** One rule and one request, with the means to judge it. */
export interface Occasion {
  binding: Binding;
  request: AdmissionRequest;
  services: Services;
  deadline: Deadline;
  /** The labels of the request's Namespace, once an exception has needed them. */
  namespaceLabels?: Record<string, string>;
}

const FETCH_IS_OFFLINE = 'it takes a running server to fetch a URL';

const fetchOffline = failingFetch(() => new LookupError(FETCH_IS_OFFLINE));

/** What a context makes the values of its getters from. */
interface Sources {
  services: Services;
  deadline: Deadline;
  handler: string;
  call: RuleCall | undefined;
}

const SOURCES = Symbol('sources');

interface WithSources {
  [SOURCES]: Sources;
}

// These are getters because reading `deadline.signal` starts a timer, which most handlers never need. All contexts
// share them: V8 keeps accessors in its old generation, where a closure would keep each review alive for long.
const CLUSTER = getter(({ services, deadline, call }) => {
  const cluster = services.lookups(deadline);
  return call ? resuming(cluster, call) : cluster;
});
const FETCH = getter(({ services, deadline, handler, call }) => {
  const online = services.fetch?.(deadline.signal, handler) ?? fetchOffline;
  if (!call) return online;
  // Leave `requestDetached` unwrapped. A review's turns end with the review, and other reviews may wait for its result.
  return Object.assign(resuming(online, call), { requestDetached: online.requestDetached });
});
const SIGNAL = getter(({ deadline }) => deadline.signal);

/** Describes a getter of the context. It is enumerable, so that a handler can pass on `{ ...context }`. */
function getter(make: (sources: Sources) => unknown): PropertyDescriptor {
  function get(this: WithSources): unknown {
    return make(this[SOURCES]);
  }
  return { get, enumerable: true, configurable: true };
}

/** The argument for one call of a rule's function. */
export function createContext(
  object: Unstructured,
  { binding, request, services, deadline }: Occasion,
  isExcused: Context['isExcused'],
  call?: RuleCall,
): Context {
  const context = {
    object,
    oldObject: request.oldObject ?? undefined,
    name: nameOf(request),
    namespace: namespaceOf(request),
    request,
    isExcused: call ? (finding: Partial<Finding>) => call.resumeAfter(isExcused(finding)) : isExcused,
    log: services.log,
    dueAt: deadline.dueAt,
    [SOURCES]: { services, deadline, handler: binding.handler, call },
  };
  Object.defineProperty(context, 'cluster', CLUSTER);
  Object.defineProperty(context, 'fetch', FETCH);
  Object.defineProperty(context, 'signal', SIGNAL);
  return context as Context & WithSources;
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
