// Objects in memory that a controller can read and write as it would an API server's.
import { randomUUID } from 'node:crypto';
import { watchesOfController } from '../admission/permissions.js';
import type { Registry } from '../admission/registry.js';
import { selects } from '../admission/watch.js';
import { isRecord, own, recordOf } from '../base/json.js';
import { copyJson } from '../base/json-copy.js';
import { freeze } from '../base/json-text.js';
import { sameJson } from '../base/patch.js';
import { ApiError, type Lookups, type ObjectKey, type Writes } from '../contract/cluster.js';
import { withDefaults } from '../kube/defaults.js';
import type { KubeObject, Unstructured } from '../kube/objects.js';
import { apiVersionOf, groupVersionOf, resourceName, type Resource } from '../kube/resource.js';
import { KindTable } from '../simulate/kind-table.js';
import { permissionCheckOf, type PermissionCheck } from '../simulate/permitted.js';
import { asReceived } from '../simulate/request.js';

/** One write that a controller made. */
export interface Write {
  verb: keyof Writes;
  kind: string;
  namespace?: string;
  name: string;
  /** The object or the patch, as the controller sent it. A delete has none. */
  body?: Unstructured;
}

type AnyResource = Resource<KubeObject>;
type Preconditions = ObjectKey & { uid?: string; resourceVersion?: string };

/** The verb that RBAC asks for. An apply that creates needs `create` too. */
const RBAC_VERBS = {
  create: 'create',
  update: 'update',
  updateStatus: 'update',
  patch: 'patch',
  apply: 'patch',
  delete: 'delete',
};

export class MemoryCluster {
  readonly writes: Write[] = [];
  readonly #table: KindTable;
  readonly #demand: PermissionCheck;
  #objects: Unstructured[];
  #version: number;

