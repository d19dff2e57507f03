// What cosign would never write: malformed, mislabelled, huge and countless attachments, and bad options.
import { createHash, generateKeyPairSync, sign } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { FetchError } from '../../../src/index.js';
import { loadVerifier } from '../../../webhooks/verify-image/signatures/index.js';
import { folderWith } from '../../support/cli.js';

const MIB = 1024 * 1024;
const SIGNATURE = 'https://sigstore.dev/cosign/sign/v1';
const SCAN = 'https://shop.example/scan';
const IN_TOTO = 'application/vnd.in-toto+json';

const digestOf = (bytes) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;
const IMAGE = { host: 'registry.example', path: 'shop/app', digest: digestOf('the image') };
const TAG = IMAGE.digest.replace(':', '-');

const newKeys = (namedCurve = 'P-256') => generateKeyPairSync('ec', { namedCurve });
const pemOf = ({ publicKey }, type = 'spki') => publicKey.export({ type, format: 'pem' });
const [trusted, stranger] = [newKeys(), newKeys()];
const directory = folderWith({ 'trusted.pub': pemOf(trusted), 'unused.pub': pemOf(newKeys()) });
const keys = ['trusted.pub'];

/** One repository in memory, to which a test attaches things. */
class Attachments {
  reads = [];
  #content = new Map();
  #lists = { [`${TAG}.sig`]: [], [`${TAG}.att`]: [], [TAG]: [] };

  put(value) {
    const bytes = Buffer.from(typeof value === 'string' ? value : JSON.stringify(value));
    this.#content.set(digestOf(bytes), bytes);
    return { digest: digestOf(bytes), size: bytes.length };
  }
  replace(reference, text) {
    this.#content.set(reference, Buffer.from(text));
  }
  list(suffix, entry) {
    this.#lists[TAG + suffix].push(entry);
    return entry;
  }
  legacySignature(signer, { optional, hash = 'sha256', reference = 'registry.example/shop/app' } = {}) {
    const critical = { identity: { 'docker-reference': reference }, image: { 'docker-manifest-digest': IMAGE.digest } };
    const claim = JSON.stringify({ critical, optional });
    const signature = sign(hash, Buffer.from(claim), signer.privateKey).toString('base64');
    return this.list('.sig', { ...this.put(claim), annotations: { 'dev.cosignproject.cosign/signature': signature } });
  }
  legacyAttestation(envelope, predicateType) {
    return this.list('.att', { ...this.put(envelope), annotations: { predicateType } });
  }
  bundle(dsseEnvelope, label) {
    const layer = { ...this.put({ dsseEnvelope }), mediaType: 'application/vnd.dev.sigstore.bundle.v0.3+json' };
    return this.list('', this.put({ layers: [layer], annotations: { 'dev.sigstore.bundle.predicateType': label } }));
  }

  async manifest(reference, maxBytes) {
    this.reads.push(reference);
    const list = this.#lists[reference];
    const listed = list?.length ? Buffer.from(JSON.stringify({ layers: list, manifests: list })) : undefined;
    const bytes = this.#content.get(reference) ?? listed;
    if (bytes?.length > maxBytes) throw new FetchError('too large', { reason: 'too-large' });
    return bytes;
  }
  blob = (digest, maxBytes) => this.manifest(digest, maxBytes);
  referrers = async () => undefined;
}

function envelopeOf(signer, predicateType, predicate, { digest = IMAGE.digest, payloadType = IN_TOTO } = {}) {
  const subject = [{ digest: { sha256: digest.slice('sha256:'.length) } }];
  const payload = JSON.stringify({ _type: 'https://in-toto.io/Statement/v1', subject, predicateType, predicate });
  const signed = `DSSEv1 ${payloadType.length} ${payloadType} ${Buffer.byteLength(payload)} ${payload}`;
  const sig = sign('sha256', Buffer.from(signed), signer.privateKey).toString('base64');
  return { payloadType, payload: Buffer.from(payload).toString('base64'), signatures: [{ sig }] };
}

function attached(attach) {
  const repository = new Attachments();
  attach(repository);
  return repository;
}

