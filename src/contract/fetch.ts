/** Where the administrator lets handlers connect: `outbound` in `usher.yaml`. */
export interface OutboundPolicy {
  /** Host names, `*.suffix` patterns, addresses and CIDRs that may be reached although they are internal. */
  allowedHosts?: string[];
  /** Refuse public hosts too, unless they are listed. */
  onlyAllowedHosts?: boolean;
  /** Permit `http://` beside `https://`. */
  allowHttp?: boolean;
}

export interface FetchOptions {
  /** Makes the request a POST of this value. A POST follows no redirect. */
  json?: unknown;
  /** One deadline for resolving the name, following redirects and reading the body. Default 10. */
  timeoutSeconds?: number;
  /** PEM certificates to trust in place of the default roots. */
  ca?: string;
  /** Do not verify the server's certificate. */
  insecure?: boolean;
}

export interface RequestOptions extends Omit<FetchOptions, 'json'> {
  /** Default GET. */
  method?: string;
  /** After a redirect to another origin, only `accept` and `range` are sent. */
  headers?: Record<string, string>;
  /** It is never sent on to another origin: such a redirect is the answer. */
  body?: string | Uint8Array;
  /** The most that a 2xx answer may hold, after decompression. Any other answer is cut there. Default 1 MiB. */
  maxBytes?: number;
  /** Ends the request early. */
  signal?: AbortSignal;
  /** The URL whose answer named this one. As for a redirect, only one of a handler's own hosts may lead to another. */
  namedBy?: string;
}

export interface FetchResponse {
  status: number;
  /** By lower-case name. The values of a repeated header are joined with commas. */
  headers: Record<string, string>;
  bytes: Buffer;
  /** Where the answer came from, after redirects. */
  url: string;
}

/** Gives the answer, whatever its status, or throws a `FetchError`. */
export type FetchRequest = (url: string, options?: RequestOptions) => Promise<FetchResponse>;

/** HTTP through the outbound guard. Safe to call with a user's URL. */
export interface Fetch {
  /** Gives the text of a 200 answer, of 1 MiB at most, or throws a `FetchError`. */
  (url: string, options?: FetchOptions): Promise<string>;
  request: FetchRequest;
  /** As `request`, for work that several reviews share: it goes on when this review ends, until its own timeout. */
  requestDetached: FetchRequest;
  /** Set where usher works offline. Each call then throws, and sends nothing. */
  readonly offline?: boolean;
}

/** Gives a handler's `fetch`, with the hosts that it has opened to itself. `signal` ends the requests under way. */
export type FetchSource = (signal: AbortSignal, handler: string | undefined) => Fetch;

/** A request that was refused or failed. Its message holds no body, query string or password, so users may see it. */
export class FetchError extends Error {
  /** `refused`: the guard forbids the URL. `too-large`: the answer is past the cap. `failed`: anything else. */
  readonly reason: 'refused' | 'too-large' | 'failed';

  constructor(message?: string, options?: ErrorOptions & { reason?: FetchError['reason'] }) {
    super(message, options);
    this.reason = options?.reason ?? 'failed';
  }
}

/** A `fetch` that fails in each of its forms, for where usher works offline. */
export function failingFetch(errorOf: () => Error): Fetch {
  const fail = (): Promise<never> => Promise.reject(errorOf());
  return Object.assign(() => fail(), { request: fail, requestDetached: fail, offline: true });
}
