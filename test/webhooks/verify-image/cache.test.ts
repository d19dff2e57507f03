// What verify-image remembers and shares, and how much one tenant can make it do.
import { describe, expect, test, vi } from 'vitest';
import { ExpiringMap } from '../../../webhooks/verify-image/expiring-map.js';
import { serveInProcess } from '../../support/cli.js';
import { reviewOf } from '../../support/requests.js';
import { digestOf } from '../../support/scripted-registry.js';
import { denied, failed, verdictOf } from '../../support/verdicts.js';
import {
  creating,
  holdBack,
  imagesIn,
  keyFileOf,
  registryForTest,
  skipSeconds,
  stranger,
  trusted,
  worldWith,
} from './world.js';

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const verifications = ({ requests }) => requests.filter(({ url }) => url.endsWith('.sig')).length;
const SLOW = 'the registry has not answered in time; usher goes on waiting, so try again';

describe('a verified digest', () => {
  test('costs one verification for 200 Pods at once, and then no request for an hour', async () => {
    const { engine, registry, signed } = await worldWith();
    const { tagged, pinned } = signed();
    const decisions = await Promise.all(
      times(200, (index) => engine.admit(creating(tagged, { namespace: `n${index}` }))),
    );
    expect(decisions.every((decision) => decision.allowed)).toBe(true);
    expect(registry.requests).toHaveLength(3);

    skipSeconds(3500);
    expect((await engine.admit(creating(pinned))).allowed).toBe(true);
    expect(registry.requests).toHaveLength(3);
    skipSeconds(101);
    await engine.admit(creating(pinned));
    expect(verifications(registry)).toBe(2);
  });

  test('counts for no other repository and no other rule', async () => {
    const rulesFor = (host) => [
      { images: [`${host}/shop/*:v1`], keys: [keyFileOf(trusted)] },
      { images: [`${host}/shop/*:v2`], keys: [keyFileOf(stranger)] },
    ];
    const { engine, signed } = await worldWith({ options: (host) => ({ rules: rulesFor(host) }) });
    const { pinned } = signed();
    const codeOf = async (image) => (await engine.admit(creating(image))).code;
    expect(await codeOf(pinned)).toBeUndefined();
    expect(await codeOf(pinned.replace('/app:', '/copy:'))).toBe(403);
    expect(await codeOf(pinned.replace(':v1@', ':v2@'))).toBe(403);
  });

  test('is held to its conditions again, and read anew once it fails them', async () => {
    const conditions = [{ expression: 'now < timestamp(statement.predicate.until)', message: 'too old' }];
    const attestations = [{ predicateType: 'https://example.com/scan', keys: [keyFileOf(trusted)], conditions }];
    const { engine, registry } = await worldWith({
      options: (host) => ({ rules: [{ images: [`${host}/*`], attestations }] }),
    });
    const image = registry.push('shop/app');
    const scan = (until) => registry.bundle(image, trusted, 'https://example.com/scan', { until });
    scan('2200-01-01T00:00:00Z');
    expect((await engine.admit(creating(image.pinned))).allowed).toBe(true);

    const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.parse('2201-01-01'));
    try {
      expect((await engine.admit(creating(image.pinned))).denials).toEqual([expect.stringContaining('too old')]);
      scan('2202-01-01T00:00:00Z');
      skipSeconds(6);
      expect((await engine.admit(creating(image.pinned))).allowed).toBe(true);
    } finally {
      clock.mockRestore();
    }
  });
});

test.each([
  ['a denial', 403, undefined],
  ['a failure', 500, (_, response) => response.writeHead(429).end()],
])('%s is repeated for a few seconds only', async (_, code, intercept) => {
  const { engine, registry } = await worldWith();
  const image = registry.push('shop/app');
  registry.intercept = intercept;
  expect((await engine.admit(creating(image.pinned))).code).toBe(code);
  registry.intercept = undefined;
  registry.sign(image, trusted);
  expect((await engine.admit(creating(image.pinned))).code).toBe(code);
  expect(verifications(registry)).toBe(1);
  skipSeconds(6);
  expect((await engine.admit(creating(image.pinned))).allowed).toBe(true);
});

describe('work that a review gave up on', () => {
  test('is finished for the retry', async () => {
    const { engine, registry, signed, line } = await worldWith();
    const image = signed().pinned;
    const release = holdBack(registry);
    expect(verdictOf(await engine.validate(creating(image), { milliseconds: 600 }))).toEqual(
      failed(line(`could not decide on ${image}: ${SLOW}`)),
    );
    release();
    // The first retry may join the work. The second shows that its result was kept.
    expect((await engine.validate(creating(image))).allowed).toBe(true);
    expect((await engine.validate(creating(image))).allowed).toBe(true);
    expect(registry.requests).toHaveLength(2);
  });

  test('gives the digest of a tag only while the registry stays slow', async () => {
    const { engine, registry, signed } = await worldWith();
    const first = signed();
    const mutate = (call) => engine.mutate(creating(first.tagged), call);
    let release = holdBack(registry);
    expect((await mutate({ milliseconds: 600 })).code).toBe(500);
    release();
    await mutate();

    release = holdBack(registry);
    expect(imagesIn(await mutate())).toEqual([first.pinned]);
    release();
    await mutate();
    const moved = signed();
    expect(imagesIn(await mutate())).toEqual([moved.pinned]);
  });

  test('goes on for the others when its caller hangs up', async () => {
    const registry = await registryForTest();
    const image = registry.push('shop/app');
    registry.sign(image, trusted);
    const options = {
      plainHttp: [registry.host],
      rules: [{ images: [`${registry.host}/*`], keys: [keyFileOf(trusted)] }],
    };
    const server = await serveInProcess({ config: { version: 1, handlers: { 'verify-image': { options } } } });
    const release = holdBack(registry);
    const caller = new AbortController();
    const first = server.http(`/validate/${server.token}`, {
      body: reviewOf(creating(image.pinned)),
      signal: caller.signal,
    });
    await expect.poll(() => registry.requests).toHaveLength(1);
    caller.abort();
    await expect(first).rejects.toThrow('aborted');
    await expect.poll(server.metrics).toMatch(/usher_reviews_total\{.*\} 1/);

    release();
    await expect.poll(server.metrics).toContain('usher_image_verifications_total{result="passed"} 1');
    expect((await server.review('validate', creating(image.pinned))).allowed).toBe(true);
    expect(verifications(registry)).toBe(1);
  });
});

