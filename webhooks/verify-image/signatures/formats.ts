// Finds signatures where cosign stores them, and gives them all one shape. Nothing here is verified yet.
import {
  MAX_ATTESTATION_BYTES,
  MAX_SIGNATURE_BYTES,
  recordsIn,
  textAt,
  type Allowance,
  type Json,
} from './allowance.js';

/** The predicate type of a signature in a bundle. Here it stands for a legacy signature too. */
export const SIGNATURE_TYPE = 'https://sigstore.dev/cosign/sign/v1';
export const IN_TOTO = 'application/vnd.in-toto+json';

const BUNDLE_MEDIA_TYPE = 'application/vnd.dev.sigstore.bundle';
/** What the index under the fallback tag gives as the type of every artifact, bundles included. */
const EMPTY_MEDIA_TYPE = 'application/vnd.oci.empty.v1+json';

/** One signature, with what it signs. */
export interface Signed {
  /** A `statement` is an in-toto Statement in a DSSE envelope. A `claim` is the payload of a legacy signature. */
  kind: 'statement' | 'claim';
  payload: Buffer;
  signature: Buffer;
  /** The predicate type that it is filed under. Nobody signed that, so it only tells what is not worth checking. */
  label?: string;
  /** Where a keyless signature has its certificate and log entry: in its bundle, or in its layer's annotations. */
  bundle?: Json;
  annotations?: unknown;
}

export interface Format {
  holds(type: string): boolean;
  /** Yields the last attached first. `wanted` gives the predicate types that are still being looked for. */
  read(allowance: Allowance, digest: string, wanted: () => string[]): AsyncGenerator<Signed>;
}

export const FORMATS: Format[] = [
  { holds: (type) => type === SIGNATURE_TYPE, read: legacySignatures },
  { holds: (type) => type !== SIGNATURE_TYPE, read: legacyAttestations },
  { holds: () => true, read: bundles },
];

/** The bytes that a signature is over. For a statement, that is DSSE's pre-authentication encoding. */
export function signedBytesOf({ kind, payload }: Signed): Buffer {
  if (kind === 'claim') return payload;
  return Buffer.concat([Buffer.from(`DSSEv1 ${IN_TOTO.length} ${IN_TOTO} ${payload.length} `), payload]);
}

async function* legacySignatures(allowance: Allowance, digest: string): AsyncGenerator<Signed> {
  const manifest = await allowance.taggedManifest(`${tagOf(digest)}.sig`);
  // All who sign an image sign the same claim, unless they add annotations.
  const claims = new Map<unknown, Buffer | undefined>();
  for (const layer of recordsIn(manifest?.layers).reverse()) {
    const { annotations } = layer;
    const signature = textAt(annotations, 'dev.cosignproject.cosign/signature');
    if (signature === undefined) {
      allowance.noteMalformed();
      continue;
    }
    if (!claims.has(layer.digest))
      claims.set(layer.digest, await allowance.content('blob', layer, MAX_SIGNATURE_BYTES));
    const payload = claims.get(layer.digest);
    if (!payload) continue;
    yield { kind: 'claim', payload, signature: Buffer.from(signature, 'base64'), label: SIGNATURE_TYPE, annotations };
  }
}

async function* legacyAttestations(
  allowance: Allowance,
  digest: string,
  wanted: () => string[],
): AsyncGenerator<Signed> {
  const manifest = await allowance.taggedManifest(`${tagOf(digest)}.att`);
  for (const layer of recordsIn(manifest?.layers).reverse()) {
    const label = labelOf(layer, 'predicateType');
    if (label && !wanted().includes(label)) continue;
    const envelope = await allowance.parse(await allowance.content('blob', layer, MAX_ATTESTATION_BYTES));
    if (envelope) yield* signaturesIn(envelope, allowance, { label, annotations: layer.annotations });
  }
}

async function* bundles(allowance: Allowance, digest: string, wanted: () => string[]): AsyncGenerator<Signed> {
  const entries =
    (await allowance.referrers(digest)) ?? recordsIn((await allowance.taggedManifest(tagOf(digest)))?.manifests);
  for (const entry of allowance.latestOf(entries)) {
    const artifactType = textAt(entry, 'artifactType') || EMPTY_MEDIA_TYPE;
    if (artifactType !== EMPTY_MEDIA_TYPE && !artifactType.startsWith(BUNDLE_MEDIA_TYPE)) continue;
    const listedAs = bundleLabelOf(entry);
    if (listedAs && !wanted().includes(listedAs)) continue;

    const manifest = await allowance.parse(await allowance.content('manifest', entry, MAX_SIGNATURE_BYTES));
    const layer = recordsIn(manifest?.layers).find((one) => textAt(one, 'mediaType')?.startsWith(BUNDLE_MEDIA_TYPE));
    const label = bundleLabelOf(manifest);
    if (!layer || (label && !wanted().includes(label))) continue;

    const wantsOnlySignature = wanted().every((type) => type === SIGNATURE_TYPE);
    const maxBytes = wantsOnlySignature ? MAX_SIGNATURE_BYTES : MAX_ATTESTATION_BYTES;
    const bundle = await allowance.parse(await allowance.content('blob', layer, maxBytes));
    if (bundle) yield* signaturesIn(bundle.dsseEnvelope, allowance, { label, bundle });
  }
}

/** Each signature of a DSSE envelope that holds a statement. */
async function* signaturesIn(envelope: unknown, allowance: Allowance, rest: Partial<Signed>): AsyncGenerator<Signed> {
  const encoded = textAt(envelope, 'payload');
  if (encoded === undefined || textAt(envelope, 'payloadType') !== IN_TOTO) return allowance.noteMalformed();
  const payload = await allowance.compute(() => Buffer.from(encoded, 'base64'));
  for (const entry of recordsIn((envelope as Json).signatures)) {
    yield { ...rest, kind: 'statement', payload, signature: Buffer.from(textAt(entry, 'sig') ?? '', 'base64') };
  }
}

/** The predicate type in an annotation. Only a URI counts, since a short name might stand for any type. */
function labelOf(annotated: Json | undefined, annotation: string): string | undefined {
  const label = textAt(annotated, 'annotations', annotation);
  return label?.includes(':') ? label : undefined;
}

/** The label of a signature says nothing: with a signing config, cosign 3.0 puts it on attestations too. */
function bundleLabelOf(annotated: Json | undefined): string | undefined {
  const label = labelOf(annotated, 'dev.sigstore.bundle.predicateType');
  return label === SIGNATURE_TYPE ? undefined : label;
}

/** The tag under which a digest's attachments are filed. A tag has room for only 64 digits of it. */
function tagOf(digest: string): string {
  const [algorithm, hex = ''] = digest.split(':');
  return `${algorithm}-${hex.slice(0, 64)}`;
}
