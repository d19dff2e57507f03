import { describe, expect, test, vi } from 'vitest';
import { kinds } from '../../src/index.js';
import { configMap, creating, engineOf, handler, objector } from '../support/handlers.js';
import { requestFor } from '../support/requests.js';

const setter = (name, key, value, rule) =>
  handler(name, { mutate: ({ object }) => void (object.data[key] = value), ...rule });
const boom = () => {
  throw new Error('boom');
};
const thrower = (name) => handler(name, { validate: boom });

describe('validators', () => {
  test('all findings come in one answer, in the order of the configuration', async () => {
    const slow = handler('slow', {
      validate: () => new Promise((resolve) => setImmediate(resolve, { field: 'data.a', message: 'is 1; remove it' })),
    });
    const quick = handler('quick', { validate: () => [{ message: 'one' }, { message: 'two' }] });
    const { response } = await (await engineOf([slow, quick])).validate(creating());
    expect(response).toEqual({
      uid: 'test-uid',
      allowed: false,
      status: { code: 403, reason: 'Forbidden', message: 'slow: data.a: is 1; remove it\nquick: one\nquick: two' },
    });
  });

  test('one cannot change what the next one sees', async () => {
    const vandal = handler('vandal', { validate: ({ object }) => void (object.data.a = 'changed') });
    const witness = handler('witness', { validate: ({ object }) => ({ message: object.data.a }) });
    const { denials } = await (await engineOf([vandal, witness])).validate(creating(configMap({ a: 'kept' })));
    expect(denials).toEqual([expect.stringMatching(/^vandal: could not decide: .*read only/), 'witness: kept']);
  });

  test('a dry run gets the same verdict and patch', async () => {
    const engine = await engineOf([setter('set', 'a', '1'), objector('veto')]);
    for (const door of [engine.mutate, engine.validate]) {
      expect((await door(creating(configMap(), { dryRun: true }))).response).toEqual((await door(creating())).response);
    }
  });
});

describe('mutators', () => {
  test("each sees the last one's result, and one diff makes the patch", async () => {
    const append = (name) => handler(name, { mutate: ({ object }) => void (object.data.trail += name) });
    const engine = await engineOf([append('a'), append('b')]);
    const { patch } = await engine.mutate(creating(configMap({ trail: '' })));
    expect(patch).toEqual([{ op: 'replace', path: '/data/trail', value: 'ab' }]);
  });

  test('edits that cancel out give no patch', async () => {
    const engine = await engineOf([setter('there', 'a', '2'), setter('back', 'a', '1')]);
    expect((await engine.mutate(creating(configMap({ a: '1' })))).response).toEqual({ uid: 'test-uid', allowed: true });
  });

  test('one that fails leaves no edit behind', async () => {
    const halfway = handler('halfway', {
      failurePolicy: 'Ignore',
      mutate({ object }) {
        object.data.half = 'done';
        throw new Error('boom');
      },
    });
    const { patch, warnings } = await (await engineOf([halfway, setter('set', 'a', '1')])).mutate(creating());
    expect(patch).toEqual([{ op: 'add', path: '/data/a', value: '1' }]);
    expect(warnings).toEqual(['halfway: could not decide: boom']);
  });

  test('one that goes on editing after its deadline changes nothing', async () => {
    let draft;
    const late = handler('late', {
      failurePolicy: 'Ignore',
      mutate: ({ object }) => new Promise(() => (draft = object)),
    });
    const { object } = await (await engineOf(late)).mutate(creating(), { milliseconds: 1 });
    draft.data.late = 'edit';
    expect(object).toEqual(configMap());
  });

  test('a refusal carries no patch', async () => {
    const engine = await engineOf([setter('set', 'a', '1'), handler('refuse', { mutate: () => ({ message: 'no' }) })]);
    expect((await engine.mutate(creating())).response).toEqual({
      uid: 'test-uid',
      allowed: false,
      status: { code: 403, reason: 'Forbidden', message: 'refuse: no' },
    });
  });

  test.each([
    [NaN, 'NaN'],
    [new Date(0), 'Date'],
    [() => {}, 'Function'],
    [[undefined], 'Undefined'],
  ])('writing %s is a failure, not a broken patch', async (value, type) => {
    const { denials, code } = await (await engineOf(setter('set', 'a', value))).mutate(creating());
    expect([code, denials]).toEqual([500, [`set: could not decide: ${type} is not a JSON value`]]);
  });

  test('validators judge the mutated object', async () => {
    const needsA = handler('needs-a', { validate: ({ object }) => (object.data.a ? [] : { message: 'no a' }) });
    expect(await (await engineOf([needsA, setter('set', 'a', '1')])).admit(creating())).toMatchObject({
      allowed: true,
      object: configMap({ a: '1' }),
    });
  });
});

