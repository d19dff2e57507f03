import { X509Certificate } from 'node:crypto';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { createAuthority, createToken, issueCertificate } from '../../src/registration/certificates.js';
import { afterFile, httpsClient, ROOT } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { deployment, manifests, nodeFor, PINNED, statusOf } from '../support/install.js';

const HOST = 'usher.usher-system.svc';
const FAST = ['--rotation-seconds=4', '--drain-seconds=3'];

const FILES = {
  'guard.ts': `
    import { defineHandler, kinds } from 'kube-usher';
    export default defineHandler({
      name: 'guard',
      match: kinds.ConfigMap,
      mutate({ object }) { object.data.stamped = 'yes'; },
      validate: ({ object }) => (object.data.kind === 'bad' ? { message: 'is bad' } : undefined),
    });`,
  'everything.ts': `
    import { defineHandler, kinds } from 'kube-usher';
    export default defineHandler({
      name: 'everything',
      match: [{ group: '*', resource: '*', scope: 'Namespaced' }],
      validate: ({ object }) => (object.data?.kind === 'newly-bad' ? { message: 'is newly bad' } : undefined),
    });`,
  'typo.ts': `
    import { defineHandler, kinds } from 'kube-usher';
    export default defineHandler({
      name: 'typo', match: kinds.Secret, matchConditions: [{ name: 'a', expression: 'dyn(true)' }], validate() {},
    });`,
};
const OLD = { 'replica-count': {}, './guard.ts': {} };
// The guard moves to another webhook entry, and an entry is added.
const NEW = {
  'replica-count': {},
  './guard.ts': { timeoutSeconds: 20 },
  './everything.ts': {},
  'image-prefix': { options: { prefixes: ['trusted/'] } },
};

let cluster, node, pods, authority;
const apply = async (handlers) =>
  cluster.kubectl('apply -f -', await manifests({ ...FILES, 'usher.yaml': { version: 1, handlers } }));
const fillSecret = (stringData) =>
  cluster.kubectl([...'patch secret usher -n usher-system --type=merge -p'.split(' '), JSON.stringify({ stringData })]);
const certificate = async (days) => {
  const { cert, key } = await issueCertificate(authority, [HOST], days);
  return { 'tls.crt': cert, 'tls.key': key };
};

const create = (path, body) =>
  cluster.client.request({
    method: 'POST',
    path,
    body: { ...body, metadata: { ...body.metadata, name: '', generateName: 'load-' } },
  });

/** Resolves to what became of the write. The default install judges Deployments, and the guard ConfigMaps. */
async function write(kind) {
  try {
    const workload = { web: deployment('web'), pinned: PINNED }[kind];
    const { data } = await (workload
      ? create('/apis/apps/v1/namespaces/default/deployments', workload)
      : create('/api/v1/namespaces/default/configmaps', { data: { kind } }));
    return `${kind}: stored${workload || data.stamped ? '' : ' without the mutation'}`;
  } catch ({ status, message }) {
    return `${kind}: ${status === 403 && /is (newly )?bad|replica-count: /.test(message) ? 'denied' : message}`;
  }
}

function startWriting(...kinds) {
  const outcomes = {};
  let isDone = false;
  const writers = kinds.map(async (kind) => {
    while (!isDone) {
      const outcome = await write(kind);
      outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
    }
  });
  const stop = async () => ((isDone = true), await Promise.all(writers), outcomes);
  afterFile(stop);
  return { stop, count: () => Object.values(outcomes).reduce((sum, count) => sum + count, 0) };
}

async function rollOut(handlers) {
  await apply(handlers);
  // The leader goes first, so that old and new replicas stand for election together.
  const oldPods = (await pods[0].isLeader()) ? pods : pods.toReversed();
  pods = [];
  for (const old of oldPods) {
    pods.push(await node.startPod(...FAST));
    expect(await old.stop('SIGTERM')).toBe(0);
  }
  return pods;
}

async function untilRotated(before) {
  await expect.poll(async () => (await node.secret()).token).not.toBe(before.token);
  await expect.poll(async () => Object.keys(await node.secret())).toHaveLength(4);
  return node.secret();
}

beforeAll(async () => {
  cluster = await startCluster();
  await cluster.kubectl(['apply', '-k', join(ROOT, 'manifests')]);
  // An authority that the test holds, so that it can age the certificate later.
  authority = await createAuthority(30);
  await fillSecret({ ...(await certificate(30)), 'ca.crt': authority.cert, token: createToken() });
  node = await nodeFor(cluster);
  pods = await Promise.all([node.startPod(...FAST), node.startPod(...FAST)]);
});

