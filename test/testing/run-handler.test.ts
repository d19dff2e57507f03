import { expect, test } from 'vitest';
import { defineHandler, defineKind, kinds, labelOf } from '../../src/index.js';
import { a, Capability } from '../../src/pepr/index.js';
import { runHandler } from '../../src/testing.js';
import { imagePrefix } from '../../webhooks/image-prefix.js';
import { podWith } from '../support/requests.js';

const onPods = (rule) => defineHandler({ name: 'rule', match: kinds.Pod, ...rule });
const GET = { apiGroups: [''], resources: ['configmaps'], verbs: ['get'] };
const denyAll = onPods({ validate: () => ({ message: 'no' }) });

/** The context that a validator gets. */
async function contextOf(object, options, rule = {}) {
  let seen;
  await runHandler(
    onPods({ operations: ['CREATE', 'UPDATE', 'DELETE'], validate: (context) => void (seen = context), ...rule }),
    object,
    options,
  );
  return seen;
}

test('gives findings exactly as the handler returned them', async () => {
  const findings = [
    { message: 'no', field: 'spec', reason: 'Invalid' },
    { message: 'hm', container: 'c0', check: 'x', severity: 'warning' },
  ];
  const result = await runHandler(onPods({ validate: () => findings }), podWith('nginx'));
  expect(result.findings).toStrictEqual(findings);
  expect(result.allowed).toBe(false);
  expect(result).not.toHaveProperty('skipped');
});

test("validates what was mutated, and leaves the caller's object alone", async () => {
  const handler = onPods({
    mutate: ({ object }) => void (object.metadata.labels = { team: 'shop' }),
    validate: ({ object }) => (labelOf(object, 'team') ? [] : { message: 'no team' }),
  });
  const pod = podWith('nginx');
  expect(await runHandler(handler, pod)).toMatchObject({
    allowed: true,
    object: { metadata: { labels: { team: 'shop' } } },
    patch: [{ op: 'add', path: '/metadata/labels', value: { team: 'shop' } }],
  });
  expect(pod).toEqual(podWith('nginx'));
  expect(Object.isFrozen(pod.metadata)).toBe(false);
});

test('a denied object has no patch', async () => {
  const handler = onPods({
    mutate: ({ object }) => void (object.spec.hostname = 'x'),
    validate: () => ({ message: 'no' }),
  });
  expect(await runHandler(handler, podWith('nginx'))).toMatchObject({ allowed: false, patch: [] });
});

test("reads YAML, and applies the API server's defaults", async () => {
  const yaml = 'apiVersion: apps/v1\nkind: Deployment\nmetadata: { name: web }\nspec: { paused: yes }';
  const { object } = await contextOf(yaml, {}, { match: kinds.Deployment });
  expect(object).toMatchObject({ metadata: { namespace: 'default' }, spec: { replicas: 1, paused: true } });
});

test.each([
  [{ apiVersion: 'v1', kind: 'Service' }, {}, 'it matches only pods (v1)'],
  [podWith('nginx'), { operation: 'DELETE' }, 'it matches only CREATE, UPDATE'],
  [
    podWith('nginx', { namespace: 'kube-system' }),
    {},
    "namespace kube-system is skipped unless the handler's includeNamespaces lists it",
  ],
])('says why nothing ran: %#', async (object, options, skipped) => {
  expect(await runHandler(denyAll, object, options)).toMatchObject({ allowed: true, skipped });
});

test('a crash rejects with its stack, whatever the failure policy', async () => {
  const handler = onPods({ failurePolicy: 'Ignore', validate: ({ object }) => object.absent.phase });
  const error = await runHandler(handler, { apiVersion: 'v1', kind: 'Pod' }).catch((thrown) => thrown);
  expect(error.message).toBe("rule: could not decide: Cannot read properties of undefined (reading 'phase')");
  expect(error.stack.split('\n')[1]).toContain('run-handler.test.ts');
});

test('options are checked as in usher.yaml', async () => {
  const run = (options) => runHandler(imagePrefix, podWith('ghcr.io/acme/web'), { options });
  expect((await run({ prefixes: ['ghcr.io/acme/'] })).allowed).toBe(true);
  expect((await run({ prefixes: ['quay.io/acme/'] })).allowed).toBe(false);
  await expect(run({ prefixs: [] })).rejects.toThrow('did you mean "prefixes"?');
});

test('describes the request', async () => {
  const update = await contextOf(podWith('b'), { oldObject: podWith('a'), user: 'bob', groups: ['ops'] });
  expect(update.request).toMatchObject({
    operation: 'UPDATE',
    dryRun: false,
    userInfo: { username: 'bob', groups: ['ops', 'system:authenticated'] },
    oldObject: podWith('a'),
  });
  const deletion = await contextOf(podWith('a'), { operation: 'DELETE', request: { dryRun: true } });
  expect(deletion).toMatchObject({ object: podWith('a'), request: { object: null, dryRun: true } });
});

test('lookups find the objects given, and no others', async () => {
  const handler = onPods({
    permissions: [GET],
    validate: async ({ cluster, namespace }) =>
      (await cluster.get(kinds.ConfigMap, 'ok', namespace)) ? [] : { message: 'no' },
  });
  const objects = [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'ok', namespace: 'shop' } }];
  expect((await runHandler(handler, podWith('a'), { objects })).allowed).toBe(true);
  expect((await runHandler(handler, podWith('a'))).allowed).toBe(false);
});

