import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { ChangeFeed } from '../../src/cluster/changes.js';
import { View } from '../../src/cluster/view.js';
import { kinds } from '../../src/sdk.js';

const version = (name, resourceVersion, { uid = name, text = '' } = {}) => ({
  metadata: { name, namespace: 'shop', uid, resourceVersion: String(resourceVersion) },
  data: { text },
});

/** A feed whose calls end only at `release`. */
function heldFeed(existing = []) {
  const view = new View(kinds.ConfigMap);
  for (const object of existing) view.put(object);
  const [calls, held, stopping] = [[], [], new AbortController()];
  const call = ({ type, object: { metadata } }) => {
    calls.push(`${type} ${metadata.uid} ${metadata.resourceVersion}`);
    return new Promise((resolve) => held.push(resolve));
  };
  const warnings = [];
  new ChangeFeed(call, stopping.signal).follow(view, { warn: (fields) => warnings.push(fields) });
  const release = async () => {
    for (const resolve of held.splice(0)) resolve();
    await nextTurn();
    await nextTurn();
  };
  return { view, calls, release, stopping, warnings };
}

test('each change is passed on in order, while earlier calls are still under way', () => {
  const { view, calls, warnings } = heldFeed([version('a', 1)]);
  view.put(version('b', 2));
  view.put(version('a', 3));
  view.put(version('a', 4));
  view.remove({ name: 'a', namespace: 'shop' });
  view.put(version('b', 6, { uid: 'new-b' }));
  expect(calls).toEqual([
    ...['ADDED a 1', 'ADDED b 2', 'MODIFIED a 3', 'MODIFIED a 4', 'DELETED a 4'],
    ...['DELETED b 2', 'ADDED new-b 6'],
  ]);
  expect(warnings).toEqual([]);
});

test('a flood of changes to one object is merged past 16 MiB with a warning, and holds up no other', async () => {
  const { view, calls, release, warnings } = heldFeed();
  for (let count = 1; count <= 40; count++) view.put(version('big', count, { text: 'x'.repeat(2 ** 20) }));
  view.put(version('other', 41));
  expect(calls.slice(16)).toEqual(['MODIFIED big 17', 'ADDED other 41']);
  await release();
  expect(calls.slice(18)).toEqual(['MODIFIED big 40']);
  expect(warnings).toEqual([{ resource: 'configmaps', namespace: 'shop', name: 'big' }]);
});

test('past 1,000 busy objects the rest wait, and one that came and went meanwhile is left out', async () => {
  const { view, calls, release, stopping } = heldFeed(Array.from({ length: 2500 }, (_, at) => version(`o${at}`, 1)));
  view.put(version('o1000', 2));
  view.remove({ name: 'o1001', namespace: 'shop' });
  expect(calls).toHaveLength(1000);
  await release();
  expect(calls.slice(1000, 1002)).toEqual(['ADDED o1000 2', 'ADDED o1002 1']);
  stopping.abort();
  await release();
  expect(calls).toHaveLength(2000);
});
