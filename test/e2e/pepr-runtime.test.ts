// Where Pepr's watches, finalizers and Store meet usher's leader, modes and scope, and where they keep what Pepr loses.
import { beforeAll, expect, test } from 'vitest';
import { pathOf } from '../../dist/src/cluster/client.js';
import { unlessAbsent } from '../../dist/src/cluster/lookups.js';
import { writesTo } from '../../dist/src/cluster/writes.js';
import { kinds } from '../../dist/src/kube/kinds.js';
import { waitFor } from '../../dist/src/sandbox/wait.js';
import { usher } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { requestFor } from '../support/requests.js';

const MODULE = `
import { setTimeout as sleep } from 'node:timers/promises';
import { a, Capability, K8s, Log, PeprModule } from 'pepr';

const [main, tried] = ['main', 'tried'].map((name) => new Capability({ name }));
const say = (what) => Log.info({ what }, 'said');

for (const capability of [main, tried]) {
  capability.When(a.ConfigMap).IsCreatedOrUpdated().WithLabel(capability.name)
    .Watch(async ({ metadata: { name } }, phase) => {
      await K8s(a.ConfigMap).Apply({ metadata: { name: 'copy-of-' + name, namespace: 'shop' } });
      await capability.Store.setItemAndWait(name, phase);
      say(phase + ' ' + name + ' ' + capability.Store.getItem(name));
    })
    .Finalize(async ({ metadata: { name } }) => {
      say('finalize ' + name);
      if (name === 'outage') await sleep(2000);
      if (name === 'outage') await K8s(a.ConfigMap).Apply({ metadata: { name: 'cleaned-up', namespace: 'shop' } });
      if (name === 'throws') throw new Error('no luck');
    });
}

main.When(a.ConfigMap).IsCreatedOrUpdated().WithLabel('queued').Reconcile(async ({ metadata, data }) => {
  say('begin ' + metadata.name + data.step);
  await sleep(50);
  say('end ' + metadata.name + data.step);
  throw new Error('the queue goes on');
});

main.When(a.ConfigMap).IsCreated().WithLabel('script').Validate(async (request) => {
  const { Store } = main;
  const edits = JSON.parse(request.Raw.data.edits);
  const results = await Promise.allSettled(edits.map(([key, value]) =>
    value === null ? Store.removeItemAndWait(key) : Store.setItemAndWait(key, value === 'huge' ? 'x'.repeat(2e6) : value)));
  return request.Deny(JSON.stringify([results.map(({ status }) => status), Store.getItem(request.Raw.data.read)]));
});

main.When(a.Secret).IsCreated().Validate((request) => request.Deny('stored: ' + main.Store.getItem('old/key')));
main.Store.onReady(() => main.OnSchedule({ name: 'often', every: 0.005, unit: 'minutes', run: () => say('tick') }));

main.When(a.ConfigMap).IsCreated().WithLabel('scheduled').Watch(({ metadata: { name } }) =>
  main.OnSchedule({ name, every: 0.005, unit: 'minutes', completions: 1, run: () => say('ran ' + name) }));

// Writes with the clock a minute ahead, as after a pause that no timer has noticed yet.
main.When(a.ConfigMap).IsUpdated().WithLabel('paused').Watch(({ metadata: { name } }) => {
  const later = performance.now() + 60_000;
  performance.now = () => later;
  const writing = name === 'store'
    ? main.Store.setItemAndWait('paused', 'yes')
    : K8s(a.ConfigMap).Apply({ metadata: { name: 'paused', namespace: 'shop' } });
  delete performance.now;
  return writing.then(() => 'written', (failure) => failure.statusText ?? failure).then((how) => say(name + ': ' + how));
});

// The entry in usher.yaml wins over this.
const alwaysIgnore = { namespaces: ['shop'] };
const rbac = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['create', 'patch'] }];
new PeprModule({ pepr: { uuid: 'demo', alwaysIgnore, rbac, env: { PEPR_RECONCILE_STRATEGY: 'kindNs' } } }, [main, tried]);
`;

