// What a chain of `K8s` has selected, and how that is read: from the API server, or from files.
import { selects } from '../../admission/watch.js';
import { pathOf } from '../../cluster/client.js';
import { LookupError, type Cluster } from '../../contract/cluster.js';
import { labelOf, type KubeObject } from '../../kube/objects.js';
import { apiVersionOf, resourceName, type Resource } from '../../kube/resource.js';
import { failureOf, read } from '../calls.js';

export interface Query {
  resource: Resource<KubeObject>;
  namespace?: string;
  name?: string;
  /** An empty value asks only for the key. */
  labels?: Record<string, string>;
  fields?: Record<string, string>;
}

export interface List<T> {
  apiVersion: string;
  kind: string;
  metadata: { resourceVersion?: string };
  items: T[];
}

/** The path and the selectors of a query. With a subresource it must name an object. */
export function addressOf(
  { resource, namespace, name, labels = {}, fields = {} }: Query,
  subresource?: string,
): { path: string; query: Record<string, string | undefined> } {
  const labelTerms = Object.entries(labels).map(([key, value]) => (value ? `${key}=${value}` : key));
  const fieldTerms = Object.entries(fields).map(([key, value]) => `${key}=${value}`);
  return {
    path: pathOf({ ...resource, subresource }, namespace || undefined, name || (subresource ? '' : undefined)),
    query: { labelSelector: labelTerms.join() || undefined, fieldSelector: fieldTerms.join() || undefined },
  };
}

/** The object that the query names, or the list of those that it selects. */
export async function get(query: Query): Promise<unknown> {
  return read(addressOf(query), (cluster) => (query.name ? lookUpOne(cluster, query) : lookUpList(cluster, query)));
}

async function lookUpOne(cluster: Cluster, { resource, name = '', namespace }: Query): Promise<KubeObject> {
  const isInNamespace = resource.scope !== 'Cluster' && namespace;
  // Without a namespace the API server finds no namespaced object either.
  const canExist = isInNamespace || resource.scope !== 'Namespaced';
  const object = canExist && (await cluster.get(resource, name, isInNamespace || undefined));
  if (object) return object;
  const message = `${resourceName(resource)} "${name}" not found`;
  const body = { kind: 'Status', apiVersion: 'v1', status: 'Failure', message, reason: 'NotFound', code: 404 };
  throw failureOf({ status: 404, headers: {}, body }) as unknown;
}

async function lookUpList(cluster: Cluster, query: Query): Promise<List<KubeObject>> {
  const { resource, namespace, labels = {}, fields = {} } = query;
  // Some modules write selector syntax such as `!key` into a key, which Pepr passes on as it is.
  const syntax = [...Object.entries(labels).flat(), ...Object.keys(fields)].find((text) => /[^-\w./]/.test(text));
  if (syntax) throw new LookupError(`it takes a running server to select by ${JSON.stringify(syntax)}`);
  const hasLabels = (object: KubeObject): boolean =>
    Object.entries(labels).every(([key, value]) =>
      value ? labelOf(object, key) === value : labelOf(object, key) !== undefined,
    );

  const all = await cluster.list(resource, { namespace: namespace || undefined });
  const items = all.filter((object) => hasLabels(object) && selects({ fields }, object));
  // The API server sorts a list by namespace and name.
  const keyOf = ({ metadata }: KubeObject): string => `${metadata?.namespace ?? ''}/${metadata?.name}`;
  items.sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
  return { apiVersion: apiVersionOf(resource), kind: `${resource.kind}List`, metadata: {}, items };
}

/** For a call that files cannot answer. */
export function needsServer(action: string): () => Promise<never> {
  return () => Promise.reject(new LookupError(`it takes a server with a cluster to ${action}`));
}
