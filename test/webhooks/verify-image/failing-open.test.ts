// Under `failurePolicy: Ignore`, a registry's outage admits an image. Nothing that a tenant can provoke does.
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { digestOf } from '../../support/scripted-registry.js';
import { creating, holdBack, keyFileOf, registryForTest, stranger, trusted, worldWith } from './world.js';

const entry = { failurePolicy: 'Ignore' };
const SOON = { milliseconds: 1200 };
const unknownImages = (host, count) => Array.from({ length: count }, (_, n) => `${host}/shop/x@${digestOf(`${n}`)}`);

test.each([
  [429, true],
  [503, true],
  [400, false],
  [401, false],
  [403, false],
  [414, false],
])('if the registry answers %d, the image is admitted: %s', async (status, allowed) => {
  const { engine, registry } = await worldWith({ entry });
  const { tagged, pinned } = registry.push('shop/app');
  registry.intercept = (_, response) => response.writeHead(status).end();
  for (const image of [tagged, pinned]) expect((await engine.validate(creating(image))).allowed).toBe(allowed);
});

test.each([
  ['enforce', [expect.stringContaining('has no digest')]],
  ['warn', []],
])('in %s mode, a failure to read signatures does not decide about a missing digest', async (mode, denials) => {
  const { engine, registry, signed } = await worldWith({ entry: { ...entry, mode } });
  const { tagged } = signed();
  registry.intercept = ({ url }, response) => {
    if (!url.endsWith('/v1')) response.writeHead(503).end();
  };
  const warnings = [expect.stringContaining('could not decide')];
  expect(await engine.validate(creating(tagged))).toMatchObject({ denials, warnings });
});

test('a registry that hangs admits its images, even those that wait for a place', async () => {
  const { engine, registry, host } = await worldWith({ entry });
  holdBack(registry);
  const { allowed, warnings } = await engine.admit(creating(unknownImages(host, 12)), SOON);
  expect([allowed, warnings.length]).toEqual([true, 12]);
});

describe('a tenant gets no image in', () => {
  test('by naming a registry that only a * covers, be it refused by the guard or down', async () => {
    const down = await registryForTest('127.0.0.2');
    down.close();
    const options = { rules: [{ images: ['*'], keys: [keyFileOf(trusted)] }] };
    const { engine } = await worldWith({ entry, options, config: { outbound: { allowedHosts: ['127.0.0.2'] } } });
    const refused = await registryForTest();
    expect((await engine.admit(creating(`${down.host}/a`))).denials).toEqual([expect.stringContaining('was refused')]);
    expect((await engine.admit(creating(`${refused.host}/a`))).denials).toEqual([expect.stringContaining('internal')]);
  });

  test("by filling its namespace's places with another registry's images", async () => {
    const slow = await registryForTest();
    const options = (host) => ({
      plainHttp: [host, slow.host],
      rules: [{ images: ['127.0.0.1:*/*'], keys: [keyFileOf(trusted)] }],
    });
    const { engine, registry } = await worldWith({ entry, options });
    holdBack(slow);
    const images = [...unknownImages(slow.host, 8), registry.push('shop/bad').pinned];
    expect((await engine.validate(creating(images), SOON)).denials).toEqual([
      expect.stringMatching(/shop\/bad.* still waiting for the registry about other images/),
    ]);
  });

  test('by attaching more than can be read in time', async () => {
    const { engine, registry } = await worldWith({ entry });
    const image = registry.push('shop/app');
    for (let count = 0; count < 60; count++) registry.bundle(image, stranger);
    registry.intercept = () => sleep(20);
    expect((await engine.validate(creating(image.pinned), SOON)).code).toBe(500);
  });
});
