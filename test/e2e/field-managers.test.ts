import { beforeAll, describe, expect, test } from 'vitest';
import { ApiClient } from '../../dist/src/cluster/client.js';
import { connect } from '../../dist/src/cluster/connection.js';
import { fieldManagerOf } from '../../dist/src/cluster/field-managers.js';
import { liveLookups } from '../../dist/src/cluster/lookups.js';
import { writesTo } from '../../dist/src/cluster/writes.js';
import { kinds } from '../../dist/src/kube/kinds.js';
import { startCluster } from '../support/cluster.js';

// Two controllers that each keep one label on the Namespaces that ask for it in an annotation.
const LABELLERS = `
import { defineHandler, kinds } from 'kube-usher';
const labeller = (name) => defineHandler({
  name,
  setup: () => ({
    rules: [],
    permissions: [{ apiGroups: [''], resources: ['namespaces'], verbs: ['patch'] }],
    controllers: [{
      name: 'labels',
      for: kinds.Namespace,
      async reconcile({ name: namespace, cluster }) {
        const wanted = (await cluster.get(kinds.Namespace, namespace))?.metadata.annotations?.[name];
        if (wanted) await cluster.apply(kinds.Namespace, { metadata: { name: namespace, labels: JSON.parse(wanted) } });
      },
    }],
  }),
});
export default [labeller('first'), labeller('second')];`;

let cluster, admin;
beforeAll(async () => {
  cluster = await startCluster();
  admin = { ...liveLookups(cluster.client)({}), ...writesTo(cluster.client) };
});

describe('two controllers that label one Namespace', () => {
  beforeAll(() =>
    cluster.install({ config: { handlers: { './labellers.js': {} } }, files: { 'labellers.js': LABELLERS } }),
  );

  const ask = (name, handler, labels) =>
    admin.patch(kinds.Namespace, { name }, { metadata: { annotations: { [handler]: JSON.stringify(labels) } } });
  async function hasLabels(name, labels) {
    const stored = async () => (await admin.get(kinds.Namespace, name)).metadata.labels;
    await expect.poll(stored, { interval: 50 }).toEqual({ ...labels, 'kubernetes.io/metadata.name': name });
  }

  test("do not erase each other's labels", async () => {
    await admin.create(kinds.Namespace, { metadata: { name: 'shared' } });
    await Promise.all([ask('shared', 'first', { a: '1' }), ask('shared', 'second', { b: '1' })]);
    await hasLabels('shared', { a: '1', b: '1' });
    await ask('shared', 'first', {});
    await hasLabels('shared', { b: '1' });
  });

  test.each([
    ['changed', { b: '2' }],
    ['none', {}],
  ])('leave what was applied as usher to its author, who then has %s', async (name, labels) => {
    await admin.apply(kinds.Namespace, { metadata: { name, labels: { b: '1', old: '1' } } });
    await ask(name, 'first', { a: '1' });
    await hasLabels(name, { a: '1', b: '1', old: '1' });
    await ask(name, 'first', {});
    await hasLabels(name, { b: '1', old: '1' });
    await ask(name, 'second', labels);
    await hasLabels(name, labels);
  });

  test('give what was applied as usher to the last of them, even if it now has other labels', async () => {
    await admin.apply(kinds.Namespace, { metadata: { name: 'renamed', labels: { old: '1' } } });
    await ask('renamed', 'first', { a: '1' });
    await hasLabels('renamed', { a: '1', old: '1' });
    await ask('renamed', 'second', { b: '1' });
    await hasLabels('renamed', { a: '1', b: '1' });
  });
});

