// usher's verdict beside that of the real cosign, on images that cosign signed in a real registry.
import { generateKeyPairSync } from 'node:crypto';
import { beforeAll, describe, expect, test } from 'vitest';
import { kinds } from '../../../src/index.js';
import { afterFile, serve } from '../../support/cli.js';
import { startRegistryProxy } from '../../support/registry-proxy.js';
import { podWith, requestFor } from '../../support/requests.js';
import { INDEX, startCosign, startRegistry } from '../../support/signing.js';
import { checkImages, configWith, denialsIn } from './checking.js';

const FORMATS = ['legacy', 'bundle'];
const PROVENANCE = { builder: { id: 'https://ci.example/builder' }, buildType: 'https://ci.example/build' };
const SLSA = 'https://slsa.dev/provenance/v0.2';

const UNSIGNED = 'is not signed';
const STRANGER = 'has no trusted signature: one is by another signer';

let registry, cosign, trusted, stranger;
/** For each image: its name and tag, usher's denial if it has one, and whether cosign accepts it. */
const images = [];
const add = (name, denial, byCosign = !denial) => images.push({ name, denial, byCosign });

async function signed(name, format, ...signers) {
  const image = await registry.push(name);
  for (const signer of signers) await cosign.sign(image.pinned, signer, format);
  return image;
}

async function pushImages(format) {
  const signatureTag = ({ digest }) => digest.replace(':', '-') + (format === 'legacy' ? '.sig' : '');

  const good = await registry.push(`${format}/signed`);
  await cosign.sign(good.pinned, 'trusted', format, ['--annotations=team=web']);
  await cosign.attest(good.pinned, 'trusted', format, 'slsaprovenance', PROVENANCE);
  add(`${format}/signed:v1`);

  await signed(`${format}/wrong-key`, format, 'stranger');
  add(`${format}/wrong-key:v1`, STRANGER);
  await signed(`${format}/two-keys`, format, 'stranger', 'trusted', 'stranger');
  add(`${format}/two-keys:v1`);

  const child = await registry.push(`${format}/index`, { tag: 'child' });
  const index = await registry.putManifest(child.name, 'v1', { mediaType: INDEX, manifests: [child.descriptor] });
  await cosign.sign(`${registry.host}/${child.name}@${index.digest}`, 'trusted', format);
  add(`${format}/index:v1`);
  add(`${format}/index:child`, UNSIGNED);

  const attested = await registry.push(`${format}/attested-only`);
  await cosign.attest(attested.pinned, 'trusted', format, 'slsaprovenance', PROVENANCE);
  // A deliberate difference: cosign takes an attestation in a bundle for a signature.
  add(`${format}/attested-only:v1`, UNSIGNED, format === 'bundle');

  const other = await registry.push(`${format}/other-digest`);
  await registry.copy(good.name, signatureTag(good), other.name, signatureTag(other));
  add(`${format}/other-digest:v1`, 'has no trusted signature: one is for another digest');

  await registry.copy(good.name, 'v1', `${format}/copy`, 'v1');
  await registry.copy(good.name, signatureTag(good), `${format}/copy`, signatureTag(good));
  add(`${format}/copy:v1`);
}

beforeAll(async () => {
  registry = await startRegistry();
  afterFile(registry.stop);
  cosign = await startCosign();
  afterFile(cosign.stop);
  [trusted, stranger] = await Promise.all([cosign.key('trusted'), cosign.key('stranger')]);
  await Promise.all(FORMATS.map(pushImages));

  await registry.push('unsigned');
  add('unsigned:v1', UNSIGNED);
  const mixed = await signed('mixed', 'legacy', 'trusted');
  await cosign.sign(mixed.pinned, 'stranger', 'bundle');
  // A deliberate difference: once there is any bundle, cosign reads no legacy signature.
  add('mixed:v1', undefined, false);
}, 180_000);

async function denialsOf(names, rule, hosts = [registry.host]) {
  const references = names.map((name) => `${hosts[0]}/${name}`);
  return denialsIn(await checkImages(references, configWith(rule, ...hosts)));
}

const expected = () => images.map(({ name, denial }) => [name, denial]);
const named = (verdicts) => images.map(({ name }, index) => [name, verdicts[index]]);
const allNames = () => images.map(({ name }) => name);

async function expectCosignToAgree(host) {
  const verdicts = [];
  for (const { name } of images) verdicts.push(await cosign.accepts(`${host}/${name}`, 'trusted'));
  expect(named(verdicts)).toEqual(images.map(({ name, byCosign }) => [name, byCosign]));
}

