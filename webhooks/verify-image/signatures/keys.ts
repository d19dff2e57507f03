// Signers who are known by a public key.
import { createPublicKey, verify, type KeyObject } from 'node:crypto';
import { OptionError } from '../../../src/sdk.js';
import type { OptionPath } from './options.js';

const PEM_BLOCK = /-----BEGIN ([A-Z0-9 ]+)-----([^]*?)-----END \1-----/g;
const MIN_RSA_BITS = 2048;

/** The hashes that may go with a curve. cosign 2 takes SHA-256 for all, and cosign 3 the one of the curve's size. */
const HASHES_OF_CURVE: Record<string, string[]> = {
  prime256v1: ['sha256'],
  secp384r1: ['sha384', 'sha256'],
  secp521r1: ['sha512', 'sha256'],
};

export interface PublicKey {
  key: KeyObject;
  /** `null` for Ed25519, which hashes by itself. */
  hashes: (string | null)[];
}

/** Each key in the text of a file. */
export function parseKeys(text: string, file: string, at: OptionPath): PublicKey[] {
  const refuse = (why: string): never => {
    throw new OptionError(at, `${file} ${why}`);
  };
  // `usher manifests` would put the file into a ConfigMap.
  if (text.includes('PRIVATE KEY-----')) refuse('holds a private key; give the public one, such as cosign.pub');
  const blocks = [...text.matchAll(PEM_BLOCK)];
  if (blocks.length === 0) refuse('holds no PEM public key; cosign generate-key-pair writes one to cosign.pub');

  return blocks.map(([, label, body]) => {
    if (!label!.endsWith('PUBLIC KEY')) refuse(`holds a ${label}; give a PUBLIC KEY`);
    const key = keyOf(label!, body!) ?? refuse('holds a damaged public key; copy it again');
    const hashes =
      hashesOf(key) ??
      refuse(`holds a key that cosign does not use; give ECDSA, Ed25519, or RSA of ${MIN_RSA_BITS} bits or more`);
    return { key, hashes };
  });
}

export function isSignedBy({ key, hashes }: PublicKey, bytes: Buffer, signature: Buffer): boolean {
  return hashes.some((hash) => verify(hash, bytes, key, signature));
}

function keyOf(label: string, base64: string): KeyObject | undefined {
  const type = label === 'RSA PUBLIC KEY' ? 'pkcs1' : 'spki';
  try {
    return createPublicKey({ key: Buffer.from(base64, 'base64'), format: 'der', type });
  } catch {
    return undefined;
  }
}

function hashesOf({ asymmetricKeyType, asymmetricKeyDetails }: KeyObject): PublicKey['hashes'] | undefined {
  const { namedCurve = '', modulusLength = 0 } = asymmetricKeyDetails ?? {};
  if (asymmetricKeyType === 'ed25519') return [null];
  if (asymmetricKeyType === 'rsa') return modulusLength >= MIN_RSA_BITS ? ['sha256'] : undefined;
  return HASHES_OF_CURVE[namedCurve];
}
