// Controllers under mode and scope, and the traces that mutators leave, on a real API server.
import { beforeAll, describe, expect, test } from 'vitest';
import { liveLookups } from '../../dist/src/cluster/lookups.js';
import { writesTo } from '../../dist/src/cluster/writes.js';
import { kinds } from '../../dist/src/kube/kinds.js';
import { startCluster } from '../support/cluster.js';
import { sumOf } from '../support/custom-resources.js';

let cluster, admin, server;
const at = (namespace, name, more) => ({ metadata: { namespace, name, ...more } });

beforeAll(async () => {
  cluster = await startCluster();
  admin = {
    ...liveLookups(cluster.client)({}),
    ...writesTo(cluster.client, { fieldManager: 'admin' }),
  };
  for (const name of ['shop', 'excused', 'excluded', 'asked']) {
    await admin.create(kinds.Namespace, { metadata: { name, labels: { fenced: 'yes' } } });
  }
  await admin.patch(kinds.Namespace, { name: 'kube-system' }, { metadata: { labels: { fenced: 'yes' } } });
  await admin.create(kinds.Namespace, { metadata: { name: 'plain' } });
});

describe('a controller', () => {
  const FENCE = `
    import { defineHandler, kinds } from 'kube-usher';
    export default defineHandler({ name: 'fence', setup: () => ({
      rules: [],
      permissions: [{ apiGroups: ['networking.k8s.io'], resources: ['networkpolicies'], verbs: ['create', 'patch'] }],
      controllers: [{
        name: 'fence',
        for: kinds.Namespace,
        async reconcile({ name: namespace, cluster }) {
          await cluster.apply(kinds.NetworkPolicy, { metadata: { name: 'deny', namespace }, spec: { podSelector: {} } });
        },
      }],
    }) });`;
  // It strips every finalizer from what is being deleted, so only usher keeps it to its own.
  const KEEPER = `
    import { defineHandler, kinds } from 'kube-usher';
    const kept = { ...kinds.ConfigMap, labels: { kept: 'yes' } };
    export default defineHandler({ name: 'keeper', setup: () => ({
      rules: [],
      permissions: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['patch'] }],
      controllers: [{
        name: 'keeper',
        for: kept,
        async reconcile({ name, namespace, cluster, cleanup }) {
          const { deletionTimestamp, finalizers = [] } = (await cluster.get(kept, name, namespace))?.metadata ?? {};
          const set = (writes, finalizers) => writes.patch(kinds.ConfigMap, { name, namespace }, { metadata: { finalizers } });
          if (deletionTimestamp) await set(name === 'by-cleanup' ? cleanup : cluster, null);
          else if (!finalizers.includes('example.com/keeper')) await set(cluster, [...finalizers, 'example.com/keeper']);
        },
      }],
    }) });`;
  const namespaceSelector = { matchLabels: { fenced: 'yes' } };
  const install = async (mode) => {
    const config = {
      handlers: {
        './fence.ts': { mode, namespaceSelector, includeNamespaces: ['asked'] },
        './keeper.ts': { mode, namespaceSelector },
      },
      excludeNamespaces: ['excluded', 'asked'],
      exceptions: [{ handler: 'fence', namespaces: ['excused'], reason: 'has its own' }],
    };
    // The next replica need not wait for the Lease.
    await server?.kill();
    server = await cluster.install({ config, files: { 'fence.ts': FENCE, 'keeper.ts': KEEPER } });
  };
  const fenced = async () => (await admin.list(kinds.NetworkPolicy)).map(({ metadata }) => metadata.namespace).sort();
  const keep = (namespace, name, finalizers) =>
    admin.create(kinds.ConfigMap, at(namespace, name, { labels: { kept: 'yes' }, finalizers }));
  const finalizersOf = async (namespace, name) =>
    (await admin.get(kinds.ConfigMap, name, namespace))?.metadata.finalizers;
  const label = (name, value) => admin.patch(kinds.Namespace, { name }, { metadata: { labels: { fenced: value } } });

  test('under audit writes nothing, and logs and counts what it would write', async () => {
    await install('audit');
    const tried = () =>
      server.logs().filter(({ controller, msg }) => controller === 'fence' && msg.startsWith('would write'));
    await expect
      .poll(() =>
        tried()
          .map(({ namespace }) => namespace)
          .sort(),
      )
      .toEqual(['asked', 'shop']);
    expect(tried()[0]).toMatchObject({ level: 'info', handler: 'fence', mode: 'audit', verb: 'apply', name: 'deny' });
    const total = async (name, labels) => sumOf(await server.metrics(), name, labels);
    await expect.poll(() => total('usher_controller_dry_runs_total', { handler: 'fence', verb: 'apply' })).toBe(2);
    expect(await fenced()).toEqual([]);
    // The Namespaces out of scope do not count.
    await expect.poll(() => total('usher_reconciles_total', { controller: 'fence', result: 'done' })).toBe(2);
  });

  test('under enforce writes only in its scope, which follows the labels of Namespaces', async () => {
    await keep('plain', 'late');
    await keep('kube-system', 'skipped');
    await keep('shop', 'by-cluster');
    await keep('shop', 'shared', ['example.com/other']);
    await install('enforce');
    await expect.poll(fenced).toEqual(['asked', 'shop']);
    await expect.poll(() => finalizersOf('shop', 'shared')).toEqual(['example.com/other', 'example.com/keeper']);
    expect(await finalizersOf('plain', 'late')).toBeUndefined();
    await label('plain', 'yes');
    await expect.poll(fenced).toEqual(['asked', 'plain', 'shop']);
    await expect.poll(() => finalizersOf('plain', 'late')).toEqual(['example.com/keeper']);
    expect(await finalizersOf('kube-system', 'skipped')).toBeUndefined();
  });

  test('releases its finalizer from an object that has left its scope', async () => {
    await label('plain', null);
    await admin.delete(kinds.ConfigMap, { namespace: 'plain', name: 'late' });
    await expect.poll(() => admin.get(kinds.ConfigMap, 'late', 'plain')).toBeUndefined();
  });

  test("under warn releases its own finalizer, and nobody else's unless through cleanup", async () => {
    await install('warn');
    await keep('shop', 'by-cleanup', ['example.com/keeper']);
    for (const name of ['by-cluster', 'by-cleanup', 'shared'])
      await admin.delete(kinds.ConfigMap, { namespace: 'shop', name });
    await expect.poll(() => admin.get(kinds.ConfigMap, 'by-cluster', 'shop')).toBeUndefined();
    await expect.poll(() => admin.get(kinds.ConfigMap, 'by-cleanup', 'shop')).toBeUndefined();
    await expect.poll(() => finalizersOf('shop', 'shared')).toEqual(['example.com/other']);
  });
});

