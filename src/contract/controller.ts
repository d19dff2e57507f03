import type { ApiAnswer, ApiCall, Cluster, ObjectKey, Watch, WritableCluster, Writes } from './cluster.js';
import type { Log } from './context.js';
import type { Fetch } from './fetch.js';
import type { Metric } from './metric.js';
import type { KubeObject, Unstructured } from '../kube/objects.js';

/** What happened to an object. It is `ADDED` too when it is first seen, and `DELETED` when a watch stops selecting it. */
export interface Change<T extends KubeObject = Unstructured> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED';
  /** The object after the change, or the last version of a deleted one. It is frozen. */
  object: T;
}

/** All that a controller is given for one key. */
export interface ReconcileContext {
  readonly name: string;
  readonly namespace: string | undefined;
  /** What happened, for a controller with `eachChange`. Retries, resyncs and triggers have none. */
  readonly change?: Change<KubeObject>;
  /** Its writes are dry runs while the handler's mode is not `enforce`. */
  readonly cluster: WritableCluster;
  /** Set while the writes of `cluster` are dry runs. Unlike `Site.softenedBy`, it follows `usher override`. */
  readonly isDryRun?: boolean;
  /** Set if the object is outside the handler's scope, and the call is only for releasing a finalizer. */
  readonly isOutOfScope?: boolean;
  /** Writes that are real in every mode. They are for undoing the controller's own work, and for nothing else. */
  readonly cleanup: Writes;
  readonly fetch: Fetch;
  /** Aborts when this replica stops leading. */
  readonly signal: AbortSignal;
  /**
   * Whether this replica still leads. It reads the clock, so it is right even if the process was suspended and `signal`
   * has not aborted yet. The writes of `cluster` make this test by themselves.
   */
  readonly isLeading: () => boolean;
  readonly log: Log;
  /**
   * Whether the CRD of `for`, one of the handler's `crds`, is being deleted. Then release finalizers and do no more.
   */
  isUninstalling(this: void): Promise<boolean>;
}

/** What `reconcile` returns: nothing, or when to look at the key again. To have it retried with backoff, throw. */
export type Reconciled = { requeueAfterSeconds: number } | void;

/** Other objects whose changes concern a controller. */
export interface Trigger<T extends KubeObject = Unstructured> {
  watch: Watch<T>;
  /** The keys to reconcile. It is asked about the object before and after the change. Default: all keys. */
  keys?(this: void, object: T, cluster: Cluster): ObjectKey[] | Promise<ObjectKey[]>;
}

/** Brings the cluster to the state that it should have. Only the replica that holds the Lease runs controllers. */
export interface Controller {
  /** Its name in logs and metrics, and in the name of its field manager. */
  name: string;
  /** Each of these objects is a key, reconciled at start and when it changes or goes. Without it there is one key. */
  for?: Watch<KubeObject>;
  /** Calls `reconcile` for each change of `for`, in order, and without waiting for earlier calls to end. */
  eachChange?: boolean;
  /** Namespaces whose keys to see although they are skipped by default, as for a rule. */
  includeNamespaces?: string[] | '*';
  triggers?: Trigger<KubeObject>[];
  /** How many keys at once. Only `eachChange` reconciles one key twice at once. Default 1. */
  concurrency?: number;
  /** How often every key is reconciled although nothing changed. Default 600. */
  resyncSeconds?: number;
  /** Its metrics. They are served like a handler's, and emptied when this replica stops leading. */
  metrics?: Metric[];
  reconcile(this: void, context: ReconcileContext): Reconciled | Promise<Reconciled>;
}

/** All that a handler is given for the work that it does on every replica, whether that leads or not. */
export interface ReplicaContext {
  /** Its writes are dry runs while the handler's mode is not `enforce`. Other replicas may write at the same time. */
  readonly cluster: WritableCluster;
  /** Whether the writes of `cluster` are dry runs at this moment. */
  readonly isDryRun: boolean;
  readonly fetch: Fetch;
  /** Calls any path of the API server, and gives the answer whatever its status. While `isDryRun`, a write throws. */
  callApi(this: void, call: ApiCall): Promise<ApiAnswer>;
  /** Aborts when the replica stops. `cluster` goes on working for the reviews that are still answered. */
  readonly signal: AbortSignal;
  readonly log: Log;
  /**
   * Tells `listener` of each change, as `eachChange` does, until `signal` aborts or the replica stops. The watch need
   * not be declared, but its permissions must. Resolves after the first list: to why that failed, if it did.
   */
  follow<T extends KubeObject>(
    this: void,
    watch: Watch<T>,
    listener: (change: Change<T>) => unknown,
    signal?: AbortSignal,
  ): Promise<string | undefined>;
  /** Has the replica await `finish` after its last review, for at most 5 s. */
  beforeExit(this: void, finish: () => Promise<void>): void;
}

/** Types a trigger's function by what it watches. */
export function defineTrigger<T extends KubeObject = Unstructured>(trigger: Trigger<T>): Trigger<T> {
  return trigger;
}

/** An entry of `status.conditions`. */
export interface Condition {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  reason: string;
  message: string;
  observedGeneration?: number;
  lastTransitionTime?: string;
}

/** The conditions with this one set. Its `lastTransitionTime` changes only if its status does. */
export function withCondition(conditions: readonly Condition[] | undefined, condition: Condition): Condition[] {
  const all = conditions ?? [];
  const old = all.find(({ type }) => type === condition.type);
  const since = old?.status === condition.status ? old.lastTransitionTime : undefined;
  const next = { ...condition, lastTransitionTime: since ?? new Date().toISOString().replace(/\.\d+/, '') };
  return old ? all.map((other) => (other === old ? next : other)) : [...all, next];
}
