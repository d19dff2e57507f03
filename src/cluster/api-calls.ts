// Calls to any path of the API server, for what `Writes` and `Lookups` do not cover.
import { LookupError, type ApiAnswer, type ApiCall } from '../contract/cluster.js';
import type { ApiClient } from './client.js';

/** The paths of token and access reviews. They are sent with POST, but the API server stores nothing for them. */
const QUESTION = /^\/apis\/(authentication|authorization)\.k8s\.io\/v1\/(namespaces\/[-a-z0-9]+\/)?[a-z]+reviews(\?|$)/;

export function isWrite({ method = 'GET', path }: ApiCall): boolean {
  return method !== 'GET' && !(method === 'POST' && QUESTION.test(path));
}

/** Makes one call. While `isDryRun` says so it refuses a write, since not every path honours a dry run. */
export async function callApi(
  client: ApiClient,
  call: ApiCall,
  signal: AbortSignal,
  isDryRun: () => boolean,
): Promise<ApiAnswer> {
  const { method, path, query, body, contentType = 'application/json' } = call;
  // Without the slash, the path would become part of the host's name, and usher's token could go elsewhere.
  if (!path.startsWith('/')) throw new LookupError('a path of the API server must start with a slash');
  const guard = (): void => {
    if (isWrite(call) && isDryRun()) throw new LookupError('the handler is not enforcing, so it may not write');
  };
  const headers = { accept: 'application/json, */*', 'content-type': contentType };
  return client.exchange({ method, path, query, body, headers, signal, guard });
}
