import { beforeAll, expect, test } from 'vitest';
import { writesTo } from '../../dist/src/cluster/writes.js';
import { kinds } from '../../dist/src/kube/kinds.js';
import { padded, podWithSpec, times, withCapabilities } from '../fixtures/hostile-pods.js';
import { rawPost } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';

const HANDLERS = `
import { defineHandler, kinds } from 'kube-usher';
const chatter = Array.from({ length: 30 }, (_, index) => ({ message: String(index).padEnd(200, '!'), severity: 'warning' }));
export default [
  defineHandler({ name: 'seen', match: kinds.ConfigMap, failurePolicy: 'Ignore', timeoutSeconds: 5, validate: () => ({ message: 'it', severity: 'warning' }) }),
  defineHandler({ name: 'chatty', match: kinds.Pod, objectSelector: { matchLabels: { chat: 'yes' } }, mutate: () => chatter }),
  defineHandler({
    name: 'keeper',
 timeoutSeconds: 30,
    match: kinds.Pod,
    operations: ['DELETE'],
    validate: ({ object }) => (object.metadata.labels?.keep ? { message: 'is kept' } : []),
  }),
];`;

const createPod = (pod, options) =>
  writesTo(cluster.client, options).create(kinds.Pod, { ...pod, metadata: { ...pod.metadata, namespace: 'default' } });
// The API server adds an empty `preference` to each term. With it, the request would be more than it takes.
const paddedPod = (metadata) => padded(metadata, { weight: 1 });
const STORED = '/api/v1/namespaces/default/pods/stored';

const install = (handlers) =>
  cluster.install({
    config: { handlers: { './handlers.js': {}, ...handlers } },
    files: { 'handlers.js': HANDLERS },
    // The heap of a Pod with the smallest memory limit that usher ships.
    env: { NODE_OPTIONS: '--max-old-space-size=256' },
  });

let cluster;
let server;
beforeAll(async () => {
  cluster = await startCluster();
  await cluster.attempt('create serviceaccount default');
  await createPod(paddedPod({ name: 'stored', finalizers: ['example.com/hold'] }));
  await createPod(paddedPod({ name: 'kept', labels: { keep: 'yes' } }));
  server = await install({
    'pod-security': { timeoutSeconds: 30 },
    'image-prefix': { failurePolicy: 'Ignore', options: { prefixes: ['ghcr.io/cybozu/'] } },
  });
});

test('a Pod with 750,000 capabilities gets a short denial, and the replica goes on', async () => {
  const { status, message } = await createPod(withCapabilities(750_000), { dryRun: true }).catch((error) => error);
  expect([status, message.length < 8300]).toEqual([403, true]);
  expect(message).toMatch(/denied the request: pod-security: [^]*\nand at least 50\d{3} more violations$/);
  await createPod(podWithSpec({}), { dryRun: true });
});

test('a padded Pod does not get past a rule that ignores failures', async () => {
  const { status, message } = await createPod(paddedPod({ name: 'new' })).catch((error) => error);
  expect(status).toBe(413);
  expect(message).toMatch(/not judged: the review of this object holds more than 1500000 values/);
  await expect
    .poll(() => server.logs().flatMap(({ findings = [] }) => findings))
    .toContainEqual(expect.objectContaining({ handler: 'image-prefix', cause: 'limit', effect: 'deny' }));
});

test('a stored padded Pod can be deleted and lose its finalizer, while closed rules match both', async () => {
  const writes = writesTo(cluster.client);
  const key = { namespace: 'default', name: 'stored' };
  await expect(writes.patch(kinds.Pod, key, { metadata: { labels: { a: 'b' } } })).rejects.toThrow('not judged');
  await expect(writes.delete(kinds.Pod, { ...key, name: 'kept' })).rejects.toThrow('keeper: is kept');

  await writes.delete(kinds.Pod, key);
  await writes.patch(kinds.Pod, key, { metadata: { finalizers: null } });
  await expect(cluster.client.request({ path: STORED })).rejects.toMatchObject({ status: 404 });
});

test('a write that finds no room is denied even under Ignore, and kubectl tries it again', async () => {
  // Half-sent bodies keep taking all the room for large reviews.
  const stall = (mebibytes) =>
    rawPost(
      server,
      `/validate/${server.token}?timeout=30s`,
      `content-length: ${mebibytes * 2 ** 20}`,
      ' '.repeat(100_000),
    );
  const sockets = await Promise.all(times(20, () => stall(14)));

  const data = { page: 'x'.repeat(500_000) };
  const write = cluster.kubectl('create -f -', {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'large' },
    data,
  });
  await expect.poll(server.metrics).toMatch(/usher_unjudged_reviews_total{reason="load"} [1-9]/);
  for (const socket of sockets) socket.destroy();

  expect(await write).toMatchObject({ stdout: 'configmap/large created\n', stderr: 'Warning: seen: it\n' });
});

test('every handler is heard, whichever webhook it is in, and the warnings say how many were left out', async () => {
  await install({
    'pod-security': { mode: 'warn', options: { level: 'restricted' } },
    'image-prefix': { mode: 'warn', options: { prefixes: ['ghcr.io/ok/'] } },
  });
  const containers = times(6, (index) => ({ name: `c${index}`, image: index === 0 ? 'mysql' : 'ghcr.io/ok/app' }));
  const pod = podWithSpec({ containers }, { name: 'web', namespace: 'default', labels: { chat: 'yes' } });
  const lines = (await cluster.kubectl('apply -f -', pod)).stderr.trimEnd().split('\n');

  const heardFrom = (handler) => lines.filter((line) => line.startsWith(`Warning: ${handler}: `)).length;
  expect(heardFrom('image-prefix')).toBe(1);
  expect(lines).toContain(`Warning: ${30 - heardFrom('chatty')} more warnings left out, from chatty`);
  expect(lines.at(-1)).toBe(`Warning: ${24 - heardFrom('pod-security')} more warnings left out, from pod-security`);
  expect(Math.min(heardFrom('chatty'), heardFrom('pod-security'))).toBeGreaterThan(0);
});
