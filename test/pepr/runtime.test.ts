// The Store, schedules and watches of a capability, where there is no cluster.
import { describe, expect, test } from 'vitest';
import { keptObjectsOf } from '../../src/admission/shipped.js';
import { a, Capability, K8s } from '../../src/pepr/index.js';
import { storesMentionedIn } from '../../src/pepr/runtime/index.js';
import { queueNameOf } from '../../src/pepr/runtime/queues.js';
import { kinds } from '../../src/sdk.js';
import { runController } from '../../src/testing.js';
import { engineFor } from '../support/engine.js';
import { requestFor } from '../support/requests.js';

const configMap = (name, rest) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, namespace: 'shop' },
  ...rest,
});

/** The message with which a capability denies a ConfigMap. Its action is `say`, which is given the Store. */
async function denialOf(say, objects = [], prepare = () => {}) {
  const capability = new Capability({ name: 'Shop' });
  const { Store, When } = capability;
  prepare(Store);
  When(a.ConfigMap)
    .IsCreated()
    .Validate(async (request) => request.Deny(JSON.stringify(await say(Store))));
  const { validate } = await engineFor({}, { custom: [capability], objects });
  const { denials } = await validate(requestFor(kinds.ConfigMap, { object: configMap('a') }));
  return JSON.parse(denials[0].replace('shop: ', ''));
}

describe('with no cluster', () => {
  test('the Store works in memory', async () => {
    const seen = await denialOf(async (Store) => {
      const answers = [await Store.setItemAndWait('a', '1'), Store.getItem('a')];
      Store.setItem('empty', '');
      answers.push(Store.getItem('empty'), Store.getItem('constructor'));
      Store.clear();
      return [...answers, Store.getItem('a')];
    });
    expect(seen).toEqual(['ok', '1', null, null, null]);
  });

  test("it starts from a PeprStore among the objects, with only the capability's own keys", async () => {
    const data = { 'Shop-v2-a/b': 'new', 'Shop-old': 'old', 'Shop-admin-v2-c': 'theirs', 'shop-v2-d': 'theirs' };
    const object = { kind: 'PeprStore', metadata: { name: 'pepr-usher-store', namespace: 'pepr-system' }, data };
    const atReady = [];
    const seen = await denialOf(
      (Store) => [Store.getItem('a/b'), Store.getItem('old'), atReady],
      [object],
      (Store) => Store.onReady((items) => atReady.push(items)),
    );
    expect(seen).toEqual(['new', 'old', [{ 'v2-a/b': 'new', 'v2-old': 'old' }]]);
  });

  test('a subscriber has seen each write when the wait for it ends, and none after it unsubscribes', async () => {
    const seen = await denialOf(async (Store) => {
      const updates = [];
      const unsubscribe = Store.subscribe((items) => updates.push(items));
      await Store.setItemAndWait('a', '1');
      await Store.setItemAndWait('b', '2');
      unsubscribe();
      await Store.removeItemAndWait('a');
      return updates;
    });
    expect(seen).toEqual([{ 'v2-a': '1' }, { 'v2-a': '1', 'v2-b': '2' }]);
  });

  test('the Store in memory is bounded', async () => {
    const fill = async (Store) => {
      const writes = ['a', 'b', 'c'].map((key) => Store.setItemAndWait(key, 'x'.repeat(1.5e6)).catch(String));
      return Promise.all(writes);
    };
    expect(await denialOf(fill)).toEqual(['ok', 'ok', 'Key c was not stored: the Store in memory is full']);
  });

  test('a watcher is shown the objects before the first rule runs', async () => {
    const seen = [];
    const watcher = K8s(a.ConfigMap)
      .WithLabel('table')
      .Watch(({ metadata }, phase) => seen.push(`${phase} ${metadata.name}`));
    await watcher.start();
    const labelled = configMap('row', { metadata: { name: 'row', namespace: 'shop', labels: { table: 'x' } } });
    expect(await denialOf(() => seen, [labelled, configMap('other')])).toEqual(['ADDED row']);
    watcher.close();
  });
});

test('runController passes each object to a Watch, as a copy that it may edit', async () => {
  const capability = new Capability({ name: 'demo' });
  const seen = [];
  capability
    .When(a.ConfigMap)
    .IsCreated()
    .WithNameRegex(/^a/)
    .Watch((object, phase) => seen.push([(object.metadata.name += '!'), phase]));
  await runController(capability, { objects: [configMap('apple'), configMap('pear')] });
  expect(seen).toEqual([['apple!', 'ADDED']]);
});

