import { beforeAll, describe, expect, test } from 'vitest';
import { kinds } from '../../src/index.js';
import { padded, podWithSpec, times, withCapabilities } from '../fixtures/hostile-pods.js';
import { folderWith, serveInProcess } from '../support/cli.js';
import { configMap, creating, engineOf, handler, updating } from '../support/handlers.js';
import { requestFor } from '../support/requests.js';

describe('a cap on findings', () => {
  /** Objects to each key of a ConfigMap, under the check that is its value. */
  const eachKey = handler('keys', {
    *validate({ object }) {
      for (const [field, check] of Object.entries(object.data)) {
        yield { field, check, message: 'no', severity: check === 'mild' ? 'warning' : undefined };
      }
    },
  });
  const keys = (count, check, rest = {}) =>
    configMap({ ...Object.fromEntries(times(count, (index) => [`k${index}`, check])), ...rest });

  test.each([
    [20_000, '', 20_000],
    [750_000, 'at least ', 51_000],
  ])('keeps the answer to %i short, and says how many more there are', async (count, words, counted) => {
    const engine = await engineOf([], { handlers: { 'pod-security': {} } });
    const { response, reports } = await engine.validate(requestFor(kinds.Pod, { object: withCapabilities(count) }));
    const lines = response.status.message.split('\n');
    expect([response.status.code, reports.length]).toEqual([403, 1001]);
    expect(response.status.message.length).toBeLessThan(8200);
    expect(lines.at(-1)).toBe(`and ${words}${counted - lines.length + 1} more violations`);
  });

  test('holds for their text too', async () => {
    const engine = await engineOf([], { handlers: { 'pod-security': {} } });
    const object = withCapabilities(5000, 'a'.repeat(2 ** 20));
    const { response, reports } = await engine.validate(requestFor(kinds.Pod, { object }));
    expect([response.status.code, reports.length]).toEqual([403, 2]);
    expect(response.status.message.length).toBeLessThan(8200);
  });

  test('hides no violation behind warnings, or behind findings that an exception excuses', async () => {
    const exceptions = [{ handler: 'keys', namespaces: ['shop'], checks: ['old'], reason: 'known' }];
    const engine = await engineOf(eachKey, { exceptions });
    for (const check of ['old', 'mild']) {
      expect((await engine.validate(creating(keys(3000, check)))).allowed).toBe(true);
      const { denials } = await engine.validate(creating(keys(60_000, check, { last: 'new' })));
      expect(denials).toEqual(['keys: last: no']);
    }
  });

  test('hides none behind those that the stored object has too', async () => {
    const engine = await engineOf(eachKey, { handlers: { keys: { allowExisting: true } } });
    const update = (count, before, after) =>
      engine.validate(updating(keys(count, 'a', before), keys(count, 'a', after)));
    expect((await update(1000, {}, {})).allowed).toBe(true);
    expect((await update(1000, {}, { last: 'a' })).denials).toEqual([
      'keys: last: no (the first of 1 finding past the limit)',
    ]);
    // Past the cap, both objects have as many findings and the same first one.
    expect((await update(1001, { old: 'a' }, { new: 'a' })).allowed).toBe(false);
  });

  test("leaves room in a denial for each handler's first violation", async () => {
    const engine = await engineOf([eachKey, handler('quiet', { validate: () => ({ message: 'me too' }) })]);
    expect((await engine.validate(creating(keys(5000, 'a')))).response.status.message).toContain('\nquiet: me too\n');
  });

  test('holds for a mutator, whose edits are dropped', async () => {
    const mutate = (context) => ((context.object.data.edited = 'a'), times(5000, (index) => ({ message: `${index}` })));
    const { reports, patch } = await (await engineOf(handler('edits', { mutate }))).mutate(creating());
    expect([reports.length, reports.at(-1).standsFor, patch]).toEqual([1001, 4000, []]);
  });

  test('lets each of many talkative handlers be heard in the warnings', async () => {
    const validate = () => times(20, (index) => ({ severity: 'warning', message: `${index}`.padEnd(300, '!') }));
    const names = times(30, (index) => `talker-${index}`);
    const engine = await engineOf(names.map((name) => handler(name, { validate })));
    const { warnings } = (await engine.validate(creating())).response;
    expect(warnings.slice(0, -1).map((warning) => warning.split(':')[0])).toEqual(names);
    expect(warnings.at(-1)).toMatch(/^570 more warnings left out, from talker-0, talker-1, /);
    expect(warnings.join('').length).toBeLessThan(4096);
  });
});

