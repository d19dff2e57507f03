// A rule that cannot decide about one part of an object, and judges the rest.
import { expect, test } from 'vitest';
import { kinds } from '../../src/index.js';
import { engineOf, handler } from '../support/handlers.js';
import { podWith, requestFor } from '../support/requests.js';
import { allowed, denied, failed, verdictOf } from '../support/verdicts.js';

const FAILURE = { severity: 'failure', field: 'spec.containers[0]', container: 'c0', message: 'no answer' };
const LINE = 'rule: spec.containers[0]: no answer';
const request = () => requestFor(kinds.Pod, { object: podWith(['a', 'b']) });
const onPods = (functions) => handler('rule', { match: kinds.Pod, ...functions });
const IGNORING = { handlers: { rule: { failurePolicy: 'Ignore' } } };
const EXCUSING = { exceptions: [{ handler: 'rule', namespaces: ['shop'], containers: ['c0'], reason: 'down' }] };

test.each([
  [{}, failed(LINE)],
  [IGNORING, allowed(LINE)],
  [EXCUSING, allowed()],
])('a returned failure under %j', async (config, verdict) => {
  const engine = await engineOf(onPods({ validate: () => FAILURE }), config);
  expect(verdictOf(await engine.validate(request()))).toEqual(verdict);
});

test.each([
  [IGNORING, false],
  [EXCUSING, true],
  [{ handlers: { rule: { mode: 'warn' } } }, true],
])('under %j, one that fails closed is allowed: %s, even among countless others', async (config, isAllowed) => {
  const validate = () => [...Array(1500).fill(FAILURE), { ...FAILURE, failsClosed: true }];
  expect((await (await engineOf(onPods({ validate }), config)).validate(request())).allowed).toBe(isAllowed);
});

test('a violation beside it denies, whatever the failure policy', async () => {
  const engine = await engineOf(onPods({ validate: () => [FAILURE, { message: 'no' }] }), IGNORING);
  expect(verdictOf(await engine.validate(request()))).toEqual({ ...denied('rule: no'), warnings: [LINE] });
});

test.each([
  ['enforce', ['mendable', 'other']],
  ['warn', ['other']],
  ['audit', ['other']],
])('a finding with enforceOnly is reported only under enforce: %s', async (mode, messages) => {
  const validate = () => [{ message: 'mendable', enforceOnly: true }, { message: 'other' }];
  const engine = await engineOf(onPods({ validate }), { handlers: { rule: { mode } } });
  expect((await engine.validate(request())).reports.map(({ message }) => message)).toEqual(messages);
});

test.each([
  [IGNORING, FAILURE, 1],
  [EXCUSING, FAILURE, 1],
  [{}, FAILURE, 0],
  [IGNORING, { severity: 'failure', message: 'about all of it' }, 0],
])('under %j, a mutator that returns %j keeps %d edits', async (config, failure, edits) => {
  const mutate = ({ object }) => {
    object.spec.containers[1].tty = true;
    return failure;
  };
  const engine = await engineOf(onPods({ mutate }), config);
  expect((await engine.mutate(request())).patch).toHaveLength(edits);
});

test.each([
  [() => true, { allowed: true, patch: [{ path: '/spec/hostPID' }] }],
  [() => false, { allowed: true, patch: [] }],
  [(pod) => pod.spec.absent.field, { code: 500 }],
])('needsMutation decides whether a mutator runs, and a throw is a failure (%#)', async (needsMutation, decision) => {
  const mutate = ({ object }) => void (object.spec.hostPID = false);
  expect(await (await engineOf(onPods({ needsMutation, mutate }))).mutate(request())).toMatchObject(decision);
});

test('dueAt is the time of the deadline', async () => {
  let dueAt;
  const engine = await engineOf(onPods({ validate: (context) => void (dueAt = context.dueAt) }));
  const before = performance.now();
  await engine.validate(request(), { milliseconds: 60_000 });
  expect(dueAt).toBeGreaterThanOrEqual(before + 60_000);
  expect(dueAt).toBeLessThanOrEqual(performance.now() + 60_000);
});
