import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { beforeAll, describe, expect, test } from 'vitest';
import { kinds } from '../../dist/src/kube/kinds.js';
import { liveLookups } from '../../dist/src/cluster/lookups.js';
import { writesTo } from '../../dist/src/cluster/writes.js';
import { ROOT, serve } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { customKind, sumOf } from '../support/custom-resources.js';
import { startWebServer } from '../support/web.js';

const { kind: Widget, crd: widgetCrd } = customKind('Widget');
const { kind: Ban, crd: banCrd } = customKind('Ban');

const WIDGETS = `
import { setTimeout as sleep } from 'node:timers/promises';
import { defineHandler, Gauge, kinds } from 'kube-usher';
const Widget = ${JSON.stringify(Widget)};
const Ban = ${JSON.stringify(Ban)};
const sizes = new Gauge({ name: 'widget_size', help: 'Size.', labels: ['name'] });

const report = {
  name: 'widgets',
  for: Widget,
  metrics: [sizes],
  triggers: [{
    watch: { ...kinds.ConfigMap, namespace: 'shop', labels: { role: 'colour' }, metadataOnly: true },
    keys: ({ metadata }) => [metadata],
  }],
  async reconcile({ name, namespace, cluster, isUninstalling }) {
    const widget = await cluster.get(Widget, name, namespace);
    if (!widget) return sizes.remove({ name });
    if (widget.metadata.deletionTimestamp) {
      const data = { uninstalling: String(await isUninstalling()) };
      await cluster.apply(kinds.ConfigMap, { metadata: { name: 'gone-' + name, namespace }, data });
      return void (await cluster.patch(Widget, widget.metadata, { metadata: { finalizers: null } }));
    }
    sizes.set({ name }, widget.spec.size);
    const colour = (await cluster.get(kinds.ConfigMap, name, namespace))?.data.colour ?? 'none';
    const status = { size: widget.spec.size, colour, by: process.pid };
    if (Object.keys(status).some((key) => status[key] !== widget.status?.[key])) {
      await cluster.updateStatus(Widget, { ...widget, status });
    }
  },
};

// Ignores its signal, so that only the fence can stop its writes.
const stubborn = {
  name: 'stubborn',
  async reconcile({ cluster, log }) {
    for (;; await sleep(500)) {
      const metadata = { generateName: 'tick-', namespace: 'shop', labels: { writer: String(process.pid) } };
      await cluster.create(kinds.ConfigMap, { metadata, data: { at: String(Date.now()) } })
        .catch((error) => log.info({ reason: error.message }, 'tick refused'));
    }
  },
};

const podRule = {
  match: kinds.Pod,
  async validate({ name, namespace, cluster }) {
    if (!(await cluster.get(Widget, 'first', namespace))) return { message: 'no widget' };
    const bans = await cluster.list(Ban, { namespace });
    if (bans.some(({ metadata }) => metadata.name === name)) return { message: 'is banned' };
  },
};

export default [
  defineHandler({
    name: 'widgets',
    crds: [${JSON.stringify(widgetCrd)}],
    setup: () => ({
      rules: [podRule],
      watches: [Widget, Ban, { ...Widget, namespace: 'shop' }],
      controllers: [report, stubborn],
      manifests: [{ apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'widget-user' } }],
      permissions: [
        { apiGroups: ['example.com'], resources: ['widgets', 'widgets/status'], verbs: ['update', 'patch'] },
        { apiGroups: [''], resources: ['configmaps'], verbs: ['create', 'patch'], namespace: 'shop' },
      ],
    }),
  }),
  defineHandler({
    name: 'switch',
    setup: () => ({
      rules: [],
      liveRules: {
        watch: { ...kinds.ConfigMap, namespace: 'default', name: 'switch' },
        rules([flags]) {
          if (flags?.data.severity === 'typo') return [{ match: kinds.Pod }];
          const finding = { message: 'switched on', severity: flags?.data.severity };
          return flags ? [{ match: kinds.Pod, validate: () => finding }] : [];
        },
      },
    }),
  }),
];`;

let cluster, admin, server;
const at = (name, more) => ({ name, namespace: 'shop', ...more });
const setWidget = (name, size, more) => admin.apply(Widget, { metadata: at(name, more), spec: { size } });
const statusOf = async (name) => (await admin.get(Widget, name, 'shop')).status;
const metricOf = async (replica, name, labels) => sumOf(await replica.metrics(), name, labels);
const apiMetric = async (name, labels) =>
  sumOf(await text(await cluster.client.open({ path: '/metrics' })), name, labels);
const watchesOn = (resource) => apiMetric('apiserver_longrunning_requests', { resource, verb: 'WATCH' });
const verdictOn = (name) =>
  admin.dryRun.create(kinds.Pod, { metadata: at(name), spec: { containers: [{ name: 'a', image: 'a' }] } }).then(
    () => 'allowed',
    (error) => error.message,
  );