describe('mutators', () => {
  const RULES = `
    import { setTimeout as sleep } from 'node:timers/promises';
    import { defineHandler, kinds } from 'kube-usher';
    export default [
      defineHandler({ name: 'sidecar', match: kinds.Pod, mutate({ object: { metadata, spec } }) {
        const image = metadata.labels?.proxy === 'bad' ? 'docker.io/proxy' : 'ghcr.io/proxy';
        if (spec.containers.every(({ name }) => name !== 'proxy')) spec.containers.push({ name: 'proxy', image });
      } }),
      defineHandler({ name: 'hostname', match: kinds.Pod, mutate: ({ object }) => void (object.spec.hostname = 'hush') }),
      defineHandler({ name: 'dawdle', match: kinds.Secret, validate: () => sleep(1100) }),
    ];`;
  const pod = (metadata) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { namespace: 'shop', ...metadata },
    spec: { containers: [{ name: 'app', image: 'ghcr.io/app' }] },
  });

  beforeAll(async () => {
    const handlers = { './rules.ts': {}, 'image-prefix': { options: { prefixes: ['ghcr.io/'] } } };
    server = await cluster.install({ config: { annotateMutations: true, handlers }, files: { 'rules.ts': RULES } });
  });

  test('are named in the log and on the object, which can be applied again', async () => {
    await cluster.kubectl('apply -f -', pod({ name: 'web' }));
    const stored = await admin.get(kinds.Pod, 'web', 'shop');
    expect(stored.metadata.annotations['kube-usher/mutated-by']).toBe('sidecar,hostname');
    const mutations = [
      { handler: 'sidecar', paths: ['/spec/containers/1'] },
      { handler: 'hostname', paths: ['/spec/hostname'] },
    ];
    await expect
      .poll(server.logs)
      .toContainEqual(
        expect.objectContaining({ msg: 'mutated', name: 'web', mutations, milliseconds: expect.any(Number) }),
      );
    expect(JSON.stringify(server.logs())).not.toContain('hush');
    await cluster.kubectl('apply -f -', pod({ name: 'web' }));
    expect(await admin.get(kinds.Pod, 'web', 'shop')).toEqual(stored);
  });

  test.each([{ name: 'db' }, { generateName: 'db-' }])(
    'are named in the denial of what they added to %j',
    async (name) => {
      const { stderr } = await cluster.attempt('create -f -', pod({ ...name, labels: { proxy: 'bad' } }));
      expect(stderr).toMatch(/image-prefix: spec\.containers\[1\]\.image: .* \(added by the mutator sidecar\)\n/);
    },
  );

  test('a slow review is logged with its slowest handler', async () => {
    await admin.create(kinds.Secret, at('shop', 'slow'));
    await expect
      .poll(() => server.logs().find(({ name }) => name === 'slow'))
      .toMatchObject({ level: 'warn', msg: 'slow', slowest: { handler: 'dawdle' } });
  });
});
