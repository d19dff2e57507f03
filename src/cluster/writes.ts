import { hasStatus, type DryRuns, type ObjectKey, type Writes } from '../contract/cluster.js';
import type { KubeObject } from '../kube/objects.js';
import { apiVersionOf, type Resource } from '../kube/resource.js';
import { applyRequest, pathOf, type ApiClient, type ApiRequest } from './client.js';
import { USHER_FIELD_MANAGER } from './field-managers.js';
import { hasSharedFields, SharedFields } from './shared-fields.js';

export interface WriteOptions {
  /** Ends the writes under way. A function is called at each write, for a signal that is slow to make. */
  signal?: AbortSignal | (() => AbortSignal);
  dryRun?: boolean;
  /** Who the writes are recorded for. Default `usher`. A review of the write shows it in `request.options`. */
  fieldManager?: string;
  /**
   * The managers of the other controllers that may apply a resource. They help to tell whose a field applied as `usher`
   * is.
   */
  otherAppliers?: (resource: Resource<KubeObject>) => string[];
  /** Runs before each write, and throws to refuse it. */
  guard?: () => void;
}

/**
 * How many objects a controller remembers as having no field that was applied as `usher`. Forgetting one costs a read.
 */
const MAX_SETTLED = 10_000;
const MERGE_PATCH = { 'content-type': 'application/merge-patch+json' };
const METADATA_ONLY = { accept: 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json' };

/** The writes to the API server behind `client`. */
export function writesTo(client: ApiClient, options: WriteOptions = {}): DryRuns {
  const { signal, dryRun, guard, otherAppliers, fieldManager = USHER_FIELD_MANAGER } = options;
  const currentSignal = typeof signal === 'function' ? signal : () => signal;
  const send = <T>(request: ApiRequest, manager: string = fieldManager): Promise<T> => {
    const query = { ...request.query, fieldManager: manager, dryRun: dryRun ? 'All' : undefined };
    return client.request({ ...request, query, signal: currentSignal(), guard });
  };
  const patch: Writes['patch'] = async (resource, key, body) =>
    send({ method: 'PATCH', path: objectPath(resource, key), headers: MERGE_PATCH, body });

  const sharedFields = new SharedFields(fieldManager);
  /** The paths of objects with no field that was applied as `usher`. An apply to one of them needs no read first. */
  const settled = new Set<string>();
  /**
   * Moves the fields that this controller applied as `usher` to its own manager. That changes the stored object's
   * `resourceVersion`, so it gives the object to apply, with the new version if it named one.
   */
  async function inherit<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T> {
    const stored = await readMetadata(client, objectPath(resource, object.metadata), fieldManager, currentSignal());
    const { resourceVersion, uid } = stored?.metadata ?? {};
    const { resourceVersion: wantedVersion, uid: wantedUid } = object.metadata ?? {};
    const isStale = (wantedVersion && wantedVersion !== resourceVersion) || (wantedUid && wantedUid !== uid);
    if (!stored || isStale) return object;
    const managedFields = sharedFields.claim(stored, object, resource.subresource, otherAppliers?.(resource));
    if (!managedFields) return object;
    // Patch the whole object, since a write to a subresource cannot change managedFields. A controller that may write
    // only the subresource gets a 403, and goes on without the handover.
    const whole = { ...resource, subresource: undefined };
    const handover = patch(whole, object.metadata ?? {}, { metadata: { resourceVersion, managedFields } });
    const { metadata } = await handover.catch((error: unknown) => {
      if (resource.subresource && hasStatus(error, 403)) return stored;
      throw error;
    });
    if (!wantedVersion) return object;
    return { ...object, metadata: { ...object.metadata, resourceVersion: metadata?.resourceVersion } };
  }

  const update: Writes['update'] = async (resource, object) =>
    send({ method: 'PUT', path: objectPath(resource, object.metadata), body: typed(resource, object) });

  return {
    create: async (resource, object) =>
      send({ method: 'POST', path: pathOf(resource, object.metadata?.namespace), body: typed(resource, object) }),
    update,
    updateStatus: (resource, object) => update({ ...resource, subresource: 'status' }, object),
    patch,
    async apply(resource, object, as) {
      if (dryRun) return send(applyRequest(resource, typed(resource, object)), as?.fieldManager);
      const path = objectPath(resource, object.metadata);
      const mayInherit = fieldManager !== USHER_FIELD_MANAGER && !settled.has(path);
      const body = typed(resource, mayInherit ? await inherit(resource, object) : object);
      const stored = await send<typeof object>(applyRequest(resource, body));
      if (settled.size >= MAX_SETTLED) settled.clear();
      if (mayInherit && !hasSharedFields(stored)) settled.add(path);
      return stored;
    },
    async delete(resource, key) {
      const body = {
        preconditions: { uid: key.uid, resourceVersion: key.resourceVersion },
        // Delete the dependents too, as kubectl does. The API's own default leaves the Pods of a Job behind.
        propagationPolicy: 'Background',
        // Repeat the dry run in the body, since the API server ignores the query of a delete that has one.
        dryRun: dryRun ? ['All'] : undefined,
      };
      try {
        await send({ method: 'DELETE', path: objectPath(resource, key), body });
        return true;
      } catch (error) {
        if (hasStatus(error, 404)) return false;
        throw error;
      }
    },
  };
}

/** The stored object's metadata, if there is one. A controller that may only patch gets it from an empty dry run. */
async function readMetadata(
  client: ApiClient,
  path: string,
  fieldManager: string,
  signal: AbortSignal | undefined,
): Promise<KubeObject | undefined> {
  try {
    return await client.request<KubeObject>({ path, headers: METADATA_ONLY, signal }).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      const query = { dryRun: 'All', fieldManager };
      return client.request<KubeObject>({ method: 'PATCH', path, query, headers: MERGE_PATCH, body: {}, signal });
    });
  } catch (error) {
    // The object is absent, or a webhook refuses it as it is. Neither may stop the apply.
    if ([400, 403, 404, 422].some((status) => hasStatus(error, status))) return undefined;
    throw error;
  }
}

/** The path of one object. Throws if it has no name, since a delete on the collection's path removes everything. */
function objectPath(resource: Resource<KubeObject>, key: ObjectKey | undefined): string {
  return pathOf(resource, key?.namespace, key?.name ?? '');
}

function typed<T extends KubeObject>(resource: Resource<T>, object: T): T {
  return { apiVersion: apiVersionOf(resource), kind: resource.kind, ...object };
}
