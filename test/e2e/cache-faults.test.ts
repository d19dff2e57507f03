import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { silentLog } from '../../dist/src/contract/context.js';
import { Cache } from '../../dist/src/cluster/cache.js';
import { ApiClient } from '../../dist/src/cluster/client.js';
import { connect } from '../../dist/src/cluster/connection.js';
import { liveLookups } from '../../dist/src/cluster/lookups.js';
import { writesTo } from '../../dist/src/cluster/writes.js';
import { kinds } from '../../dist/src/index.js';
import { afterFile, serve } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { customKind, sumOf } from '../support/custom-resources.js';
import { forEachOf, refuse, startFaultProxy } from '../support/fault-proxy.js';
import { binding, configMap, grant, managed, managing, MR, MRB } from '../support/managed.js';
import { apiOf, configFor, READY, scene } from '../support/merge.js';
import { podWith, requestFor } from '../support/requests.js';

let cluster, admin;
beforeAll(async () => {
  cluster = await startCluster();
  admin = { ...liveLookups(cluster.client)({}), ...writesTo(cluster.client) };
});

async function faultProxy() {
  const proxy = await startFaultProxy(cluster.kubeconfig);
  afterFile(() => proxy.close());
  return proxy;
}

/** Lookups with a cache of these watches, through a proxy. */
async function cachedThrough(proxy, watches) {
  const client = new ApiClient(await connect(proxy.kubeconfig));
  const cache = new Cache(watches, client, silentLog);
  const stopping = new AbortController();
  const running = cache.run(stopping.signal);
  onTestFinished(() => (stopping.abort(), running));
  await Promise.all(cache.streams.map(({ firstTry }) => firstTry));
  return { cache, client, lookups: liveLookups(client, cache)(stopping) };
}

const ENFORCE = 'pod-security.kubernetes.io/enforce';
const privilegedPod = podWith('app', { namespace: 'restored' });
privilegedPod.spec.containers[0].securityContext = { privileged: true };
const allowsPrivileged = async ({ server }) =>
  (await server.review('validate', requestFor(kinds.Pod, { object: privilegedPod }))).allowed;
/** The replica whose watch outlives the restore. It takes up to 45 s, so the last test comes back to it. */
let unbroken;

test('after etcd is restored, a replica whose watch broke once or was closed judges by what is stored', async () => {
  const label = (labels) => admin.patch(kinds.Namespace, { name: 'restored' }, { metadata: { labels } });
  await admin.create(kinds.Namespace, { metadata: { name: 'restored', labels: { [ENFORCE]: 'baseline' } } });
  const restore = await cluster.snapshotEtcd();
  // Move far ahead, so that the restored cluster does not catch up during this file.
  await forEachOf(1200, () =>
    fetch(`${cluster.etcdUrl}/v3/kv/put`, { method: 'POST', body: '{"key":"eA=="}' }).then((answer) => answer.text()),
  );
  await label({ [ENFORCE]: 'privileged' });

  const replicas = await Promise.all(
    [1, 2, 3].map(async () => {
      const proxy = await faultProxy();
      const config = { handlers: { 'pod-security': { options: { namespaceLabels: true } } } };
      const server = await serve({ config, args: [`--kubeconfig=${proxy.kubeconfig}`] });
      await expect.poll(async () => (await server.http('/readyz')).status).toBe(200);
      return { proxy, server };
    }),
  );
  expect(await Promise.all(replicas.map(allowsPrivileged))).toEqual([true, true, true]);

  // The proxies hide the outage, so that each replica sees nothing but the end of one watch.
  const [broken, closed, lasting] = replicas.map(({ proxy }) => proxy.watches());
  for (const watch of [...broken, ...closed, ...lasting]) watch.detach();
  await restore();
  for (const { response } of broken) response.destroy();
  for (const { response } of closed) response.end();
  for (const { response, at, query } of lasting) {
    setTimeout(() => response.end(), at + query.timeoutSeconds * 1000 - Date.now());
  }
  unbroken = replicas[2];
  for (const replica of replicas.slice(0, 2)) {
    await expect.poll(() => allowsPrivileged(replica)).toBe(false);
    await replica.server.stop();
  }
});

