import { lookup } from 'node:dns';
import { request as requestHttp, type IncomingMessage } from 'node:http';
import { request as requestHttps, type RequestOptions as NodeOptions } from 'node:https';
import { isIP, type LookupFunction } from 'node:net';
import { pipeline, type Readable } from 'node:stream';
import { createSecureContext, type ConnectionOptions, type SecureContext } from 'node:tls';
import { createGunzip } from 'node:zlib';
import {
  FetchError,
  type FetchOptions,
  type FetchRequest,
  type FetchResponse,
  type FetchSource,
  type OutboundPolicy,
  type RequestOptions,
} from '../contract/fetch.js';
import type { Behaviour } from '../contract/handler.js';
import { stringifyJson } from '../base/json-text.js';
import { decodeText } from '../base/files.js';
import { AddressGuard, entriesForPort } from './addresses.js';

const MIB = 1024 * 1024;
/** The largest answer that is read by default. It is about the most that Kubernetes stores in one object. */
const MAX_BODY_BYTES = MIB;
const MAX_REDIRECTS = 3;
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];
const BODILESS_STATUSES = [204, 304];

/** The only headers that follow a redirect to another origin. Any other may hold a credential. */
const HARMLESS_HEADERS = ['accept', 'range'];
/** Headers that say where a message goes or how it is framed. The client alone sets them. */
const RESERVED_HEADERS = ['host', 'connection', 'upgrade', 'content-length', 'transfer-encoding', 'accept-encoding'];

const CAUSES: Record<string, string> = {
  ENOTFOUND: 'the host name is not known',
  EAI_AGAIN: 'the host name could not be resolved',
  ECONNREFUSED: 'the connection was refused',
  ECONNRESET: 'the connection was cut',
  EPROTO: 'the server does not speak TLS',
  ERR_TLS_CERT_ALTNAME_INVALID: "the server's certificate is for another host",
  ERR_ENCODING_INVALID_ENCODED_DATA: 'the answer is not UTF-8 text',
};

type OwnHosts = Pick<Behaviour, 'allowedHosts' | 'plainHttpHosts'>;

/** Where one handler may connect. */
interface Reach {
  policy: OutboundPolicy;
  own: OwnHosts;
}

/** One request of a chain of redirects. */
interface Hop {
  url: URL;
  method: string;
  headers: Record<string, string>;
  body: string | Uint8Array | undefined;
}

interface Exchange<T> extends RequestOptions {
  /** What ends it, besides its own timeout and signal. */
  outer?: AbortSignal;
  followsRedirects: boolean;
  read: (response: IncomingMessage, hop: Hop) => Promise<T>;
}

/** The one way out of usher to anything but the API server. It adds no credentials and uses no proxy. */
export function createFetchSource(
  policy: OutboundPolicy,
  handlers: { handler: { name: string }; behaviour: OwnHosts }[] = [],
): FetchSource {
  const ownHosts = new Map(handlers.map(({ handler, behaviour }) => [handler.name, behaviour]));

  return (outer, handler = '') => {
    const reach = { policy, own: ownHosts.get(handler) ?? {} };
    const fetchText = (url: string, options?: FetchOptions): Promise<string> => textOf(url, reach, outer, options);
    const request: FetchRequest = (url, options) => responseOf(url, reach, outer, options);
    const requestDetached: FetchRequest = (url, options) => responseOf(url, reach, undefined, options);
    return Object.assign(fetchText, { request, requestDetached });
  };
}

async function textOf(url: string, reach: Reach, outer: AbortSignal, options?: FetchOptions): Promise<string> {
  const { json, timeoutSeconds, ca, insecure } = options ?? {};
  const isPost = json !== undefined;
  return exchange(url, reach, {
    ...(isPost && { method: 'POST', headers: { 'content-type': 'application/json' }, body: stringifyJson(json) }),
    timeoutSeconds,
    ca,
    insecure,
    outer,
    followsRedirects: !isPost,
    async read(response) {
      if (response.statusCode !== 200) throw new FetchError(`the answer is HTTP ${response.statusCode}, not 200`);
      return decodeText(await readBody(response, MAX_BODY_BYTES));
    },
  });
}

function responseOf(url: string, reach: Reach, outer?: AbortSignal, options?: RequestOptions): Promise<FetchResponse> {
  return exchange(url, reach, {
    ...options,
    outer,
    followsRedirects: true,
    async read(response, hop) {
      const status = response.statusCode!;
      const headers = Object.entries(response.headersDistinct).map(
        ([name, all = []]) => [name, all.join(', ')] as const,
      );
      const hasBody = hop.method !== 'HEAD' && !BODILESS_STATUSES.includes(status);
      const bytes = hasBody ? await readBody(response, options?.maxBytes ?? MAX_BODY_BYTES) : Buffer.alloc(0);
      return { status, headers: Object.fromEntries(headers), bytes, url: hop.url.href };
    },
  });
}

