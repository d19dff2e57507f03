import { expect, test } from 'vitest';
import { offlineCluster } from '../../src/admission/offline.js';
import { judgeFor } from '../../src/audit/judge.js';
import { planOf } from '../../src/audit/scope.js';
import { verdictOf } from '../../src/check/results.js';
import { silentLog } from '../../src/contract/context.js';
import { defineHandler, kinds } from '../../src/sdk.js';
import { runHandler } from '../../src/testing.js';
import { checkInProcess } from '../support/check-in-process.js';
import { engineOf } from '../support/handlers.js';
import { object } from '../support/manifests.js';

const SECRET = object('v1', 'Secret', { name: 'a', namespace: 'shop' }, { stringData: { key: 'hunter2' } });
const MAP = object('v1', 'ConfigMap', { name: 'a', namespace: 'shop' }, { data: { key: 'value' } });

const handlerWith = (expressions, rule) =>
  defineHandler({
    name: 'guard',
    match: [kinds.ConfigMap, kinds.Secret],
    matchConditions: expressions.map((expression, index) => ({ name: `c${index}`, expression })),
    validate: () => ({ message: 'called' }),
    ...rule,
  });

/** What `check` says of an object. It also asserts that the audit says the same. */
async function judged(expressions, manifest = MAP, rule = {}) {
  const { registry } = await engineOf(handlerWith(expressions, rule));
  const [{ reports, notes }] = (await checkInProcess(registry, manifest)).results;
  const said = { messages: reports.map(({ message }) => message), notes: notes.map(({ message }) => message) };

  const [listing] = planOf(registry, { kinds: [kinds[manifest.kind]], unavailable: [] }, undefined).listings;
  const services = { lookups: () => offlineCluster({}), log: silentLog };
  const audited = await judgeFor(
    listing,
    { audited: registry, running: registry, onTrial: new Set() },
    services,
  )(structuredClone(manifest));
  expect({ messages: audited.reports.map(({ message }) => message), notes: audited.notes }).toEqual(said);
  return { verdict: verdictOf(reports), ...said };
}

const SKIPPED = { verdict: 'allowed', messages: [], notes: [] };
const CALLED = { verdict: 'denied', messages: ['called'], notes: [] };
const BROKEN = 'object.data.other == "a"';

test('a rule runs only if no condition is false', async () => {
  expect(await judged(['object.data.key == "value"', 'request.namespace == "shop"'])).toEqual(CALLED);
  expect(await judged(['true', 'oldObject != null'])).toEqual(SKIPPED);
  expect(await judged([BROKEN, 'false'])).toEqual(SKIPPED);
  expect((await runHandler(handlerWith(['false']), MAP)).skipped).toBe('its match condition c0 is false');
});

test('conditions see the real write, not a dry run', async () => {
  expect(await judged(['!request.dryRun', 'request.options.kind == "CreateOptions"'])).toEqual(CALLED);
});

test('an error follows the failure policy, and counts only if the selectors match', async () => {
  const messages = ['could not decide: its match condition c0 failed: no such key: other'];
  expect(await judged([BROKEN])).toEqual({ verdict: 'failed', messages, notes: [] });
  expect((await judged([BROKEN], MAP, { failurePolicy: 'Ignore' })).verdict).toBe('allowed');
  expect(await judged([BROKEN], MAP, { objectSelector: { matchLabels: { a: 'b' } } })).toEqual(SKIPPED);
});

test("an error quotes none of a Secret's values", async () => {
  const { messages } = await judged(['object.data[object.data.key] == "a"'], SECRET);
  expect(messages).toEqual(['could not decide: an error, withheld since it may quote the Secret']);
});

test('a condition that only a cluster can evaluate is taken to be true, with a note', async () => {
  const mayGet = 'authorizer.group("").resource("pods").check("get").allowed()';
  const notes = ['only a cluster can evaluate the match condition c0; it is taken to be true'];
  expect(await judged([mayGet])).toEqual({ ...CALLED, notes });
  expect(await judged([mayGet, 'false'])).toEqual(SKIPPED);
  expect(await judged([`object.data.key == "other" && ${mayGet}`])).toEqual(SKIPPED);
});

test("a validator's condition sees what the mutators did", async () => {
  const mutate = ({ object }) => void (object.data.key = 'changed');
  expect(await runHandler(handlerWith(['object.data.key == "value"'], { mutate }), MAP)).toMatchObject({
    allowed: true,
    object: { data: { key: 'changed' } },
  });
});

test('no rule sees a webhook configuration, as in a cluster', async () => {
  const handler = defineHandler({
    name: 'all',
    match: { group: '*', resource: '*' },
    validate: () => ({ message: 'called' }),
  });
  const configuration = object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'a');
  expect((await runHandler(handler, configuration)).skipped).toBe('the API server shows this kind to no webhook');
});
