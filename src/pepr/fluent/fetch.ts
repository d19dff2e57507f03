// Pepr's `fetch`, through usher's outbound guard.
import { FetchError, type FetchResponse as Answer } from '../../contract/fetch.js';
import { LookupError } from '../../contract/cluster.js';
import { STATUS_CODES } from 'node:http';
import { failureWithoutAnswer, inTurn, replicaOf, untraced, type FetchResponse } from '../calls.js';
import { currentScope, isDryRun, type Scope } from '../scope.js';

// Pepr has no limits of its own. These are the longest time that a review can have, and twice the largest object.
const TIMEOUT_SECONDS = 30;
const MAX_BYTES = 6 * 1024 * 1024;

const READING_METHODS = ['GET', 'HEAD', 'OPTIONS'];
const NOT_SENT =
  'a dry run sends no request that may write; if this one only asks, add its URL to options.readOnlyUrls';

/** Whether a request must be kept back. Code that has lost its scope may belong to a dry run. */
function isKeptBack({ method, url }: Request, scope: Scope): boolean {
  if (READING_METHODS.includes(method)) return false;
  if (method === 'POST' && scope.link.readOnlyUrls.some((start) => url.startsWith(start))) return false;
  return scope === untraced || isDryRun(scope);
}

/** Gives the answer with its body parsed. As in Pepr, a request that fails gives `ok: false` and does not throw. */
export async function fetch<T>(url: string | URL | Request, init: RequestInit = {}): Promise<FetchResponse<T>> {
  const scope = currentScope() ?? untraced;
  const { fetch: guarded, log } = scope.link.replica ?? scope.review ?? scope.reconcile ?? (await replicaOf(scope));
  let answer: Answer;
  try {
    // Node's Request takes every form of headers and body that a module may pass.
    const request = new Request(url, { method: init.method, headers: init.headers, body: init.body, duplex: 'half' });
    // Offline, the request goes on to throw like any other, so that the verdict is unknown.
    if (isKeptBack(request, scope) && !guarded.offline) {
      log.info({ method: request.method, host: new URL(request.url).host, reason: NOT_SENT }, 'would fetch');
      return failureWithoutAnswer(new Error(NOT_SENT)) as FetchResponse<T>;
    }
    const sending = guarded.requestDetached(request.url, {
      method: request.method,
      headers: Object.fromEntries(request.headers),
      body: request.body ? new Uint8Array(await request.arrayBuffer()) : undefined,
      signal: init.signal ?? undefined,
      timeoutSeconds: TIMEOUT_SECONDS,
      maxBytes: MAX_BYTES,
    });
    answer = await inTurn(scope, sending);
  } catch (error) {
    // Offline there is no answer to judge by, and the action must not take that for a server that is down.
    if (error instanceof LookupError) throw error;
    if (error instanceof FetchError && error.reason === 'refused') {
      log.warn({ reason: error.message }, 'a fetch of a Pepr module is refused');
    }
    return failureWithoutAnswer(error) as FetchResponse<T>;
  }
  return responseOf(answer) as FetchResponse<T>;
}

function responseOf({ status, headers, bytes }: Answer): FetchResponse {
  const head = { status, statusText: STATUS_CODES[status] ?? '', headers: new Headers(headers) };
  const text = new TextDecoder().decode(bytes);
  try {
    const data: unknown = headers['content-type']?.includes('application/json') ? JSON.parse(text) : text;
    return { data, ok: status >= 200 && status < 300, ...head };
  } catch (error) {
    return { data: undefined, ok: false, ...head, e: error };
  }
}
