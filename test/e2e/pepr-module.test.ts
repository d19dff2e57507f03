// One module under Pepr 1.1.4 and under usher, each on a control plane of its own, and its move between the two.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { beforeAll, expect, test, vi } from 'vitest';
import { pathOf } from '../../dist/src/cluster/client.js';
import { unlessAbsent } from '../../dist/src/cluster/lookups.js';
import { writesTo } from '../../dist/src/cluster/writes.js';
import { kinds } from '../../dist/src/kube/kinds.js';
import { freePorts } from '../../dist/src/sandbox/programs.js';
import { waitFor } from '../../dist/src/sandbox/wait.js';
import { afterFile, folderWith, httpsClient, project, run, ROOT } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { manifests, nodeFor } from '../support/install.js';
import { podWith } from '../support/requests.js';
import { buildForPepr, peprVariables, SHOP_MODULE, WIDGET as Widget, WIDGET_CRD } from '../support/shop-module.js';

const PeprStore = { group: 'pepr.dev', version: 'v1', kind: 'PeprStore', resource: 'peprstores' };
const Event = { group: '', version: 'v1', kind: 'Event', resource: 'events' };
const CONFIG = `--config=${join(SHOP_MODULE, 'usher.yaml')}`;
const REJECTED = 'denied the request';

let first, second, priceUrl, program, install;

beforeAll(async () => {
  const prices = createServer((_, response) =>
    response.setHeader('content-type', 'application/json').end('{"price":7}'),
  );
  await once(prices.listen(0, '127.0.0.1'), 'listening');
  afterFile(() => prices.close());
  priceUrl = `http://127.0.0.1:${prices.address().port}/`;
  program = await buildForPepr(folderWith());
  [first, second, install] = await Promise.all([startShop(), startShop(), manifests({}, CONFIG)]);
});

/** A control plane with what the module expects, and short ways to read and write it. */
async function startShop() {
  const cluster = await startCluster();
  const writes = writesTo(cluster.client);
  await writes.create(kinds.CustomResourceDefinition, WIDGET_CRD);
  for (const name of ['shop', 'notes', 'ignored']) await writes.create(kinds.Namespace, { metadata: { name } });
  const limits = { metadata: { name: 'limits', namespace: 'shop' }, data: { size: '10', colour: 'grey' } };
  await writes.create(kinds.ConfigMap, limits);
  const read = (kind, name, namespace = 'shop') =>
    unlessAbsent(cluster.client.request({ path: pathOf(kind, namespace, name) }));
  await waitFor('the CRD', () => read(Widget));
  return {
    ...cluster,
    ...writes,
    read,
    notes: async () => (await read(kinds.ConfigMap, undefined, 'notes')).items.map(({ metadata }) => metadata.name),
    store: async (name = 'store') => (await read(PeprStore, `pepr-shop-${name}`, 'pepr-system'))?.data,
    /** Resolves to `created`, or to why not. */
    tryToCreate: (kind, object, dryRun) =>
      writesTo(cluster.client, { dryRun })
        .create(kind, object)
        .then(
          () => 'created',
          ({ message }) => message,
        ),
  };
}

const key = (name, namespace = 'shop') => ({ name, namespace });
const widget = (name, spec, metadata) => ({ metadata: { ...key(name), ...metadata }, spec: { priceUrl, ...spec } });
const ticket = (name, number) => ({ metadata: { ...key(name), labels: { ticket: String(number) } } });
const runsLeft = async (shop) => JSON.parse((await shop.store('schedule'))['clock-v2-long']).completions;

async function untilReconciled(shop, name, observedGeneration = 1) {
  await expect.poll(async () => (await shop.read(Widget, name)).status).toMatchObject({ observedGeneration });
}

/** Waits until both webhooks answer, and the module's own watch has told it the limit. */
async function untilCalled(shop) {
  await expect.poll(() => shop.tryToCreate(Widget, widget('huge', { size: 11 }), true)).toContain('largest size is 10');
  const dryRun = writesTo(shop.client, { dryRun: true });
  await expect.poll(async () => (await dryRun.create(Widget, widget('bare'))).spec.colours).toEqual(['grey']);
}