describe('for each image', () => {
  test('cosign verify gives the verdict of usher, but for the two differences', () =>
    expectCosignToAgree(registry.host));

  test('usher check gives that verdict, and its cause', async () => {
    expect(named(await denialsOf(allNames(), { keys: [trusted] }))).toEqual(expected());
  });

  test('usher serve gives it too', async () => {
    const server = await serve({ config: configWith({ keys: [trusted] }, registry.host) });
    for (const { name, denial } of images) {
      const creating = (image) => requestFor(kinds.Pod, { object: podWith(image) });
      const { patch } = await server.review('mutate', creating(`${registry.host}/${name}`));
      const [{ value: pinned }] = JSON.parse(Buffer.from(patch, 'base64'));
      const { allowed, status } = await server.review('validate', creating(pinned));
      expect({ name, allowed }).toEqual({ name, allowed: !denial });
      if (denial) expect(status.message).toContain(`${pinned} ${denial}`);
    }
  });

  test('both keep their verdicts behind a Bearer challenge, the Referrers API and redirects', async () => {
    const settings = { challenge: 'Bearer', referrers: true, redirectsBlobs: true };
    const [whole, paged] = [
      await startRegistryProxy(registry, settings),
      await startRegistryProxy(registry, { ...settings, pageSize: 1 }),
    ];
    afterFile(() => (whole.stop(), paged.stop()));
    await expectCosignToAgree(whole.host);

    const { host, storageHost, storageRequests } = paged;
    const denials = await denialsOf(allNames(), { keys: [trusted] }, [host, storageHost]);
    expect(named(denials)).toEqual(expected());
    expect(storageRequests.length).toBeGreaterThan(0);
    expect(storageRequests.filter(({ headers }) => headers.authorization)).toEqual([]);
  });
});

test('any one of several keys will do', async () => {
  const names = FORMATS.flatMap((format) => [`${format}/signed:v1`, `${format}/wrong-key:v1`]);
  const denials = await denialsOf([...names, 'unsigned:v1'], { keys: [stranger, trusted] });
  expect(denials).toEqual([...names.map(() => undefined), UNSIGNED]);
});

test('sameRepository refuses a copy, and a bundle, which names no repository', async () => {
  const names = ['legacy/signed:v1', 'legacy/copy:v1', 'bundle/signed:v1'];
  expect(await denialsOf(names, { keys: [trusted], sameRepository: true })).toEqual([
    undefined,
    `has no trusted signature: one is for the repository ${registry.host}/legacy/signed`,
    'has no trusted signature: one names no repository, as sameRepository requires; sign with --new-bundle-format=false',
  ]);
});

describe('an attestation', () => {
  const names = FORMATS.flatMap((format) => [`${format}/attested-only:v1`, `${format}/two-keys:v1`]);

  test.each([
    ['slsaprovenance', 'trusted', [undefined, `has no attestation of type ${SLSA}`]],
    ['spdx', 'trusted', Array(2).fill('has no attestation of type https://spdx.dev/Document')],
    [
      SLSA,
      'stranger',
      [`has no trusted attestation of type ${SLSA}: one is by another signer`, `has no attestation of type ${SLSA}`],
    ],
  ])('of type %s by the %s key is judged as cosign does', async (type, key, denials) => {
    const keys = [key === 'trusted' ? trusted : stranger];
    const found = await denialsOf(names, { attestations: [{ predicateType: type, keys }] });
    expect(found).toEqual([...denials, ...denials]);
    for (const [index, name] of names.entries()) {
      expect([name, await cosign.accepts(`${registry.host}/${name}`, key, { type })]).toEqual([name, !found[index]]);
    }
  });

  test('is held to its conditions', async () => {
    const signedNames = FORMATS.map((format) => `${format}/signed:v1`);
    const builtBy = (id) => {
      const conditions = [{ expression: `statement.predicate.builder.id == '${id}'`, message: 'use our builder' }];
      return denialsOf(signedNames, { keys: [trusted], attestations: [{ predicateType: SLSA, conditions }] });
    };
    expect(await builtBy(PROVENANCE.builder.id)).toEqual([undefined, undefined]);
    const denial = `has an attestation of type ${SLSA} that fails a condition: use our builder`;
    expect(await builtBy('other')).toEqual([denial, denial]);
  });

  test("has each of cosign's short names for its type", async () => {
    const image = await registry.push('short-names');
    const types = 'custom cyclonedx link openvex slsaprovenance02 slsaprovenance1 spdx spdxjson vuln'.split(' ');
    const buildDefinition = { buildType: 'https://ci.example/build', externalParameters: {} };
    const link = {
      _type: 'link',
      name: 'build',
      materials: {},
      products: {},
      byproducts: {},
      command: [],
      environment: {},
    };
    const predicate = { ...PROVENANCE, buildDefinition, runDetails: { builder: PROVENANCE.builder } };
    for (const type of types)
      await cosign.attest(image.pinned, 'trusted', 'legacy', type, type === 'link' ? link : predicate);
    const attestations = types.map((predicateType) => ({ predicateType, keys: [trusted] }));
    expect(await denialsOf(['short-names:v1'], { attestations })).toEqual([undefined]);
  });
});

test.each([
  ['rsa', 'rsa', { modulusLength: 2048 }, []],
  ['p384', 'ec', { namedCurve: 'P-384' }, ['--signature-digest-algorithm=sha384']],
  ['p521', 'ec', { namedCurve: 'P-521' }, ['--signature-digest-algorithm=sha512']],
  // cosign 3.0 cannot verify what it signs with this one.
  ['ed25519', 'ed25519', {}, undefined],
])('an imported %s key verifies', async (name, algorithm, details, flags) => {
  const { privateKey } = generateKeyPairSync(algorithm, details);
  const key = await cosign.key(name, privateKey.export({ type: 'pkcs8', format: 'pem' }));
  for (const format of FORMATS) {
    const image = await signed(`${format}/${name}`, format, name);
    expect(await cosign.accepts(image.pinned, name, { flags })).toBe(flags !== undefined);
  }
  const names = FORMATS.flatMap((format) => [`${format}/${name}:v1`, `${format}/signed:v1`]);
  expect(await denialsOf(names, { keys: [key] })).toEqual([undefined, STRANGER, undefined, STRANGER]);
});