describe('the room for warnings, among 25 webhook entries', () => {
  const LABELS = { quiet: 'yes' };
  const warningsOf = (count, length) =>
    times(count, (index) => ({ severity: 'warning', message: `${index}`.padEnd(length, '!') }));
  const talker = (name) =>
    handler(name, { validate: ({ object: { data } }) => warningsOf(Number(data[name] ?? 0), Number(data.length)) });
  const talkers = times(4, (index) => `talker-${index}`);

  let server;
  beforeAll(async () => {
    // Each timeout makes an entry of its own.
    const quiet = times(24, (index) =>
      handler(`quiet-${index}`, { timeoutSeconds: index + 3, objectSelector: { matchLabels: LABELS }, validate() {} }),
    );
    server = await serveInProcess({ handlers: [...talkers.map(talker), ...quiet] });
  });
  const ask = async (data, labels) => {
    const object = configMap(data);
    const request = creating({ ...object, metadata: { ...object.metadata, labels } });
    return (await server.review('validate', request)).warnings;
  };

  test('always holds a few short ones', async () => {
    expect(await ask({ 'talker-0': '3', length: '100' }, LABELS)).toEqual(
      warningsOf(3, 100).map(({ message }) => `talker-0: ${message}`),
    );
  });

  test('is shared, but each handler is heard', async () => {
    const warnings = await ask({ ...Object.fromEntries(talkers.map((name) => [name, '10'])), length: '200' }, LABELS);
    expect(warnings.slice(0, -1).map((warning) => warning.split(':')[0])).toEqual(talkers);
    expect(warnings.at(-1)).toMatch(/^36 more warnings left out/);
    expect(warnings.join('').length).toBeLessThan(400);
  });

  test('is not kept for an entry whose selector rules the object out', async () => {
    expect(await ask({ 'talker-0': '15', length: '200' }, {})).toHaveLength(15);
  });
});

describe('a review past a limit', () => {
  const onPods = (name, rule) => handler(name, { match: kinds.Pod, failurePolicy: 'Ignore', ...rule });
  const policy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: kept }
spec:
  matchConstraints:
    resourceRules: [{ apiGroups: [''], apiVersions: [v1], operations: [DELETE], resources: [pods] }]
  validations: [{ expression: "oldObject.metadata.name != 'kept'", message: is kept }]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: kept }