test.each([
  [{ permissions: [{ ...GET, namespace: 'shop', resourceNames: ['ok'] }] }, true],
  [{ permissions: [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }] }, true],
  [{ watches: [kinds.ConfigMap] }, true],
  [{}, false],
  [{ permissions: [{ ...GET, verbs: ['list'] }] }, false],
  [{ permissions: [{ ...GET, apiGroups: ['apps'] }] }, false],
  [{ permissions: [{ ...GET, resources: ['secrets'] }] }, false],
  [{ permissions: [{ ...GET, namespace: 'other' }] }, false],
  [{ permissions: [{ ...GET, resourceNames: ['other'] }] }, false],
])('a lookup needs its permission, as in a cluster: %#', async (needs, isPermitted) => {
  const validate = async ({ cluster }) => void (await cluster.get(kinds.ConfigMap, 'ok', 'shop'));
  const handler = defineHandler({ name: 'rule', setup: () => ({ rules: [{ match: kinds.Pod, validate }], ...needs }) });
  const outcome = await runHandler(handler, podWith('a')).catch((error) => error);
  expect(outcome).toMatchObject(
    isPermitted ? { allowed: true } : { message: expect.stringContaining(`in shop; add ${JSON.stringify(GET)} to`) },
  );
});

test('a list needs a permission of its own, and a namespace selector none', async () => {
  const lister = onPods({ permissions: [GET], validate: async ({ cluster }) => cluster.list(kinds.ConfigMap) });
  await expect(runHandler(lister, podWith('a'))).rejects.toThrow('would not let usher list configmaps;');
  const choosy = onPods({ namespaceSelector: { matchLabels: { a: 'b' } }, validate: () => ({ message: 'no' }) });
  const objects = [{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop', labels: { a: 'b' } } }];
  expect((await runHandler(choosy, podWith('a'), { objects })).allowed).toBe(false);
});

test('runs a rule on a custom resource, whatever its plural and scope', async () => {
  const match = defineKind({ group: 'zoo.io', version: 'v1', kind: 'Mouse', resource: 'mice', scope: 'Cluster' });
  const { request } = await contextOf(
    { apiVersion: 'zoo.io/v1', kind: 'Mouse', metadata: { name: 'm' } },
    {},
    { match },
  );
  expect(request).toMatchObject({ resource: { resource: 'mice' }, namespace: undefined });
});

test('runs a Pepr capability', async () => {
  const capability = new Capability({ name: 'demo' });
  capability
    .When(a.Pod)
    .IsCreated()
    .Mutate((request) => request.SetLabel('seen', 'yes'));
  expect((await runHandler(capability, podWith('a'))).object.metadata.labels).toEqual({ seen: 'yes' });
});

test.each([[{ metadata: {} }], [''], ['{apiVersion: v1, kind: Pod}\n---\n{apiVersion: v1, kind: Pod}'], [undefined]])(
  'refuses what is not one object: %j',
  (manifest) =>
    expect(runHandler(denyAll, manifest)).rejects.toThrow('one object at a time, with its apiVersion and kind'),
);

test('fetch.request is answered by the same stub, with any status', async () => {
  const handler = defineHandler({
    name: 'ask',
    match: kinds.Pod,
    async validate({ fetch }) {
      const { status, headers, bytes } = await fetch.request('https://example.com', { method: 'PUT' });
      return { message: `${status} ${headers.etag} ${bytes}` };
    },
  });
  const messageWith = async (fetch) => (await runHandler(handler, podWith('a'), { fetch })).findings[0].message;
  expect(await messageWith({ 'https://example.com': 'text' })).toBe('200 undefined text');
  expect(await messageWith((_, { method }) => ({ status: 409, headers: { ETag: '1' }, body: method }))).toBe(
    '409 1 PUT',
  );
  await expect(messageWith(undefined)).rejects.toThrow('it takes a running server to fetch a URL');
});

test('a host that a handler opens to itself must be one', async () => {
  const rules = [{ match: kinds.Pod, validate() {} }];
  const opening = (...allowedHosts) =>
    runHandler(defineHandler({ name: 'open', setup: () => ({ rules, allowedHosts }) }), podWith('a'));
  expect((await opening('*.corp:5000', '[fd00::7]:5000', 'fd00::7', '10.0.0.0/8')).allowed).toBe(true);
  await expect(opening('https://corp')).rejects.toThrow('allowedHosts[0]: "https://corp" must be a host name');
});

test('fetch is answered by a table or a function, and fails for a URL that has no answer', async () => {
  const handler = onPods({
    validate: async ({ name, cluster, fetch }) =>
      cluster.offline ? [] : { message: await fetch(`https://example.com/${name}`, { json: 1 }) },
  });
  const messageWith = async (fetch) => (await runHandler(handler, podWith('a'), { fetch })).findings[0].message;
  expect(await messageWith({ 'https://example.com/web': 'hello' })).toBe('hello');
  expect(await messageWith((url, { json }) => `${url} ${json}`)).toBe('https://example.com/web 1');
  await expect(messageWith({})).rejects.toThrow(
    'the test has no answer for https://example.com/web; give one in the option fetch',
  );
});
