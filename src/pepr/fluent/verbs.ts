// The calls behind the verbs of `K8s`. Each write also says what it gives where it is not made.
import { copyJson } from '../../base/json-copy.js';
import { parseJson, stringifyJson } from '../../base/json-text.js';
import { isWrite } from '../../cluster/api-calls.js';
import type { ApiCall } from '../../contract/cluster.js';
import { kinds } from '../../kube/kinds.js';
import type { KubeObject, Unstructured } from '../../kube/objects.js';
import { apiVersionOf } from '../../kube/resource.js';
import { read, write, type FetchResponse } from '../calls.js';
import { addressOf, get, needsServer, type List, type Query } from './query.js';

const FIELD_MANAGER = 'pepr';
const JSON_PATCH = 'application/json-patch+json';
const MERGE_PATCH = 'application/merge-patch+json';
const CONFLICT_RETRIES = 5;

const SCALED_KINDS = ['Deployment', 'ReplicaSet', 'StatefulSet'];
const PROXIED_KINDS = ['Pod', 'Service', 'Node'];
const KINDS_WITH_LOGS = ['Pod', 'Service', 'DaemonSet', ...SCALED_KINDS];

/** A copy as JSON has it. A write may be sent later, and must not change with the module's own object. */
const copyOf = (value: unknown): unknown => copyJson(parseJson(stringifyJson(value)));

const hasStatus = (thrown: unknown, status: number): boolean =>
  (thrown as FetchResponse | undefined)?.status === status;

function ignoreNotFound(thrown: unknown): void {
  if (!hasStatus(thrown, 404)) throw thrown;
}

/** Sends a write. The field manager is always Pepr's, so that a module keeps its fields when it moves. */
function send(call: ApiCall, assumed: unknown): Promise<unknown> {
  return write(
    { ...call, query: { ...call.query, fieldManager: FIELD_MANAGER }, body: copyOf(call.body) },
    copyOf(assumed),
  );
}

/** All that is known of an object from a query that names it. */
function outlineOf({ resource, name, namespace }: Query): KubeObject {
  return { apiVersion: apiVersionOf(resource), kind: resource.kind, metadata: { name, namespace } };
}

export function create(query: Query, object: KubeObject): Promise<unknown> {
  const call = { ...addressOf({ ...query, name: undefined }), method: 'POST', body: object } as const;
  return isWrite(call) ? send(call, object) : read(call, needsServer(`create a ${query.resource.kind}`));
}

export function apply(query: Query, object: KubeObject, force: boolean): Promise<unknown> {
  const { path } = addressOf(query);
  const options = { fieldValidation: 'Strict', force: String(force) };
  return send(
    { method: 'PATCH', path, query: options, contentType: 'application/apply-patch+yaml', body: object },
    object,
  );
}

export function patch(query: Query, operations: object[], subresource?: string): Promise<unknown> {
  if (operations.length === 0) throw new Error('No operations specified');
  const call = {
    ...addressOf(query, subresource),
    method: 'PATCH',
    contentType: JSON_PATCH,
    body: operations,
  } as const;
  return send(call, outlineOf(query));
}

export function patchStatus(query: Query, object: Unstructured): Promise<unknown> {
  const body = { status: object.status };
  return send({ ...addressOf(query, 'status'), method: 'PATCH', contentType: MERGE_PATCH, body }, object);
}

/** Without a name, it deletes all that the query selects. */
export async function remove(query: Query): Promise<void> {
  await write({ ...addressOf(query), method: 'DELETE' }, undefined).catch(ignoreNotFound);
}

export async function evict(query: Query): Promise<void> {
  const body = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: outlineOf(query).metadata };
  await send({ ...addressOf(query, 'eviction'), method: 'POST', body }, {}).catch(ignoreNotFound);
}

export async function scale(query: Query, replicas: number): Promise<void> {
  demandKind(query, 'Scale', SCALED_KINDS);
  // `add` also replaces. `replace` would fail at 0 replicas, where a Scale has no such field.
  await patch(query, [{ op: 'add', path: '/spec/replicas', value: replicas }], 'scale');
}

/** Adds or removes one finalizer. The write names the version that it read, so it cannot drop another's finalizer. */
export async function finalize(query: Query, operation: 'add' | 'remove', finalizer: string): Promise<void> {
  if (operation !== 'add' && operation !== 'remove') throw new Error(`Unsupported operation: ${String(operation)}`);
  if (!query.name) throw new Error('Finalize needs the name of an object');
  for (let attempt = 0; ; attempt++) {
    const { finalizers: present = [], resourceVersion } = ((await get(query)) as KubeObject).metadata ?? {};
    if (present.includes(finalizer) === (operation === 'add')) return;
    const finalizers = operation === 'add' ? [...present, finalizer] : present.filter((one) => one !== finalizer);
    const body = { metadata: { finalizers, resourceVersion } };
    try {
      await send({ ...addressOf(query), method: 'PATCH', contentType: MERGE_PATCH, body }, {});
      return;
    } catch (thrown) {
      if (!hasStatus(thrown, 409) || attempt === CONFLICT_RETRIES) throw thrown;
    }
  }
}

/** The lines of a Pod's log, or of the logs of all Pods that an object selects. Each starts with its Pod's name. */
export async function logs(query: Query): Promise<string[]> {
  const { namespace, resource } = query;
  if (!namespace) throw new Error('Namespace must be defined');
  demandKind(query, 'Logs', KINDS_WITH_LOGS);
  const found = (await get(query)) as KubeObject & { spec?: { selector?: Record<string, unknown> } };
  let pods: KubeObject[] = [found];
  if (resource.kind !== 'Pod') {
    const selector = found.spec?.selector;
    const labels = (resource.kind === 'Service' ? selector : selector?.matchLabels) as Query['labels'];
    pods = ((await get({ resource: kinds.Pod, namespace, labels })) as List<KubeObject>).items;
  }
  const linesOf = async ({ metadata: { name } = {} }: KubeObject): Promise<string[]> => {
    const text = await read(addressOf({ resource: kinds.Pod, namespace, name }, 'log'), needsServer('read a log'));
    const lines = (text as string).split('\n').filter(Boolean);
    return lines.map((line) => `[pod/${name}] ${line}`);
  };
  return (await Promise.all(pods.map(linesOf))).flat();
}

export async function proxy(query: Query, port?: string): Promise<string> {
  demandKind(query, 'Proxy', PROXIED_KINDS);
  const name = port && query.name ? `${query.name}:${port}` : query.name;
  return String(await read(addressOf({ ...query, name }, 'proxy'), needsServer('call a proxy')));
}

export function raw(path: string, method: ApiCall['method']): Promise<unknown> {
  const call = { path, method };
  return isWrite(call) ? write(call, {}) : read(call, needsServer('call a path of the API server'));
}

function demandKind({ resource }: Query, verb: string, allowed: string[]): void {
  if (!allowed.includes(resource.kind ?? '')) throw new Error(`${verb} is only for these kinds: ${allowed.join(', ')}`);
}
