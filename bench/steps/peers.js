// usher beside Pepr, Open Policy Agent and a bare Node server, on one recorded Pod review.
import assert from 'node:assert/strict';
import jsonPatch from 'fast-json-patch';
import { MIB, podReview, POLICIES } from '../support/lab.js';
import { compareAnswers } from '../support/load.js';
import { acrossHeats, CLOSE_RACE, contendersOf, inHeats, interleave, scaled } from '../support/rounds.js';

const BYSTANDERS = `
import { defineHandler } from 'kube-usher';
export default Array.from({ length: 1000 }, (_, index) =>
  defineHandler({ name: 'other-' + index, match: { group: 'example.com', resource: 'kind' + index }, mutate() {}, validate() {} }));`;

export const needs = ['h2load', 'opa'];

/** The rounds on one connection. A lone review takes another path through usher, which needs a warm-up of its own. */
const LONE_RACE = { warmUp: 6000, rounds: 31, amount: 600 };

export default async () => {
  const heats = await inHeats(raceBothRoutes);
  return ['validate', 'mutate'].flatMap((route) => {
    const loaded = acrossHeats(heats.map((heat) => heat[route].loaded));
    const alone = acrossHeats(heats.map((heat) => heat[route].alone));
    return rowsOf(route, loaded, alone);
  });
};

async function raceBothRoutes(lab) {
  const mutating = {
    Pepr: await lab.peer('pepr'),
    floor: await lab.peer('floor'),
    usher: await lab.usher(POLICIES),
    crowded: await lab.usher({ ...POLICIES, [lab.write('bystanders.js', BYSTANDERS)]: {} }),
  };
  const validating = { ...mutating, OPA: await lab.opa() };
  for (const server of Object.values(mutating)) await checkPatch(server);
  for (const server of Object.values(validating)) await checkVerdicts(server);
  return { validate: await race(lab, validating, 'validate'), mutate: await race(lab, mutating, 'mutate') };
}

async function race(lab, servers, route) {
  const body = JSON.stringify(podReview());
  const { floor, usher, Pepr } = servers;
  const loaded = await interleave(contendersOf(lab, servers, route, body, 16), CLOSE_RACE);
  // As in a quiet cluster, where usher has no batches to gain from.
  const alone = await interleave(contendersOf(lab, { floor, usher, Pepr }, route, body, 1), LONE_RACE);
  for (const server of Object.values(servers)) await compareAnswers(server, route, body, scaled(1000));
  return { loaded, alone };
}

function rowsOf(route, loaded, alone) {
  const ratio = (over, a, b, key = 'cpu') => over((round) => round[a][key] / round[b][key]);
  const rows = [
    { measure: 'CPU, usher / floor', ...ratio(loaded, 'usher', 'floor'), atMost: 1.3 },
    { measure: 'CPU, Pepr / usher', ...ratio(loaded, 'Pepr', 'usher'), atLeast: route === 'mutate' ? 3.5 : 4 },
    { measure: 'CPU, with / without 1,000 more handlers', ...ratio(loaded, 'crowded', 'usher'), atMost: 1.1 },
    { measure: 'resident memory, usher / Pepr', ...ratio(loaded, 'usher', 'Pepr', 'rss'), atMost: 0.7 },
  ];
  const shown = ['floor', 'usher', 'Pepr'];
  if (route === 'validate') {
    shown.push('OPA');
    rows.push(
      { measure: 'CPU, OPA / usher', ...ratio(loaded, 'OPA', 'usher'), atLeast: 3 },
      { measure: 'resident memory, usher / OPA', ...ratio(loaded, 'usher', 'OPA', 'rss'), atMost: 2.4 },
    );
  }
  rows.push(
    ...shown.flatMap((name) => figures(loaded, name)),
    { measure: 'one connection: CPU, usher / floor', ...ratio(alone, 'usher', 'floor'), atMost: 1.4 },
    { measure: 'one connection: CPU, Pepr / usher', ...ratio(alone, 'Pepr', 'usher') },
    { measure: 'one connection: usher: CPU per review', ...alone(({ usher }) => usher.cpu), unit: 'µs' },
  );
  return rows.map((row) => ({ ...row, measure: `${route}: ${row.measure}` }));
}

function figures(over, name) {
  return [
    ['CPU per review', 'cpu', 'µs'],
    ['throughput', 'perSecond', '/s'],
    ['p50', 'p50', 'ms'],
    ['p99', 'p99', 'ms'],
    ['resident memory', 'rss', 'MiB', MIB],
  ].map(([label, key, unit, scale = 1]) => ({
    measure: `${name}: ${label}`,
    ...over((round) => round[name][key] / scale),
    unit,
  }));
}

async function responseOf(server, route, review) {
  return JSON.parse((await server.post(route, JSON.stringify(review))).text).response;
}

async function checkVerdicts(server) {
  const review = podReview();
  assert.equal((await responseOf(server, 'validate', review)).allowed, true);
  review.request.object.spec.containers[0].image = 'mysql';
  assert.equal((await responseOf(server, 'validate', review)).allowed, false);
}

async function checkPatch(server) {
  const review = podReview();
  const patch = JSON.parse(atob((await responseOf(server, 'mutate', review)).patch));
  const { spec } = jsonPatch.applyPatch(review.request.object, patch).newDocument;
  for (const { resources } of [...spec.containers, ...(spec.initContainers ?? [])]) {
    assert.deepEqual(
      [resources.requests['ephemeral-storage'], resources.limits['ephemeral-storage']],
      ['200Mi', '1Gi'],
    );
  }
}