/** Sends a request, follows its redirects and reads the answer, all within one timeout. */
async function exchange<T>(text: string, reach: Reach, given: Exchange<T>): Promise<T> {
  if (!URL.canParse(text)) throw refusal('the URL is not valid; write it as https://host/path');
  const url = new URL(text);
  const { timeoutSeconds = 10, method = 'GET', body } = given;
  const timeout = new AbortController();
  const timer = setTimeout(() => timeout.abort(), timeoutSeconds * 1000);
  const signal = AbortSignal.any([timeout.signal, given.outer, given.signal].filter((one) => one !== undefined));
  const headers = pickHeaders(given.headers ?? {}, (name) => !RESERVED_HEADERS.includes(name));
  try {
    return await follow({ url, method: method.toUpperCase(), headers, body }, reach, {
      ...given,
      namedBy: given.namedBy ?? text,
      signal,
    });
  } catch (error) {
    const late = timeout.signal.aborted ? `no complete answer within ${timeoutSeconds} s` : undefined;
    const cause = late ?? (signal.aborted ? 'the request was cancelled' : causeOf(error));
    const reason = error instanceof FetchError ? error.reason : 'failed';
    throw new FetchError(`cannot fetch ${url.protocol}//${url.host}${url.host && url.pathname}: ${cause}`, { reason });
  } finally {
    clearTimeout(timer);
  }
}

async function follow<T>(hop: Hop, reach: Reach, given: Exchange<T>, redirects: number = 0): Promise<T> {
  const response = await send(hop, reach, given);
  let next: Hop | undefined;
  try {
    next = given.followsRedirects ? hopAfter(hop, response) : undefined;
    if (!next) return await given.read(response, hop);
  } finally {
    response.destroy();
  }
  if (redirects === MAX_REDIRECTS) throw new FetchError(`it redirects more than ${MAX_REDIRECTS} times`);
  return follow(next, reach, given, redirects + 1);
}

/** The request that a redirect asks for. There is none if the answer is no redirect, or would send a body elsewhere. */
function hopAfter(hop: Hop, { statusCode = 0, headers: { location } }: IncomingMessage): Hop | undefined {
  if (!REDIRECT_STATUSES.includes(statusCode)) return undefined;
  if (!location || !URL.canParse(location, hop.url.href)) throw new FetchError('it redirects to no valid URL');
  const url = new URL(location, hop.url);
  if (hop.url.protocol === 'https:' && url.protocol !== 'https:') throw refusal('it redirects away from https');

  // The method changes as it does in a browser.
  const becomesGet = statusCode === 303 ? hop.method !== 'HEAD' : statusCode < 303 && hop.method === 'POST';
  const next = becomesGet ? { ...hop, url, method: 'GET', body: undefined } : { ...hop, url };
  if (url.origin === hop.url.origin) return next;
  if (next.body !== undefined) return undefined;
  return { ...next, headers: pickHeaders(hop.headers, (name) => HARMLESS_HEADERS.includes(name)) };
}

/** The headers that pass the test, by lower-case name. */
function pickHeaders(headers: Record<string, string>, isKept: (name: string) => boolean): Record<string, string> {
  const entries = Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value] as const);
  return Object.fromEntries(entries.filter(([name]) => isKept(name)));
}

function send(hop: Hop, reach: Reach, { ca, insecure, signal, namedBy }: RequestOptions): Promise<IncomingMessage> {
  const { url, method, headers, body } = hop;
  const guard = guardFor(url, reachFrom(new URL(namedBy ?? url), url, reach));
  const length = body === undefined ? {} : { 'content-length': Buffer.byteLength(body) };
  const options: NodeOptions & ConnectionOptions = {
    method,
    headers: { 'user-agent': 'usher', 'accept-encoding': 'gzip', ...headers, ...length },
    // Use a new connection: the address of a pooled one was judged for another request.
    agent: false,
    lookup: guardedLookup(guard),
    secureContext: ca ? contextTrusting(ca) : undefined,
    rejectUnauthorized: !insecure,
    signal,
  };
  return new Promise((resolve, reject) => {
    (url.protocol === 'https:' ? requestHttps : requestHttp)(url, options, resolve)
      .on('error', reject)
      // A server that switches protocols gets the connection closed with neither an answer nor an error.
      .on('close', () => reject(new FetchError('the connection ended without an answer')))
      .end(body);
  });
}

let lastTrust: { ca: string; context: SecureContext } | undefined;