async function verdictOn(repository, options = { keys }, site = { directory }) {
  const verifier = await loadVerifier(options, [], site);
  return verifier.judge(await verifier.examine(repository, IMAGE), IMAGE);
}

const scan = (...expressions) => {
  const conditions = expressions.length > 0 ? expressions.map((expression) => ({ expression })) : undefined;
  return { attestations: [{ predicateType: SCAN, keys, conditions }] };
};
const times = (count, action) => Array.from({ length: count }, (_, index) => action(index));
const overLimit = (what) => ({ cause: 'over-limit', message: expect.stringContaining(`it has ${what}, so not all`) });

test('signatures are fetched once for all keys, and a claim once for all its signers', async () => {
  const repository = attached((to) => [trusted, stranger, stranger].map((signer) => to.legacySignature(signer)));
  expect(await verdictOn(repository, { keys: ['unused.pub', 'trusted.pub'] })).toBeUndefined();
  expect(repository.reads).toHaveLength(2);
});

test('sameRepository reads a name as runtimes do', async () => {
  const verdict = (reference) =>
    verdictOn(
      attached((to) => to.legacySignature(trusted, { reference })),
      { keys, sameRepository: true },
    );
  expect(await verdict('Registry.example:443/shop/app:v1')).toBeUndefined();
  expect(await verdict('registry.example/shop/app2')).toMatchObject({ cause: 'other-image' });
  expect(await verdict('registry.example.org/shop/app')).toMatchObject({ cause: 'other-image' });
});

describe('the type and the subject come from what was signed', () => {
  const other = 'https://shop.example/other';
  test.each([
    ['a legacy layer', (to) => to.legacyAttestation(envelopeOf(trusted, other), SCAN), 'no-attestation'],
    ['a bundle', (to) => to.bundle(envelopeOf(trusted, other), SCAN), 'no-attestation'],
    ['a large one', (to) => to.bundle(envelopeOf(trusted, other, 'x'.repeat(MIB)), SCAN), 'no-attestation'],
    ['another digest', (to) => to.bundle(envelopeOf(trusted, SCAN, {}, { digest: digestOf('') })), 'other-image'],
    [
      'another payload type',
      (to) => to.bundle(envelopeOf(trusted, SCAN, {}, { payloadType: 'text/plain' })),
      'invalid',
    ],
    ['a stranger', (to) => to.bundle(envelopeOf(stranger, SCAN)), 'other-signer'],
  ])('for an attestation in %s', async (_, attach, cause) => {
    expect(await verdictOn(attached(attach), scan())).toMatchObject({ cause });
  });

  test('for a signature', async () => {
    const repository = attached((to) => to.bundle(envelopeOf(trusted, SCAN), SIGNATURE));
    expect(await verdictOn(repository)).toEqual({ cause: 'unsigned', message: 'is not signed' });
    expect(await verdictOn(repository, scan())).toBeUndefined();
    expect(await verdictOn(repository, { keys, ...scan() })).toMatchObject({ cause: 'unsigned' });
  });
});

describe('what is malformed', () => {
  const good = (to) => to.bundle(envelopeOf(trusted, SIGNATURE));
  const signature = { 'dev.cosignproject.cosign/signature': 'AAAA' };

  test.each([
    ['a manifest that is not JSON', (to) => to.replace(`${TAG}.sig`, '<html>')],
    ['a layer with no signature', (to) => to.list('.sig', to.put('{}'))],
    ['a missing blob', (to) => to.list('.sig', { digest: digestOf('absent'), annotations: signature })],
    ['a digest that is a path', (to) => to.list('', { digest: '../../other/manifests/v1' })],
    ['a blob with another digest', (to) => to.replace(to.legacySignature(trusted).digest, '{}')],
    ['a bundle with no envelope', (to) => to.bundle(null)],
  ])('such as %s, neither counts nor hides a good signature', async (_, attach) => {
    const repository = attached(attach);
    const message = 'has no trusted signature: an attachment is malformed or missing';
    expect(await verdictOn(repository)).toEqual({ cause: 'invalid', message });
    expect(repository.reads.join()).not.toContain('..');
    expect(await verdictOn(attached((to) => (good(to), attach(to))))).toBeUndefined();
  });

  test('in any way is a denial, and never a crash', async () => {
    const field = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.base64String());
    const envelope = fc.record({
      payloadType: fc.constant(IN_TOTO),
      payload: field,
      signatures: fc.oneof(field, fc.array(fc.record({ sig: field }))),
    });
    const property = fc.asyncProperty(field, envelope, async (junk, broken) => {
      const repository = attached((to) => {
        for (const suffix of ['.sig', '.att', '']) to.list(suffix, junk);
        to.list('.sig', { ...to.put(junk), annotations: { 'dev.cosignproject.cosign/signature': junk } });
        to.legacyAttestation(broken, junk);
        to.bundle(broken, junk);
      });
      expect(await verdictOn(repository, { keys, ...scan() })).toBeDefined();
    });
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });
});

