import type { IncomingMessage } from 'node:http';
import { request as httpsRequest, type RequestOptions } from 'node:https';
import { text } from 'node:stream/consumers';
import { ApiError, LookupError, type ApiAnswer, type ApiCall } from '../contract/cluster.js';
import { parseJson, stringifyJson } from '../base/json-text.js';
import type { KubeObject } from '../kube/objects.js';
import type { Resource } from '../kube/resource.js';
import { messageOf } from '../base/errors.js';
import { pause } from './backoff.js';
import type { Connection } from './connection.js';
import { USHER_FIELD_MANAGER } from './field-managers.js';
import { isUnserved } from './unserved.js';

export { ApiError, hasStatus } from '../contract/cluster.js';

/** A 410: the version that a list or watch asked for is gone. */
export class ExpiredError extends ApiError {
  constructor(
    message: string,
    readonly continueToken: string | undefined,
  ) {
    super(410, message);
  }
}

/** The body with which the API server refuses a request. */
interface FailureBody {
  kind?: string;
  message?: string;
  metadata?: { continue?: string };
  details?: { causes?: ApiError['causes'] };
}

export interface ApiRequest extends Omit<ApiCall, 'contentType'> {
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** How long the API server may send nothing. Default 30 s. */
  silenceMilliseconds?: number;
  /** How often to try again when the answer has a `Retry-After`. Default 10, as with kubectl. */
  retries?: number;
  /** Runs before each attempt, and throws to refuse it. */
  guard?: () => void;
}

const SILENCE_MILLISECONDS = 30_000;
const RETRIES = 10;
const LONGEST_RETRY_SECONDS = 60;

/** The client for all calls to the API server. Objects stay raw JSON, since typed models drop unknown fields. */
export class ApiClient {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async request<T>(request: ApiRequest): Promise<T> {
    return readJson<T>(await this.open(request));
  }

  /** Server-side apply, taking over any field that is in dispute. */
  apply<T extends KubeObject>(resource: Resource<T>, object: T): Promise<T> {
    return this.request(applyRequest(resource, object));
  }

  /** Sends a request once, and gives the answer whatever its status. */
  async exchange(request: ApiRequest): Promise<ApiAnswer> {
    const response = await this.#authenticate(request);
    const { statusCode: status = 0, headers } = response;
    if (!headers['content-type']?.includes('application/json')) return { status, headers, body: await text(response) };
    const body = await readJson<FailureBody | null>(response);
    if (status < 400 || typeof body?.message !== 'string') return { status, headers, body };
    return { status, headers, body: { ...body, message: withoutWebhookPath(body.message) } };
  }

  /** Sends a request and gives the response with its body unread. Throws unless it succeeded. */
  async open(request: ApiRequest): Promise<IncomingMessage> {
    const { retries = RETRIES, signal } = request;
    for (let attempt = 0; ; attempt++) {
      const response = await this.#authenticate(request);
      const status = response.statusCode ?? 0;
      if (status >= 200 && status < 300) return response;
      const error = await this.#errorOf(request, response);
      const seconds = retryAfterOf(response);
      if (seconds === undefined || attempt >= retries) throw error;
      await pause(seconds * 1000, signal);
      if (signal?.aborted) throw error;
    }
  }