describe('modes', () => {
  test.each([
    ['enforce', { allowed: false, status: { code: 403, reason: 'Forbidden', message: 'rule: no' } }],
    ['warn', { allowed: true, warnings: ['rule: no'], auditAnnotations: { rule: 'rule: no' } }],
    ['audit', { allowed: true, auditAnnotations: { rule: 'rule: no' } }],
    ['off', { allowed: true }],
  ])('a validator in %s', async (mode, expected) => {
    const engine = await engineOf(objector('rule'), { handlers: { rule: { mode } } });
    expect((await engine.validate(creating())).response).toEqual({ uid: 'test-uid', ...expected });
  });

  const note = 'rule: would change /data/a';
  test.each([
    [
      'enforce',
      {
        patchType: 'JSONPatch',
        patch: btoa('[{"op":"add","path":"/data/a","value":"secret"}]'),
        auditAnnotations: { 'rule.mutated': '/data/a' },
      },
    ],
    ['warn', { warnings: [note], auditAnnotations: { rule: note } }],
    ['audit', { auditAnnotations: { rule: note } }],
    ['off', {}],
  ])('a mutator in %s', async (mode, expected) => {
    const engine = await engineOf(setter('rule', 'a', 'secret'), { handlers: { rule: { mode } } });
    expect((await engine.mutate(creating())).response).toEqual({ uid: 'test-uid', allowed: true, ...expected });
  });

  test.each(['enforce', 'warn', 'audit'])('a malformed object is denied with 400 in %s', async (mode) => {
    const rule = handler('rule', { validate: () => ({ message: 'garbled', severity: 'malformed' }) });
    const engine = await engineOf(rule, { handlers: { rule: { mode } } });
    expect((await engine.validate(creating())).response.status).toEqual({
      code: 400,
      reason: 'BadRequest',
      message: 'rule: garbled',
    });
  });

  test('only enforce registers as fail-closed, and off not at all', async () => {
    const modes = ['enforce', 'warn', 'audit', 'off'];
    const handlers = Object.fromEntries(modes.map((mode) => [mode, { mode, failurePolicy: 'Fail' }]));
    const { registry } = await engineOf(
      modes.map((mode) => objector(mode)),
      { handlers },
    );
    const members = ({ settings, bindings }) => [settings.failurePolicy, bindings.map(({ handler }) => handler)];
    expect(registry.groups.map(members)).toEqual([
      ['Fail', ['enforce']],
      ['Ignore', ['warn', 'audit']],
    ]);
  });

  test('USHER_PERMISSIVE softens validators, but neither mutators nor strict handlers', async () => {
    const custom = [
      setter('both', 'a', '1', { validate: () => ({ message: 'no' }) }),
      objector('firm', { strict: true }),
    ];
    const engine = await engineOf(custom, {}, { env: { USHER_PERMISSIVE: 'true' } });
    expect((await engine.mutate(creating())).patch).toHaveLength(1);
    expect(await engine.validate(creating())).toMatchObject({ warnings: ['both: no'], denials: ['firm: no'] });
  });

  test('an override softens a handler, unless that is strict', async () => {
    const overrides = ['soft', 'firm'].map((handler) => ({ handler, mode: 'warn' }));
    const engine = await engineOf([objector('soft'), objector('firm', { strict: true })], {}, { overrides });
    expect(await engine.validate(creating())).toMatchObject({ warnings: ['soft: no'], denials: ['firm: no'] });
  });

  test("a handler's variable wins over the file", async () => {
    const config = { handlers: { 'my-rule': { mode: 'off' } } };
    const engine = await engineOf(objector('my-rule'), config, { env: { USHER_MODE_MY_RULE: 'warn' } });
    expect((await engine.validate(creating())).warnings).toEqual(['my-rule: no']);
  });
});

