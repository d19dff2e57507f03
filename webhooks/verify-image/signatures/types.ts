// What the checking of signatures needs from a registry, and what it gives back.

/**
 * Read access to one repository. A method gives `undefined` for a 404, and lets a `FetchError` with the reason
 * `too-large` through. Whatever else it throws is an outage. Its caller checks the hashes of what it gives.
 */
export interface Repository {
  /** A manifest or an index, by tag or digest. */
  manifest(reference: string, maxBytes: number): Promise<Buffer | undefined>;
  blob(digest: string, maxBytes: number): Promise<Buffer | undefined>;
  /** One page from the Referrers API; `undefined` if the registry has none. `page` is the `next` of the page before. */
  referrers(digest: string, maxBytes: number, page?: string): Promise<{ bytes: Buffer; next?: string } | undefined>;
}

/** The image that is verified, with its host and path as `parseImage` gives them. */
export interface PinnedImage {
  host: string;
  path: string;
  digest: string;
}

/** Why an image does not meet a rule. */
export interface Shortfall {
  cause: 'unsigned' | 'other-signer' | 'other-image' | 'invalid' | 'over-limit' | 'no-attestation' | 'condition';
  /** Goes on from the image's name, as in `is not signed`. */
  message: string;
}

/** An in-toto Statement whose signature, signer and subject have been verified. */
export type Statement = Record<string, unknown>;

/** What was found out about one image for one rule. Cache this, and not what `judge` makes of it. */
export interface Evidence {
  /** Set if the image did not meet the rule. Keep such evidence only briefly. */
  shortfall?: Shortfall;
  /** For each thing that the rule demands, the statements that its conditions will read again. */
  statements: Statement[][];
  /** The length of those statements as JSON, for a cache to count. */
  bytes: number;
}

/** The signers and attestations of one rule. */
export interface Verifier {
  /** Reads and verifies what is attached to the image. Rejects with the repository's error if an outage hid something. */
  examine(repository: Repository, image: PinnedImage): Promise<Evidence>;
  /** The verdict for now: `undefined` if the image meets the rule. It makes no request, so call it for each review. */
  judge(evidence: Evidence, image: PinnedImage): Shortfall | undefined;
}
