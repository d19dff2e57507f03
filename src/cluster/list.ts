import { withFields } from '../base/json.js';
import { hasStatus, LookupError, type Watch } from '../contract/cluster.js';
import type { KubeObject } from '../kube/objects.js';
import { apiVersionOf } from '../kube/resource.js';
import { ExpiredError, pathOf, type ApiClient, type ApiRequest } from './client.js';

export interface Page<T> {
  items: T[];
  /** Where a watch has to start, to miss no change to what was listed. */
  resourceVersion: string;
}

interface WireList<T> {
  kind: string;
  items: T[] | null;
  metadata: { continue?: string; resourceVersion: string };
}

export const PAGE_SIZE = 500;

/** Lists what a watch selects, holding one page at a time. Throws 404 if the resource is not served. */
export async function* listPages<T extends KubeObject>(
  client: ApiClient,
  watch: Watch<T>,
  signal?: AbortSignal,
): AsyncGenerator<Page<T>> {
  const request = collectionRequest(watch, 'PartialObjectMetadataList');
  const read = (token: string | undefined): Promise<WireList<T>> =>
    client.request({ ...request, query: { ...request.query, limit: String(PAGE_SIZE), continue: token }, signal });
  let token: string | undefined;
  let resourceVersion: string | undefined;
  do {
    const list = await read(token).catch((error: unknown) => {
      // If the list's snapshot has expired, go on from the same object in the newer one that the API server offers.
      if (error instanceof ExpiredError && error.continueToken) return read(error.continueToken);
      // A resource that gave a first page is not absent, and must not pass for empty.
      if (token && hasStatus(error, 404)) throw new LookupError('the list broke off with a 404');
      throw error;
    });
    resourceVersion ??= list.metadata.resourceVersion;
    const kind = watch.kind ?? list.kind.replace(/List$/, '');
    // Add the apiVersion and kind, which the items of a built-in list lack.
    const items = (list.items ?? []).map((item) =>
      Object.freeze(withFields(item, { apiVersion: apiVersionOf(watch), kind })),
    );
    yield { items, resourceVersion };
    token = list.metadata.continue;
  } while (token);
}

/** The newest version of the storage behind a watch. It costs the metadata of one object. */
export async function storageVersion(
  client: ApiClient,
  watch: Watch<KubeObject>,
  signal: AbortSignal,
): Promise<string> {
  // Leave out the selectors that would make the API server search. The name stays, since RBAC may demand it.
  const any = { ...watch, labels: undefined, fields: undefined, metadataOnly: true };
  const request = collectionRequest(any, 'PartialObjectMetadataList');
  const query = { ...request.query, limit: '1' };
  return (await client.request<WireList<unknown>>({ ...request, query, signal, retries: 0 })).metadata.resourceVersion;
}

/** The path, selectors and headers for a list or a watch. `partial` is the kind to ask for with `metadataOnly`. */
export function collectionRequest(watch: Watch<KubeObject>, partial: string): ApiRequest {
  const { namespace, name, labels = {}, fields, metadataOnly } = watch;
  // Refuse characters that no label can have, since the API server would read them as selector syntax.
  const odd = Object.entries(labels)
    .flat()
    .find((text) => /[^-\w./]/.test(text));
  if (odd !== undefined) throw new LookupError(`${JSON.stringify(odd)} cannot be part of a label`);
  return {
    path: pathOf(watch, namespace),
    query: {
      labelSelector: selectorOf(labels),
      fieldSelector: selectorOf({ ...fields, ...(name !== undefined && { 'metadata.name': name }) }),
    },
    headers: metadataOnly ? { accept: `application/json;as=${partial};g=meta.k8s.io;v=v1,application/json` } : {},
  };
}

function selectorOf(values: Record<string, string>): string | undefined {
  const terms = Object.entries(values).map(([key, value]) => `${key}=${value.replace(/[\\,=]/g, '\\$&')}`);
  return terms.join(',') || undefined;
}
