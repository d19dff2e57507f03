import { describe, expect, test } from 'vitest';
import { defineHandler, kinds, withCondition } from '../../src/index.js';
import { customKind } from '../support/custom-resources.js';
import { engineFor } from '../support/engine.js';
import { offlineCluster } from '../../src/admission/offline.js';

const { kind: Widget, crd } = customKind('Widget');
const registryOf = async (behaviour, more) => {
  const handler = defineHandler({ name: 'mine', ...more, setup: () => ({ rules: [], ...behaviour }) });
  return (await engineFor({}, { custom: [handler] })).registry;
};
const reconcile = () => {};

describe('RBAC', () => {
  const read = ['get', 'list', 'watch'];

  test('for a watch is as narrow as the watch, with no Lease', async () => {
    const { permissions } = await registryOf({ watches: [{ ...kinds.Secret, namespace: 'a', name: 'b' }] });
    expect(permissions).toEqual([
      { apiGroups: [''], resources: ['secrets'], verbs: read, namespace: 'a', resourceNames: ['b'] },
    ]);
  });

  test('for a controller adds its watches, the one Lease and its own CRDs', async () => {
    const controllers = [{ name: 'c', for: Widget, triggers: [{ watch: kinds.Node }], reconcile }];
    const { permissions } = await registryOf({ controllers }, { crds: [crd] });
    expect(
      permissions.map(({ resources, resourceNames, namespace }) => [...resources, resourceNames, namespace]),
    ).toEqual([
      ['widgets', undefined, undefined],
      ['nodes', undefined, undefined],
      ['leases', ['usher'], 'usher-system'],
      ['customresourcedefinitions', ['widgets.example.com'], undefined],
    ]);
  });
});

test.each([
  [{ controller: [] }, 'controller: '],
  [{ controllers: [{ name: 'c' }] }, 'reconcile'],
  [{ controllers: [{ name: 'c', reconcile, eachChange: true }] }, 'controllers[0].eachChange: needs objects to follow'],
  [{ controllers: [{ name: 'c', reconcile, concurrency: 0 }] }, 'controllers[0].concurrency: '],
  [{ controllers: ['c', 'c'].map((name) => ({ name, reconcile })) }, 'controllers[1].name: another controller'],
  [{ watches: [{ ...Widget, label: {} }] }, 'watches[0].label: '],
  [{ watches: [{ ...Widget, resource: '*' }] }, 'watches[0].resource: '],
  [{ watches: [{ ...Widget, group: '*' }] }, 'watches[0].group: '],
])('a setup that returns %j is refused', async (behaviour, field) => {
  const { message } = await registryOf(behaviour).catch((error) => error);
  expect(message).toContain('the setup of mine: ');
  expect(message).toContain(field);
});

describe('offline', () => {
  const widget = (namespace, name, labels) => ({ kind: 'Widget', metadata: { namespace, name, labels }, spec: {} });
  const objects = [crd, widget('a', 'red', { tint: 'red' }), widget('a', 'plain'), widget('b', 'far', { tint: 'red' })];
  const list = async (resource) => objects.filter(({ kind }) => kind === resource.kind);
  const get = async (resource, name) => (await list(resource)).find(({ metadata }) => metadata.name === name);
  const cluster = offlineCluster({ get, list });

  test('a watch selects and trims as its cache would', async () => {
    const watch = { ...Widget, namespace: 'a', labels: { tint: 'red' }, metadataOnly: true };
    expect(await cluster.list(watch)).toEqual([{ kind: 'Widget', metadata: objects[1].metadata }]);
    expect(await cluster.list(watch, { namespace: 'b' })).toEqual([]);
    expect(await cluster.list(watch, { labels: { tint: 'blue' } })).toEqual([]);
    expect(await cluster.get(watch, 'plain')).toBeUndefined();
    expect(await cluster.list({ ...Widget, trim: () => undefined })).toEqual([]);
  });

  test('kinds come from the built-in list and from CRDs, and the rest needs a cluster', async () => {
    expect(cluster.offline).toBe(true);
    expect(await cluster.discover('apps/v1', 'Deployment')).toEqual(kinds.Deployment);
    await expect(cluster.discover('example.com/v1beta1', 'Widget')).rejects.toMatchObject({ alternatives: [Widget] });
    await expect(cluster.dryRun.create(Widget, {})).rejects.toThrow('it takes a cluster to try a write');
    await expect(cluster.can({}, 'get', Widget)).rejects.toThrow('it takes a cluster to review access');
  });
});

test("a condition's time moves only with its status", () => {
  const ready = { type: 'Ready', status: 'True', reason: 'a', message: '' };
  const lastTransitionTime = '2020-01-01T00:00:00Z';
  const stored = [
    { ...ready, lastTransitionTime },
    { ...ready, type: 'Other' },
  ];
  expect(withCondition(stored, { ...ready, reason: 'b' })).toEqual([
    { ...ready, reason: 'b', lastTransitionTime },
    stored[1],
  ]);
  expect(withCondition(stored, { ...ready, status: 'False' })[0].lastTransitionTime).not.toBe(lastTransitionTime);
  expect(withCondition(undefined, ready)).toEqual([{ ...ready, lastTransitionTime: expect.stringMatching(/:\d\dZ$/) }]);
});
