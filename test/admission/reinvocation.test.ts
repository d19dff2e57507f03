import { describe, expect, test } from 'vitest';
import { defineHandler, kinds } from '../../src/index.js';
import { runHandler } from '../../src/testing.js';
import { engineFor } from '../support/engine.js';
import { podWith, requestFor } from '../support/requests.js';

/** A rule that adds its letter to the annotation `log` each time that it runs. */
const appender = (letter, settings) => ({
  match: kinds.Pod,
  operations: ['CREATE'],
  ...settings,
  mutate({ object }) {
    object.metadata.annotations = { log: (object.metadata.annotations?.log ?? '') + letter };
  },
});
const handlerOf = (...rules) => defineHandler({ name: 'mine', setup: () => ({ rules }) });
const engineOf = (rules, config = {}) => engineFor(config, { custom: [handlerOf(...rules)] });
const creating = () => requestFor(kinds.Pod, { object: podWith('web') });
const logOf = ({ object }) => object.metadata.annotations?.log;

describe('a mutator that is `once`', () => {
  test('is not called again after a later change, and need not be idempotent', async () => {
    const labeller = { match: kinds.Pod, mutate: ({ object }) => void (object.metadata.labels = { a: 'b' }) };
    const result = await runHandler(handlerOf(appender('a', { once: true }), labeller), podWith('web'));
    expect(result.object.metadata).toMatchObject({ annotations: { log: 'a' }, labels: { a: 'b' } });
  });

  test('runs once among the entries of another configuration', async () => {
    const rules = [appender('a', { once: true }), appender('b', { once: true, timeoutSeconds: 3 }), appender('c')];
    const older = await engineOf([...rules, ...rules]);
    const newer = await engineOf(rules);
    const calls = older.registry.groups.map(({ name }) => newer.mutate(creating(), { group: name }));
    expect((await Promise.all(calls)).map(logOf)).toEqual(['ac', 'bc', 'c']);
  });

  const tty = { match: kinds.Pod, mutate: ({ object }) => void (object.spec.containers[0].tty = true) };
  const ranFor = async (olderRules, newerRules) => {
    const [{ name }] = (await engineOf(olderRules)).registry.groups;
    return (await engineOf(newerRules)).mutate(creating(), { group: name });
  };

  test.each([
    ['was not `once` before', [tty]],
    ['leaves an entry that stays', [appender('a', { once: true }), { ...tty, once: true }]],
  ])('is not skipped if it %s', async (_name, older) => {
    const { object } = await ranFor(older, [appender('a', { once: true }), { ...tty, once: true, timeoutSeconds: 3 }]);
    expect(object.spec.containers[0].tty).toBe(true);
  });

  const claim = ({ object }) => (object.spec.hostname ? { message: 'is taken' } : void (object.spec.hostname = 'h'));
  test.each([
    ['refuses its own result', { mutate: claim }],
    ['has side effects', { sideEffects: true }],
  ])('is left to its own entry if it %s', async (_name, settings) => {
    expect(await ranFor([tty], [{ ...tty, once: true, ...settings }])).toMatchObject({ allowed: true, patch: [] });
  });

  const refuser = { match: kinds.Pod, mutate: () => ({ message: 'no' }) };
  const elsewhere = { ...tty, once: true, timeoutSeconds: 3 };
  test.each([
    ['was not `once` before', [refuser]],
    ['was not, beside one that was', [refuser, elsewhere]],
    ['leaves an entry that stays', [{ ...refuser, ...elsewhere }]],
  ])('still refuses if it %s', async (_name, older) => {
    const { denials } = await ranFor(older, [elsewhere, { ...refuser, once: true }]);
    expect(denials).toEqual(['mine: no']);
  });

  const other = { ...tty, check: 'other' };
  test.each([
    ['joins', { ...other, once: true }],
    ['changes places with', other],
  ])('still refuses if it %s one that gets the same requests', async (_name, otherLater) => {
    const named = { ...refuser, check: 'refuser' };
    const older = await engineOf([{ ...other, once: true }, named]);
    const newer = await engineOf([{ ...named, once: true }, otherLater]);
    // The API server may send each entry's call to another replica, so this one must not count on the rest.
    const { name } = older.registry.groups.find(({ bindings }) => bindings[0].rule.check === 'refuser');
    expect((await newer.mutate(creating(), { group: name })).denials).toEqual(['mine: no']);
  });

  test('is not shown its own result in a rollout that changes other mutators', async () => {
    const claiming = { match: kinds.Pod, once: true, mutate: claim };
    const older = await engineOf([claiming, tty]);
    const newer = await engineOf([claiming, tty, appender('a')]);
    let object = podWith('web');
    for (const { name } of older.registry.groups.filter(({ bindings }) => !bindings[0].implied)) {
      const decision = await newer.mutate(requestFor(kinds.Pod, { object }), { group: name });
      expect(decision.denials).toEqual([]);
      object = decision.object;
    }
    expect(object.spec).toMatchObject({ hostname: 'h', containers: [{ tty: true }] });
  });

  test('is not skipped while its settings change', async () => {
    const older = await engineOf([appender('a', { once: true, timeoutSeconds: 3 })]);
    const newer = await engineOf([appender('a', { once: true })]);
    expect(logOf(await newer.mutate(creating(), { group: older.registry.groups[0].name }))).toBe('a');
  });
});

test('an exact mutator runs a second time after a change, and no more', async () => {
  const engine = await engineOf([appender('a', { exact: true }), appender('b'), appender('c', { exact: true })]);
  expect(logOf(await engine.mutate(creating()))).toBe('abcac');
});

describe("a mutator's check", () => {
  const rules = [appender('a', { check: 'first' }), appender('b', { check: 'second' })];
  const exception = { handler: 'mine', namespaces: ['*'], checks: ['first'], reason: 'test' };

  test('names its edits', async () => {
    const { response, object } = await (await engineOf(rules, { annotateMutations: true })).mutate(creating());
    expect(response.auditAnnotations).toEqual({
      'mine.mutated': 'first: /metadata/annotations; second: /metadata/annotations/log',
    });
    expect(object.metadata.annotations['kube-usher/mutated-by']).toBe('mine/first,mine/second');
  });

  test('lets an exception hold back its edits alone', async () => {
    const result = await (await engineOf(rules, { exceptions: [exception] })).mutate(creating());
    expect(logOf(result)).toBe('b');
    expect(result.reports).toMatchObject([
      { check: 'first', effect: 'excuse', message: 'first would change /metadata/annotations' },
    ]);
  });

  test('lets an exception excuse its failure', async () => {
    const failing = { match: kinds.Pod, check: 'first', mutate: () => Promise.reject(new Error('no')) };
    expect((await (await engineOf([failing], { exceptions: [exception] })).mutate(creating())).allowed).toBe(true);
  });

  test("lets an exception spare a container of a workload's template", async () => {
    const rule = {
      match: kinds.Deployment,
      check: 'first',
      mutate: ({ object }) => object.spec.template.spec.containers.forEach((each) => (each.tty = true)),
    };
    const engine = await engineOf([rule], { exceptions: [{ ...exception, containers: ['a'] }] });
    const spec = { template: { spec: { containers: [{ name: 'a' }, { name: 'b' }] } } };
    const object = { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web', namespace: 'shop' }, spec };
    const { patch } = await engine.mutate(requestFor(kinds.Deployment, { object }));
    expect(patch).toEqual([{ op: 'add', path: '/spec/template/spec/containers/1/tty', value: true }]);
  });
});