const STORE = { group: 'pepr.dev', version: 'v1', kind: 'PeprStore', resource: 'peprstores' };
const FINALIZER = 'pepr.dev/finalizer';
const key = (name) => ({ name, namespace: 'shop' });

let cluster, writes, leader, follower;
const read = (name, kind = kinds.ConfigMap, namespace = 'shop') =>
  unlessAbsent(cluster.client.request({ path: pathOf(kind, namespace, name) }));
const stored = async () => (await read('pepr-demo-store', STORE, 'data'))?.data ?? {};
const create = (name, label, metadata, data) =>
  writes.create(kinds.ConfigMap, { metadata: { ...key(name), labels: { [label]: '' }, ...metadata }, data });
const saidBy = (server) => () => server.logs().flatMap(({ what }) => what ?? []);
const whyWaiting = (name) =>
  leader.logs().flatMap((line) => (line.name === name && line.msg.includes('keeps') ? line.reason : []));

beforeAll(async () => {
  cluster = await startCluster();
  writes = writesTo(cluster.client);
  await writes.create(kinds.Namespace, { metadata: { name: 'shop' } });
  await create('early', 'main', { finalizers: [FINALIZER] });
  await writes.delete(kinds.ConfigMap, key('early'));
  await writes.create(kinds.Secret, { metadata: key('audited') });
  leader = await cluster.install({
    config: {
      handlers: { './pepr.ts': { options: { storeNamespace: 'data' }, includeNamespaces: ['shop'] } },
      exceptions: [{ handler: 'main', names: ['excused', 'both'], namespaces: ['shop'], reason: 'a test' }],
    },
    files: { 'pepr.ts': MODULE },
    env: { USHER_MODE_TRIED: 'audit' },
  });
  await waitFor('a leader', async () => /^usher_leader 1$/m.test(await leader.metrics()));
  follower = await leader.replica();
});

/** Has one replica write to the Store and then read a key. Gives how each write went, and what it read. */
async function script(server, edits, read = '', dryRun = false) {
  const object = {
    metadata: { ...key('script'), labels: { script: '' } },
    data: { edits: JSON.stringify(edits), read },
  };
  const { status } = await server.review('validate', requestFor(kinds.ConfigMap, { object, dryRun }));
  return JSON.parse(status.message.replace('main: ', ''));
}

test('an object that was terminating at the start is finalized', async () => {
  await expect.poll(() => read('early')).toBeUndefined();
  await expect.poll(saidBy(leader)).toContain('finalize early');
});

test("a finalizer goes also after a throw, and another's stays", async () => {
  await create('throws', 'main', { finalizers: ['example.com/other'] });
  await writes.delete(kinds.ConfigMap, key('throws'));
  await expect.poll(async () => (await read('throws')).metadata.finalizers).toEqual(['example.com/other']);
  await expect
    .poll(leader.logs)
    .toContainEqual(expect.objectContaining({ action: 'Finalize', name: 'throws', reason: 'no luck' }));
});

test("an object that left the filters or the scope is released with no action, but not another module's", async () => {
  await create('foreign', 'other', { finalizers: [FINALIZER] });
  await create('shared', 'main', { annotations: { 'elsewhere.pepr.dev/theirs': 'succeeded' } });
  await create('unlabelled', 'main');
  await create('excused', 'main', { finalizers: [FINALIZER] });
  for (const name of ['shared', 'unlabelled']) {
    await writes.patch(kinds.ConfigMap, key(name), { metadata: { labels: { main: null } } });
  }
  for (const name of ['foreign', 'shared', 'unlabelled', 'excused']) await writes.delete(kinds.ConfigMap, key(name));

  for (const name of ['unlabelled', 'excused']) await expect.poll(() => read(name)).toBeUndefined();
  for (const name of ['foreign', 'shared']) expect((await read(name)).metadata.finalizers).toEqual([FINALIZER]);
  expect(saidBy(leader)().filter((line) => /excused|foreign|finalize (unlabelled|shared)/.test(line))).toEqual([]);
});

