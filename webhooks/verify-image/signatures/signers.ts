// Those who may have signed: the keys and keyless identities of a rule or of one attestation.
import { resolve } from 'node:path';
import { InputError, OptionError, readText } from '../../../src/sdk.js';
import { signedBytesOf, type Signed } from './formats.js';
import type { KeylessCheck } from './keyless.js';
import { loadKeys, type KeyCheck } from './keys.js';
import type { OptionPath, SignerOptions } from './options.js';
import type { Shortfall } from './types.js';

/** Why a signature does not count, going on from "its signature". `undefined` if one of the signers made it. */
export type SignerCheck = (signed: Signed) => Shortfall | undefined;

const OTHER_SIGNER: Shortfall = { cause: 'other-signer', message: 'is by another signer' };

/** `undefined` if the options name no signer. */
export async function loadSigners(
  options: SignerOptions,
  at: OptionPath,
  directory: string,
): Promise<SignerCheck | undefined> {
  if (!options.keys && !options.keyless) return undefined;
  const keys: KeyCheck[] = [];
  for (const [index, file] of (options.keys ?? []).entries()) {
    const place = [...at, 'keys', index];
    if (file.includes('-----BEGIN')) throw new OptionError(place, 'is a key; save it in a file, and give its path');
    const text = await read(resolve(directory, file), 'the key', place);
    keys.push(...(await loadKeys(text, file, place)));
  }

  let checkKeyless: KeylessCheck | undefined;
  if (options.keyless) {
    const file = resolve(directory, options.keyless.trustedRoot);
    const root = await read(file, 'the trusted root', [...at, 'keyless', 'trustedRoot']);
    const { loadKeyless } = await import('./keyless.js');
    checkKeyless = await loadKeyless(options.keyless, root, [...at, 'keyless']);
  }

  return (signed) => {
    const bytes = signedBytesOf(signed);
    if (keys.some((isByKey) => isByKey(bytes, signed.signature))) return undefined;
    const outcome = checkKeyless?.(signed) ?? false;
    if (outcome === true) return undefined;
    return outcome === false ? OTHER_SIGNER : outcome;
  };
}

async function read(file: string, role: string, at: OptionPath): Promise<string> {
  try {
    return await readText(file, role);
  } catch (error) {
    throw error instanceof InputError ? new OptionError(at, error.message) : error;
  }
}
