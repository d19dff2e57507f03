import type { Action } from '../kube/actions.js';
import type { KubeObject, Unstructured } from '../kube/objects.js';
import type { UserInfo } from '../kube/request.js';
import type { Kind, Resource } from '../kube/resource.js';

/** A call to the cluster that got no usable answer. */
export class LookupError extends Error {}

/** The API server said no: 404 for "not found", 409 for a conflict or "already exists". The message is its own. */
export class ApiError extends LookupError {
  constructor(
    readonly status: number,
    message: string,
    /** What is wrong with each field, for a 422. */
    readonly causes: { field?: string; message?: string }[] = [],
  ) {
    super(message);
  }
}

export function hasStatus(error: unknown, status: number): boolean {
  return error instanceof ApiError && error.status === status;
}

/** The cluster has no such kind, or not in that version. The message says which, and what to write instead. */
export class NotServedError extends LookupError {
  constructor(
    message: string,
    /** The kinds of that name that are served, in other versions or groups. */
    readonly alternatives: Kind[] = [],
  ) {
    super(message);
  }
}

export interface ListOptions {
  /** Default: all namespaces. */
  namespace?: string;
  /** Labels that an object must carry. */
  labels?: Record<string, string>;
}

/** Reads the cluster. Results are frozen. A lookup that fails throws, so it is never mistaken for "not found". */
export interface Lookups {
  /** `undefined` if there is no such object. */
  get<T extends KubeObject>(resource: Resource<T>, name: string, namespace?: string): Promise<T | undefined>;
  /** In no particular order. Empty if the cluster does not serve the resource. */
  list<T extends KubeObject>(resource: Resource<T>, options?: ListOptions): Promise<T[]>;
}

/**
 * Objects to hold in memory, so that looking them up costs no call. A kind is a watch on all of its objects.
 * Given to a lookup in place of a resource, a watch finds only what it selects, trimmed as it says.
 */
export interface Watch<T extends KubeObject = Unstructured> extends Resource<T>, ListOptions {
  /** Only the object with this name. The RBAC is then limited to it. */
  name?: string;
  /** Values that fields must have, such as `{ 'spec.nodeName': 'a' }`. Each kind allows only a few. */
  fields?: Record<string, string>;
  /** Nothing but the metadata is fetched. */
  metadataOnly?: boolean;
  /** Makes `list` find nothing, and not throw, where there is no cluster and the files have no such object. */
  optional?: boolean;
  /**
   * Bounds the memory of a `list` that the API server answers. It throws if there are more objects than this, and
   * reviews that ask for the same at the same time share one answer.
   */
  limit?: number;
  /** What to hold of an object, which is frozen. Keep its name, namespace and labels. `undefined` leaves it out. */
  trim?(this: void, object: T): T | undefined;
}

/** Which object is meant. An object's `metadata` will do. */
export interface ObjectKey {
  name?: string;
  namespace?: string;
}

/** Each resolves to the object as stored, or throws an `ApiError`. Unknown fields and large integers are kept. */
export interface Writes {
  create<T extends KubeObject>(resource: Resource<T>, object: NoInfer<T>): Promise<T>;
  /** Replaces the object. With `metadata.resourceVersion`, fails with 409 if it has changed since. */
  update<T extends KubeObject>(resource: Resource<T>, object: NoInfer<T>): Promise<T>;
  /** The same for the `status` subresource. */
  updateStatus<T extends KubeObject>(resource: Resource<T>, object: NoInfer<T>): Promise<T>;
  /** A JSON merge patch: `null` removes a field. A `metadata.resourceVersion` in it is a precondition. */
  patch<T extends KubeObject>(resource: Resource<T>, key: ObjectKey, patch: object): Promise<T>;
  /** Server-side apply as the controller's own field manager, taking over any field that is in dispute. */
  apply<T extends KubeObject>(resource: Resource<T>, object: NoInfer<T>): Promise<T>;
  /** A `uid` or `resourceVersion` in the key is a precondition. Resolves to whether there was such an object. */
  delete(resource: Resource<KubeObject>, key: ObjectKey & { uid?: string; resourceVersion?: string }): Promise<boolean>;
}

/** Writes that the API server checks and admits, but does not store. A rule's are made as the manager `usher`. */
export interface DryRuns extends Writes {
  /** What an apply removes depends on who makes it. Give `fieldManager` to try what a controller will apply. */
  apply<T extends KubeObject>(resource: Resource<T>, object: NoInfer<T>, as?: { fieldManager: string }): Promise<T>;
}

/** The answer to an access review. `reason` and `error` are the authorizers' own words, or empty. */
export interface AccessDecision {
  allowed: boolean;
  reason: string;
  error: string;
}

/** The cluster as a rule sees it: it can read, ask and try, but change nothing. */
export interface Cluster extends Lookups {
  /** True where files stand in for a cluster, as in `usher check`. `dryRun` and access reviews then throw. */
  readonly offline: boolean;
  /** Lookups that never come from the cache. */
  readonly live: Lookups;
  readonly dryRun: DryRuns;
  /**
   * The resource and scope of a kind, or a `NotServedError`. What was served up to 10 s ago counts, unless `fresh` is
   * set. Offline it knows the built-in `kinds` and the CRDs among the files.
   */
  discover(apiVersion: string, kind: string, options?: { fresh?: boolean }): Promise<Kind>;
  /** The API groups that have a kind of this name. */
  groupsOf(kind: string): Promise<string[]>;
  /** Whether a user may do this. Needs the permission to `create` `subjectaccessreviews`. */
  can(user: UserInfo, verb: string, resource: Resource<KubeObject>, key?: ObjectKey): Promise<boolean>;
  /** Like `can`, for any action, and with the reason. */
  reviewAccess(user: UserInfo, action: Action): Promise<AccessDecision>;
  /** Whether this is the user that usher's own writes come from, whichever kubeconfig it runs with. False offline. */
  isUsher(user: UserInfo): Promise<boolean>;
}

/** The cluster as a controller sees it. Writes are refused from the moment this replica may no longer lead. */
export type WritableCluster = Cluster & Writes;

/** A call that `Lookups` and `Writes` do not cover, such as a JSON Patch or reading a Pod's log. */
export interface ApiCall {
  /** Default GET. */
  method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | undefined>;
  /** It is sent as JSON. */
  body?: unknown;
  /** Default `application/json`. */
  contentType?: string;
}

export interface ApiAnswer {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  /** Parsed if it is JSON, and otherwise text. */
  body: unknown;
}
