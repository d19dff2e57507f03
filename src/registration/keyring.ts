import { X509Certificate } from 'node:crypto';
import { certificatesIn } from '../server/credential-files.js';
import { checkKeyPair, type Credentials } from '../server/credentials.js';
import { parseTokens } from '../server/token.js';
import { isCovered, isForHost } from './trust.js';

// A rotation takes three steps, with time between them for every replica and API server to learn of the last:
//   1. `next` is added. Its authority is trusted and its token accepted, but neither is used.
//   2. It becomes `current`. The old authority and token stay valid as `previous`.
//   3. `previous` is dropped.

/** A certificate with its key and authority, all PEM, and a token. */
export interface Identity {
  cert: string;
  key: string;
  ca: string;
  token: string;
}

/** What usher's Secret holds. */
export interface Keyring {
  current: Identity;
  next?: Identity;
  previous?: Identity;
}

export type SecretData = Record<string, string>;

/** The key in the Secret for each field of an identity. */
const KEYS = Object.entries({ cert: 'tls.crt', key: 'tls.key', ca: 'ca.crt', token: 'token' });
/** The prefix of those keys for each of the keyring's identities, as in `next.tls.crt`. */
const PREFIXES = Object.entries({ current: '', next: 'next.', previous: 'previous.' });

export function encodeKeyring(keyring: Keyring): SecretData {
  const data: SecretData = {};
  for (const [slot, prefix] of PREFIXES) {
    const identity = keyring[slot as keyof Keyring];
    if (!identity) continue;
    for (const [field, key] of KEYS) {
      data[prefix + key] = Buffer.from(identity[field as keyof Identity]).toString('base64');
    }
  }
  return data;
}

/**
 * Reads the keyring from the Secret's data. An identity counts as absent if it is incomplete or damaged, or if its
 * authority does not cover its certificate.
 */
export function decodeKeyring(data: SecretData | undefined): Keyring | undefined {
  const [current, next, previous] = PREFIXES.map(([, prefix]) => decodeIdentity(data, prefix));
  return current && { current, next, previous };
}

export function decodeIdentity(data: SecretData | undefined, prefix: string = ''): Identity | undefined {
  const [cert = '', key = '', ca = '', tokens = ''] = KEYS.map(([, name]) =>
    Buffer.from(data?.[prefix + name] ?? '', 'base64').toString(),
  );
  try {
    checkKeyPair({ cert, key }, 'the Secret');
    if (!isCovered(certificatesIn(cert, 'the Secret'), certificatesIn(ca, 'the Secret'))) return undefined;
    return { cert, key, ca, token: parseTokens(tokens, 'the Secret')[0]! };
  } catch {
    return undefined;
  }
}

/** Whether an identity's certificate names this host. Its dates and its authority are not checked here. */
export function servesHost({ cert }: Identity, host: string): boolean {
  return isForHost(new X509Certificate(cert), host);
}

/** What a replica serves and accepts. */
export function servedBy({ current, next, previous }: Keyring): Credentials {
  const tokens = [current, next, previous].flatMap((identity) => identity?.token ?? []);
  return { cert: current.cert, key: current.key, tokens };
}

/** What the API server trusts and sends. */
export function registeredBy({ current, next, previous }: Keyring): Pick<Identity, 'ca' | 'token'> {
  const authorities = [current, next, previous].flatMap((identity) => identity?.ca.trim() ?? []);
  return { ca: `${[...new Set(authorities)].sort().join('\n')}\n`, token: current.token };
}

/** The part of a certificate's lifetime that is over: 0 at its start and 1 at its expiry. */
export function lifetimeUsed(cert: string): number {
  const { validFrom, validTo } = new X509Certificate(cert);
  return (Date.now() - Date.parse(validFrom)) / (Date.parse(validTo) - Date.parse(validFrom));
}