beforeAll(async () => {
  cluster = await startCluster();
  admin = { ...liveLookups(cluster.client)({}), ...writesTo(cluster.client) };
  server = await cluster.install({ config: { handlers: { './widgets.js': {} } }, files: { 'widgets.js': WIDGETS } });
  await setWidget('first', 1);
});

describe('one replica under its generated RBAC', () => {
  test('reconciles an object, its edits, its trigger and its deletion', async () => {
    await setWidget('second', 2);
    await expect.poll(() => statusOf('second')).toMatchObject({ size: 2, colour: 'none' });
    const { metadata } = await admin.get(Widget, 'second', 'shop');
    expect(metadata.managedFields.map(({ manager }) => manager)).toContain('usher/widgets/widgets');
    await setWidget('second', 3);
    await expect.poll(() => statusOf('second')).toMatchObject({ size: 3 });
    expect(await metricOf(server, 'widget_size', { name: 'second' })).toBe(3);

    const colour = { metadata: at('second', { labels: { role: 'colour' } }), data: { colour: 'red' } };
    await admin.create(kinds.ConfigMap, colour);
    await expect.poll(() => statusOf('second')).toMatchObject({ colour: 'red' });
    await admin.delete(kinds.ConfigMap, at('second'));
    await expect.poll(() => statusOf('second')).toMatchObject({ colour: 'none' });

    await admin.delete(Widget, at('second'));
    await expect.poll(() => server.metrics()).not.toContain('widget_size{name="second"}');
    expect(await admin.get(kinds.ClusterRole, 'widget-user')).toBeDefined();
  });

  test('is ready without a watched CRD, and caches it once it appears', async () => {
    expect(await verdictOn('bad')).toBe('allowed');
    await admin.create(kinds.CustomResourceDefinition, banCrd);
    await expect.poll(() => admin.create(Ban, { metadata: at('bad') })).toBeDefined();
    await expect.poll(() => metricOf(server, 'usher_cache_objects', { resource: 'bans.example.com' })).toBe(1);
    expect(await verdictOn('bad')).toContain('widgets: is banned');
  });

  test('with warm caches, reviews make no API call, over one watch per resource', async () => {
    await expect.poll(() => watchesOn('bans')).toBe(1);
    expect(await watchesOn('widgets')).toBe(1);
    const reads = async () =>
      (await apiMetric('apiserver_request_total', { group: 'example.com', verb: 'GET' })) +
      (await apiMetric('apiserver_request_total', { group: 'example.com', verb: 'LIST' }));
    const before = await reads();
    for (let index = 0; index < 20; index++) expect(await verdictOn('good')).toBe('allowed');
    expect(before).toBeGreaterThan(0);
    expect(await reads()).toBe(before);
  });

  test('live rules follow their object, and a mistake in them leaves the last ones', async () => {
    const set = (severity) =>
      admin.apply(kinds.ConfigMap, { metadata: { name: 'switch', namespace: 'default' }, data: { severity } });
    await set('violation');
    await expect.poll(() => verdictOn('good')).toContain('switch: switched on');
    await set('typo');
    await expect.poll(() => server.lines.join()).toContain('give it a mutate or validate function');
    expect(await verdictOn('good')).toContain('switch: switched on');
    await set('warning');
    await expect.poll(() => verdictOn('good')).toBe('allowed');
  });

  test('catches up after an API server restart, with one watch per resource', async () => {
    await cluster.restartApiServer();
    await admin.delete(Ban, at('bad'));
    await setWidget('first', 7);
    await expect.poll(() => statusOf('first')).toMatchObject({ size: 7 });
    await expect.poll(() => metricOf(server, 'usher_cache_objects', { resource: 'bans.example.com' })).toBe(0);
    await expect.poll(async () => [await watchesOn('widgets'), await watchesOn('bans')]).toEqual([1, 1]);
    expect(await verdictOn('bad')).toBe('allowed');
  });
});