describe('failing is not denying', () => {
  const lookUp = async ({ cluster }) => void (await cluster.get(kinds.Namespace, 'shop'));
  const notFindings = "it returned something other than findings; return nothing, { message: '…' } or a list";

  test.each([
    ['throws', boom, 'boom'],
    ['rejects', () => Promise.reject(new Error('boom')), 'boom'],
    ['throws a non-error', () => Promise.reject(null), 'a non-error was thrown'],
    ['cannot look something up', lookUp, 'the cluster is away'],
    ['never answers', () => new Promise(() => {}), 'no answer within 20 ms'],
    ['returns false', () => false, notFindings],
    ['returns text', () => 'denied', notFindings],
    ['returns a mistyped finding', () => ({ message: 403 }), notFindings],
    ['returns an unknown severity', () => ({ message: 'no', severity: 'error' }), notFindings],
  ])('a handler that %s gives code 500 with its name', async (_name, validate, reason) => {
    const engine = await engineOf(handler('rule', { validate }), {}, { lookupError: 'the cluster is away' });
    expect((await engine.validate(creating(), { milliseconds: 20 })).response).toEqual({
      uid: 'test-uid',
      allowed: false,
      status: { code: 500, reason: 'InternalError', message: `rule: could not decide: ${reason}` },
    });
  });

  test.each([{ failurePolicy: 'Ignore' }, { mode: 'warn' }, { mode: 'audit' }])('with %j it warns', async (entry) => {
    const engine = await engineOf(thrower('rule'), { handlers: { rule: entry } });
    expect(await engine.validate(creating())).toMatchObject({
      allowed: true,
      warnings: ['rule: could not decide: boom'],
    });
  });

  test("another handler's denial stands, also beside one that hangs", async () => {
    const hangs = handler('hangs', { failurePolicy: 'Ignore', validate: () => new Promise(() => {}) });
    const engine = await engineOf([hangs, thrower('throws'), objector('veto')]);
    expect(await engine.validate(creating(), { milliseconds: 20 })).toMatchObject({
      code: 403,
      denials: ['throws: could not decide: boom', 'veto: no'],
    });
  });

  test("the deadline aborts the handler's signal", async () => {
    const aborted = vi.fn();
    const waits = handler('waits', { validate: ({ signal }) => new Promise(() => (signal.onabort = aborted)) });
    await (await engineOf(waits)).validate(creating(), { milliseconds: 5 });
    expect(aborted).toHaveBeenCalledOnce();
  });

  test('an error about a Secret is withheld, since it may quote the data', async () => {
    const parses = handler('parses', { match: kinds.Secret, validate: ({ object }) => JSON.parse(object.data.key) });
    const request = requestFor(kinds.Secret, { object: { metadata: { name: 's' }, data: { key: 'aHVudGVyMg' } } });
    const decision = await (await engineOf(parses)).validate(request);
    expect(decision.denials).toEqual(['parses: could not decide: an error, withheld since it may quote the Secret']);
    expect(JSON.stringify(decision.reports)).not.toContain('aHVudGVyMg');
  });
});

describe('the answer', () => {
  const warningsFor = async (...messages) => {
    const rule = handler('rule', { validate: () => messages.map((message) => ({ message, severity: 'warning' })) });
    return (await (await engineOf(rule)).validate(creating())).response.warnings;
  };

  test('warnings hold no control character and no repeat', async () => {
    expect(await warningsFor('a\r\n\tb', 'a\u0085b', 'c')).toEqual(['rule: a b', 'rule: c']);
  });

  test('a denial holds no control character, so text from an object cannot forge a line', async () => {
    const rule = handler('rule', { validate: () => ({ message: 'a\nother: b\u001b[31m' }) });
    const { response } = await (await engineOf(rule)).validate(creating());
    expect(response.status.message).toBe('rule: a other: b [31m');
  });

  test('a warning is cut to 256 characters, between whole characters', async () => {
    expect(await warningsFor('😀'.repeat(200))).toEqual([`rule: ${'😀'.repeat(124)}…`]);
  });

  test('warnings come with a denial too', async () => {
    const engine = await engineOf([objector('soft'), objector('hard')], { handlers: { soft: { mode: 'warn' } } });
    expect((await engine.validate(creating())).response).toMatchObject({ allowed: false, warnings: ['soft: no'] });
  });

  test("the audit annotation keys of the longest name fit the API server's 63 characters", async () => {
    const name = 'a'.repeat(50);
    const exceptions = [{ handler: name, namespaces: ['shop'], reason: 'legacy' }];
    const { response } = await (await engineOf(objector(name), { exceptions })).validate(creating());
    expect(Object.keys(response.auditAnnotations)).toEqual([expect.stringMatching(/^[a-z][-a-z.]{0,61}[a-z]$/)]);
  });
});
