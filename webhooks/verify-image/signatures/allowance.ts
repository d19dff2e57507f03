// Downloads what is attached to an image, within limits. Whoever can push to a repository decides what is there.
import { createHash } from 'node:crypto';
import { FetchError, isRecord } from '../../../src/sdk.js';
import { inTurn } from './turns.js';
import type { Repository } from './types.js';

const MIB = 1024 * 1024;

/** What one format of one image may cost. Each format has its own, so that a flood in one cannot hide another. */
const MAX_REQUESTS = 128;
const MAX_BYTES = 16 * MIB;
const MAX_SIGNATURES = 500;
const MAX_REFERRERS = 2000;
const MAX_CPU_MILLISECONDS = 1000;

/** The size up to which registries must take a manifest. */
const MAX_MANIFEST_BYTES = 4 * MIB;
/** An attestation may hold a whole bill of materials. A signature with its certificate takes some 10 KiB. */
export const MAX_ATTESTATION_BYTES = 8 * MIB;
export const MAX_SIGNATURE_BYTES = MIB / 4;

/** The most braces, brackets and commas in JSON that nobody has vouched for. Dense JSON is slow and large to parse. */
const MAX_JSON_PARTS = 50_000;

const DIGEST = /^(sha256:[a-f0-9]{64}|sha512:[a-f0-9]{128})$/;

export type Json = Record<string, unknown>;

/** A limit ended the reading of a format. The message goes on from "it has". */
export class LimitError extends Error {}

/** What is left to spend on one format of one image. It also notes what had to be passed over. */
export class Allowance {
  /** Set once something was passed over for its size. It goes on from "it has". */
  oversized: string | undefined;
  sawMalformed = false;

  readonly #repository: Repository;
  #requests = 0;
  #bytes = 0;
  #signatures = 0;
  #cpuMilliseconds = 0;

  constructor(repository: Repository) {
    this.#repository = repository;
  }

  async taggedManifest(tag: string): Promise<Json | undefined> {
    return this.parse(await this.#download(MAX_MANIFEST_BYTES, (max) => this.#repository.manifest(tag, max)));
  }

  /** The entries that the Referrers API lists for a digest, from all its pages. `undefined` if there is no such API. */
  async referrers(digest: string): Promise<Json[] | undefined> {
    const pages: Json[][] = [];
    let next: string | undefined;
    do {
      const page = next;
      next = undefined;
      const bytes = await this.#download(MAX_MANIFEST_BYTES, async (max) => {
        const answer = await this.#repository.referrers(digest, max, page);
        next = answer?.next;
        return answer?.bytes;
      });
      if (bytes) pages.push(recordsIn((await this.parse(bytes))?.manifests));
    } while (next !== undefined && pages.flat().length <= MAX_REFERRERS);
    return pages.length > 0 ? pages.flat() : undefined;
  }

  /** As many referrers as may be read, the last attached first. */
  latestOf(referrers: Json[]): Json[] {
    if (referrers.length > MAX_REFERRERS) this.oversized ??= `more than ${MAX_REFERRERS} referrers`;
    return referrers.slice(-MAX_REFERRERS).reverse();
  }

  /** What a descriptor points to, if that is there, is small enough and has the descriptor's digest. */
  async content(kind: 'manifest' | 'blob', { digest, size }: Json, maxBytes: number): Promise<Buffer | undefined> {
    if (typeof digest !== 'string' || !DIGEST.test(digest)) return this.noteMalformed();
    if (typeof size === 'number' && size > maxBytes) return this.#noteOversized(maxBytes);
    const bytes = await this.#download(maxBytes, (max) => this.#repository[kind](digest, max));
    const [algorithm, hex] = digest.split(':');
    const actual = bytes && (await this.compute(() => createHash(algorithm!).update(bytes).digest('hex')));
    return actual === hex ? bytes : this.noteMalformed();
  }

  /** Parses a JSON object that nobody has vouched for. */
  async parse(bytes: Buffer | undefined): Promise<Json | undefined> {
    if (!bytes) return undefined;
    return this.compute(() => {
      if (!isTooDense(bytes, MAX_JSON_PARTS)) return parseObject(bytes) ?? this.noteMalformed();
      this.oversized ??= `an attachment of more than ${MAX_JSON_PARTS} JSON values`;
      return undefined;
    });
  }

  countSignature(): void {
    if (++this.#signatures > MAX_SIGNATURES) throw new LimitError(`more than ${MAX_SIGNATURES} signatures`);
  }

  /** Runs `work` in its turn and charges its CPU time. Time on the clock would deny good images on a busy machine. */
  async compute<T>(work: () => T): Promise<T> {
    if (this.#cpuMilliseconds > MAX_CPU_MILLISECONDS) {
      throw new LimitError(`attachments that take more than ${MAX_CPU_MILLISECONDS} ms to verify`);
    }
    return inTurn(this.#cpuMilliseconds, () => {
      const before = process.cpuUsage();
      const result = work();
      const { user, system } = process.cpuUsage(before);
      this.#cpuMilliseconds += (user + system) / 1000;
      return result;
    });
  }

  noteMalformed(): undefined {
    this.sawMalformed = true;
    return undefined;
  }

  #noteOversized(maxBytes: number): undefined {
    this.oversized ??= `an attachment of more than ${maxBytes / 1024} KiB`;
    return undefined;
  }

  async #download(maxBytes: number, read: (max: number) => Promise<Buffer | undefined>): Promise<Buffer | undefined> {
    if (++this.#requests > MAX_REQUESTS)
      throw new LimitError(`attachments that take more than ${MAX_REQUESTS} requests`);
    const left = MAX_BYTES - this.#bytes;
    try {
      const bytes = await read(Math.min(maxBytes, left));
      this.#bytes += bytes?.length ?? 0;
      return bytes;
    } catch (error) {
      // Too much is the image's fault, so it is a denial and no failure.
      if (!(error instanceof FetchError && error.reason === 'too-large')) throw error;
      if (left <= maxBytes) throw new LimitError(`more than ${MAX_BYTES / MIB} MiB of attachments`);
      this.#bytes += maxBytes;
      return this.#noteOversized(maxBytes);
    }
  }
}

export function isTooDense(bytes: Buffer, maxParts: number): boolean {
  let parts = 0;
  for (const mark of Buffer.from('{[,')) {
    for (let at = bytes.indexOf(mark); at >= 0; at = bytes.indexOf(mark, at + 1)) {
      if (++parts > maxParts) return true;
    }
  }
  return false;
}

export function parseObject(bytes: Buffer): Json | undefined {
  try {
    const value: unknown = JSON.parse(bytes.toString());
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** The objects in what should be a list of them. */
export function recordsIn(value: unknown): Json[] {
  return Array.isArray(value) ? value.filter(isRecord) : [];
}

/** The text at a path in JSON of any shape. */
export function textAt(value: unknown, ...path: string[]): string | undefined {
  let found = value;
  for (const key of path) found = isRecord(found) ? found[key] : undefined;
  return typeof found === 'string' ? found : undefined;
}