describe('with more objects than one page holds', () => {
  const COUNT = 520;
  const s = scene();
  const watch = { ...kinds.ConfigMap, labels: { merge: s.name } };
  const isList = ({ path, query }) => path.endsWith('/configmaps') && !query.watch;
  beforeAll(async () => {
    await admin.create(kinds.Namespace, { metadata: { name: 'merge' } });
    await forEachOf(COUNT, (index) => admin.create(kinds.ConfigMap, s.part(index, `- a${index}\n`)));
  });

  test("a proxy's 404 is a failure, and never means absent", async () => {
    const proxy = await faultProxy();
    const { cache, client, lookups } = await cachedThrough(proxy, [watch]);
    const removed = [];
    cache.of(watch).view.listen((key, _, after) => after || removed.push(key), new AbortController().signal);
    const message = 'the API server answered 404 with no Status, or a proxy did';

    proxy.intercept = ({ query }, response) => query.continue && refuse(response, 404);
    for (const { response } of proxy.watches()) response.destroy();
    await expect.poll(() => proxy.calls.filter(({ query }) => query.continue).length).toBeGreaterThan(2);
    await expect(lookups.list(watch)).rejects.toThrow(message);
    await expect(lookups.live.list(watch)).rejects.toThrow(message);

    proxy.intercept = ({ path }, response) => path.includes('/namespaces/') && refuse(response, 404);
    const key = s.part(0).metadata;
    await expect(lookups.live.get(kinds.ConfigMap, key.name, key.namespace)).rejects.toThrow(message);
    await expect(writesTo(client).delete(kinds.ConfigMap, key)).rejects.toThrow(message);
    await expect(lookups.live.get(kinds.Deployment, 'a', 'default')).rejects.toThrow(message);
    await expect.poll(() => cache.list(watch)?.length).toBe(COUNT);
    expect(removed).toEqual([]);
  });

  test('a missing CRD, which the API server also answers in plain text, is still absent', async () => {
    const [widgets, gadgets] = [customKind('Widget'), customKind('Gadget')];
    expect(await admin.list(gadgets.kind)).toEqual([]);
    await admin.create(kinds.CustomResourceDefinition, widgets.crd);
    await expect.poll(() => admin.groupsOf('Widget')).toEqual(['example.com']);
    await expect.poll(() => admin.list(gadgets.kind)).toEqual([]);
    expect(await admin.get(gadgets.kind, 'a', 'default')).toBeUndefined();
  });

  test('while watches are refused, lookups share one list at a time, and see what changed', async () => {
    const proxy = await faultProxy();
    const { cache, lookups } = await cachedThrough(proxy, [watch]);
    let [open, most] = [0, 0];
    proxy.intercept = async (call, response) => {
      if (call.query.watch) return refuse(response, 503);
      if (isList(call)) most = Math.max(most, ++open);
      await sleep(50);
      if (isList(call)) open--;
    };
    for (const { response } of proxy.watches()) response.destroy();
    await expect.poll(() => cache.list(watch)).toBeUndefined();
    await admin.create(kinds.ConfigMap, s.part('late', '- late\n'));
    const lengths = async () =>
      (await Promise.all(Array.from({ length: 30 }, () => lookups.list(watch)))).map(({ length }) => length);
    await expect.poll(lengths).toEqual(Array(30).fill(COUNT + 1));
    expect(most).toBe(1);
  });
});

test('deleting a MergeSource fails no reconcile, even while the cache lags', async () => {
  const proxy = await faultProxy();
  const server = await cluster.install({ config: configFor(), args: [`--kubeconfig=${proxy.kubeconfig}`] });
  const [api, s] = [apiOf(cluster), scene()];
  const [source, target] = [s.source(), s.target()];
  await api.create(s.part('a', '- a\n'), target, source);
  await api.expectData(s.result(), { list: '- a\n' });
  await api.expectCondition(target, READY);

  // Keep the end of the MergeSource from usher's cache, and have it visited once more.
  const isRelease = ({ method, path }) => method === 'PATCH' && path.endsWith(`/mergesources/${source.metadata.name}`);
  const held = proxy.watches().filter(({ path }) => path.endsWith('/mergesources'));
  proxy.calls = [];
  proxy.intercept = (call) => void (isRelease(call) && held.forEach((watch) => watch.detach()));
  await api.delete(source);
  await api.expectGone(source);
  await admin.patch(kinds.ConfigMap, s.part('a').metadata, { metadata: { labels: { touched: 'yes' } } });
  await expect.poll(() => proxy.calls.filter(isRelease).length).toBeGreaterThan(1);
  for (const { response } of held) response.destroy();

  await expect.poll(async () => (await api.get(s.result())).data?.list ?? '').toBe('');
  expect(sumOf(await server.metrics(), 'usher_reconciles_total', { result: 'failed' })).toBe(0);
  expect(server.logs().filter(({ level }) => level === 'error')).toEqual([]);
  await expect.poll(server.metrics).not.toContain('kind="MergeSource"');
});