test('a rollout, a renewal and a rotation under steady writes fail no call and allow nothing wrongly', async () => {
  await expect.poll(async () => (await statusOf(cluster)).code).toBe(0);
  const everyPod = [...pods];
  const workloads = startWriting('web', 'pinned');
  everyPod.push(...(await rollOut(OLD)));
  await expect.poll(() => write('bad')).toBe('bad: denied');
  await expect.poll(() => write('good')).toBe('good: stored');

  const load = startWriting('good', 'bad');
  everyPod.push(...(await rollOut(NEW)));
  await expect.poll(() => write('newly-bad')).toBe('newly-bad: denied');

  // A certificate starts an hour in the past, so with a quarter of an hour left it is four fifths through its life.
  const first = await node.secret();
  await fillSecret(await certificate(1 / 96));
  const second = await untilRotated(first);
  expect(Date.parse(new X509Certificate(second['tls.crt']).validTo) - Date.now()).toBeGreaterThan(364 * 86_400_000);
  expect(second['ca.crt']).not.toBe(first['ca.crt']);

  await cluster.kubectl('annotate secret usher -n usher-system kube-usher/rotate=now');
  const third = await untilRotated(second);
  await expect.poll(workloads.count).toBeGreaterThan(2000);
  expect(Object.keys(await workloads.stop()).sort()).toEqual(['pinned: denied', 'web: stored']);
  expect(Object.keys(await load.stop()).sort()).toEqual(['bad: denied', 'good: stored']);

  for (const { port } of pods) {
    const call = async (token) =>
      (await httpsClient(port, third['ca.crt'])(`/validate/${token}`, { servername: HOST })).status;
    await expect.poll(() => call(second.token)).toBe(401);
    expect(await call(third.token)).toBe(405);
  }

  // The rules changed once for each rollout, and were open only before the first probe.
  const registered = everyPod
    .flatMap((pod) => pod.logs())
    .filter(({ msg, kind }) => msg === 'registered' && kind.startsWith('Validating'))
    .sort((a, b) => a.time.localeCompare(b.time))
    .map(({ entries, reached }) => `${reached ? 'closed' : 'open'} with ${entries.length}`);
  expect(registered.filter((state, index) => state !== registered[index - 1])).toEqual([
    'open with 6',
    'closed with 6',
    'closed with 4',
    'closed with 9',
  ]);
}, 400_000);

test('a replica whose configuration is invalid does not start, and the others go on', async () => {
  await cluster.kubectl('set env deployment/usher -n usher-system USHER_MODE_GAURD=warn');
  await expect(node.startPod()).rejects.toThrow(/exited with 2: USHER_MODE_GAURD: names no configured handler/);
  await cluster.kubectl('set env deployment/usher -n usher-system USHER_MODE_GAURD-');

  await apply({ ...NEW, './typo.ts': {} });
  await expect(node.startPod()).rejects.toThrow(
    /exited with 2: the API server refuses these rules: .*must evaluate to bool/s,
  );
  expect([await write('good'), await write('bad')]).toEqual(['good: stored', 'bad: denied']);
  await apply(NEW);
});

test('with every replica down, Leases, Nodes, kube-system and our own Pods can still be written', async () => {
  await Promise.all(pods.map((pod) => pod.stop('SIGKILL')));
  expect(await write('good')).toContain('failed calling webhook');

  const attempt = async (apiVersion, kind, namespace, spec) =>
    (await cluster.attempt('create -f -', { apiVersion, kind, metadata: { name: 'vital', namespace }, spec })).stderr;
  const { spec } = (await cluster.get('deployment usher -n usher-system')).spec.template;
  expect(await attempt('v1', 'Pod', 'default', spec)).toContain('failed calling webhook');
  expect(await attempt('v1', 'Pod', 'usher-system', spec)).toBe('');
  expect(await attempt('v1', 'Pod', 'kube-system', spec)).toBe('');
  expect(await attempt('coordination.k8s.io/v1', 'Lease', 'kube-node-lease')).toBe('');
  expect(await attempt('v1', 'Node')).toBe('');
});

test('a certificate that expired while usher was down is replaced at once', async () => {
  await fillSecret({ ...(await certificate(-1 / 96)), 'ca.crt': authority.cert });
  await cluster.kubectl('delete lease usher -n usher-system');
  const pod = await node.startPod('--rotation-seconds=3600');
  await expect.poll(() => write('bad')).toBe('bad: denied');
  await expect.poll(() => pod.logs().map(({ msg }) => msg)).toContain('replaced the expired certificate');
});