describe('what was applied as usher', () => {
  const at = (name, more) => ({ name, namespace: 'default', ...more });
  const applyAs = (fieldManager, name, data, options) =>
    writesTo(cluster.client, { fieldManager, ...options }).apply(kinds.ConfigMap, { metadata: at(name), data });

  test('goes to the last controller that can have written it', async () => {
    await applyAs('usher', 'renamed', { old: '1' });
    const first = await applyAs('usher/a/a', 'renamed', { a: '1' }, { otherAppliers: () => ['usher/b/b'] });
    expect(first.data).toEqual({ old: '1', a: '1' });
    const second = await applyAs('usher/b/b', 'renamed', { b: '1' }, { otherAppliers: () => ['usher/a/a'] });
    expect(second.data).toEqual({ a: '1', b: '1' });
  });

  test('is looked for only before the first apply to an object', async () => {
    const methods = [];
    const request = (sent) => {
      methods.push(sent.method ?? 'GET');
      return cluster.client.request(sent);
    };
    const writes = writesTo({ request }, { fieldManager: 'usher/a/a' });
    for (const a of ['1', '2']) await writes.apply(kinds.ConfigMap, { metadata: at('settled'), data: { a } });
    expect(methods).toEqual(['GET', 'PATCH', 'PATCH']);
  });

  test("is replaced in one step, under the caller's precondition", async () => {
    const service = (metadata, ports) => ({ metadata: at('ports', metadata), spec: { ports } });
    const { metadata } = await admin.apply(
      kinds.Service,
      service({}, [
        { name: 'a', port: 80 },
        { name: 'b', port: 81 },
      ]),
    );
    const writes = writesTo(cluster.client, { fieldManager: 'usher/a/a' });
    const next = (resourceVersion) =>
      writes.apply(kinds.Service, service({ resourceVersion }, [{ name: 'b', port: 80 }]));
    await expect(next('1')).rejects.toMatchObject({ status: 409 });
    expect((await next(metadata.resourceVersion)).spec.ports).toMatchObject([{ name: 'b', port: 80 }]);
  });

  test('can be removed by a controller that may only patch', async () => {
    await cluster.kubectl('create serviceaccount patcher -n default');
    await cluster.kubectl('create role patcher -n default --verb=patch --resource=configmaps');
    await cluster.kubectl('create rolebinding patcher -n default --role=patcher --serviceaccount=default:patcher');
    const { stdout: token } = await cluster.kubectl('create token patcher -n default');
    const client = new ApiClient(await connect(await cluster.kubeconfigFor(token.trim())));
    await applyAs('usher', 'blind', { a: '1', old: '1' });
    const writes = writesTo(client, { fieldManager: 'usher/a/a' });
    const apply = () => writes.apply(kinds.ConfigMap, { metadata: at('blind'), data: { a: '2' } });
    await expect.poll(async () => (await apply()).data).toEqual({ a: '2' });
  });
});

test('a long or unprintable name gives a field manager of its own that the API server takes', async () => {
  const managers = ['x'.repeat(200), 'x'.repeat(201), 'é'.repeat(100), 'a\n', 'a\t'].map((name) =>
    fieldManagerOf('handler', name),
  );
  expect(new Set(managers).size).toBe(managers.length);
  for (const fieldManager of managers) {
    const object = { metadata: { name: 'named', namespace: 'default' }, data: { a: '1' } };
    const { metadata } = await writesTo(cluster.client, { fieldManager, dryRun: true }).apply(kinds.ConfigMap, object);
    expect(metadata.managedFields[0].manager).toBe(fieldManager);
  }
});

test("the error for a webhook that cannot be called does not hold the webhook's path", async () => {
  // It names the API server itself, whose certificate the webhook's configuration does not trust.
  const { stdout: server } = await cluster.kubectl('config view -o jsonpath={.clusters[0].cluster.server}');
  const webhook = {
    name: 'down.example.com',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { url: `${server}/validate/hunter2` },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['secrets'], operations: ['CREATE'] }],
  };
  await admin.create(kinds.ValidatingWebhookConfiguration, { metadata: { name: 'down' }, webhooks: [webhook] });
  const attempt = () =>
    admin.dryRun
      .create(kinds.Secret, { metadata: { name: 'a', namespace: 'default' } })
      .catch(({ message }) => message);
  await expect.poll(attempt).toMatch(/failed calling webhook/);
  expect(await attempt()).not.toContain('hunter2');
});
