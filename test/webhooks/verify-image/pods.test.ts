// What verify-image does with a Pod: pinning, the validator, updates, modes and exceptions.
import { describe, expect, test } from 'vitest';
import { defineHandler, kinds } from '../../../src/index.js';
import { checkInProcess } from '../../support/check-in-process.js';
import { podWith, requestFor } from '../../support/requests.js';
import { allowed, denied, refusalOf, verdictOf } from '../../support/verdicts.js';
import { creating, imagesIn, keyFileOf, stranger, trusted, worldWith } from './world.js';

const NO_DIGEST =
  'has no digest, so its tag could move; add one, or list this handler after the mutators that set images';
const updating = (before, after, rest) => requestFor(kinds.Pod, { oldObject: before, object: after, ...rest });

describe('pinning', () => {
  test('resolves a tag once, adds its digest, and touches no other image', async () => {
    const { engine, registry, host, signed } = await worldWith();
    const { tagged, pinned } = signed();
    const other = `${host}/other/app:v1`;
    const decision = await engine.admit(creating([tagged, other, tagged]));
    expect(verdictOf(decision)).toEqual(allowed());
    expect(imagesIn(decision)).toEqual([pinned, other, pinned]);
    const urls = registry.requests.map(({ method, url }) => `${method} ${url}`);
    expect(urls.filter((url) => url.endsWith('/v1'))).toEqual(['HEAD /v2/shop/app/manifests/v1']);
    expect(urls.join()).not.toContain('other');
  });

  test('covers init containers, debug containers and image volumes', async () => {
    const { engine, registry, signed } = await worldWith();
    const specWith = (image) => ({
      initContainers: [{ name: 'init', image }],
      ephemeralContainers: [{ name: 'debug', image }],
      volumes: [{ name: 'empty' }, { name: 'data', image: { reference: image } }],
    });
    const { tagged, pinned } = signed();
    const { object } = await engine.admit(creating(tagged, {}, specWith(tagged)));
    expect(object).toEqual(podWith(pinned, {}, specWith(pinned)));

    const { reports } = await engine.admit(creating(tagged, {}, specWith(registry.push('shop/bad').tagged)));
    expect(reports.map(({ field }) => field)).toEqual([
      'spec.initContainers[0].image',
      'spec.ephemeralContainers[0].image',
      'spec.volumes[1].image.reference',
    ]);
  });

  test('spells out latest, so that a rule on that tag still covers the image', async () => {
    const options = (host) => ({ rules: [{ images: [`${host}/shop/app:latest`], keys: [keyFileOf(trusted)] }] });
    const { engine, registry, host } = await worldWith({ options });
    const { pinned } = registry.push('shop/app', 'latest');
    expect((await engine.admit(creating(`${host}/shop/app`))).denials).toEqual([expect.stringContaining(pinned)]);
  });

  test('is all that a rule with no signer does', async () => {
    const { engine, registry, line } = await worldWith({
      options: (host) => ({ rules: [{ images: [`${host}/shop/*`] }] }),
    });
    const { tagged, pinned } = registry.push('shop/app');
    expect(imagesIn(await engine.admit(creating(tagged)))).toEqual([pinned]);
    expect(registry.requests).toHaveLength(1);
    expect(verdictOf(await engine.validate(creating(tagged)))).toEqual(denied(line(`${tagged} ${NO_DIGEST}`)));
  });

  test('can be left to authors, and a tag is then denied although it is signed', async () => {
    const { engine, registry, signed } = await worldWith({ options: { pin: false } });
    const { tagged, pinned } = signed();
    expect((await engine.admit(creating(tagged))).denials).toEqual([expect.stringContaining('has no digest')]);
    expect(await engine.admit(creating(pinned))).toMatchObject({ allowed: true, patch: [] });
    const unsigned = registry.push('shop/app').pinned;
    expect((await engine.admit(creating(unsigned))).denials).toEqual([expect.stringContaining('is not signed')]);
  });
});

