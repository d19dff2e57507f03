// Reads one repository by the OCI distribution specification.
import { createHash } from 'node:crypto';
import { FetchError, type FetchResponse } from '../../../src/sdk.js';
import { ExpiringMap } from '../expiring-map.js';
import { JOB_SECONDS } from '../job-queue.js';
import type { Repository } from '../signatures/types.js';
import { nextPageIn } from './headers.js';
import { StatusError } from './outages.js';
import type { Ask, Session } from './session.js';

const INDEX_TYPE = 'application/vnd.oci.image.index.v1+json';

/** What a container runtime accepts. With fewer, a registry gives another manifest, or none. */
const MANIFEST_TYPES = [
  INDEX_TYPE,
  'application/vnd.oci.image.manifest.v1+json',
  'application/vnd.docker.distribution.manifest.list.v2+json',
  'application/vnd.docker.distribution.manifest.v2+json',
].join(', ');

/** The size up to which the specification asks registries to take a manifest. */
const MAX_MANIFEST_BYTES = 4 * 1024 * 1024;

/** How registries that lack the Referrers API answer a call of it. */
const NO_REFERRERS_API = [400, 404, 405, 406];

/** What a job may read without waiting for a large place. It remembers as much of its answers. */
const SMALL_JOB_BYTES = 1024 * 1024;
/** What a remembered answer is taken to hold beside its body. */
const HEADER_BYTES = 4096;

export const SHA256_DIGEST = /^sha256:[0-9a-f]{64}$/;

/** It serves one job, and remembers its answers, so that all the rules for an image cost one reading. */
export class RegistryRepository implements Repository {
  readonly #session: Session;
  readonly #takeLargePlace: () => Promise<void>;
  readonly #answers = new ExpiringMap<FetchResponse>(SMALL_JOB_BYTES);
  /** How much more the job may read before it needs a large place. */
  #allowedBytes = SMALL_JOB_BYTES;

  constructor(session: Session, takeLargePlace: () => Promise<void>) {
    this.#session = session;
    this.#takeLargePlace = takeLargePlace;
  }

  /** The digest of whatever a tag names, which may be an index. `undefined` if there is no such tag. */
  async resolve(tag: string): Promise<string | undefined> {
    // Docker Hub does not count a HEAD against its limit on pulls.
    const url = this.#session.urlOf(`manifests/${tag}`);
    const head = await this.#session.send(url, { method: 'HEAD', accept: MANIFEST_TYPES });
    if (head.status !== 405 && !bodyOf(head)) return undefined;
    const digest = head.headers['docker-content-digest'] ?? '';
    if (head.status === 200 && SHA256_DIGEST.test(digest)) return digest;

    const bytes = await this.manifest(tag, MAX_MANIFEST_BYTES);
    if (bytes && !bytes.includes('"schemaVersion"')) throw new Error('the registry gives no manifest for the tag');
    return bytes && `sha256:${createHash('sha256').update(bytes).digest('hex')}`;
  }

  async manifest(reference: string, maxBytes: number): Promise<Buffer | undefined> {
    const url = this.#session.urlOf(`manifests/${reference}`);
    return bodyOf(await this.#get(url, { accept: MANIFEST_TYPES, maxBytes }));
  }

  async blob(digest: string, maxBytes: number): Promise<Buffer | undefined> {
    return bodyOf(await this.#get(this.#session.urlOf(`blobs/${digest}`), { maxBytes }));
  }

  async referrers(digest: string, maxBytes: number, page?: string): ReturnType<Repository['referrers']> {
    const url = page ?? this.#session.urlOf(`referrers/${digest}`);
    const response = await this.#get(url, { accept: INDEX_TYPE, maxBytes });
    // Some servers answer any path that they do not know with a web page.
    const isWebPage = response.status === 200 && response.headers['content-type']?.startsWith('text/html');
    if (!page && (NO_REFERRERS_API.includes(response.status) || isWebPage)) return undefined;
    if (response.status !== 200) throw errorOf(response);

    const link = nextPageIn(response.headers.link);
    if (link === undefined) return { bytes: response.bytes };
    const next = URL.canParse(link, url) ? new URL(link, url).href : undefined;
    // The request for that page carries the login.
    if (!next || !this.#session.isAtRegistry(next))
      throw new Error('the next page of referrers is not at the registry');
    return { bytes: response.bytes, next };
  }

  async #get(url: string, ask: Ask & { maxBytes: number }): Promise<FetchResponse> {
    const key = `${url} ${ask.maxBytes}`;
    const answer = this.#answers.get(key) ?? (await this.#download(url, ask));
    this.#answers.set(key, answer, JOB_SECONDS, answer.bytes.length + HEADER_BYTES);
    return answer;
  }

  async #download(url: string, ask: Ask & { maxBytes: number }): Promise<FetchResponse> {
    const maxBytes = Math.min(ask.maxBytes, this.#allowedBytes);
    try {
      const answer = await this.#session.send(url, { ...ask, maxBytes });
      this.#allowedBytes -= answer.bytes.length;
      return answer;
    } catch (error) {
      const isTooLarge = error instanceof FetchError && error.reason === 'too-large';
      if (!isTooLarge || this.#allowedBytes === Infinity) throw error;
      await this.#takeLargePlace();
      this.#allowedBytes = Infinity;
      return this.#download(url, ask);
    }
  }
}

/** The bytes of a 200 answer, or `undefined` for a 404. Any other status is an error. */
function bodyOf(response: FetchResponse): Buffer | undefined {
  if (response.status === 404) return undefined;
  if (response.status !== 200) throw errorOf(response);
  return response.bytes;
}

/** The body is left out of the message, since a registry may echo a request's headers. */
function errorOf({ status }: FetchResponse): Error {
  return new StatusError(
    status,
    `the registry answers HTTP ${status}${status === 429 ? ', too many requests' : ''}; try again later`,
  );
}