test('only a capability that uses a Store needs its CRD, its namespace and rights to it', async () => {
  const needsOf = async (action, options) => {
    const capability = new Capability({ name: 'demo' });
    capability.When(a.Pod).IsCreated().Mutate(action(capability));
    const { registry } = await engineFor({ handlers: { demo: { options } } }, { custom: [capability] });
    const rights = registry.permissions.map((one) => `${one.verbs} ${one.namespace}/${one.resourceNames}`);
    return [...keptObjectsOf(registry).map(({ metadata }) => metadata.name), ...rights];
  };
  const storing = (capability) => () => capability.Store.setItem('a', 'b');
  expect(await needsOf(() => () => {}, {})).toEqual([]);
  expect(await needsOf(storing, {})).toEqual([
    ...['peprstores.pepr.dev', 'pepr-system'],
    ...['create,patch pepr-system/pepr-usher-store', 'get,list,watch pepr-system/pepr-usher-store'],
  ]);
  expect(await needsOf(storing, { storeNamespace: 'data' })).toEqual([
    ...['peprstores.pepr.dev', 'create,patch data/pepr-usher-store', 'get,list,watch data/pepr-usher-store'],
  ]);
});

test.each([
  [{ every: 9, unit: 'seconds' }, 'every: must be 10 seconds or more'],
  [{ every: 0 }, 'every: must be a number above 0'],
  [{ unit: 'days' }, 'unit: must be seconds, minutes or hours'],
  [{ startTime: new Date('never') }, 'startTime: must be a valid Date'],
  [{ run: undefined }, 'run: must be a function'],
])('a schedule with %j is refused at once', (change, message) => {
  const schedule = { name: 'tick', every: 1, unit: 'hour', run() {}, ...change };
  expect(() => new Capability({ name: 'demo' }).OnSchedule(schedule)).toThrow(`OnSchedule "tick": ${message}`);
});

test('the first run of a schedule comes one interval after its startTime', async () => {
  const capability = new Capability({ name: 'demo' });
  const startTime = new Date(Date.now() + 3000);
  capability.OnSchedule({ name: 'tick', every: 0.05, unit: 'minutes', startTime, run() {} });
  const { requeueAfterSeconds } = await runController(capability);
  expect(requeueAfterSeconds).toBeGreaterThan(3);
  expect(requeueAfterSeconds).toBeLessThanOrEqual(6);
});

test('a schedule does not keep selectors and exceptions from limiting the watches beside it', async () => {
  const capability = new Capability({ name: 'demo' });
  capability.OnSchedule({ name: 'tick', every: 1, unit: 'hour', run() {} });
  capability
    .When(a.ConfigMap)
    .IsCreated()
    .Watch(() => {});
  const config = {
    handlers: { demo: { objectSelector: { matchLabels: { a: 'b' } } } },
    exceptions: [{ handler: 'demo', namespaces: ['shop'], reason: 'a test' }],
  };
  const { registry } = await engineFor(config, { custom: [capability] });
  expect(registry.handlers[0].behaviour.controllers.map(({ name }) => name)).toEqual([
    'demo-watch-1',
    'demo-schedules',
  ]);
});

test.each([
  ['function f() { const { setItem } = shop.Store; }', ['store']],
  ['const f = () => shop["Store"].getItem("a")', ['store']],
  ['const part = "Store", f = () => shop[part].getItem("a")', ['store']],
  ['function f({ When, Store: s }) { s.clear(); }', ['store']],
  ['setTimeout(() => shop.OnSchedule(nightly))', ['schedule']],
  ['Log.info("Store is closed"); cache.clear()', []],
  ['function f() { Store.clear(); }', []],
  ['var size = 0, Store = new Map(); reset(), Store.clear();', []],
])('the code %s needs the Stores %j', (code, purposes) => {
  expect(storesMentionedIn(code)).toEqual(purposes);
});

test.each([
  ['global', 1],
  ['kind', 2],
  ['kindNs', 3],
  ['kindNsName', 4],
  ['unknown', 4],
])('the strategy %s makes %i queues of four objects', (strategy, count) => {
  const objects = ['Pod shop a', 'Pod shop b', 'Pod bar a', 'Secret shop a'].map((text) => {
    const [kind, namespace, name] = text.split(' ');
    return { kind, metadata: { namespace, name } };
  });
  expect(new Set(objects.map((object) => queueNameOf(strategy, object))).size).toBe(count);
});