describe('one tenant', () => {
  const unknownImages = (host, count, prefix = '') =>
    times(count, (index) => `${host}/shop/x@${digestOf(`${prefix}${index}`)}`);

  test('cannot name more than 32 images in a Pod', async () => {
    const { engine, registry, host, signed } = await worldWith();
    expect(verdictOf(await engine.admit(creating(times(33, (index) => `${host}/shop/app:${index}`))))).toEqual(
      denied('verify-image: the Pod has more than 32 different images to verify; use fewer'),
    );
    expect(registry.requests).toEqual([]);
    const images = times(32, (index) => signed('shop/app', `v${index}`).tagged);
    expect((await engine.admit(creating([...images, ...images]))).allowed).toBe(true);
  });

  test('takes 8 places and a bounded queue, holds up nobody else, and leaves nothing queued', async () => {
    const { engine, registry, host, signed } = await worldWith({ entry: { failurePolicy: 'Ignore' } });
    const good = signed().pinned;
    const release = holdBack(registry, ({ url }) => url.includes('/x/'));
    const flooding = (images) => engine.validate(creating(images, { namespace: 'flood' }), { milliseconds: 2000 });
    const flood = Promise.all([
      flooding([...unknownImages(host, 8), good]),
      ...times(9, (pod) => flooding(unknownImages(host, 32, `pod ${pod} `))),
    ]);
    await expect.poll(() => registry.requests).toHaveLength(8);
    expect(verdictOf(await engine.validate(creating(good)))).toMatchObject({ allowed: true, warnings: [] });

    // What does not fit the queue is denied, so that a flood is no way past a rule that fails open.
    expect((await flood).at(-1).denials[0]).toContain('its namespace asks for too many at once');
    release();
    await engine.validate(creating(unknownImages(host, 8)));
    expect(verifications(registry)).toBe(9);
  });

  test('reads large attachments for one image at a time, and all tenants together for three', async () => {
    const attestations = [{ predicateType: 'https://example.com/sbom', keys: [keyFileOf(trusted)] }];
    const { engine, registry } = await worldWith({
      options: (host) => ({ rules: [{ images: [`${host}/*`], attestations }] }),
    });
    const blobRequests = (url) =>
      registry.requests.filter((one) => one.url.includes('/blobs/') && (!url || one.url === url));
    // A large blob is asked for twice: the second time, with a place.
    const release = holdBack(registry, ({ url }) => blobRequests(url).length === 2);
    const admit = (namespace) => {
      const image = registry.push('shop/app');
      registry.bundle(image, trusted, 'https://example.com/sbom', 'x'.repeat(1024 * 1024));
      return engine.validate(creating(image.pinned, { namespace }));
    };
    const ofOne = ['a', 'a', 'a'].map(admit);
    await expect.poll(blobRequests).toHaveLength(3 + 1);
    const ofOthers = ['b', 'c', 'd'].map(admit);
    await expect.poll(blobRequests).toHaveLength(6 + 3);
    release();
    expect((await Promise.all([...ofOne, ...ofOthers])).map(({ allowed }) => allowed)).toEqual(times(6, () => true));
  });

  test('with many namespaces leaves places for other registries', async () => {
    const other = await registryForTest();
    const image = other.push('a');
    other.sign(image, trusted);
    const options = (host) => ({
      plainHttp: [host, other.host],
      rules: [{ images: ['127.0.0.1:*/*'], keys: [keyFileOf(trusted)] }],
    });
    const { engine, registry, host } = await worldWith({ options });
    const release = holdBack(registry);
    const flood = times(50, (index) =>
      engine.validate(creating(unknownImages(host, 1, index), { namespace: `n${index}` })),
    );
    expect((await engine.validate(creating(image.pinned))).allowed).toBe(true);
    await expect.poll(() => registry.requests).toHaveLength(20);
    release();
    expect((await Promise.all(flood)).map(({ code }) => code)).toEqual(times(50, () => 403));
  });
});

test('a full cache drops its oldest entries', () => {
  const map = new ExpiringMap(10);
  for (const key of ['a', 'b', 'a', 'c']) map.set(key, key, 60, 4);
  expect(['a', 'b', 'c'].map((key) => map.get(key))).toEqual(['a', undefined, 'c']);
});