test('an exception for one capability does not release an object that the Finalize of another selects', async () => {
  await create('both', 'main', { finalizers: [FINALIZER], labels: { main: '', tried: '' } });
  await writes.delete(kinds.ConfigMap, key('both'));
  await expect.poll(() => whyWaiting('both')).toEqual(['the handler does not enforce']);
  // Changes are passed on in order, so once this one is released, the first has had its turn.
  await create('after-both', 'main');
  await writes.delete(kinds.ConfigMap, key('after-both'));
  await expect.poll(() => read('after-both')).toBeUndefined();
  expect((await read('both')).metadata.finalizers).toEqual([FINALIZER]);
});

test('an object outside the scope is left to Pepr while that is installed', async () => {
  await writes.create(kinds.MutatingWebhookConfiguration, { metadata: { name: 'pepr-demo' } });
  await create('excused', 'main', { finalizers: [FINALIZER], annotations: { 'demo.pepr.dev/main': 'succeeded' } });
  await writes.delete(kinds.ConfigMap, key('excused'));
  await expect.poll(() => whyWaiting('excused')).toEqual(['it is left to Pepr while the webhooks pepr-demo exist']);
  expect((await read('excused')).metadata.finalizers).toEqual([FINALIZER]);

  await writes.delete(kinds.MutatingWebhookConfiguration, { name: 'pepr-demo' });
  await writes.patch(kinds.ConfigMap, key('excused'), { data: { look: 'again' } });
  await expect.poll(() => read('excused')).toBeUndefined();
});

test('a capability in audit mode writes nothing, and neither gives nor removes a finalizer', async () => {
  expect((await create('trial', 'tried')).metadata.finalizers).toBeUndefined();
  await expect.poll(saidBy(leader)).toContain('ADDED trial ADDED');
  expect(await read('copy-of-trial')).toBeUndefined();
  expect(Object.keys(await stored()).filter((name) => name.startsWith('tried'))).toEqual([]);

  await create('of-pepr', 'tried', { finalizers: [FINALIZER] });
  await writes.delete(kinds.ConfigMap, key('of-pepr'));
  await expect.poll(() => whyWaiting('of-pepr')).toEqual(['the handler does not enforce']);
  expect((await read('of-pepr')).metadata.finalizers).toEqual([FINALIZER]);
  expect(saidBy(leader)()).not.toContain('finalize of-pepr');
});

test('Reconcile takes each change of a queue in turn, and goes on after a throw', async () => {
  const steps = ['x1', 'y1', 'x2', 'x3', 'y2'];
  for (const [name, step] of steps) {
    if (step === '1') await create(name, 'queued', {}, { step });
    else await writes.patch(kinds.ConfigMap, key(name), { data: { step } });
  }
  const lines = () => saidBy(leader)().filter((line) => /^(begin|end) /.test(line));
  await expect.poll(lines).toEqual(steps.flatMap((step) => [`begin ${step}`, `end ${step}`]));
});

test('a refused write drops no other, and every replica reads and writes the Store', async () => {
  const edits = [
    ['a', 'one'],
    ['absent', null],
    ['number', 5],
    ['big', 'huge'],
    ['b~/c', 'two'],
  ];
  expect(await script(follower, edits, 'a')).toEqual([
    ['fulfilled', 'fulfilled', 'rejected', 'rejected', 'fulfilled'],
    'one',
  ]);
  expect(await stored()).toMatchObject({ 'main-v2-a': 'one', 'main-v2-b~/c': 'two' });
  await expect.poll(() => script(leader, [], 'b~/c')).toEqual([[], 'two']);
});

test('a dry run sees its own writes, and nobody else does', async () => {
  expect(await script(leader, [['a', 'dry']], 'a', true)).toEqual([['fulfilled'], 'dry']);
  expect(await script(leader, [['after', 'real']], 'a')).toEqual([['fulfilled'], 'one']);
  expect(await stored()).toMatchObject({ 'main-v2-a': 'one' });
});