  constructor(registry: Registry, objects: Unstructured[]) {
    this.#table = new KindTable(registry, objects);
    this.#demand = permissionCheckOf(registry);
    const watches = registry.handlers
      .flatMap(({ behaviour }) => behaviour.controllers ?? [])
      .flatMap(watchesOfController);
    this.#version = Math.max(0, ...objects.map(({ metadata }) => Number(metadata?.resourceVersion) || 0));
    this.#objects = objects.map((given) => {
      const { kind } = this.#table.resolve(given);
      // Of a custom kind without its CRD, only the controller's own watch knows the scope.
      const scope = watches.find((watch) => this.#isOf(watch, given))?.scope ?? kind.scope;
      const object = asReceived(given, { ...kind, scope }, 'default', this.#table.schemaOf(kind));
      return freeze({
        ...object,
        metadata: { uid: randomUUID(), resourceVersion: this.#nextVersion(), ...object.metadata },
      });
    });
  }

  objects(): Unstructured[] {
    return copyJson(this.#objects);
  }

  readonly lookups: Lookups = {
    get: (resource, name, namespace) => Promise.resolve(this.#find(resource, { name, namespace }) as never),
    list: (resource, options = {}) =>
      Promise.resolve(this.#objects.filter((one) => this.#isOf(resource, one) && selects(options, one)) as never),
  };

  /** The writes of a controller. A dry run is checked alike, but neither stored nor listed. */
  writer({ dryRun }: { dryRun: boolean }): Writes {
    const write = (verb: Write['verb'], resource: AnyResource, key?: Preconditions, body?: object): Promise<never> =>
      new Promise((resolve) =>
        resolve(this.#write(verb, resource, key ?? {}, body && copyJson(body as Unstructured), dryRun) as never),
      );
    return {
      create: (resource, object) => write('create', resource, object.metadata, object),
      update: (resource, object) => write('update', resource, object.metadata, object),
      updateStatus: (resource, object) =>
        write('updateStatus', { ...resource, subresource: 'status' }, object.metadata, object),
      patch: (resource, { name, namespace }, patch) =>
        write('patch', resource, { ...(patch as KubeObject).metadata, name, namespace }, patch),
      apply: (resource, object) => write('apply', resource, object.metadata, object),
      delete: async (resource, key) => (await write('delete', resource, key)) !== undefined,
    };
  }

  /** Gives the object as it is then stored, or as it was deleted. A delete that finds none gives `undefined`. */
  #write(
    verb: Write['verb'],
    resource: AnyResource,
    key: Preconditions,
    body: Unstructured | undefined,
    dryRun: boolean,
  ): Unstructured | undefined {
    const namespace = resource.scope === 'Cluster' ? undefined : key.namespace;
    const prefix = verb === 'create' ? body?.metadata?.generateName : undefined;
    const name = key.name ?? (prefix && prefix + randomUUID().slice(0, 5));
    if (!name) throw new ApiError(422, `a write to ${resourceName(resource)} needs a name`);
    if (resource.scope === 'Namespaced' && !namespace)
      throw new ApiError(404, `a write to ${resourceName(resource)} needs a namespace`);

    const stored = this.#find(resource, { name, namespace });
    // RBAC cannot see the name of an object that is posted, so a permission with `resourceNames` does not cover that.
    this.#demand(RBAC_VERBS[verb], resource, namespace, verb === 'create' ? '' : name);
    if (verb === 'apply' && !stored) this.#demand('create', resource, namespace, name);
    if (verb === 'delete' && !stored) return undefined;
    refuseConflicts(verb, `${resourceName(resource)} "${name}"`, key, stored);

    const kind = stored?.kind ?? this.#table.kindNameOf(resource) ?? body?.kind ?? '';
    const edited =
      resource.subresource === 'status'
        ? { ...stored, status: editedBy(verb, stored, body).status }
        : editedBy(verb, stored, body);
    const {
      uid = randomUUID(),
      resourceVersion,
      deletionTimestamp = edited.metadata?.deletionTimestamp,
    } = stored?.metadata ?? {};
    const metadata = { ...edited.metadata, name, namespace, uid, resourceVersion, deletionTimestamp };
    const result = withDefaults(copyJson({ ...edited, apiVersion: apiVersionOf(resource), kind, metadata }), {
      ...resource,
      kind,
    });
    if (dryRun) return result;

    this.writes.push(copyJson({ verb, kind, namespace, name, body }));
    if (stored && sameJson(stored, result)) return stored;
    const next = freeze({ ...result, metadata: { ...result.metadata, resourceVersion: this.#nextVersion() } });
    const isGone = deletionTimestamp !== undefined && !next.metadata.finalizers?.length;
    this.#objects = [...this.#objects.filter((one) => one !== stored), ...(isGone ? [] : [next])];
    return next;
  }

  #nextVersion(): string {
    return String(++this.#version);
  }

  #find(resource: AnyResource, { name, namespace }: ObjectKey): Unstructured | undefined {
    const wanted = resource.scope === 'Cluster' ? undefined : namespace;
    return this.#objects.find(
      (one) => one.metadata?.name === name && one.metadata?.namespace === wanted && this.#isOf(resource, one),
    );
  }

  #isOf({ group, kind, resource }: AnyResource, object: Unstructured): boolean {
    if (groupVersionOf(object.apiVersion).group !== group) return false;
    return kind ? object.kind === kind : this.#table.resolve(object).kind.resource === resource;
  }
}

/** Throws as the API server would if the object exists and must not, is missing, or has changed since it was read. */
function refuseConflicts(
  verb: Write['verb'],
  title: string,
  key: Preconditions,
  stored: Unstructured | undefined,
): void {
  if (!stored) {
    if (verb !== 'create' && verb !== 'apply') throw new ApiError(404, `${title} not found`);
    return;
  }
  if (verb === 'create') throw new ApiError(409, `${title} already exists`);
  const isStale = (['uid', 'resourceVersion'] as const).some(
    (field) => key[field] && key[field] !== stored.metadata?.[field],
  );
  if (isStale) throw new ApiError(409, `${title} has changed since it was read`);
}

/** What a write makes of the stored object. An apply is taken as a merge patch, since nothing tracks who owns a field. */
function editedBy(verb: Write['verb'], stored: Unstructured | undefined, body: Unstructured = {}): Unstructured {
  if (verb === 'patch' || verb === 'apply') return mergePatch(stored, body) as Unstructured;
  if (verb !== 'delete') return body;
  const deletionTimestamp = new Date().toISOString().replace(/\.\d+/, '');
  return { ...stored, metadata: { ...stored?.metadata, deletionTimestamp } };
}

/** Applies a JSON merge patch (RFC 7386). */
function mergePatch(target: unknown, patch: unknown): unknown {
  if (!isRecord(patch)) return patch;
  const old = isRecord(target) ? target : {};
  const keys = [...new Set([...Object.keys(old), ...Object.keys(patch)])].filter((key) => own(patch, key) !== null);
  return recordOf(
    keys.map((key) => [key, Object.hasOwn(patch, key) ? mergePatch(own(old, key), patch[key]) : old[key]]),
  );
}