describe('a flood', () => {
  const understated = (descriptor) => Object.assign(descriptor, { size: 1 });
  const floods = [
    ['more than 500 signatures', (to) => times(501, () => to.legacySignature(stranger))],
    [
      'attachments that take more than 128 requests',
      (to) => times(200, (optional) => to.legacySignature(stranger, { optional })),
    ],
    [
      'more than 16 MiB of attachments',
      (to) => times(70, (n) => to.legacySignature(stranger, { optional: `${n}`.padEnd(250_000) })),
    ],
    ['an attachment of more than 4096 KiB', (to) => to.replace(`${TAG}.sig`, ' '.repeat(5 * MIB))],
    [
      'an attachment of more than 50000 JSON values',
      (to) => to.replace(`${TAG}.sig`, JSON.stringify(times(30_000, () => []))),
    ],
  ];

  test.each(floods)('of %s is a denial that says so, and hides nothing in another format', async (what, flood) => {
    const repository = attached((to) => (to.legacySignature(trusted), flood(to)));
    expect(await verdictOn(repository)).toEqual(overLimit(what));
    expect(repository.reads.length).toBeLessThan(130);
    repository.bundle(envelopeOf(trusted, SIGNATURE));
    expect(await verdictOn(repository)).toBeUndefined();
  });

  test('within the limits hides nothing', async () => {
    const legacy = attached((to) => (to.legacySignature(trusted), times(300, () => to.legacySignature(stranger))));
    expect(await verdictOn(legacy)).toBeUndefined();
    const bundles = attached((to) => times(60, (n) => to.bundle(envelopeOf(n === 0 ? trusted : stranger, SIGNATURE))));
    expect(await verdictOn(bundles)).toBeUndefined();
  });

  test('of referrers that never end is cut off', async () => {
    const repository = new Attachments();
    repository.referrers = async () => ({ bytes: Buffer.from('{"manifests":[]}'), next: 'more' });
    expect(await verdictOn(repository)).toEqual(overLimit('attachments that take more than 128 requests'));
  });

  test('of slow signatures is cut off by its CPU time', async () => {
    const spy = vi.spyOn(process, 'cpuUsage').mockReturnValue({ user: 200_000, system: 0 });
    onTestFinished(() => spy.mockRestore());
    const repository = attached((to) => times(10, () => to.legacySignature(stranger)));
    expect(await verdictOn(repository)).toEqual(overLimit('attachments that take more than 1000 ms to verify'));
  });

  test('of values in one trusted statement is not parsed', async () => {
    const verdictWith = (count) =>
      verdictOn(
        attached((to) => to.bundle(envelopeOf(trusted, SCAN, Array(count).fill(0)))),
        scan(),
      );
    expect(await verdictWith(299_000)).toBeUndefined();
    expect(await verdictWith(301_000)).toMatchObject({ cause: 'over-limit' });
  });

  test('passes over one huge attachment, whatever size it claims', async () => {
    const huge = (to) => to.legacySignature(stranger, { optional: 'x'.repeat(MIB) });
    for (const attach of [huge, (to) => understated(huge(to))]) {
      expect(await verdictOn(attached(attach))).toEqual(overLimit('an attachment of more than 256 KiB'));
      expect(await verdictOn(attached((to) => (to.legacySignature(trusted), attach(to))))).toBeUndefined();
    }
  });
});