  /** Sends a request, and once more with renewed credentials if they are refused. */
  async #authenticate(request: ApiRequest): Promise<IncomingMessage> {
    const options = await this.#connection.requestOptions();
    const sentAt = performance.now();
    const response = await this.#send(request, options);
    if (response.statusCode !== 401) return response;
    response.resume();
    return this.#send(request, await this.#connection.requestOptions(sentAt));
  }

  /** Only the API server's own `Status` says anything about the cluster. A proxy's 404 does not mean "absent". */
  async #errorOf(request: ApiRequest, response: IncomingMessage): Promise<LookupError> {
    const status = response.statusCode ?? 0;
    const refusal = await readJson<FailureBody | null>(response).catch(() => undefined);
    if (refusal?.kind !== 'Status') {
      // The API server itself answers in plain text where a CRD is missing, so ask its discovery.
      const read = <T>(path: string): Promise<T> => this.request({ path, signal: request.signal });
      if (status === 404 && (await isUnserved(request.path, read))) {
        return new ApiError(404, 'the server could not find the requested resource');
      }
      const message = `the API server answered ${status} with no Status, or a proxy did`;
      // 410 and 429 only ask for another attempt, so it does not matter who sent them.
      return status === 410 || status === 429 ? new ApiError(status, message) : new LookupError(message);
    }
    const message = withoutWebhookPath(refusal.message ?? `the API server answered ${status}`);
    if (status === 410) return new ExpiredError(message, refusal.metadata?.continue);
    return new ApiError(status, message, refusal.details?.causes);
  }

  async #send(request: ApiRequest, options: RequestOptions): Promise<IncomingMessage> {
    request.guard?.();
    const {
      method = 'GET',
      path,
      query = {},
      body,
      signal,
      silenceMilliseconds: timeout = SILENCE_MILLISECONDS,
    } = request;
    const url = new URL(this.#connection.server + path);
    for (const [key, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(key, value);
    const payload = Buffer.from(body === undefined ? '' : stringifyJson(body));
    const headers = {
      ...options.headers,
      accept: 'application/json',
      'content-type': 'application/json',
      'content-length': payload.length,
      'user-agent': 'usher',
      ...request.headers,
    };

    return new Promise((resolve, reject) => {
      let answered = false;
      const outgoing = httpsRequest(url, { ...options, method, headers, signal, timeout }, resolve);
      outgoing.on('error', (error: NodeJS.ErrnoException) => {
        // Repeat a GET if the API server closed an idle connection just as it was reused.
        if (method === 'GET' && outgoing.reusedSocket && error.code === 'ECONNRESET' && !answered) {
          resolve(this.#send(request, options));
        } else {
          const { proxy } = this.#connection;
          const route = proxy ? ` through the proxy ${proxy}` : '';
          reject(new LookupError(`no answer from the API server${route}: ${error.code ?? error.message}`));
        }
      });
      outgoing.on('timeout', () => outgoing.destroy(new Error('it stayed silent')));
      outgoing.on('response', () => {
        answered = true;
      });
      outgoing.end(payload);
    });
  }
}

/** The seconds to wait before another attempt, if a busy or starting server asks for one. */
function retryAfterOf({ statusCode = 0, headers }: IncomingMessage): number | undefined {
  const seconds = headers['retry-after'] ?? '';
  const isAsked = (statusCode === 429 || statusCode >= 500) && /^\d+$/.test(seconds);
  return isAsked ? Math.min(Number(seconds), LONGEST_RETRY_SECONDS) : undefined;
}

/** Cuts the path from the URL of a webhook that an error message quotes, since usher's own path holds the token. */
function withoutWebhookPath(message: string): string {
  return message.replace(/(failed to call webhook: Post "https:\/\/[^/"]+)[^"]*/, '$1');
}

export function applyRequest<T extends KubeObject>(resource: Resource<T>, object: T): ApiRequest {
  return {
    method: 'PATCH',
    path: pathOf(resource, object.metadata?.namespace, object.metadata?.name ?? ''),
    query: { fieldManager: USHER_FIELD_MANAGER, force: 'true' },
    headers: { 'content-type': 'application/apply-patch+yaml' },
    body: object,
  };
}

/** An error's message for the log, unless it is a parser's, which would quote an object. */
export function reasonOf(error: unknown): string {
  return error instanceof SyntaxError ? 'text that could not be parsed' : messageOf(error);
}

async function readJson<T>(response: IncomingMessage): Promise<T> {
  try {
    return parseJson(await text(response)) as T;
  } catch (error) {
    throw new LookupError(`unreadable answer from the API server: ${reasonOf(error)}`);
  }
}

/** The path of a collection or, with a name, of an object. Names come from users, so none may add a segment. */
export function pathOf(resource: Resource<KubeObject>, namespace?: string, name?: string): string {
  const { group, version, scope, subresource } = resource;
  const segments = [
    ...(group ? ['apis', group] : ['api']),
    version,
    ...(namespace !== undefined && scope !== 'Cluster' ? ['namespaces', namespace] : []),
    resource.resource,
  ];
  if (name !== undefined) {
    segments.push(name);
    if (subresource) segments.push(subresource);
  }
  const unusable = segments.find((segment) => /^\.{0,2}$|[/%]/.test(segment));
  if (unusable !== undefined) throw new LookupError(`${JSON.stringify(unusable)} cannot be a name in Kubernetes`);
  return `/${segments.map(encodeURIComponent).join('/')}`;
}