describe('several replicas', () => {
  const leads = (replica) => metricOf(replica, 'usher_leader');
  const ticksOf = (replica) => admin.list(kinds.ConfigMap, { labels: { writer: String(replica.child.pid) } });
  let second;

  test('a suspended leader is replaced, and writes nothing when it wakes', async () => {
    second = await server.replica({ env: { PEPR_WATCH_MODE: 'true' } });
    await expect.poll(() => leads(server)).toBe(1);
    expect([await leads(second), await ticksOf(second)]).toEqual([0, []]);

    server.child.kill('SIGSTOP');
    let wokenAt;
    try {
      await expect.poll(async () => (await statusOf('first')).by).toBe(second.child.pid);
    } finally {
      wokenAt = Date.now();
      server.child.kill('SIGCONT');
    }
    const refusals = () =>
      server.logs().filter(({ msg, reason }) => msg === 'tick refused' && /no longer leads/.test(reason));
    const earlier = refusals().length;
    await expect.poll(() => refusals().length).toBeGreaterThan(earlier + 2);
    const times = (await ticksOf(server)).map(({ data }) => Number(data.at));
    expect(times).not.toEqual([]);
    expect(times.filter((time) => time >= wokenAt)).toEqual([]);
    expect(await leads(server)).toBe(0);
    expect(await server.metrics()).not.toContain('widget_size{');
  });

  test('a replica for controllers serves no admission route', async () => {
    for (const route of ['mutate', 'validate']) {
      expect((await second.http(`/${route}/${second.token}`, { body: {} })).status).toBe(404);
    }
  });

  test('with the leader killed, the other takes over', async () => {
    await second.stop('SIGKILL');
    await setWidget('first', 8);
    await expect.poll(() => statusOf('first')).toMatchObject({ size: 8, by: server.child.pid });
  });

  test('a controller can tell the deletion of an object from that of its CRD', async () => {
    const note = async (name) => (await admin.get(kinds.ConfigMap, `gone-${name}`, 'shop'))?.data.uninstalling;
    for (const name of ['alone', 'with-crd']) await setWidget(name, 1, { finalizers: ['example.com/widget'] });
    await admin.delete(Widget, at('alone'));
    await expect.poll(() => note('alone')).toBe('false');
    await admin.delete(kinds.CustomResourceDefinition, widgetCrd.metadata);
    await expect.poll(() => note('with-crd')).toBe('true');
    await expect.poll(() => admin.get(kinds.CustomResourceDefinition, widgetCrd.metadata.name)).toBeUndefined();
    await expect.poll(() => metricOf(server, 'usher_cache_objects', { resource: 'widgets.example.com' })).toBe(0);
  });

  test('a leader that is stopped frees the Lease, and a replica for admission does not take it', async () => {
    await server.stop();
    const fresh = await server.replica({ args: ['--role=admission'] });
    expect((await admin.get(kinds.Lease, 'usher', 'usher-system')).spec.holderIdentity).toBe('');
    expect(await leads(fresh)).toBe(0);
  });
});

test('the controller in the documentation does what it says', async () => {
  const [, source] = /```ts\n(.*?)```/s.exec(readFileSync(join(ROOT, 'docs/guides/controllers.md'), 'utf8'));
  await cluster.install({ config: { handlers: { './team-info.ts': {} } }, files: { 'team-info.ts': source } });
  const data = async () => (await admin.get(kinds.ConfigMap, 'team-info', 'shop'))?.data;
  await admin.patch(kinds.Namespace, { name: 'shop' }, { metadata: { labels: { team: 'sales' } } });
  await expect.poll(data).toEqual({ team: 'sales' });
  await admin.patch(kinds.ConfigMap, at('team-info'), { data: { team: 'other' } });
  await expect.poll(data).toEqual({ team: 'sales' });
});

test('a replica that may not watch stays unready, and one whose preflight fails does not start', async () => {
  const start = (behaviour) => {
    const source = `import { kinds } from 'kube-usher'; export default { name: 'nosy', setup: () => ({ rules: [], ${behaviour} }) };`;
    const config = { handlers: { './nosy.js': {} } };
    return serve({ config, files: { 'nosy.js': source }, args: [`--kubeconfig=${server.kubeconfig}`] });
  };
  const unready = await start('watches: [kinds.Secret]');
  await expect.poll(() => unready.lines.join()).toContain('secrets is forbidden');
  expect((await unready.http('/readyz')).status).toBe(503);
  await expect(start('preflight: (cluster) => cluster.list(kinds.Secret)')).rejects.toThrow(
    /exited with 2: .*nosy: secrets is forbidden/,
  );
  await expect(start('liveRules: { watch: kinds.Secret, rules: () => [] }')).rejects.toThrow(
    /exited with 2: .*nosy takes its rules from secrets, but: secrets is forbidden/,
  );
});

test("work on every replica reaches its handler's own hosts, and no other handler's", async () => {
  const web = await startWebServer({ '/table': 'rows' }, { secure: false });
  const source = `
    const loader = (name, hosts) => ({
      name,
      setup: () => ({
        rules: [],
        ...hosts,
        async onEveryReplica({ fetch, log }) {
          log.info({}, name + ': ' + (await fetch('${web.url}/table').catch((error) => error.reason)));
        },
      }),
    });
    export default [loader('owner', { plainHttpHosts: ['127.0.0.1:${web.port}'] }), loader('other')];`;
  const replica = await serve({
    config: { handlers: { './loaders.js': {} } },
    files: { 'loaders.js': source },
    args: [`--kubeconfig=${server.kubeconfig}`],
  });
  await expect.poll(() => replica.lines.join()).toContain('other: refused');
  expect(replica.lines.join()).toContain('owner: rows');
});
