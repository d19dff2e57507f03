// Keyless signatures that the real cosign made against Sigstore's mocks, judged by usher and by cosign.
import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { kinds } from '../../../src/index.js';
import { afterFile, folderWith, serve, usher } from '../../support/cli.js';
import { podWith, requestFor } from '../../support/requests.js';
import { INDEX, startCosign, startRegistry } from '../../support/signing.js';
import { startSigstore } from '../../support/sigstore-mock.js';
import { checkImages, configWith, denialsIn } from './checking.js';

const FORMATS = ['legacy', 'bundle'];
const ISSUER = 'https://issuer.example';
const SUBJECT = 'https://git.example/shop/app/release.yml@refs/tags/v1';
const REVIEW = 'https://shop.example/review/v1';
const LOG_ANNOTATION = 'dev.sigstore.cosign/bundle';

let registry, cosign, sigstore, ours, keyless;
const images = { legacy: {}, bundle: {} };

beforeAll(async () => {
  registry = await startRegistry();
  afterFile(registry.stop);
  cosign = await startCosign();
  afterFile(cosign.stop);
  sigstore = await startSigstore(cosign.write);
  const elsewhere = await startSigstore(cosign.write);
  afterFile(() => (sigstore.stop(), elsewhere.stop()));

  ours = sigstore.identity(ISSUER, SUBJECT);
  keyless = { trustedRoot: sigstore.trustedRoot, identities: [{ issuer: ISSUER, subject: SUBJECT }] };
  const otherSubject = sigstore.identity(ISSUER, `${SUBJECT}-fork`);
  const signers = {
    signed: [ours],
    'other-subject': [otherSubject],
    'other-issuer': [sigstore.identity(`${ISSUER}.fork`, SUBJECT)],
    'other-root': [elsewhere.identity(ISSUER, SUBJECT)],
    'among-strangers': [otherSubject, ours, otherSubject],
    'attested-only': [],
  };
  const pushImages = async (format) => {
    for (const [name, list] of Object.entries(signers)) {
      images[format][name] = await registry.push(`${format}/${name}`);
      for (const signer of list) await cosign.sign(images[format][name].pinned, signer, format);
    }
    await cosign.attest(images[format]['attested-only'].pinned, ours, format, REVIEW, { approved: true });
  };
  await Promise.all(FORMATS.map(pushImages));
}, 180_000);

const configOf = (rule) => configWith(rule, registry.host);
const check = (list, rule, more) =>
  checkImages(
    list.map(({ pinned }) => pinned),
    configOf(rule),
    more,
  );
const denialsOf = async (list, rule) => denialsIn(await check(list, rule));

const byOther = (subject, issuer) =>
  `has no trusted signature: one is by another signer: subject "${subject}" of issuer "${issuer}"`;
const notVerified = (why = '') => expect.stringMatching(`one does not verify against the trusted root: .*${why}`);

describe.each(FORMATS)('in the %s format', (format) => {
  test('usher agrees with cosign, except that an attestation is no signature', async () => {
    const list = Object.values(images[format]);
    const denials = await denialsOf(list, { keyless });
    expect(denials).toEqual([
      undefined,
      byOther(`${SUBJECT}-fork`, ISSUER),
      byOther(SUBJECT, `${ISSUER}.fork`),
      notVerified(),
      undefined,
      'is not signed',
    ]);
    for (const [index, { name, pinned }] of list.entries()) {
      const isAccepted = !denials[index] || name === 'bundle/attested-only';
      expect([name, await cosign.accepts(pinned, ours)]).toEqual([name, isAccepted]);
    }
  });

  test('an attestation verifies, and a signature is none', async () => {
    const { signed, 'attested-only': attested } = images[format];
    const attestations = [
      { predicateType: REVIEW, keyless, conditions: [{ expression: 'statement.predicate.approved' }] },
    ];
    const denials = await denialsOf([attested, signed], { attestations });
    expect(denials).toEqual([undefined, `has no attestation of type ${REVIEW}`]);
    expect(await cosign.accepts(attested.pinned, ours, { type: REVIEW })).toBe(true);
  });
});

test('usher serve verifies with the bundled library', async () => {
  // A process of its own makes the certificates, since usher's X.509 library and the mock's cannot share one.
  const cwd = folderWith({ 'usher.yaml': configOf({ keyless }) });
  await usher(['certs', 'certs'], { cwd });
  const server = await serve({ cwd });
  const isAllowed = async ({ pinned }) =>
    (await server.review('validate', requestFor(kinds.Pod, { object: podWith(pinned) }))).allowed;
  expect([await isAllowed(images.bundle.signed), await isAllowed(images.bundle['other-root'])]).toEqual([true, false]);
});