/** Runs Pepr's two Deployments as processes, with its own CRD and webhooks. Gives a function that removes them. */
async function startPepr(shop) {
  const crd = await run(process.execPath, ['--input-type=commonjs', '-'], { input: PRINT_PEPRS_CRD, cwd: ROOT });
  await shop.kubectl('apply --server-side -f -', crd.stdout);
  await shop.apply(kinds.Namespace, { metadata: { name: 'pepr-system' } });
  await shop.untilCrdsAreServed();

  const certs = join(await project(), 'certs');
  const ca = readFileSync(join(certs, 'ca.crt'), 'utf8');
  const files = { SSL_CERT_PATH: join(certs, 'tls.crt'), SSL_KEY_PATH: join(certs, 'tls.key'), PEPR_API_PATH: 'path' };
  const ports = await freePorts(2);
  const stops = ['admission', 'watcher'].map((role, index) => {
    const env = { ...peprVariables(role, shop.kubeconfig), ...files, PORT: ports[index] };
    const child = spawn(process.execPath, [program], { env, stdio: ['ignore', 'ignore', 'inherit'] });
    const exited = once(child, 'close');
    const stop = () => (child.kill('SIGKILL'), exited);
    afterFile(stop);
    return stop;
  });
  for (const port of ports) await expect.poll(async () => (await httpsClient(port, ca)('/healthz')).status).toBe(200);

  const configurations = { mutate: kinds.MutatingWebhookConfiguration, validate: kinds.ValidatingWebhookConfiguration };
  for (const [route, kind] of Object.entries(configurations)) {
    const resources = ['pods', 'widgets', ...(route === 'validate' ? ['configmaps'] : [])];
    const webhook = {
      name: 'pepr-shop.pepr.dev',
      clientConfig: { url: `https://127.0.0.1:${ports[0]}/${route}/path`, caBundle: btoa(ca) },
      rules: [{ apiGroups: ['', 'example.com'], apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'], resources }],
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      timeoutSeconds: 30,
    };
    await shop.create(kind, { metadata: { name: 'pepr-shop' }, webhooks: [webhook] });
  }
  await untilCalled(shop);
  return async () => {
    for (const kind of Object.values(configurations)) await shop.delete(kind, { name: 'pepr-shop' });
    await Promise.all(stops.map((stop) => stop()));
  };
}

/** Pepr does not export its CRD, so this compiles the file that holds it. */
const PRINT_PEPRS_CRD = `
const { buildSync } = require('esbuild');
const entryPoints = ['bench/peers/node_modules/pepr/src/lib/assets/store.ts'];
const [{ text }] = buildSync({ entryPoints, bundle: true, write: false, format: 'cjs', packages: 'external' }).outputFiles;
const loaded = {};
new Function('module', 'require', text)(loaded, () => ({ GenericKind: class {}, RegisterKind() {} }));
console.log(JSON.stringify(loaded.exports.peprStoreCRD));`;

/** Applies what `usher manifests` prints, and runs one Pod of it with its own RBAC. */
async function startUsher(shop) {
  await shop.kubectl('apply --server-side -f -', await manifests({}, CONFIG, '--crds'));
  await shop.kubectl('apply -f -', install);
  shop.node = await nodeFor(shop);
  const pod = await shop.node.startPod();
  await untilCalled(shop);
  return pod;
}

async function runWidgets(shop) {
  await shop.create(Widget, widget('kept', { size: 1, colours: ['red', 'red', 'blue'] }));
  await shop.create(Widget, widget('gone', { size: 2 }, { finalizers: ['example.com/other'] }));
  await shop.create(Widget, widget('held', { size: 3 }, { annotations: { hold: 'yes' } }));
  await shop.create(Widget, widget('outside', { size: 99 }, { namespace: 'default' }));
  for (const name of ['kept', 'gone', 'held']) await untilReconciled(shop, name);
  await shop.patch(Widget, key('kept'), { spec: { size: 4 } });
  for (const name of ['gone', 'held']) await shop.delete(Widget, key(name));
  await untilReconciled(shop, 'kept', 2);
  await expect.poll(async () => (await shop.read(Widget, 'gone')).metadata.finalizers).toEqual(['example.com/other']);
  await expect.poll(shop.notes).toContain('held-held');
}

async function runWatches(shop) {
  const watched = (name, namespace) => ({
    metadata: { name, namespace, labels: { watched: 'yes' } },
    data: { step: '1' },
  });
  await shop.create(kinds.ConfigMap, watched('unseen', 'ignored'));
  await shop.create(kinds.ConfigMap, watched('system', 'kube-system'));
  await shop.create(kinds.ConfigMap, watched('a', 'shop'));
  await shop.patch(kinds.ConfigMap, key('a'), { data: { step: '2' } });
  await shop.patch(kinds.ConfigMap, key('a'), { data: { step: '3' } });
  await shop.patch(kinds.ConfigMap, key('a'), { metadata: { labels: { watched: null } }, data: { step: '4' } });
  await shop.patch(kinds.ConfigMap, key('a'), { metadata: { labels: { watched: '' } }, data: { step: '5' } });
  await shop.delete(kinds.ConfigMap, key('a'));
  await expect.poll(shop.notes).toEqual(expect.arrayContaining(['added-shop-a-5', 'deleted-shop-a-5']));
}

async function runReviews(shop) {
  await shop.create(kinds.Pod, podWith('ghcr.io/cybozu/web'));
  expect(await shop.tryToCreate(kinds.Pod, podWith('nginx', { name: 'bad' }))).toContain('untrusted image nginx');
  await shop.create(kinds.ConfigMap, ticket('ada', 1));
  expect(await shop.tryToCreate(kinds.ConfigMap, ticket('bob', 1))).toContain('number 1 belongs to ada');
  await expect.poll(shop.notes).toContain('numbers');
}

/** What the module has left, without the times, versions and generated names that differ from run to run. */
async function objectsOf(shop) {
  const lists = await Promise.all([
    ...[Widget, kinds.ConfigMap, kinds.Pod, Event].map((kind) => shop.read(kind)),
    shop.read(Widget, undefined, 'default'),
    shop.read(kinds.ConfigMap, undefined, 'notes'),
    shop.read(PeprStore, undefined, 'pepr-system'),
  ]);
  const objects = structuredClone(lists.flatMap(({ items }) => items));
  for (const { metadata, data } of objects) {
    if (metadata.generateName) metadata.name = metadata.generateName;
    if (metadata.name !== 'pepr-shop-schedule') continue;
    // These depend on the moment of reading.
    data['clock-v2-long'] = Object.keys(JSON.parse(data['clock-v2-long']));
    delete data['clock-v2-twice'];
  }
  const blanked = /^(uid|resourceVersion|pepr\.dev-cacheID|\w+Timestamp)$/;
  const isDropped = (field, owner) =>
    field === 'managedFields' || (field === 'generation' && owner.namespace === 'pepr-system');
  function steady(field, value) {
    if (isDropped(field, this)) return undefined;
    return blanked.test(field) ? typeof value : value;
  }
  const orderOf = ({ metadata, message = '' }) => `${metadata.namespace} ${metadata.name} ${message}`;
  return JSON.parse(JSON.stringify(objects, steady)).sort((a, b) => orderOf(a).localeCompare(orderOf(b)));
}

let stopPepr, pod;

test('the module leaves the same objects under Pepr and under usher', async () => {
  async function exercise(shop, start) {
    const server = await start(shop);
    await Promise.all([runWidgets(shop), runWatches(shop), runReviews(shop)]);
    await expect.poll(shop.notes).toContain('run-2');
    await expect.poll(() => runsLeft(shop)).toBeLessThan(10_000 - 2);
    return server;
  }
  [stopPepr, pod] = await Promise.all([exercise(first, startPepr), exercise(second, startUsher)]);

  await expect
    .poll(second.notes)
    .toEqual([
      ...['added-kube-system-system-1', 'added-shop-a-1', 'added-shop-a-5', 'deleted-shop-a-3', 'deleted-shop-a-5'],
      ...['finalized-gone', 'held-held', 'modified-shop-a-2', 'modified-shop-a-3', 'numbers', 'run-1', 'run-2'],
    ]);
  await expect.poll(second.store).toEqual({
    __pepr_do_not_delete__: 'k-thx-bye',
    'Widgets-v2-shop/held': '3',
    'Widgets-v2-shop/kept': '4',
    'tickets-v2-1': 'ada',
  });
  // Pepr may still be running a watch's action, or holding back a write to the Store.
  await vi.waitFor(async () => expect(await objectsOf(second)).toEqual(await objectsOf(first)), {
    timeout: 60_000,
    interval: 200,
  });
  const specOfCrd = async (shop) => (await shop.get('crd peprstores.pepr.dev')).spec;
  expect(await specOfCrd(second)).toEqual(await specOfCrd(first));
  await expect.poll(() => second.store('schedule')).not.toHaveProperty('clock-v2-twice');
  // The first probe may come before the API server has taken up the new entries.
  const errors = pod.logs().filter(({ level, msg }) => level === 'error' && !msg.includes('has not reached usher yet'));
  expect(errors).toEqual([]);
});

test('it moves from Pepr to usher with its Store, its schedule and a pending finalizer', async () => {
  await stopPepr();
  await first.delete(Widget, key('kept'));
  expect((await first.read(Widget, 'kept')).metadata.finalizers).toEqual(['pepr.dev/finalizer']);
  const leftByPepr = await runsLeft(first);

  const moved = await startUsher(first);
  await expect.poll(() => first.read(Widget, 'kept')).toBeUndefined();
  expect((await first.read(kinds.ConfigMap, 'finalized-kept', 'notes')).data).toEqual({ size: '4' });
  expect(await first.read(kinds.ConfigMap, 'widget-kept')).toBeUndefined();
  expect((await first.read(Widget, 'held')).metadata.finalizers).toEqual(['pepr.dev/finalizer']);
  expect(await first.tryToCreate(kinds.ConfigMap, ticket('bob', 1))).toContain('number 1 belongs to ada');
  await expect.poll(() => runsLeft(first)).not.toBe(leftByPepr);
  expect(await runsLeft(first)).toBeLessThan(leftByPepr);
  await moved.stop();
});

test('a write that was acknowledged survives a kill', async () => {
  const acknowledged = [];
  let next = 100;
  let killing;
  async function takeTickets() {
    while (!killing) {
      const number = next++;
      const result = await second.tryToCreate(kinds.ConfigMap, ticket(`t${number}`, number));
      if (result === 'created') acknowledged.push(number);
      else expect(result).not.toContain(REJECTED);
      if (acknowledged.length >= 30) killing ??= pod.stop('SIGKILL');
    }
  }
  await Promise.all(Array.from({ length: 8 }, takeTickets));
  await killing;

  pod = await second.node.startPod();
  for (const number of acknowledged) {
    const again = await second.tryToCreate(kinds.ConfigMap, ticket('again', number));
    expect(again).toContain(`number ${number} belongs to t${number}`);
  }
});

test('an uninstall leaves the Store, and Pepr goes on with what usher wrote', async () => {
  await second.kubectl('delete --wait=false -f -', install);
  await pod.stop();
  expect((await second.get('namespace pepr-system')).status.phase).toBe('Active');
  const leftByUsher = await runsLeft(second);

  await startPepr(second);
  expect(await second.tryToCreate(kinds.ConfigMap, ticket('bob', 1))).toContain('number 1 belongs to ada');
  await second.patch(Widget, key('held'), { metadata: { annotations: { hold: null } } });
  await expect.poll(() => second.read(Widget, 'held')).toBeUndefined();
  await expect.poll(second.store).not.toHaveProperty('Widgets-v2-shop/held');
  await expect.poll(() => runsLeft(second)).not.toBe(leftByUsher);
  expect(await runsLeft(second)).toBeLessThan(leftByUsher);
});
