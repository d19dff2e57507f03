// One Pepr module that uses every feature, under Pepr and under usher, both connected to a real API server.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import jsonPatch from 'fast-json-patch';
import { loadRegistry } from '../../dist/src/cli/registry.js';
import { kinds } from '../../dist/src/kube/kinds.js';
import { grantAccess } from '../../dist/src/sandbox/install.js';
import { waitFor } from '../../dist/src/sandbox/wait.js';
import { startTestPlane } from '../../test/support/control-plane.js';
import { buildForPepr, peprVariables, SHOP_MODULE, WIDGET_CRD } from '../../test/support/shop-module.js';
import { installPeers, MIB, podReview, withLab } from '../support/lab.js';
import { compareAnswers } from '../support/load.js';
import { CLOSE_RACE, contendersOf, interleave, scaled } from '../support/rounds.js';

export const needs = ['etcd', 'kube-apiserver', 'h2load'];

export default () =>
  withLab(async (lab) => {
    // Each gets a control plane of its own, or both would run the module's schedules on one Store.
    const planes = [];
    try {
      for (let count = 0; count < 2; count++) planes.push(await startTestPlane());
      return await measure(lab, ...planes);
    } finally {
      lab.close();
      await Promise.all(planes.map((plane) => plane.stop()));
    }
  });

async function measure(lab, ushersPlane, peprsPlane) {
  const handlers = { [join(SHOP_MODULE, 'pepr.ts')]: {} };
  const registry = await loadRegistry({ config: { version: 1, handlers } });
  const kubeconfig = await prepare(ushersPlane, registry);
  await prepare(peprsPlane, registry);

  const usher = await lab.usher(handlers, [`--kubeconfig=${kubeconfig}`]);
  await waitFor('usher to lead', async () => /^usher_leader 1$/m.test(await usher.metrics()));
  installPeers();
  const program = await buildForPepr(lab.folder);
  const admission = await lab.program(program, peprVariables('admission', peprsPlane.kubeconfig));
  const watcher = await lab.program(program, peprVariables('watcher', peprsPlane.kubeconfig));
  await checkAnswers(usher, admission);

  const body = JSON.stringify(podReview());
  const rows = [];
  let last;
  for (const route of ['validate', 'mutate']) {
    const contenders = contendersOf(lab, { usher, Pepr: admission }, route, body, 16);
    const loadPepr = async (amount) => ({
      ...(await contenders.Pepr(amount)),
      watcherRss: (await watcher.usage()).rss,
    });
    last = await interleave({ ...contenders, Pepr: loadPepr }, CLOSE_RACE);
    for (const server of [usher, admission]) await compareAnswers(server, route, body, scaled(1000));
    rows.push(
      { measure: `${route}: CPU, usher / Pepr`, value: last((one) => one.usher.cpu / one.Pepr.cpu), atMost: 0.5 },
      { measure: `${route}: usher: CPU per review`, value: last((one) => one.usher.cpu), unit: 'µs' },
      { measure: `${route}: Pepr: CPU per review`, value: last((one) => one.Pepr.cpu), unit: 'µs' },
    );
  }
  return [...rows, ...memoryRows(last)];
}

/** One replica of usher does the work of Pepr's two processes. */
function memoryRows(over) {
  const inMib = (measure, figure) => ({ measure, value: over(figure) / MIB, unit: 'MiB' });
  return [
    {
      measure: 'resident memory, usher / both of Pepr',
      value: over(({ usher, Pepr }) => usher.rss / (Pepr.rss + Pepr.watcherRss)),
      atMost: 0.5,
    },
    { measure: "resident memory, usher / Pepr's admission", value: over(({ usher, Pepr }) => usher.rss / Pepr.rss) },
    inMib('usher: resident memory', ({ usher }) => usher.rss),
    inMib("Pepr's admission: resident memory", ({ Pepr }) => Pepr.rss),
    inMib("Pepr's watcher: resident memory", ({ Pepr }) => Pepr.watcherRss),
  ];
}

/** Gives a control plane the module's CRDs and namespaces. Resolves to a kubeconfig with the rights that usher derives. */
async function prepare(plane, registry) {
  await plane.client.apply(kinds.CustomResourceDefinition, WIDGET_CRD);
  await plane.client.apply(kinds.Namespace, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'notes' } });
  return grantAccess(plane, registry);
}

/** Both must deny an untrusted image, allow the rest, and make the same Pod. */
async function checkAnswers(...servers) {
  const pods = [];
  for (const server of servers) {
    const ask = async (route, review) => JSON.parse((await server.post(route, JSON.stringify(review))).text).response;
    const review = podReview();
    assert.equal((await ask('validate', review)).allowed, true);
    const patch = JSON.parse(atob((await ask('mutate', review)).patch));
    pods.push(jsonPatch.applyPatch(podReview().request.object, patch).newDocument);
    review.request.object.spec.containers[0].image = 'mysql';
    assert.equal((await ask('validate', review)).allowed, false);
  }
  assert.equal(pods[0].spec.containers[0].resources.limits['ephemeral-storage'], '1Gi');
  assert.deepEqual(pods[0], pods[1]);
}
