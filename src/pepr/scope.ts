// Tells Pepr's globals (`K8s`, `fetch`, the Store) on whose behalf they are called: a review, a reconcile or neither.
//
// AsyncLocalStorage would do that, but before Node 24 it puts every promise job of the process in an asynchronous
// scope, where the watchdog cannot stop a loop. So the scope is carried by V8's own promise hooks, and through timers.
import { promiseHooks } from 'node:v8';
import type { Context } from '../contract/context.js';
import type { ReconcileContext, ReplicaContext } from '../contract/controller.js';
import type { KubeObject } from '../kube/objects.js';
import type { Purpose } from './runtime/store/object.js';

/** What a copy of a module is for. A module that is loaded only once has no role. */
export type Role = 'admission' | 'watcher' | 'dry runs' | 'build';

/** Leads from one handler to the replica that it runs on. Commands such as `usher check` never connect it. */
export class Link {
  replica: ReplicaContext | undefined;
  /** Resolves once a server with a cluster has started the handler. */
  readonly connected: Promise<ReplicaContext>;
  /** The starts of the URLs to which a POST changes nothing. */
  readOnlyUrls: string[] = [];
  /** Whether the handler's mode is `warn` or `audit`. A replica knows better, since it follows overrides. */
  isSoftened = false;
  #resolve!: (replica: ReplicaContext) => void;

  constructor(readonly role?: Role) {
    this.connected = new Promise((resolve) => (this.#resolve = resolve));
  }

  connect(replica: ReplicaContext): void {
    this.replica = replica;
    this.#resolve(replica);
  }
}

/** A call that a module's top-level code has made, and that waits for a server. */
export interface HeldCall {
  /** An error that was made at the call, for its stack. */
  origin: Error;
  /** For a write: lets the caller go on as if it had succeeded. Gives the function that makes it later. */
  assume?: () => () => Promise<unknown>;
  /** For a read: lets the caller go on as if nothing could be reached. */
  fail?: () => void;
}

/** What is known of a handler's file while its top-level code runs. */
export interface Load {
  /** Whether the code calls `new PeprModule`. */
  isModule: boolean;
  /** The link of the top-level code. It leads to the replica of the first capability that is started. */
  link: Link;
  /** The Stores that the code seems to use, perhaps only inside a function. */
  stores: Purpose[];
  held: HeldCall[];
  /** The writes whose callers have gone on already, in order. */
  assumed: (() => Promise<unknown>)[];
  /** What to tell the user once there is a log. */
  warnings: string[];
  /** Each `Capability` that the code has made. */
  capabilities: object[];
  /** Each `PeprModule` that the code has made. */
  modules: object[];
  /** Set if its handlers were made ahead of its modules. `confirm` throws if those turn out otherwise. */
  ahead?: { isMade(): boolean; confirm(): void };
}

/** On whose behalf a module's code runs. With only a `link`, it is the work of a replica, such as a Store's listener. */
export interface Scope {
  link: Link;
  review?: Context<KubeObject>;
  /** Set once the action of the review has ended. What it left running still has this scope. */
  isOver?: boolean;
  reconcile?: ReconcileContext;
  /** Set for top-level code, and for all that it starts. */
  load?: Load;
}

let current: Scope | undefined;
let isTracking = false;

/** The scope of the running code. There is none in a callback of Node's own, such as a socket's listener. */
export function currentScope(): Scope | undefined {
  return current;
}

/** Calls a module's code. The scope holds after each `await` and in each timer that the code starts. */
export function runIn<T>(scope: Scope, work: () => T): T {
  if (!isTracking) startTracking();
  const outer = current;
  current = scope;
  try {
    return work();
  } finally {
    current = outer;
  }
}

/** Whether nothing may be changed in this scope. Ask at the call, since the mode can change. */
export function isDryRun({ link, review, reconcile }: Scope): boolean {
  return Boolean((link.replica?.isDryRun ?? link.isSoftened) || review?.request.dryRun || reconcile?.isDryRun);
}

const SCOPE = Symbol('scope');
type Tracked = Promise<unknown> & { [SCOPE]?: Scope };

function startTracking(): void {
  isTracking = true;
  promiseHooks.createHook({
    init(promise: Tracked) {
      if (current) promise[SCOPE] = current;
    },
    before(promise: Tracked) {
      current = promise[SCOPE];
    },
    after() {
      current = undefined;
    },
  });
  for (const name of ['setTimeout', 'setInterval', 'setImmediate', 'queueMicrotask']) carryThrough(globalThis, name);
  carryThrough(process, 'nextTick');
}

/**
 * Whether this is top-level code of a copy that has gone as far as it can, and that a server may leave so for weeks. Its
 * intervals pause, or their calls would pile up, and all be made when the replica starts to lead.
 */
function isStandingBy({ link, load }: Scope): boolean {
  if (!load || link.replica) return false;
  const waits = load.held.length > 0;
  if (link.role === 'watcher') return waits || load.modules.length > 0;
  // A build answers in commands, where its actions may need an interval.
  return link.role === 'build' && waits;
}

type Callback = (...args: unknown[]) => unknown;

/** Replaces a function that schedules a callback with one that runs the callback in the caller's scope. */
function carryThrough(holder: object, name: string): void {
  const schedule = Reflect.get(holder, name) as Callback;
  function scheduleInScope(callback: unknown, ...rest: unknown[]): unknown {
    const scope = current;
    if (!scope || typeof callback !== 'function') return schedule(callback, ...rest);
    function inScope(this: unknown, ...args: unknown[]): unknown {
      if (name === 'setInterval' && isStandingBy(scope!)) return undefined;
      return runIn(scope!, () => (callback as Callback).apply(this, args));
    }
    const timer = schedule(inScope, ...rest);
    // A timer of top-level code must not keep a command such as `usher check` from ending.
    if (scope.load) (timer as Partial<NodeJS.Timeout> | undefined)?.unref?.();
    return timer;
  }
  // Inherit from the original, which tells `util.promisify` how to treat it.
  Reflect.set(holder, name, Object.setPrototypeOf(scheduleInScope, schedule));
}