spec: { policyName: kept, validationActions: [Deny] }`;

  let server;
  beforeAll(async () => {
    server = await serveInProcess({
      maxBodyBytes: 4 * 2 ** 20,
      handlers: [
        onPods('open', { validate() {}, mutate() {}, finalizerUpdates: true }),
        onPods('soft', { validate() {} }),
        onPods('reader', {
          operations: ['DELETE'],
          validate: ({ object, name }) => void (name === 'read-whole' && JSON.stringify(object)),
        }),
      ],
      config: {
        version: 1,
        handlers: {
          soft: { mode: 'warn' },
          'cel-policy': { options: { paths: [folderWith({ 'policy.yaml': policy })] } },
        },
        exceptions: [{ handler: 'open', namespaces: ['trusted'], reason: 'ours' }],
      },
    });
  });
  const ask = (objects, route = 'validate') => server.review(route, requestFor(kinds.Pod, objects), '?timeout=30s');

  const nested = (last) => times(500, () => 0).reduce((inner) => ({ inner }), { last });
  const manyKeys = Object.fromEntries(times(2000, (index) => [`k${index}`, Array(200).fill([])]));
  // Each gives a Pod. Two that differ in `last` differ only in a part that an outline leaves out.
  describe.each([
    ['bytes', 'is larger than', (metadata, last) => podWithSpec({ a: [last, 'x'.repeat(5 * 2 ** 20), 0] }, metadata)],
    ['values', 'holds more than', (metadata, last) => podWithSpec({ a: [last, ...Array(400_000).fill([])] }, metadata)],
    [
      'numeric keys',
      'holds more than',
      (metadata, last) => podWithSpec({ a: [last, ...Array(55_000).fill({ 1000: '' })] }, metadata),
    ],
    ['depth', 'is nested deeper', (metadata, last) => podWithSpec({ a: nested(last) }, metadata)],
    [
      'top-level keys',
      '(holds more|is larger) than',
      (metadata, last) => ({
        a: last,
        ...manyKeys,
        ...podWithSpec({}, metadata),
        z: [manyKeys.k0, 'x'.repeat(400_000)],
      }),
    ],
  ])('of %s', (limit, reason, make) => {
    test('is denied by an enforcing rule that ignores failures, and only warned of by one in warn mode', async () => {
      const { status, warnings } = await ask({ object: make({}, 0) });
      expect(status.code).toBe(413);
      expect(status.message).toMatch(new RegExp(`^open: not judged: the review of this object ${reason}[^\n]*$`));
      expect(warnings).toEqual([expect.stringMatching(/^soft: not judged: /)]);
    });

    test('may lose a finalizer, but not while anything else changes', async () => {
      const oldObject = make({ finalizers: ['a/b', 'a/c'] }, 0);
      const update = async (metadata, last) => (await ask({ oldObject, object: make(metadata, last) })).allowed;
      expect(await update({ finalizers: ['a/c'] }, 0)).toBe(true);
      expect(await update({ finalizers: ['a/c'] }, 1)).toBe(false);
      expect(await update({ finalizers: ['a/c'], labels: { a: 'b' } }, 0)).toBe(false);
    });

    // The CEL library lists an object's top-level keys, so a policy always reads what was left out of those.
    if (limit === 'top-level keys') return;
    test('may be deleted, unless a rule objects or reads what was left out', async () => {
      const remove = (name) => ask({ oldObject: make({ name }, 0) });
      expect((await remove('any')).allowed).toBe(true);
      expect((await remove('kept')).status.message).toMatch(/^cel-policy: is kept/);
      expect((await remove('read-whole')).status.message).toContain('reader: not judged');
    });
  });

  test('is denied by a mutator too, counted, and excused by an exception', async () => {
    expect((await ask({ object: padded() }, 'mutate')).status.code).toBe(413);
    expect(await server.metrics()).toMatch(/usher_unjudged_reviews_total{reason="size"} [1-9]/);
    expect((await ask({ object: padded({ namespace: 'trusted' }) })).allowed).toBe(true);
  });

  test('is allowed if no rule matches it', async () => {
    expect((await server.review('validate', creating(configMap({ a: nested(0) })))).allowed).toBe(true);
  });
});

test('a mutator of new Pods denies one that is past a limit, but no update of it', async () => {
  const server = await serveInProcess({
    maxBodyBytes: 2 ** 20,
    handlers: [handler('edits', { match: kinds.Pod, mutate() {} })],
  });
  const pod = (labels) => podWithSpec({ a: 'x'.repeat(2 ** 20) }, { labels });
  const ask = (objects) => server.review('mutate', requestFor(kinds.Pod, objects));
  expect((await ask({ object: pod({}) })).status.code).toBe(413);
  expect((await ask({ object: pod({ a: 'b' }), oldObject: pod({}) })).allowed).toBe(true);
});

test('an ordinary review on a new connection does not wait for the large ones that connected before it', async () => {
  const order = [];
  const slow = handler('slow', {
    validate({ object }) {
      order.push(object.data.page ? 'large' : 'ordinary');
      if (object.data.page) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 25);
    },
  });
  const server = await serveInProcess({ handlers: [slow] });
  const send = (data) => server.review('validate', creating(configMap(data)), '?timeout=30s');
  const answers = await Promise.all([...times(30, () => send({ page: 'x'.repeat(20_000) })), send({})]);
  expect(answers.every(({ allowed }) => allowed)).toBe(true);
  expect(order.indexOf('ordinary')).toBeLessThan(5);
});

test('reviews that wait too long for the thread are told to retry, and none gets past an open rule', async () => {
  const slow = handler('slow', {
    failurePolicy: 'Ignore',
    validate() {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
      return { message: 'no' };
    },
  });
  const server = await serveInProcess({ handlers: [slow] });
  // Open the connections first, so that the reviews arrive together.
  await Promise.all(times(30, () => server.http('/healthz')));
  const answers = await Promise.all(times(30, () => server.review('validate', creating(), '?timeout=2s')));
  expect(new Set(answers.map(({ status }) => status.code))).toEqual(new Set([403, 429]));
  expect(answers.find(({ status }) => status.code === 429).status).toMatchObject({
    message: 'slow: not judged: usher is busy with large or slow reviews; try again',
    details: { retryAfterSeconds: 1 },
  });
});
