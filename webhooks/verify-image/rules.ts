import {
  matchesImage,
  mayMatchImage,
  OptionError,
  parseImage,
  parseImagePattern,
  type ImageName,
  type Site,
} from '../../src/sdk.js';
import { ExpiringMap } from './expiring-map.js';
import type { Options } from './options.js';
import type { PinnedImage, Verifier } from './signatures/types.js';
import { loadVerifier } from './signatures/index.js';

// The limits of the cache from an image's name to its rules. Parsing a name costs more than finding a cached verdict.
const MAX_NAMES = 4000;
const NAME_SECONDS = 3600;

/** One entry of the option `rules`. */
export interface ImageRule {
  index: number;
  /** What messages call it. */
  name: string;
  patterns: ImageName[];
  /** Absent if it only wants a digest. */
  verifier: Verifier | undefined;
}

export async function loadRules({ rules }: Options, site: Site): Promise<ImageRule[]> {
  const loaded: ImageRule[] = [];
  for (const [index, { images, ...signers }] of rules.entries()) {
    const patterns = images.map((text, position) => {
      const pattern = parseImagePattern(text);
      if (pattern) return pattern;
      const message = `${JSON.stringify(text)} matches no image; write a pattern such as registry.example.com/shop/*`;
      throw new OptionError(['rules', index, 'images', position], message);
    });
    const verifier = await loadVerifier(signers, ['rules', index], site);
    const name = `rules[${index}] (${images[0]}${images.length > 1 ? ', …' : ''})`;
    loaded.push({ index, name, patterns, verifier });
  }
  return loaded;
}

/** A digest and the rules that it must meet. */
export interface Verification {
  image: PinnedImage;
  rules: ImageRule[];
  /** What its outcome is cached and shared by. */
  key: string;
}

export function verificationOf({ host, path }: ImageName, digest: string, rules: ImageRule[]): Verification {
  const key = `${host}/${path}@${digest} ${rules.map(({ index }) => index).join()}`;
  return { image: { host, path, digest }, rules, key };
}

/** A valid name with the rules that cover it, which may be none. */
export interface Coverage {
  image: ImageName;
  rules: ImageRule[];
  /** Absent if the name has no digest. */
  verification: Verification | undefined;
}

/** Finds the rules for the names of images. */
export class RuleBook {
  readonly #rules: ImageRule[];
  readonly #names = new ExpiringMap<Coverage>(MAX_NAMES);

  constructor(rules: ImageRule[]) {
    this.#rules = rules;
  }

  /** `undefined` if the name is not valid. */
  coverageOf(text: string): Coverage | undefined {
    const known = this.#names.get(text);
    if (known) return known;
    const image = parseImage(text);
    if (!image) return undefined;
    const rules = this.#rules.filter(({ patterns }) => patterns.some((pattern) => matchesImage(pattern, image)));
    const verification = image.digest === undefined ? undefined : verificationOf(image, image.digest, rules);
    const coverage = { image, rules, verification };
    this.#names.set(text, coverage, NAME_SECONDS);
    return coverage;
  }

  /** Whether a rule could be meant to cover a name that is not valid. A runtime may read what usher cannot. */
  mayCover(text: string): boolean {
    return this.#rules.some(({ patterns }) => patterns.some((pattern) => mayMatchImage(pattern, text)));
  }
}
