import { matchesImage, OptionError, parseImagePattern, type ImageName, type Site } from '../../src/sdk.js';
import type { Options } from './options.js';
import type { Verifier } from './signatures/types.js';
import { loadVerifier } from './signatures/index.js';

/** One entry of the option `rules`. */
export interface ImageRule {
  index: number;
  /** What messages call it. */
  name: string;
  patterns: ImageName[];
  /** Absent if it only pins. */
  verifier: Verifier | undefined;
}

export async function loadRules({ rules, pin }: Options, site: Site): Promise<ImageRule[]> {
  const loaded: ImageRule[] = [];
  for (const [index, { images, ...signers }] of rules.entries()) {
    const patterns = images.map((text, position) => {
      const pattern = parseImagePattern(text);
      if (pattern) return pattern;
      const message = `${JSON.stringify(text)} matches no image; write a pattern such as registry.example.com/shop/*`;
      throw new OptionError(['rules', index, 'images', position], message);
    });
    const verifier = await loadVerifier(signers, ['rules', index], site);
    if (!verifier && !pin) {
      throw new OptionError(
        ['rules', index],
        'has no signer, and pin is false, so it does nothing; add keys or keyless',
      );
    }
    const name = `rules[${index}] (${images[0]}${images.length > 1 ? ', …' : ''})`;
    loaded.push({ index, name, patterns, verifier });
  }
  return loaded;
}

export function rulesCovering(image: ImageName, rules: ImageRule[]): ImageRule[] {
  return rules.filter(({ patterns }) => patterns.some((pattern) => matchesImage(pattern, image)));
}