test('an outage is a failure only if it may have hidden what is missing', async () => {
  const repository = attached((to) => to.bundle(envelopeOf(trusted, SIGNATURE)));
  const read = repository.manifest.bind(repository);
  let broken = `${TAG}.sig`;
  repository.manifest = (name, max) => (name === broken ? Promise.reject(new Error('HTTP 503')) : read(name, max));
  expect(await verdictOn(repository)).toBeUndefined();
  expect(await verdictOn(repository, { keys, ...scan() })).toMatchObject({ cause: 'no-attestation' });
  broken = TAG;
  await expect(verdictOn(repository)).rejects.toThrow('HTTP 503');
});

describe('conditions', () => {
  const scans = (...predicates) => attached((to) => predicates.map((one) => to.bundle(envelopeOf(trusted, SCAN, one))));
  const failing = (text) => ({
    cause: 'condition',
    message: `has an attestation of type ${SCAN} that fails a condition: ${text}`,
  });

  test('must all hold for one statement', async () => {
    const rule = scan('statement.predicate.a', 'statement.predicate.b');
    const [onlyA, onlyB] = [
      { a: true, b: false },
      { a: false, b: true },
    ];
    expect(await verdictOn(scans(onlyA, onlyB), rule)).toEqual(failing('statement.predicate.a'));
    expect(await verdictOn(scans(onlyA, { a: true, b: true }, onlyB), rule)).toBeUndefined();
  });

  test("are not met by an error, by what is no bool, or by a stranger's statement", async () => {
    const rule = scan('statement.predicate.a');
    expect(await verdictOn(scans({}), rule)).toEqual(failing('statement.predicate.a (no such key: a)'));
    expect(await verdictOn(scans({ a: 'yes' }), rule)).toMatchObject({ cause: 'condition' });
    const repository = scans({ a: false });
    repository.bundle(envelopeOf(stranger, SCAN, { a: true }));
    expect(await verdictOn(repository, rule)).toEqual(failing('statement.predicate.a'));
  });

  test('see the image', async () => {
    const rule = scan(`image.repository == 'registry.example/shop/app' && image.digest == '${IMAGE.digest}'`);
    expect(await verdictOn(scans({}), rule)).toBeUndefined();
  });

  test('are judged anew on kept evidence', async () => {
    const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.parse('2026-01-02T12:00:00Z'));
    onTestFinished(() => clock.mockRestore());
    const fresh = "now - timestamp(statement.predicate.at) < duration('48h')";
    const verifier = await loadVerifier(scan(fresh), [], { directory });
    const evidence = await verifier.examine(
      scans({ at: '2026-01-02T00:00:00Z' }, { at: '2026-01-01T00:00:00Z' }),
      IMAGE,
    );
    clock.mockReturnValue(Date.parse('2026-01-03T12:00:00Z'));
    expect(verifier.judge(evidence, IMAGE)).toBeUndefined();
    clock.mockReturnValue(Date.parse('2026-01-04T12:00:00Z'));
    expect(verifier.judge(evidence, IMAGE)).toEqual(failing(fresh));
  });
});

describe('a key file', () => {
  const rsa = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const [ed25519, p384] = [generateKeyPairSync('ed25519'), newKeys('P-384')];
  const pem = pemOf(trusted);

  test.each([
    ['CRLF, a BOM and a comment', `\ufeff# release\r\n${pem.replaceAll('\n', '\r\n')}`, trusted, 'sha256'],
    ['one line', pem.replaceAll('\n', ' '), trusted, 'sha256'],
    ['several keys', pemOf(stranger) + pem, trusted, 'sha256'],
    ['PKCS #1', pemOf(rsa, 'pkcs1'), rsa, 'sha256'],
    ['plain Ed25519', pemOf(ed25519), ed25519, null],
    ['P-384 with SHA-256', pemOf(p384), p384, 'sha256'],
  ])('with %s verifies', async (_, text, signer, hash) => {
    const site = { directory: folderWith({ 'trusted.pub': text }) };
    expect(
      await verdictOn(
        attached((to) => to.legacySignature(signer, { hash })),
        { keys },
        site,
      ),
    ).toBeUndefined();
    const forged = attached((to) => to.legacySignature(newKeys()));
    expect(await verdictOn(forged, { keys }, site)).toMatchObject({ cause: 'other-signer' });
  });
});