describe('a denial', () => {
  test('names the image, the cause and the rule', async () => {
    const { engine, registry, host, line } = await worldWith();
    const [unsigned, foreign] = [registry.push('shop/a'), registry.push('shop/b')];
    registry.sign(foreign, stranger);
    const missing = `${host}/shop/a:v2`;
    expect(verdictOf(await engine.admit(creating([unsigned.tagged, foreign.tagged, missing])))).toEqual(
      denied(
        line(`${unsigned.pinned} is not signed`),
        line(`${foreign.pinned} has no trusted signature: one is by another signer`, 1),
        line(`${missing} has no such tag in its registry; check its spelling, or push it`, 2),
      ),
    );
  });

  test('follows from any one of the rules that cover an image, which share one reading', async () => {
    const rulesFor = (host) => [
      { images: [`${host}/shop/*`], keys: [keyFileOf(trusted)] },
      { images: [`${host}/shop/prod/*`], keys: [keyFileOf(stranger)] },
    ];
    const { engine, registry, signed } = await worldWith({ options: (host) => ({ rules: rulesFor(host) }) });
    const [once, twice] = [signed('shop/prod/a'), signed('shop/prod/b')];
    registry.sign(twice, stranger);
    expect((await engine.admit(creating(twice.pinned))).allowed).toBe(true);
    expect(registry.requests).toHaveLength(2);
    expect((await engine.admit(creating(once.pinned))).denials).toEqual([expect.stringContaining('see rules[1]')]);
  });

  test.each([
    '/shop/App:v1',
    '/shop/app:v1 ',
    '/shop//app',
    '/shop/../shop/app',
    '/shop/app@sha256:abc',
    '/shop/app?a',
    '/SHOP/app',
    '/other/../shop/app',
  ])('meets the invalid name %j', async (rest) => {
    const { engine, registry, host } = await worldWith();
    const { denials } = await engine.admit(creating(host + rest));
    expect(denials).toEqual([expect.stringContaining(`"${host}${rest}" is not a valid image name`)]);
    expect(registry.requests).toEqual([]);
  });

  test('spares an invalid name that no rule could cover', async () => {
    const { engine, host } = await worldWith();
    const names = ['${IMAGE}', 'REPLACE_ME', ' ', 'other.example/shop/App', `${host}/other/App`];
    expect(verdictOf(await engine.admit(creating(names)))).toEqual(allowed());
  });

  test('meets a host that a runtime reads and usher does not', async () => {
    const { engine } = await worldWith({ options: { rules: [{ images: ['*.example/shop/*'] }] } });
    expect((await engine.admit(creating('a_b.example/shop/app'))).code).toBe(403);
  });

  test('meets a digest that cosign does not sign', async () => {
    const { engine, host } = await worldWith();
    const { denials } = await engine.admit(creating(`${host}/shop/app@sha256:${'A'.repeat(64)}`));
    expect(denials).toEqual([expect.stringContaining('has a digest that is not sha256 in lower case')]);
  });
});

describe('a tag that moves', () => {
  test('between mutation and validation does not change what is verified', async () => {
    const { engine, registry, signed, line } = await worldWith();
    const validated = async ({ object }) => verdictOf(await engine.validate(requestFor(kinds.Pod, { object })));
    const good = signed();
    const pinnedToGood = await engine.mutate(creating(good.tagged));
    const bad = registry.push('shop/app');
    expect(await validated(pinnedToGood)).toEqual(allowed());
    expect(imagesIn(pinnedToGood)).toEqual([good.pinned]);

    // The tag was verified a moment ago, which must count for nothing.
    const pinnedToBad = await engine.mutate(creating(good.tagged));
    signed();
    expect(await validated(pinnedToBad)).toEqual(denied(line(`${bad.pinned} is not signed`)));
  });

  test('cannot pass without a digest, whatever the Pod claims', async () => {
    const { engine, signed, line } = await worldWith();
    const { tagged } = signed();
    const request = creating(tagged, { annotations: { 'kube-usher/mutated-by': 'verify-image' } });
    expect(verdictOf(await engine.validate(request))).toEqual(denied(line(`${tagged} ${NO_DIGEST}`)));
  });

  test('is caught if a later mutator sets the image', async () => {
    const mutate = ({ object }) => void (object.spec.containers[0].image = image);
    const { engine, registry, signed, line } = await worldWith({
      custom: [defineHandler({ name: 'swap', match: kinds.Pod, mutate })],
    });
    const image = registry.push('shop/bad').pinned;
    const { denials } = await engine.admit(creating(signed().tagged));
    expect(denials).toEqual([`${line(`${image} is not signed`)} (set by the mutator swap)`]);
  });
});

