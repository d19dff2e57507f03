// What usher adds to a Pod create through a real kube-apiserver, what it asks that server meanwhile, and what the
// connection costs in memory.
import assert from 'node:assert/strict';
import { text } from 'node:stream/consumers';
import { loadRegistry } from '../../dist/src/cli/registry.js';
import { startTestPlane } from '../../test/support/control-plane.js';
import { grantAccess, register } from '../../dist/src/sandbox/install.js';
import { waitFor } from '../../dist/src/sandbox/wait.js';
import { median, MIB, podReview, POLICIES, withLab } from '../support/lab.js';
import { interleave } from '../support/rounds.js';

export const needs = ['etcd', 'kube-apiserver', 'h2load'];

// The last one reads the Pod's Namespace for every review.
const HANDLERS = { ...POLICIES, 'pod-security': { options: { namespaceLabels: true } } };

export default () =>
  withLab(async (lab) => {
    const plane = await startTestPlane();
    try {
      return await measure(lab, plane);
    } finally {
      await plane.stop();
    }
  });

async function measure(lab, plane) {
  const { client } = plane;
  const registry = await loadRegistry({ config: { version: 1, handlers: HANDLERS } });
  const usher = await lab.usher(HANDLERS, [`--kubeconfig=${await grantAccess(plane, registry)}`]);
  await waitFor('warm caches', async () => (await usher.call('/readyz')).status === 200);
  const memory = await memoryOfConnection(lab, usher);
  await register(plane, registry, {
    address: { url: `https://127.0.0.1:${usher.port}` },
    ca: lab.ca,
    token: lab.token,
  });

  const createIn = (namespace, expectMutation) => async (amount) => {
    const times = [];
    for (let count = 0; count < amount; count++) {
      const body = {
        metadata: { generateName: 'p-' },
        spec: { containers: [{ name: 'a', image: 'ghcr.io/cybozu/a' }] },
      };
      const started = performance.now();
      const pod = await client.request({ method: 'POST', path: `/api/v1/namespaces/${namespace}/pods`, body });
      times.push(performance.now() - started);
      if (Boolean(pod.spec.containers[0].resources.limits) !== expectMutation) throw new Error('wrong result');
    }
    return median(times);
  };
  // The rules skip kube-system, so a create there calls no webhook.
  const contenders = { without: createIn('kube-system', false), guarded: createIn('default', true) };
  const over = await interleave(contenders, { warmUp: 1000, rounds: 5, amount: 200 });

  // Each watch is renewed about twice a minute, which can fall into a count. A call for a Pod would be in all of them.
  const calls = [];
  for (let round = 0; round < 3; round++) {
    const before = await reads(client);
    await contenders.guarded(200);
    calls.push((await reads(client)) - before);
  }
  return [
    { measure: 'API calls for 200 Pods with warm caches', value: Math.min(...calls), atMost: 0 },
    { measure: 'Pod create without usher, p50', value: over(({ without }) => without), unit: 'ms' },
    {
      measure: 'added by usher (both webhooks), p50',
      value: over(({ guarded, without }) => guarded - without),
      unit: 'ms',
    },
    ...memory,
  ];
}

/** Compares the connected server, which watches Namespaces, with one that has the same handlers and no cluster. */
async function memoryOfConnection(lab, connected) {
  const alone = await lab.usher({ ...HANDLERS, 'pod-security': { options: { level: 'baseline' } } });
  const review = podReview();
  review.request.namespace = review.request.object.metadata.namespace = 'default';
  const body = JSON.stringify(review);
  for (const server of [connected, alone]) {
    const { allowed, status } = JSON.parse((await server.post('validate', body)).text).response;
    assert.equal(allowed, true, status?.message);
  }
  const load = (server) => (amount) => lab.load(server, 'validate', body, amount);
  const over = await interleave(
    { connected: load(connected), alone: load(alone) },
    { warmUp: 12_000, rounds: 5, amount: 3000 },
  );
  return [
    {
      measure: 'resident memory, with / without a cluster connection',
      value: over((round) => round.connected.rss / round.alone.rss),
      atMost: 1.25,
    },
    { measure: 'resident memory with a connection', value: over((round) => round.connected.rss) / MIB, unit: 'MiB' },
  ];
}

/** Requests that the API server has dispatched for service accounts. Here, usher is the only one. */
async function reads(client) {
  const metrics = await text(await client.open({ path: '/metrics' }));
  const [, count] = /^apiserver_flowcontrol_dispatched_requests_total\{flow_schema="service-accounts".*\} (\d+)$/m.exec(
    metrics,
  );
  return Number(count);
}
