import { once } from 'node:events';
import { connect as dial, createServer } from 'node:net';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { silentLog } from '../../dist/src/contract/context.js';
import { Cache } from '../../dist/src/cluster/cache.js';
import { ApiClient } from '../../dist/src/cluster/client.js';
import { connect } from '../../dist/src/cluster/connection.js';
import { listPages } from '../../dist/src/cluster/list.js';
import { liveLookups } from '../../dist/src/cluster/lookups.js';
import { writesTo } from '../../dist/src/cluster/writes.js';
import { kinds, NotServedError } from '../../dist/src/index.js';
import { startCluster } from '../support/cluster.js';
import { customKind } from '../support/custom-resources.js';

const { kind: Widget, crd } = customKind('Widget');
const at = (name, more) => ({ name, namespace: 'default', ...more });
const namesOf = (objects) => objects?.map(({ metadata }) => metadata.name).sort();

let plane, cluster;
beforeAll(async () => {
  plane = await startCluster();
  cluster = { ...liveLookups(plane.client)({}), ...writesTo(plane.client) };
  await plane.kubectl('create -f -', crd);
  await plane.untilCrdsAreServed();
});

function runCache(watches, client = plane.client) {
  const cache = new Cache(watches, client, silentLog);
  const stopping = new AbortController();
  const running = cache.run(stopping.signal);
  onTestFinished(() => (stopping.abort(), running));
  return cache;
}

