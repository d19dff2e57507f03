// Signers who are known by the identity in a short-lived certificate. Sigstore's library checks the certificate, the log
// entry and the signature. Only a rule with `keyless` loads this file.
import { createHash } from 'node:crypto';
import { messageOf, OptionError, shorten } from '../../../src/sdk.js';
import { parseObject, textAt, type Json } from './allowance.js';
import { IN_TOTO, type Signed } from './formats.js';
import { identityTestOf, type Identity } from './identities.js';
import type { KeylessOptions, OptionPath } from './options.js';
import type * as Library from './sigstore.js';
import type { Shortfall } from './types.js';

type Sigstore = typeof Library;

/** The most that a certificate, its log entries and its timestamps may take. It bounds the time of one check. */
const MAX_MATERIAL_LENGTH = 64 * 1024;
const MAX_QUOTED_LENGTH = 200;

/** Gives `true` for a trusted signer, `false` for a signature that has no certificate, and else what is wrong. */
export type KeylessCheck = (signed: Signed) => boolean | Shortfall;

export async function loadKeyless(options: KeylessOptions, rootText: string, at: OptionPath): Promise<KeylessCheck> {
  const tests = options.identities.map((one, index) => identityTestOf(one, [...at, 'identities', index]));
  // A static import would rise to the top of a bundled command, and load the library for every run.
  const sigstore = await import('./sigstore.js');
  const verifier = verifierOf(sigstore, rootText, [...at, 'trustedRoot']);

  return (signed) => {
    if (!hasCertificate(signed)) return false;
    let identity: Identity;
    try {
      const entity = sigstore.toSignedEntity(sigstore.bundleFromJSON(bundleOf(signed)), signed.payload);
      const { extensions, subjectAlternativeName } = verifier.verify(entity).identity ?? {};
      if (!extensions?.issuer || !subjectAlternativeName) throw new Error('the certificate names nobody');
      identity = { issuer: extensions.issuer, subject: subjectAlternativeName };
    } catch (error) {
      return { cause: 'invalid', message: `does not verify against the trusted root: ${quote(messageOf(error))}` };
    }
    if (tests.some((isTrusted) => isTrusted(identity))) return true;
    const signer = `subject ${quote(identity.subject)} of issuer ${quote(identity.issuer)}`;
    return { cause: 'other-signer', message: `is by another signer: ${signer}` };
  };
}

function verifierOf(sigstore: Sigstore, text: string, at: OptionPath): Library.Verifier {
  try {
    const root = sigstore.TrustedRoot.fromJSON(JSON.parse(text));
    for (const list of ['certificateAuthorities', 'tlogs', 'ctlogs'] as const) {
      if (root[list].length === 0) throw new Error(`it has no ${list}`);
    }
    // The library would trust such a key from the beginning of time.
    if ([...root.tlogs, ...root.ctlogs].some((log) => !log.publicKey?.validFor?.start)) {
      throw new Error("a log's key has no validFor.start");
    }
    return new sigstore.Verifier(sigstore.toTrustMaterial(root));
  } catch (error) {
    // The message of a syntax error quotes the file, which may be the wrong one and secret.
    const why = error instanceof SyntaxError ? 'it is not JSON' : messageOf(error);
    throw new OptionError(at, `is not a trusted root of Sigstore: ${why}; cosign trusted-root create writes one`);
  }
}

function hasCertificate({ bundle, annotations }: Signed): boolean {
  if (!bundle) return textAt(annotations, 'dev.sigstore.cosign/certificate') !== undefined;
  const { certificate, x509CertificateChain } = (bundle.verificationMaterial ?? {}) as Json;
  return certificate !== undefined || x509CertificateChain !== undefined;
}

/** A Sigstore bundle made from the bytes that usher reads, so that the library cannot verify any others. */
function bundleOf({ kind, payload, signature, bundle, annotations }: Signed): Json {
  const { mediaType, verificationMaterial } = bundle ?? legacyBundleOf(annotations);
  if (JSON.stringify(verificationMaterial).length > MAX_MATERIAL_LENGTH) {
    throw new Error(`its certificate and log entries take more than ${MAX_MATERIAL_LENGTH / 1024} KiB`);
  }
  const sig = signature.toString('base64');
  if (kind === 'statement') {
    const dsseEnvelope = { payloadType: IN_TOTO, payload: payload.toString('base64'), signatures: [{ sig }] };
    return { mediaType, verificationMaterial, dsseEnvelope };
  }
  const messageDigest = { algorithm: 'SHA2_256', digest: createHash('sha256').update(payload).digest('base64') };
  return { mediaType, verificationMaterial, messageSignature: { messageDigest, signature: sig } };
}

/** The annotations of a legacy layer as a bundle of version 0.1, which takes the log's promise in place of a proof. */
function legacyBundleOf(annotations: unknown): Json {
  const pem = textAt(annotations, 'dev.sigstore.cosign/certificate')!;
  const promise = parseObject(Buffer.from(textAt(annotations, 'dev.sigstore.cosign/bundle') ?? ''));
  const body = textAt(promise, 'Payload', 'body');
  if (!promise || !body) throw new Error('it has no entry in a transparency log');
  const { logIndex, integratedTime } = promise.Payload as Json;
  const logged = parseObject(Buffer.from(body, 'base64'));
  const entry = {
    logIndex,
    integratedTime,
    logId: { keyId: Buffer.from(textAt(promise, 'Payload', 'logID') ?? '', 'hex').toString('base64') },
    kindVersion: { kind: logged?.kind, version: logged?.apiVersion },
    inclusionPromise: { signedEntryTimestamp: promise.SignedEntryTimestamp },
    canonicalizedBody: body,
  };
  const certificates = [{ rawBytes: pem.replace(/-----[A-Z ]+-----|\s/g, '') }];
  return {
    mediaType: 'application/vnd.dev.sigstore.bundle+json;version=0.1',
    verificationMaterial: { x509CertificateChain: { certificates }, tlogEntries: [entry] },
  };
}

/** Text from a registry, made fit for a message. */
function quote(text: string): string {
  return JSON.stringify(shorten(text, MAX_QUOTED_LENGTH));
}