test("an audit reads the Store, and a server that starts renames an older Pepr's keys", async () => {
  await writes.patch(STORE, { name: 'pepr-demo-store', namespace: 'data' }, { data: { 'main-old/key': 'kept' } });
  const audit = await usher(['audit', `--kubeconfig=${cluster.kubeconfig}`], { cwd: leader.cwd });
  expect(audit.stdout).toContain('stored: kept');
  expect(await stored()).toHaveProperty(['main-old/key']);

  await (await leader.replica()).stop();
  expect(await stored()).toMatchObject({ 'main-v2-old/key': 'kept' });
  expect(await stored()).not.toHaveProperty(['main-old/key']);
});

test('what a watch only tried during an override, and a Finalize that waited, are done when that ends', async () => {
  const override = async (...flags) => {
    const { code, stderr } = await usher(['override', 'main', ...flags, `--kubeconfig=${cluster.kubeconfig}`]);
    expect(code, stderr).toBe(0);
  };
  await create('waits', 'main');
  await override('--mode=warn', '--for=1h', '--reason=a test');
  await create('late', 'main');
  await expect.poll(saidBy(leader)).toContain('ADDED late ADDED');
  expect(await read('copy-of-late')).toBeUndefined();
  expect(await stored()).not.toHaveProperty('main-v2-late');
  await writes.delete(kinds.ConfigMap, key('waits'));
  await expect.poll(() => whyWaiting('waits')).toEqual(['the handler does not enforce']);

  await override('--clear');
  await expect.poll(() => read('waits')).toBeUndefined();
  await expect.poll(saidBy(leader)).toContain('finalize waits');
  await expect.poll(stored).toHaveProperty('main-v2-late');
  expect(await read('copy-of-late')).toBeDefined();
});

test('a schedule that a watch adds runs', async () => {
  await create('nightly', 'scheduled');
  await expect.poll(saidBy(leader), { timeout: 30_000 }).toContain('ran nightly');
});

test('watches and schedules run on the leader alone, and move with the Lease', async () => {
  await expect.poll(saidBy(leader)).toContain('tick');
  expect(saidBy(follower)()).toEqual([]);
  await leader.stop();
  await expect.poll(saidBy(follower)).toEqual(expect.arrayContaining(['tick', 'begin x3', 'ADDED trial ADDED']));
});

test('a Finalize that an outage of the API server cuts short runs again', async () => {
  // The registered replica has stopped, so its webhooks must go.
  await cluster.kubectl('delete mutatingwebhookconfigurations,validatingwebhookconfigurations --all');
  await waitFor('the webhooks to go', () => create('outage', 'main', { finalizers: [FINALIZER] }));
  await writes.delete(kinds.ConfigMap, key('outage'));
  await expect.poll(saidBy(follower)).toContain('finalize outage');
  const hasFailed = () => follower.logs().some(({ action, name }) => action === 'Finalize' && name === 'outage');
  await cluster.restartApiServer(() => expect.poll(hasFailed).toBe(true));
  await expect.poll(() => read('outage'), { timeout: 40_000 }).toBeUndefined();
  expect(await read('cleaned-up')).toBeDefined();
});

test.each([
  ['store', 'Key paused was not stored: this replica no longer leads'],
  ['client', 'this replica no longer leads, so it may not write'],
])('the %s makes no write once the Lease has run out, even before its timer has fired', async (name, refusal) => {
  await create(name, 'paused');
  // A change is an update only to a leader that has listed the object.
  let step = 0;
  const outcome = async () => {
    const said = saidBy(follower)().find((line) => line.startsWith(`${name}: `));
    if (!said) await writes.patch(kinds.ConfigMap, key(name), { data: { step: String(++step) } });
    return said;
  };
  await expect.poll(outcome, { timeout: 40_000, interval: 1000 }).toBe(`${name}: ${refusal}`);
  expect([await read('paused'), (await stored())['main-v2-paused']]).toEqual([undefined, undefined]);
});