/** A client whose connections to the API server can be cut, refused or left hanging. */
async function throughProxy() {
  const connection = await connect(plane.kubeconfig);
  const pairs = new Set();
  const proxy = { refusing: false, cut: () => pairs.forEach((pair) => pair.forEach((end) => end.destroy())) };
  proxy.stall = () => pairs.forEach(([, far]) => far.unpipe());
  const server = createServer((near) => {
    if (proxy.refusing) return near.destroy();
    const pair = [near, dial(Number(new URL(connection.server).port), '127.0.0.1')];
    pairs.add(pair);
    for (const end of pair) end.on('error', () => {});
    near.pipe(pair[1]).pipe(near);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => (proxy.cut(), void server.close()));
  proxy.client = new ApiClient({ ...connection, server: `https://127.0.0.1:${server.address().port}` });
  return proxy;
}

describe('discovery', () => {
  test('gives the resource and scope of a kind, and the groups that have it', async () => {
    expect(await cluster.discover('v1', 'Namespace')).toEqual(kinds.Namespace);
    await expect.poll(() => cluster.discover('example.com/v1', 'Widget')).toEqual(Widget);
    expect(await cluster.groupsOf('Event')).toEqual(['', 'events.k8s.io']);
  });

  test.each([
    ['example.com/v1beta1', 'Widget', 'Widget is not served in example.com/v1beta1; use apiVersion example.com/v1'],
    [
      'extensions/v1beta1',
      'Ingress',
      'Ingress is not served in extensions/v1beta1; use apiVersion networking.k8s.io/v1',
    ],
    ['v1', 'configmap', 'the kind configmap is not served in v1; check its spelling, or install its CRD'],
  ])('says what to write in place of %s %s', async (apiVersion, kind, message) => {
    const error = await cluster.discover(apiVersion, kind).catch((thrown) => thrown);
    expect([error instanceof NotServedError, error.message]).toEqual([true, message]);
  });

  test('forgets a kind at once when asked for a fresh answer', async () => {
    const gadgets = customKind('Gadget');
    await cluster.create(kinds.CustomResourceDefinition, gadgets.crd);
    await expect.poll(() => cluster.discover('example.com/v1', 'Gadget')).toEqual(gadgets.kind);
    await cluster.delete(kinds.CustomResourceDefinition, gadgets.crd.metadata);
    await expect.poll(() => liveLookups(plane.client)({}).groupsOf('Gadget')).toEqual([]);
    await expect(cluster.discover('example.com/v1', 'Gadget', { fresh: true })).rejects.toThrow(NotServedError);
  });

  test('does not take an API whose server is down for one that is gone', async () => {
    const service = { namespace: 'default', name: 'absent' };
    const spec = { group: 'down.example.com', version: 'v1', service, groupPriorityMinimum: 1, versionPriority: 1 };
    const metadata = { name: 'v1.down.example.com' };
    await cluster.create(kinds.APIService, { metadata, spec: { ...spec, insecureSkipTLSVerify: true } });
    onTestFinished(() => cluster.delete(kinds.APIService, metadata));
    const outcome = () => cluster.discover('down.example.com/v1', 'Thing').catch((error) => error.message);
    await expect.poll(outcome).toContain('the server of down.example.com/v1 is not answering');
  });
});

describe('writes', () => {
  test('keep large integers and unknown fields, and honour preconditions', async () => {
    const spec = { big: 9007199254740993n, from: { default: [] } };
    const created = await cluster.create(Widget, { metadata: at('exact'), spec });
    const updated = await cluster.updateStatus(Widget, { ...created, status: { seen: true } });
    expect(await cluster.get(Widget, 'exact', 'default')).toMatchObject({ spec, status: { seen: true } });

    await expect(cluster.update(Widget, created)).rejects.toMatchObject({ status: 409 });
    await expect(cluster.delete(Widget, created.metadata)).rejects.toMatchObject({ status: 409 });
    await expect(cluster.delete(Widget, at('exact', { uid: 'other' }))).rejects.toMatchObject({ status: 409 });
    expect([await cluster.delete(Widget, updated.metadata), await cluster.delete(Widget, at('exact'))]).toEqual([
      true,
      false,
    ]);
  });

  test('as dry runs change nothing', async () => {
    const stored = await cluster.create(Widget, { metadata: at('kept'), spec: { size: 1 } });
    const { dryRun } = cluster;
    const edited = { ...stored, spec: { size: 2 }, status: { size: 2 } };
    await dryRun.create(Widget, { metadata: at('never') });
    await dryRun.apply(Widget, { metadata: at('never') });
    expect((await dryRun.update(Widget, edited)).spec.size).toBe(2);
    await dryRun.updateStatus(Widget, edited);
    await dryRun.patch(Widget, at('kept'), { spec: null });
    expect(await dryRun.delete(Widget, at('kept'))).toBe(true);
    expect(await cluster.list(Widget)).toEqual([stored]);
  });

  test.each([undefined, '', '..', 'a/status', 'a%2Fb'])('refuse the name %j', async (name) => {
    await expect(cluster.delete(Widget, at(name))).rejects.toThrow('cannot be a name in Kubernetes');
  });
});

test('access reviews answer for the user given, and usher knows itself', async () => {
  expect(await cluster.can({ username: 'jo', groups: ['system:masters'] }, 'delete', Widget, at('a'))).toBe(true);
  expect(await cluster.can({ username: 'jo' }, 'delete', Widget, at('a'))).toBe(false);
  expect([await cluster.isUsher({ username: 'admin' }), await cluster.isUsher({ username: 'jo' })]).toEqual([
    true,
    false,
  ]);
});

describe('the cache', () => {
  const make = (name, labels) => cluster.apply(kinds.ConfigMap, { metadata: at(name, { labels }), data: { name } });

  test('gives what the API server would, and never a trimmed object for a whole one', async () => {
    await Promise.all([make('red', { tint: 'red' }), make('blue', { tint: 'blue' })]);
    const heads = { ...kinds.ConfigMap, metadataOnly: true };
    const reds = { ...kinds.ConfigMap, namespace: 'default', labels: { tint: 'red' } };
    const oneRed = { ...reds, name: 'red', trim: ({ metadata }) => ({ metadata, short: true }) };
    const cache = runCache([oneRed, heads, reds, { ...heads, namespace: 'default' }]);
    await Promise.all(cache.streams.map(({ firstTry }) => firstTry));
    expect(cache.streams.map(({ watch }) => watch)).toEqual([reds, heads]);

    for (const [watch, options] of [[heads, { labels: { tint: 'blue' } }], [reds], [oneRed], [kinds.ConfigMap, reds]]) {
      const live = await cluster.list(watch, options);
      expect(live).toHaveLength(1);
      const bare = live.map((object) => ({ ...object, metadata: { ...object.metadata, managedFields: undefined } }));
      expect(cache.list(watch, options)).toEqual(bare);
    }
    expect(cache.get(heads, 'blue', 'default')).not.toHaveProperty('data');
    expect(cache.get(kinds.ConfigMap, 'blue', 'default')).toBeUndefined();
    expect(cache.list(kinds.ConfigMap, { namespace: 'default' })).toBeUndefined();
    const cached = liveLookups(plane.client, cache)({});
    expect((await cached.get(kinds.ConfigMap, 'blue', 'default')).data).toEqual({ name: 'blue' });

    await make('red', { tint: 'pink' });
    await expect.poll(() => cache.list(reds)).toEqual([]);
  });

  test('does not answer while cut off, then reports what it missed', async () => {
    const watch = { ...kinds.ConfigMap, labels: { test: 'cut' } };
    await make('doomed', watch.labels);
    const proxy = await throughProxy();
    const cache = runCache([watch], proxy.client);
    await expect.poll(() => namesOf(cache.list(watch))).toEqual(['doomed']);
    const changes = [];
    cache.of(watch).view.listen(({ name }, _, after) => changes.push([name, !!after]), new AbortController().signal);

    proxy.refusing = true;
    proxy.cut();
    await expect.poll(() => cache.list(watch)).toBeUndefined();
    await cluster.delete(kinds.ConfigMap, at('doomed'));
    await make('new', watch.labels);
    proxy.refusing = false;
    await expect.poll(() => namesOf(cache.list(watch))).toEqual(['new']);
    expect(changes.sort()).toEqual([
      ['doomed', false],
      ['new', true],
    ]);
  });

  test('gives up on a connection that has gone silent', async () => {
    const watch = { ...kinds.ConfigMap, labels: { test: 'stall' } };
    const proxy = await throughProxy();
    const cache = runCache([watch], proxy.client);
    await expect.poll(() => cache.list(watch)).toEqual([]);
    proxy.stall();
    await make('unheard', watch.labels);
    await expect.poll(() => cache.streams[0].ageSeconds).toBeGreaterThan(3);
    expect(cache.list(watch)).toEqual([]);
    await expect.poll(() => namesOf(cache.list(watch)), { timeout: 120_000 }).toEqual(['unheard']);
  });
});

test('a list whose continue token has expired goes on where it was', async () => {
  const names = Array.from({ length: 520 }, (_, index) => `page-${String(index).padStart(3, '0')}`);
  const watch = { ...kinds.ConfigMap, labels: { test: 'pages' } };
  const create = (name) => cluster.create(kinds.ConfigMap, { metadata: at(name, { labels: watch.labels }) });
  for (let start = 0; start < names.length; start += 40) await Promise.all(names.slice(start, start + 40).map(create));

  const pages = listPages(plane.client, watch);
  const listed = [...(await pages.next()).value.items];
  // Only a newer snapshot holds it, so finding it shows that the token did expire.
  const { metadata } = await create('page-late');
  const body = JSON.stringify({ revision: metadata.resourceVersion });
  await plane.restartApiServer(() => fetch(`${plane.etcdUrl}/v3/kv/compaction`, { method: 'POST', body }));
  for await (const { items } of pages) listed.push(...items);
  expect(namesOf(listed)).toEqual([...names, 'page-late']);
});