test('no 64 bytes pass for an Ed25519 signature, or crash its check', async () => {
  const site = { directory: folderWith({ 'trusted.pub': pemOf(generateKeyPairSync('ed25519')) }) };
  const repository = attached((to) => {
    for (const byte of [0, 1, 2, 0x80, 0xff]) {
      const { annotations } = to.legacySignature(stranger);
      annotations['dev.cosignproject.cosign/signature'] = Buffer.alloc(64, byte).toString('base64');
    }
  });
  expect(await verdictOn(repository, { keys }, site)).toMatchObject({ cause: 'other-signer' });
});

describe('bad options', () => {
  const identity = { issuer: 'https://issuer.example', subject: 'a@shop.example' };
  const keyless = (one) => ({ keyless: { trustedRoot: 'file', identities: [one] } });
  const weak = pemOf(generateKeyPairSync('rsa', { modulusLength: 1024 }));

  test.each([
    [{ keys: ['absent'] }, '', 'keys.0', 'cannot read the key: no such file'],
    [{ keys: [pemOf(trusted)] }, '', 'keys.0', 'save it in a file'],
    [{ keys: ['file'] }, 'text', 'keys.0', 'holds no PEM public key'],
    [{ keys: ['file'] }, trusted.privateKey.export({ type: 'pkcs8', format: 'pem' }), 'keys.0', 'holds a private key'],
    [{ keys: ['file'] }, pemOf(trusted).replace('MFk', ''), 'keys.0', 'damaged'],
    [{ keys: ['file'] }, pemOf(trusted).replaceAll('PUBLIC KEY', 'CERTIFICATE'), 'keys.0', 'holds a CERTIFICATE'],
    [{ keys: ['file'] }, weak, 'keys.0', 'RSA of 2048 bits or more'],
    [keyless({ issuer: identity.issuer }), '', 'keyless.identities.0', 'needs subject or subjectRegExp'],
    [keyless({ subjectRegExp: '.*' }), '', 'keyless.identities.0', 'needs issuer or issuerRegExp'],
    [keyless({ ...identity, subjectRegExp: 'a' }), '', 'keyless.identities.0', 'has both'],
    [keyless({ ...identity, subject: '*@shop.example' }), '', 'keyless.identities.0.subject', 'as subjectRegExp'],
    [keyless({ issuer: 'a', subjectRegExp: 'a)|(b' }), '', 'keyless.identities.0.subjectRegExp', 'use RE2 syntax'],
    [keyless(identity), 'secret', 'keyless.trustedRoot', 'it is not JSON;'],
    [keyless(identity), '{}', 'keyless.trustedRoot', 'it has no certificateAuthorities'],
    [{ attestations: [{ predicateType: SCAN }] }, '', 'attestations.0', 'has no signer'],
    [
      { attestations: [{ predicateType: 'slsa', keys: ['file'] }] },
      pemOf(trusted),
      'attestations.0.predicateType',
      'must be a URI',
    ],
    [
      { attestations: [{ predicateType: SCAN, keys: ['file'], conditions: [{ expression: 'object.a' }] }] },
      pemOf(trusted),
      'attestations.0.conditions.0.expression',
      'object',
    ],
    [{ sameRepository: true }, '', 'sameRepository', 'needs a signer'],
  ])('are refused with their place (%#)', async (options, file, path, message) => {
    const error = await loadVerifier(options, [], { directory: folderWith({ file }) }).catch((error) => error);
    expect([error.path.join('.'), error.message]).toEqual([path, expect.stringContaining(message)]);
  });
});