test.each([
  [{ issuerRegExp: 'https://issuer\\.[a-z]+', subjectRegExp: 'https://git\\.example/shop/.+@refs/tags/v\\d' }, [0]],
  [{ issuer: ISSUER, subjectRegExp: 'git.example' }, []],
  [{ issuer: ISSUER, subjectRegExp: '^https://git|v1$' }, []],
  [{ issuerRegExp: 'issuer', subject: SUBJECT }, []],
  [{ issuerRegExp: '.*', subject: SUBJECT }, [0, 2]],
])('the identity %j must match whole', async (identity, admitted) => {
  const list = ['signed', 'other-subject', 'other-issuer'].map((name) => images.bundle[name]);
  const denials = await denialsOf(list, { keyless: { ...keyless, identities: [identity] } });
  expect([0, 1, 2].filter((index) => !denials[index])).toEqual(admitted);
});

test("one identity's issuer does not combine with another's subject", async () => {
  const identities = [
    { issuer: ISSUER, subject: 'a@shop.example' },
    { issuer: 'https://other.example', subject: SUBJECT },
  ];
  const denials = await denialsOf([images.legacy.signed], { keyless: { ...keyless, identities } });
  expect(denials).toEqual([byOther(SUBJECT, ISSUER)]);
});

describe("a good signature with another's log entry, or with none, does not count", () => {
  const tagOf = ({ digest }) => digest.replace(':', '-');
  /** The signed image again, in a repository of its own and without its signature. */
  const twinOf = (format, name) => registry.push(`${format}/${name}`, { content: `${format}/signed` });

  test('in the legacy format', async () => {
    const signaturesOf = (image) => registry.manifest(image.name, `${tagOf(image)}.sig`);
    const good = await signaturesOf(images.legacy.signed);
    const [unrelated] = (await signaturesOf(images.legacy['among-strangers'])).layers.slice(1);
    const [layer] = good.layers;
    const twins = [];
    for (const entry of [layer.annotations[LOG_ANNOTATION], unrelated.annotations[LOG_ANNOTATION], undefined]) {
      const twin = await twinOf('legacy', `twin-${twins.length}`);
      const layers = [{ ...layer, annotations: { ...layer.annotations, [LOG_ANNOTATION]: entry } }];
      await registry.putManifest(twin.name, `${tagOf(twin)}.sig`, { ...good, layers });
      twins.push(twin);
    }
    expect(await denialsOf(twins, { keyless })).toEqual([undefined, notVerified('mismatch'), notVerified('no entry')]);
  });

  test('in a bundle', async () => {
    async function bundleOf(image) {
      const [entry] = (await registry.manifest(image.name, tagOf(image))).manifests;
      const manifest = await registry.manifest(image.name, entry.digest);
      return { manifest, bundle: JSON.parse(await registry.blob(image.name, manifest.layers[0].digest)) };
    }
    const { manifest, bundle } = await bundleOf(images.bundle.signed);
    const unrelated = (await bundleOf(images.bundle['attested-only'])).bundle.verificationMaterial.tlogEntries;
    const twins = [];
    for (const tlogEntries of [bundle.verificationMaterial.tlogEntries, unrelated, []]) {
      const twin = await twinOf('bundle', `twin-${twins.length}`);
      const changed = { ...bundle, verificationMaterial: { ...bundle.verificationMaterial, tlogEntries } };
      const layer = await registry.putBlob(twin.name, JSON.stringify(changed), manifest.layers[0].mediaType);
      const entry = await registry.putManifest(twin.name, undefined, { ...manifest, layers: [layer] });
      await registry.putManifest(twin.name, tagOf(twin), { mediaType: INDEX, manifests: [entry] });
      twins.push(twin);
    }
    expect(await denialsOf(twins, { keyless })).toEqual([
      undefined,
      notVerified('mismatch'),
      notVerified('timestamps'),
    ]);
  });
});

test('a trusted root whose log key has no start is refused', async () => {
  const root = JSON.parse(readFileSync(sigstore.trustedRoot, 'utf8'));
  delete root.tlogs[0].publicKey.validFor;
  const rule = { keyless: { ...keyless, trustedRoot: 'root.json' } };
  const { code, stderr } = await check([images.legacy.signed], rule, { files: { 'root.json': root } });
  expect(code).toBe(2);
  expect(stderr).toContain("is not a trusted root of Sigstore: a log's key has no validFor.start");
});

test("only a keyless rule loads Sigstore's libraries", async () => {
  const loadsThem = async (rule) => {
    const { stderr } = await check([images.legacy.signed], rule, { env: { NODE_DEBUG: 'esm' } });
    return stderr.includes('signatures/sigstore.js');
  };
  expect([await loadsThem({ keyless }), await loadsThem({ keys: [await cosign.key('key')] })]).toEqual([true, false]);
});
