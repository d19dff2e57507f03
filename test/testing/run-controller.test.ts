import { expect, test } from 'vitest';
import { defineHandler, defineKind, hasStatus, kinds } from '../../src/index.js';
import { runController } from '../../src/testing.js';

const ALL = [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }];
const handlerOf = (controller, permissions = ALL) =>
  defineHandler({
    name: 'sync',
    setup: () => ({ rules: [], permissions, controllers: [{ name: 'loop', ...controller }] }),
  });
const namespace = (name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
const key = { name: 'info', namespace: 'shop' };
const info = (more) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { ...key, ...more },
  data: { a: '1', b: '2' },
});
const doing = (work, objects = [info()], permissions) =>
  runController(handlerOf({ reconcile: async ({ cluster }) => void (await work(cluster)) }, permissions), { objects });

const informer = {
  for: kinds.Namespace,
  async reconcile({ name, cluster, fetch }) {
    if (await cluster.get(kinds.ConfigMap, 'info', name)) return;
    const data = { team: await fetch(`https://teams.example.com/${name}`) };
    await cluster.apply(kinds.ConfigMap, { metadata: { name: 'info', namespace: name }, data });
    return { requeueAfterSeconds: 60 };
  },
};

test('shows what was written for the keys in scope, and a second pass sees it', async () => {
  const fetch = { 'https://teams.example.com/shop': 'sales' };
  const first = await runController(handlerOf(informer), {
    objects: [namespace('shop'), namespace('kube-system')],
    fetch,
  });
  expect(first.writes).toStrictEqual([
    { verb: 'apply', kind: 'ConfigMap', ...key, body: { metadata: key, data: { team: 'sales' } } },
  ]);
  expect(first.requeueAfterSeconds).toBe(60);
  expect((await runController(handlerOf(informer), { objects: first.objects })).writes).toEqual([]);
});

test('sees a skipped namespace that it asks for, and the keys that the test names', async () => {
  const handler = handlerOf({ ...informer, includeNamespaces: ['kube-system'] });
  const { writes } = await runController(handler, { keys: [{ name: 'kube-system' }], fetch: () => 'ops' });
  expect(writes).toMatchObject([{ namespace: 'kube-system' }]);
});

test('a controller leads, and may declare a watch with a limit', async () => {
  const seen = [];
  const reconcile = ({ name, isLeading }) => void seen.push([name, isLeading()]);
  await runController(handlerOf({ for: { ...kinds.ConfigMap, limit: 10 }, reconcile }), { objects: [info()] });
  expect(seen).toEqual([['info', true]]);
});

test('a patch merges, and a dry run leaves no trace', async () => {
  const { objects, writes } = await doing(async (cluster) => {
    await cluster.patch(kinds.ConfigMap, key, { data: { a: null, c: '3' } });
    await cluster.dryRun.delete(kinds.ConfigMap, key);
  });
  expect(objects[0].data).toEqual({ b: '2', c: '3' });
  expect(writes).toHaveLength(1);
});

test('a finalizer holds a deleted object until it is released', async () => {
  const deleted = await doing((cluster) => cluster.delete(kinds.ConfigMap, key), [info({ finalizers: ['a/b'] })]);
  expect(deleted.objects[0].metadata.deletionTimestamp).toBeDefined();
  const release = (cluster) => cluster.patch(kinds.ConfigMap, key, { metadata: { finalizers: null } });
  expect((await doing(release, deleted.objects)).objects).toEqual([]);
});

test('updateStatus changes only the status, of a custom kind without its CRD too', async () => {
  const mice = defineKind({ group: 'zoo.io', version: 'v1', kind: 'Mouse', resource: 'mice', scope: 'Cluster' });
  const reconcile = async ({ name, cluster }) =>
    void (await cluster.updateStatus(mice, { ...(await cluster.get(mice, name)), spec: 2, status: 'fed' }));
  const objects = ['{ apiVersion: zoo.io/v1, kind: Mouse, metadata: { name: m }, spec: 1 }'];
  expect((await runController(handlerOf({ for: mice, reconcile }), { objects })).objects).toMatchObject([
    { spec: 1, status: 'fed' },
  ]);
});

test.each([
  [409, (cluster) => cluster.create(kinds.ConfigMap, info())],
  [409, (cluster) => cluster.update(kinds.ConfigMap, info({ resourceVersion: '0' }))],
  [409, (cluster) => cluster.delete(kinds.ConfigMap, { ...key, uid: 'other' })],
  [404, (cluster) => cluster.patch(kinds.ConfigMap, { ...key, name: 'absent' }, {})],
])('refuses with %i as an API server does: %#', async (status, work) => {
  expect(hasStatus(await doing(work).catch((error) => error), status)).toBe(true);
});

test('a write needs its permission', async () => {
  const permissions = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['patch', 'update'] }];
  await expect(doing((cluster) => cluster.apply(kinds.ConfigMap, info()), [], permissions)).rejects.toThrow(
    'would not let usher create configmaps named info in shop',
  );
  await expect(
    doing((cluster) => cluster.updateStatus(kinds.ConfigMap, info()), [info()], permissions),
  ).rejects.toThrow('"resources":["configmaps/status"]');
});

test('names the controllers if the one asked for is not among them', async () => {
  await expect(runController(handlerOf(informer), { controller: 'lop' })).rejects.toThrow(
    'sync has no controller lop; did you mean "loop"?',
  );
});