describe('an update', () => {
  test('leaves an unchanged image alone, and makes no request', async () => {
    const { engine, registry, host } = await worldWith();
    const images = [registry.push('shop/app').tagged, `${host}/shop/INVALID`];
    const decision = await engine.admit(updating(podWith(images), podWith(images, { labels: { a: 'b' } })));
    expect(decision).toMatchObject({ allowed: true, patch: [] });
    expect(registry.requests).toEqual([]);
  });

  test('pins and verifies a changed image, even one that another container has', async () => {
    const { engine, registry, signed } = await worldWith();
    const [old, good] = [registry.push('shop/old').tagged, signed()];
    const stored = podWith([old, 'other']);
    expect(imagesIn(await engine.admit(updating(stored, podWith([old, good.tagged]))))).toEqual([old, good.pinned]);
    expect((await engine.admit(updating(stored, podWith([old, old])))).code).toBe(403);
  });

  test('of the same tag keeps the stored digest, although the tag has moved', async () => {
    const { engine, registry, signed } = await worldWith();
    const { tagged, pinned } = signed();
    signed();
    expect(imagesIn(await engine.admit(updating(podWith(pinned), podWith(tagged))))).toEqual([pinned]);
    expect(registry.requests).toEqual([]);
  });

  test('that adds a debug container judges that alone', async () => {
    const { engine, registry, signed } = await worldWith();
    const [bad, good] = [registry.push('shop/bad').tagged, signed()];
    const debugging = (image) =>
      updating(podWith(bad), podWith(bad, {}, { ephemeralContainers: [{ name: 'debug', image }] }), {
        subResource: 'ephemeralcontainers',
      });
    const { patch } = await engine.admit(debugging(good.tagged));
    expect(patch).toEqual([{ op: 'replace', path: '/spec/ephemeralContainers/0/image', value: good.pinned }]);
    expect((await engine.admit(debugging(bad))).code).toBe(403);
  });
});

test('in warn mode, it pins nothing and warns only of what enforce would deny', async () => {
  const { engine, registry, signed, line } = await worldWith({ entry: { mode: 'warn' } });
  const bad = registry.push('shop/bad').tagged;
  const decision = await engine.admit(creating([signed().tagged, bad]));
  expect(decision.patch).toEqual([]);
  expect(verdictOf(decision)).toEqual(
    allowed(
      'verify-image: would change /spec/containers/0/image, /spec/containers/1/image',
      line(`${bad} is not signed`, 1),
    ),
  );
});

describe('an exception by images', () => {
  const config = (host) => ({
    exceptions: [{ handler: 'verify-image', namespaces: ['shop'], images: [`${host}/shop/old`], reason: 'unsigned' }],
  });

  test('leaves those images unpinned and the others judged', async () => {
    const { engine, registry, signed } = await worldWith({ config });
    const [old, good] = [registry.push('shop/old').tagged, signed()];
    const spec = { volumes: [{ name: 'data', image: { reference: old } }] };
    const decision = await engine.admit(creating([old, good.tagged], {}, spec));
    expect(decision).toMatchObject({ allowed: true, object: podWith([old, good.pinned], {}, spec) });
    expect((await engine.admit(creating([old, registry.push('shop/bad').tagged]))).code).toBe(403);
    expect((await engine.admit(creating(old, { namespace: 'other' }))).code).toBe(403);
  });

  const bySelector = (host) => {
    const [exception] = config(host).exceptions;
    return {
      exceptions: [{ ...exception, namespaces: undefined, namespaceSelector: { matchLabels: { old: 'yes' } } }],
    };
  };
  const namespace = (name, labels) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });

  test.each([config, bySelector])(
    'keeps usher from asking their registry, and records its use (%#)',
    async (config) => {
      const objects = [namespace('shop', { old: 'yes' }), namespace('other', { old: 'no' })];
      const { engine, registry, signed } = await worldWith({ config, objects, isOnline: true });
      const [old, good] = [registry.push('shop/old'), signed()];
      const decision = await engine.admit(creating([old.tagged, old.pinned, good.tagged]));
      expect(imagesIn(decision)).toEqual([old.tagged, old.pinned, good.pinned]);
      expect(decision.response).toMatchObject({
        allowed: true,
        auditAnnotations: { 'verify-image.excused': 'unsigned' },
      });
      expect(registry.requests.filter(({ url }) => url.includes('/old/'))).toEqual([]);
      expect((await engine.admit(creating(old.pinned, { namespace: 'other' }))).denials).toEqual([
        expect.stringContaining('is not signed'),
      ]);
    },
  );
});