/**
 * A TLS context for `ca`. The last one is kept, since parsing a large bundle stalls reviews for tens of milliseconds.
 */
function contextTrusting(ca: string): SecureContext {
  // An intermediate is trusted without its root, as it is by kubectl and curl.
  if (lastTrust?.ca !== ca) lastTrust = { ca, context: createSecureContext({ ca, allowPartialTrustChain: true }) };
  return lastTrust.context;
}

function refusal(why: string | undefined): FetchError {
  return new FetchError(why, { reason: 'refused' });
}

/**
 * Where a request may connect if `source` led to it. A stranger's server must not steer a handler to the hosts that
 * are open to that handler alone.
 */
function reachFrom(source: URL, url: URL, reach: Reach): Reach {
  if (source.origin === url.origin) return reach;
  const { allowedHosts = [], plainHttpHosts = [] } = reach.own;
  const listed = entriesForPort([...allowedHosts, ...plainHttpHosts], portOf(source));
  return new AddressGuard({ allowedHosts: listed }).lists(hostOf(source)) ? reach : { ...reach, own: {} };
}

const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, '');

const portOf = (url: URL): number => Number(url.port || (url.protocol === 'https:' ? 443 : 80));

/** The guard that judges the addresses of this URL's host. Throws if the URL is refused whatever those are. */
function guardFor(url: URL, { policy, own }: Reach): AddressGuard {
  if (url.protocol !== 'https:' && url.protocol !== 'http:') throw refusal('the scheme is not supported; use https');
  const host = hostOf(url);
  const port = portOf(url);
  const plainHosts = entriesForPort(own.plainHttpHosts ?? [], port);
  if (url.protocol === 'http:' && !policy.allowHttp && !new AddressGuard({ allowedHosts: plainHosts }).lists(host)) {
    throw refusal('http is not allowed; use https, or ask an administrator to set outbound.allowHttp in usher.yaml');
  }
  if (url.username || url.password) throw refusal('credentials are never sent; remove them from the URL');

  const allowedHosts = [...(policy.allowedHosts ?? []), ...entriesForPort(own.allowedHosts ?? [], port), ...plainHosts];
  const guard = new AddressGuard({ ...policy, allowedHosts });
  // Judge an IP address here, since no lookup is made for it. URL has already rewritten spellings such as 0x7f.1.
  const why = isIP(host) ? guard.whyAddressIsRefused(host, host) : guard.whyHostIsRefused(host);
  if (why) throw refusal(why);
  return guard;
}

/**
 * A DNS lookup that drops refused addresses. The socket connects to the very addresses that were judged, so a second
 * DNS answer cannot differ from the first.
 */
function guardedLookup(guard: AddressGuard): LookupFunction {
  return (host, options, done) => {
    lookup(host, { ...options, all: true }, (error, found) => {
      if (error) return done(error, []);
      const refusals = found.map(({ address }) => guard.whyAddressIsRefused(host, address));
      const permitted = found.filter((_, index) => !refusals[index]);
      if (!permitted[0]) done(refusal(refusals[0]), []);
      else if (options.all) done(null, permitted);
      else done(null, permitted[0].address, permitted[0].family);
    });
  };
}

/** Reads up to `maxBytes`. A longer body is an error, unless the status already is one: that says more. */
async function readBody(response: IncomingMessage, maxBytes: number): Promise<Buffer> {
  const encoding = response.headers['content-encoding']?.toLowerCase() ?? 'identity';
  if (encoding !== 'identity' && encoding !== 'gzip') throw new FetchError('the answer is compressed, but not by gzip');
  // An error in the pipeline also ends the loop below, which reports it.
  const body: Readable = encoding === 'gzip' ? pipeline(response, createGunzip(), () => {}) : response;
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of body as AsyncIterable<Buffer>) {
    size += chunk.length;
    chunks.push(chunk);
    if (size <= maxBytes) continue;
    if (response.statusCode! >= 300) return Buffer.concat(chunks, maxBytes);
    const limit = maxBytes % MIB === 0 ? `${maxBytes / MIB} MiB` : `${maxBytes} bytes`;
    throw new FetchError(`the answer is larger than ${limit}`, { reason: 'too-large' });
  }
  return Buffer.concat(chunks);
}

/**
 * Why a request failed, from the error's code alone: the message of a network error may quote addresses or what the
 * server sent.
 */
function causeOf(error: unknown): string {
  if (error instanceof FetchError) return error.message;
  const { code = 'no error code' } = error as NodeJS.ErrnoException;
  const isAboutTrust = /CERT|UNABLE_TO_VERIFY/.test(code);
  return CAUSES[code] ?? `${isAboutTrust ? "the server's certificate is not trusted" : 'the request failed'} (${code})`;
}
