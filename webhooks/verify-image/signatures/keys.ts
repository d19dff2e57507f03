// Signers who are known by a public key.
import { createPublicKey, verify, type KeyObject } from 'node:crypto';
import { OptionError } from '../../../src/sdk.js';
import type { OptionPath } from './options.js';

const PEM_BLOCK = /-----BEGIN ([A-Z0-9 ]+)-----([^]*?)-----END \1-----/g;
const MIN_RSA_BITS = 2048;
const ED25519_SIGNATURE_BYTES = 64;

/** The hashes that may go with a curve. cosign 2 takes SHA-256 for all, and cosign 3 the one of the curve's size. */
const HASHES_OF_CURVE: Record<string, string[]> = {
  prime256v1: ['sha256'],
  secp384r1: ['sha384', 'sha256'],
  secp521r1: ['sha512', 'sha256'],
};

/** Whether one key made `signature` over `bytes`. */
export type KeyCheck = (bytes: Buffer, signature: Buffer) => boolean;

/** A check for each key in the text of a file. */
export async function loadKeys(text: string, file: string, at: OptionPath): Promise<KeyCheck[]> {
  const refuse = (why: string): never => {
    throw new OptionError(at, `${file} ${why}`);
  };
  // `usher manifests` would put the file into a ConfigMap.
  if (text.includes('PRIVATE KEY-----')) refuse('holds a private key; give the public one, such as cosign.pub');
  const blocks = [...text.matchAll(PEM_BLOCK)];
  if (blocks.length === 0) refuse('holds no PEM public key; cosign generate-key-pair writes one to cosign.pub');

  const checks: KeyCheck[] = [];
  for (const [, label, body] of blocks) {
    if (!label!.endsWith('PUBLIC KEY')) refuse(`holds a ${label}; give a PUBLIC KEY`);
    const key = keyOf(label!, body!) ?? refuse('holds a damaged public key; copy it again');
    if (key.asymmetricKeyType === 'ed25519') {
      checks.push(await ed25519CheckOf(key));
      continue;
    }
    const hashes =
      hashesOf(key) ??
      refuse(`holds a key that cosign does not use; give ECDSA, Ed25519, or RSA of ${MIN_RSA_BITS} bits or more`);
    checks.push((bytes, signature) => hashes.some((hash) => verify(hash, bytes, key, signature)));
  }
  return checks;
}

/** cosign 2 signs with plain Ed25519. cosign 3 signs with Ed25519ph, which Node lacks. */
async function ed25519CheckOf(key: KeyObject): Promise<KeyCheck> {
  const { ed25519ph } = await import('./ed25519ph.js');
  const point = Buffer.from(key.export({ format: 'jwk' }).x!, 'base64url');
  return (bytes, signature) =>
    signature.length === ED25519_SIGNATURE_BYTES &&
    (verify(null, bytes, key, signature) || ed25519ph.verify(signature, bytes, point, { zip215: false }));
}

function keyOf(label: string, base64: string): KeyObject | undefined {
  const type = label === 'RSA PUBLIC KEY' ? 'pkcs1' : 'spki';
  try {
    return createPublicKey({ key: Buffer.from(base64, 'base64'), format: 'der', type });
  } catch {
    return undefined;
  }
}

function hashesOf({ asymmetricKeyType, asymmetricKeyDetails }: KeyObject): string[] | undefined {
  const { namedCurve = '', modulusLength = 0 } = asymmetricKeyDetails ?? {};
  if (asymmetricKeyType === 'rsa') return modulusLength >= MIN_RSA_BITS ? ['sha256'] : undefined;
  return HASHES_OF_CURVE[namedCurve];
}