test("an exception through a Pod's owner does not keep a new image from being verified", async () => {
  const exceptions = [{ handler: 'verify-image', namespaces: ['shop'], kinds: ['DaemonSet'], reason: 'agents' }];
  const { engine, registry, signed } = await worldWith({ config: { exceptions }, entry: { failurePolicy: 'Ignore' } });
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'web', uid: '1', controller: true }];
  const owned = (image) => podWith(image, { name: 'web-abcde', generateName: 'web-', ownerReferences });
  const changeTo = async ({ pinned }) => (await engine.validate(updating(owned('other'), owned(pinned)))).code;
  const userInfo = { username: 'system:serviceaccount:kube-system:daemon-set-controller' };
  const created = requestFor(kinds.Pod, { object: owned(registry.push('shop/a').pinned), userInfo });
  expect((await engine.validate(created)).allowed).toBe(true);
  expect(await changeTo(signed())).toBeUndefined();
  expect(await changeTo(registry.push('shop/bad'))).toBe(403);
  registry.intercept = (_, response) => response.writeHead(403).end();
  expect(await changeTo(registry.push('shop/private'))).toBe(500);
});

test('under an override to warn, a signed tag draws no warning about its digest', async () => {
  const { engine, signed } = await worldWith({ overrides: [{ handler: 'verify-image', mode: 'warn' }] });
  expect(verdictOf(await engine.validate(creating(signed().tagged)))).toEqual(allowed());
});

test.each([
  ['warn', true],
  ['deny', false],
])('with workloads: %s, a Deployment is judged by its Pod, and never changed', async (workloads, isAllowed) => {
  const { engine, registry, signed } = await worldWith({ entry: { workloads } });
  const deploying = (image) =>
    requestFor(kinds.Deployment, { object: { metadata: { name: 'web' }, spec: { template: podWith(image) } } });
  expect(await engine.admit(deploying(signed().tagged))).toMatchObject({ allowed: true, reports: [], patch: [] });
  const decision = await engine.admit(deploying(registry.push('shop/bad').tagged));
  expect(decision).toMatchObject({ allowed: isAllowed, reports: [{ message: expect.stringContaining('not signed') }] });
});

test('offline, each covered image is unknown, however often it comes', async () => {
  const { engine, registry, host, signed } = await worldWith();
  const { tagged, pinned } = signed();
  const pods = [tagged, tagged, pinned, pinned, `${host}/other`].map((image, index) =>
    podWith(image, { name: `p${index}` }),
  );
  const { results } = await checkInProcess(engine.registry, ...pods);
  const causes = results.map(({ reports }) => reports.map(({ cause }) => cause));
  expect(causes).toEqual([['unknown'], ['unknown'], ['unknown'], ['unknown'], []]);
  expect(results[0].reports[0].message).toContain('pass --online');
  expect(registry.requests).toEqual([]);
});

test.each([
  [{ rules: [{ images: ['ghcr.io'] }] }, 'rules[0].images[0]: "ghcr.io" matches no image'],
  [{ rules: [{ images: ['a.example/*'], key: 'a.pub' }] }, 'rules[0].key: '],
  [{ rules: [{ images: ['a.example/*'] }], plainHttp: ['http://a.example'] }, 'plainHttp[0]: must be a registry'],
  [{ rules: [{ images: ['a.example/*'] }], plainHttp: ['registry'] }, 'plainHttp[0]: must be a registry'],
  [{ rules: [{ images: ['a.example/*'] }], allowedHosts: ['https://a.example'] }, 'allowedHosts[0]: '],
  [{ rules: [{ images: ['a.example/*'] }], pullSecrets: ['a/b/c'] }, 'pullSecrets[0]: '],
])('the options %j are refused', async (options, message) => {
  expect(await refusalOf('verify-image', options)).toContain(message);
});
