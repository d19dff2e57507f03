import { beforeAll, describe, expect, test, vi } from 'vitest';
import { pathOf } from '../../../dist/src/cluster/client.js';
import { configMap, crd, defaulted, FINALIZER, grant, managing, MR, OWNER, wrap } from '../../support/managed.js';
import { startWorld, UNSEEN } from './world.js';

const RESOURCES = [
  'configmaps',
  'secrets',
  'services',
  'pods',
  'persistentvolumeclaims',
  'resourcequotas',
  'deployments.apps',
  'jobs.batch',
];

let cluster, server, tap, admin, tenant, bind, manage, reaches, gone;
beforeAll(async () => {
  ({ cluster, server, tap, admin, tenant, bind, manage, reaches, gone } = await startWorld({
    config: managing(RESOURCES),
  }));
  await bind([grant('*', 'default/*')]);
});

/** On the same port, so that the registration stays good. */
const restart = async (env) => (server = await server.replica({ args: [`--port=${server.port}`], env }));

/**
 * Resolves once the API server has stored such a write for this object or its ManagedResource, and the server has died
 * without hearing of it. The name matters, since the answer to an earlier object's last write may still be on its way.
 */
const crashAfter = (pattern, { metadata }) =>
  new Promise((resolve) => {
    tap.afterWrite = async (call) => {
      if (!pattern.test(call) || !call.includes(`/${metadata.name}`)) return;
      tap.afterWrite = undefined;
      resolve(await server.kill());
    };
  });

const WRITES = {
  finalizer: /^PATCH .*managedresources/,
  apply: /^PATCH .*configmaps/,
  status: /^PUT .*\/status/,
  delete: /^DELETE .*configmaps/,
};

describe('a crash', () => {
  test('can come after these writes and no others', async () => {
    const object = configMap('default/whole');
    await manage(wrap(object));
    await tenant.patch(wrap(object), { spec: { source: { object: { data: { a: '2' } } } } });
    await reaches(wrap(object), 'Synced');
    await gone(await tenant.delete(wrap(object)));
    const names = tap.writes.map((call) => Object.keys(WRITES).find((name) => WRITES[name].test(call)));
    // A write that lost a conflict is repeated.
    const steps = names.filter((name, index) => name !== names[index - 1]);
    expect(steps).toEqual(['finalizer', 'apply', 'status', 'apply', 'status', 'delete', 'finalizer']);
  });

  test.each(['finalizer', 'apply', 'status'])('after the first %s write leaves no orphan', async (step) => {
    const [kept, dropped] = [configMap(`default/kept-${step}`), configMap(`default/dropped-${step}`)];
    let crashed = crashAfter(WRITES[step], kept);
    await tenant.create(wrap(kept));
    await crashed;
    await restart();
    await reaches(wrap(kept), 'Synced');
    expect((await admin.get(kept)).data).toEqual(kept.data);

    // This one is deleted while the server is down, as only one that the webhooks skip can be.
    crashed = crashAfter(WRITES[step], dropped);
    await tenant.create(wrap(dropped, { labels: UNSEEN }));
    await crashed;
    await tenant.delete(wrap(dropped));
    await restart();
    await gone(wrap(dropped));
    expect(await admin.get(dropped)).toBeUndefined();
  });

  test('after an update or a delete leaves no stuck finalizer', async () => {
    const object = configMap('default/late');
    await manage(wrap(object));
    let crashed = crashAfter(WRITES.apply, object);
    await tenant.patch(wrap(object), { spec: { source: { object: { data: { a: '2' } } } } });
    await crashed;
    await restart();
    await reaches(wrap(object), 'Synced');

    crashed = crashAfter(WRITES.delete, object);
    await tenant.delete(wrap(object));
    await crashed;
    expect((await admin.get(wrap(object))).metadata.finalizers).toEqual([FINALIZER]);
    await restart();
    await gone(wrap(object));
    expect(await admin.get(object)).toBeUndefined();
  });
});

test('a crash around the creation of a Job with a TTL never makes it run twice', async () => {
  const job = defaulted.Job('default/interrupted');
  job.spec.ttlSecondsAfterFinished = 0;
  const crashed = crashAfter(/^PATCH .*jobs/, job);
  await tenant.create(wrap(job));
  await crashed;
  await admin.delete(job, { propagationPolicy: 'Background' });
  await restart();
  await reaches(wrap(job), 'Interrupted');
  expect(await admin.get(job)).toBeUndefined();
  await gone(await tenant.delete(wrap(job)));
});

describe('with 100 ManagedResources', () => {
  const makers = [configMap, ...Object.values(defaulted)];
  // Each quota is charged for every later object, so a few are enough.
  const makerOf = (index) => makers[index % (index < 16 ? makers.length : makers.length - 1)];
  const objects = Array.from({ length: 100 }, (_, index) => makerOf(index)(`default/bulk-${index}`));
  const listResources = async () => (await cluster.client.request({ path: pathOf(MR) })).items;
  const inBatches = async (items, act) => {
    const results = [];
    for (let at = 0; at < items.length; at += 20)
      results.push(...(await Promise.all(items.slice(at, at + 20).map(act))));
    return results;
  };
  const versions = () => inBatches(objects, async (object) => (await admin.get(object)).metadata.resourceVersion);
  let before;

  beforeAll(async () => {
    await inBatches(objects, (object) => tenant.create(wrap(object, { labels: UNSEEN })));
    const unready = async () => (await listResources()).filter(({ status }) => status?.conditions[0].status !== 'True');
    await vi.waitUntil(async () => (await unready()).length === 0, { interval: 200, timeout: 100_000 });
    before = await versions();
  }, 120_000);

  /** Waits until each object has been read `times` more, and gives the calls that were made meanwhile. */
  async function resyncs(times) {
    const start = tap.calls.length;
    const laggards = () => {
      const reads = new Map(objects.map(({ metadata }) => [metadata.name, 0]));
      for (const call of tap.calls.slice(start)) {
        const [, name] = /^GET .*\/default\/\w+\/(bulk-\d+)$/.exec(call) ?? [];
        if (name) reads.set(name, reads.get(name) + 1);
      }
      return [...reads.values()].filter((count) => count < times).length;
    };
    await expect.poll(laggards, { timeout: 60_000 }).toBe(0);
    return tap.calls.slice(start);
  }

  test('a resync writes nothing, even after a restart', async () => {
    await server.stop();
    const writes = tap.writes.length;
    await restart({ RECONCILIATION_INTERVAL_MS: '500' });
    await resyncs(2);
    const calls = await resyncs(1);
    expect(tap.writes.slice(writes)).toEqual([]);
    expect(calls.filter((call) => call.includes('dryRun'))).toEqual([]);
    await server.stop();
    await restart();
  });

  test('deleting the CRDs while usher runs leaves every object as it is', async () => {
    const definition = await admin.delete(crd('managedresources.paas.il', MR.kind));
    await expect.poll(() => admin.get(definition), { timeout: 100_000 }).toBeUndefined();
    await cluster.kubectl('delete crd managedresourcebindings.paas.il');
    expect(await versions()).toEqual(before);
    expect((await admin.get(configMap('default/kept-apply'))).metadata.annotations).toHaveProperty([OWNER]);
  });
});
