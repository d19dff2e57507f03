// Sends the requests of one job to one repository, and logs in when the registry asks for that.
import { FetchError, isRecord, type FetchRequest, type FetchResponse, type ImageName } from '../../../src/sdk.js';
import type { ExpiringMap } from '../expiring-map.js';
import { challengeIn, type Challenge } from './headers.js';
import { StatusError } from './outages.js';
import { loginsFor, type Keyring } from './pull-secrets.js';

/** How long one request may take. It is past a review's usual deadline, so that a slow registry is still heard. */
const REQUEST_SECONDS = 20;
/** How long a login is used again. A token lasts at least 60 s unless it says otherwise, and a refused one is renewed. */
const AUTHORIZATION_SECONDS = 50;
const MAX_TOKEN_BYTES = 64 * 1024;

export interface SessionOptions {
  /** The scheme and host at which the image's registry answers. */
  origin: string;
  request: FetchRequest;
  signal: AbortSignal;
  /** Called only if the registry asks for a login. */
  keyring: () => Promise<Keyring>;
  /** The `Authorization` headers that worked lately, by repository. All sessions share them. */
  authorizations: ExpiringMap<string>;
}

export interface Ask {
  method?: 'HEAD';
  accept?: string;
  maxBytes?: number;
}

export class Session {
  readonly #image: ImageName;
  readonly #options: SessionOptions;
  /** The token for each login, so that requests made side by side ask for it once. */
  readonly #tokens = new Map<string | undefined, Promise<string | undefined>>();

  constructor(image: ImageName, options: SessionOptions) {
    this.#image = image;
    this.#options = options;
  }

  /** The URL of something in the repository, such as `manifests/latest`. */
  urlOf(path: string): string {
    return `${this.#options.origin}/v2/${this.#image.path}/${path}`;
  }

  isAtRegistry(url: string): boolean {
    return new URL(url).origin === new URL(this.#options.origin).origin;
  }

  /** Gives the answer to a URL of the registry. Throws if no login is accepted. */
  async send(url: string, ask: Ask): Promise<FetchResponse> {
    const { authorizations, keyring } = this.#options;
    const repository = `${this.#image.host}/${this.#image.path}`;
    const first = await this.#request(url, ask, authorizations.get(repository));
    if (!this.#isRefusal(first)) return first;

    authorizations.delete(repository);
    const challenge = challengeIn(first.headers['www-authenticate']);
    const known = await keyring();
    const logins = loginsFor(known, this.#image);
    // The last try is without a login, which is how a public image is read.
    for (const login of challenge ? [...logins, undefined] : []) {
      const authorization = challenge?.scheme === 'bearer' ? await this.#tokenFor(challenge, login) : login;
      if (!authorization) continue;
      const response = await this.#request(url, ask, authorization);
      if (this.#isRefusal(response)) continue;
      authorizations.set(repository, authorization, AUTHORIZATION_SECONDS, authorization.length + repository.length);
      return response;
    }
    const advice =
      logins.length > 0
        ? 'check its name and the login in pullSecrets'
        : 'check its name, or add a login to pullSecrets';
    throw new Error(
      [`the registry refuses access to the repository (HTTP ${first.status})`, ...known.problems, advice].join('; '),
    );
  }

  /** Only the registry itself may ask for a login. A host that it redirects to must not choose where one is sent. */
  #isRefusal({ status, url }: FetchResponse): boolean {
    return isRefusing(status) && this.isAtRegistry(url);
  }

  #request(url: string, { method, accept, maxBytes }: Ask, authorization: string | undefined): Promise<FetchResponse> {
    const { request, signal, origin } = this.#options;
    const headers = { ...(accept && { accept }), ...(authorization && { authorization }) };
    return request(url, { method, headers, maxBytes, signal, timeoutSeconds: REQUEST_SECONDS, namedBy: origin });
  }

  #tokenFor(challenge: Challenge & { scheme: 'bearer' }, login: string | undefined): Promise<string | undefined> {
    const token = this.#tokens.get(login) ?? this.#fetchToken(challenge, login);
    this.#tokens.set(login, token);
    return token;
  }

  /** Gives the `Authorization` header with a token, or `undefined` if the token service refuses the login. */
  async #fetchToken({ realm, service }: Challenge & { scheme: 'bearer' }, login?: string): Promise<string | undefined> {
    if (!URL.canParse(realm)) throw new Error("the registry's token service has no valid URL");
    const url = new URL(realm);
    if (url.protocol !== 'https:' && this.#options.origin.startsWith('https:')) {
      throw new Error("the registry's token service does not use HTTPS");
    }
    if (service) url.searchParams.set('service', service);
    // The scope in the challenge is not used, so that a registry cannot ask for more than this one pull.
    url.searchParams.set('scope', `repository:${this.#image.path}:pull`);

    const { status, bytes } = await this.#request(url.href, { maxBytes: MAX_TOKEN_BYTES }, login).catch((error) => {
      // An oversized token is a failure, and must not pass for an oversized signature.
      throw error instanceof FetchError && error.reason === 'too-large' ? new Error(error.message) : error;
    });
    if (isRefusing(status)) return undefined;
    if (status !== 200) throw new StatusError(status, `the registry's token service answers HTTP ${status}`);
    const token = tokenIn(bytes);
    if (!token) throw new Error("the registry's token service gave no token");
    return `Bearer ${token}`;
  }
}

const isRefusing = (status: number): boolean => status === 401 || status === 403;

function tokenIn(bytes: Buffer): string | undefined {
  try {
    const answer: unknown = JSON.parse(bytes.toString());
    const token = isRecord(answer) && (answer.token || answer.access_token);
    return typeof token === 'string' ? token : undefined;
  } catch {
    // The error would quote the token.
    return undefined;
  }
}