describe('a ManagedResource', () => {
  let proxy, server;
  const resource = (name) => managed(`default/${name}`, { source: { object: configMap(`default/${name}`) } });
  const objectOf = (name) => admin.get(kinds.ConfigMap, name, 'default');
  const readyOf = async (name) => (await admin.get(MR, name, 'default')).status?.conditions?.[0];
  const bind = (name) => admin.create(MRB, binding([grant('ConfigMap', `default/${name}`)], ['default'], name));
  const manage = async (name) => {
    await admin.create(MR, resource(name));
    await expect.poll(() => readyOf(name)).toMatchObject({ reason: 'Synced' });
  };
  beforeAll(async () => {
    proxy = await faultProxy();
    server = await cluster.install({ config: managing(['configmaps']), args: [`--kubeconfig=${proxy.kubeconfig}`] });
  });

  test('reads only its own binding, and another binding does not wake it', async () => {
    await bind('first');
    await manage('first');
    await bind('second');
    await expect
      .poll(async () =>
        sumOf(await server.metrics(), 'usher_cache_objects', { resource: 'managedresourcebindings.paas.il' }),
      )
      .toBe(2);
    const before = proxy.calls.length;
    await bind('third');
    await manage('second');
    // A watch, and the check of one object at its end, are the cache's own.
    const reads = proxy.calls
      .slice(before)
      .filter(({ path, query }) => /bindings|first/.test(path) && !query.watch && query.limit !== '1');
    expect([...new Set(reads.map(({ path }) => path.split('/').slice(-2).join('/')))]).toEqual([
      'managedresourcebindings/second',
    ]);
  });

  test("keeps its finalizer while a proxy's 404 hides its object", async () => {
    const before = proxy.calls.length;
    const isHidden = ({ path }) => path.endsWith('/configmaps/second');
    // Let the review of the deletion through, and hide the object from the controller.
    proxy.intercept = async (call, response) =>
      isHidden(call) && (await admin.get(MR, 'second', 'default')).metadata.deletionTimestamp && refuse(response, 404);
    await admin.delete(MR, resource('second').metadata);
    await expect.poll(() => proxy.calls.slice(before).filter(isHidden).length).toBeGreaterThan(4);
    expect(await admin.get(MR, 'second', 'default')).toBeDefined();
    proxy.intercept = undefined;
    await expect.poll(() => objectOf('second')).toBeUndefined();
  });

  test('is stopped by a revoked binding that the cache still holds', async () => {
    await bind('stale');
    await manage('stale');
    // Leave the watch silent, and keep it so if it is opened again.
    proxy.intercept = ({ path, query }) => path.endsWith('bindings') && Boolean(query.watch);
    for (const watch of proxy.calls) if (watch.query.watch && watch.path.endsWith('bindings')) watch.detach?.();
    await admin.delete(MRB, { name: 'stale' });
    const edit = { spec: { source: { object: { data: { a: '2' } } } } };
    await expect(admin.patch(MR, resource('stale').metadata, edit)).rejects.toThrow('may not create ConfigMap');

    await admin.delete(kinds.ConfigMap, { name: 'stale', namespace: 'default' });
    await admin.patch(MR, resource('stale').metadata, { metadata: { labels: { touched: 'yes' } } });
    await expect.poll(() => readyOf('stale')).toMatchObject({ reason: 'PermissionDenied' });
    expect(await objectOf('stale')).toBeUndefined();
  });
});

test('a replica that stops leading has no series of its controllers, even of a gauge without labels', async () => {
  const handler = `import { Gauge } from 'kube-usher';
    const size = new Gauge({ name: 'test_size', help: 'a' });
    export default { name: 'sized', description: 'a', setup: () => ({
      rules: [], controllers: [{ name: 'sized', metrics: [size], reconcile: () => size.set({}, 7) }] }) };`;
  const server = await cluster.install({ config: { handlers: { './sized.js': {} } }, files: { 'sized.js': handler } });
  await expect.poll(server.metrics).toMatch(/^test_size 7$/m);
  await admin.patch(kinds.Lease, { name: 'usher', namespace: 'usher-system' }, { spec: { holderIdentity: 'another' } });
  await expect.poll(server.metrics).toMatch(/^usher_leader 0$/m);
  await expect.poll(server.metrics).not.toMatch(/^(test_size|usher_reconcile_queue_depth)/m);
});

test('after etcd is restored, so does a replica whose watch ran to its end', async () => {
  await expect.poll(() => allowsPrivileged(unbroken)).toBe(false);
  const reasons = () => unbroken.server.logs().map(({ reason }) => reason);
  await expect.poll(reasons).toContain('the cluster went back to an older version, as when etcd is restored');
});
