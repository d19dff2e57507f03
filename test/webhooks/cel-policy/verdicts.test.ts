// What is usher's own. That verdicts are those of Kubernetes is shown in test/e2e/cel-policy.test.ts.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { kinds } from '../../../src/index.js';
import { bound, engineOn, engineOnFiles, podRequest } from '../../support/cel-engine.js';
import { bindingOf, named, policyOf, resourceRule } from '../../support/cel-policies.js';
import { ROOT } from '../../support/cli.js';
import { recorded, requestFor } from '../../support/requests.js';
import { allowed, objectOf, verdictOf } from '../../support/verdicts.js';

const NEVER = { validations: [{ expression: 'false', message: 'no' }] };
const judge = async (objects, request = podRequest(), settings) =>
  (await engineOn(objects, settings)).validate(request);
const recordsOf = ({ reports }) => reports.filter(({ effect }) => effect === 'record').map(({ message }) => message);

test("the benchmark's twenty policies all run on its Pod, and pass it", async () => {
  const engine = await engineOnFiles({ 'all.yaml': readFileSync(join(ROOT, 'bench/fixtures/pod-policies.yaml')) });
  const { runs, reports } = await engine.validate(recorded('pod-create'));
  expect([runs.length, reports]).toEqual([20, []]);
});

test('reports every failed validation, with the code of the first', async () => {
  const validations = [{ expression: 'false', message: 'a', reason: 'Forbidden' }, '1 == 2'];
  expect(await judge(bound({ validations }))).toMatchObject({
    code: 403,
    denials: ['cel-policy: a (policy p, binding p)', 'cel-policy: failed expression: 1 == 2 (policy p, binding p)'],
  });
});

test('an exception names one policy', async () => {
  const exceptions = [{ handler: 'cel-policy', namespaces: ['shop'], checks: ['p'], reason: 'later' }];
  const { denials } = await judge([...bound(NEVER), policyOf('q', NEVER), bindingOf('q')], podRequest(), {
    exceptions,
  });
  expect(denials).toEqual(['cel-policy: no (policy q, binding q)']);
});

test('mode warn softens Deny', async () => {
  const decision = await judge(bound(NEVER), podRequest(), { entry: { mode: 'warn' } });
  expect(verdictOf(decision)).toEqual(allowed('cel-policy: no (policy p, binding p)'));
});

test('records Audit, audit annotations and ignored errors', async () => {
  const auditAnnotations = [
    { key: 'name', valueExpression: 'string(object.metadata.name)' },
    { key: 'none', valueExpression: 'null' },
  ];
  const spec = { failurePolicy: 'Ignore', validations: [...NEVER.validations, 'object.a'], auditAnnotations };
  const decision = await judge(bound(spec, { validationActions: ['Audit'] }));
  expect(verdictOf(decision)).toEqual(allowed());
  expect(recordsOf(decision)).toEqual(
    ['no', "expression 'object.a' resulted in error: no such key: a", 'name: web'].map(
      (text) => `${text} (policy p, binding p)`,
    ),
  );
});

test.each([
  ['Fail', 'Deny', 'Fail'],
  ['Ignore', 'Deny', 'Ignore'],
  ['Fail', 'Warn', 'Ignore'],
])('failurePolicy %s with action %s registers with %s', async (failurePolicy, action, expected) => {
  const { registry } = await engineOn(bound({ ...NEVER, failurePolicy }, { validationActions: [action] }));
  expect(registry.groups.map(({ settings }) => settings.failurePolicy)).toEqual([expected]);
});

test('skips kube-system unless it is included', async () => {
  const request = podRequest({}, { namespace: 'kube-system' });
  expect((await judge(bound(NEVER), request)).allowed).toBe(true);
  expect((await judge(bound(NEVER), request, { entry: { includeNamespaces: ['kube-system'] } })).allowed).toBe(false);
});

test('asks for access to Namespaces only if a policy reads them, and fails if it cannot', async () => {
  expect((await engineOn(bound(NEVER))).registry.permissions).toEqual([]);
  const engine = await engineOn(bound({ validations: ['namespaceObject != null'] }), { lookupError: 'no answer' });
  expect(engine.registry.permissions).toMatchObject([{ resources: ['namespaces'] }]);
  expect(await engine.validate(podRequest())).toMatchObject({
    code: 500,
    denials: ['cel-policy: could not decide: no answer'],
  });
});

test("a failure outside its expressions has the policy's check, which an exception can name", async () => {
  const objects = bound({ validations: ['namespaceObject != null'] });
  const exceptions = [{ handler: 'cel-policy', checks: ['p'], namespaces: ['shop'], reason: 'moving' }];
  const { validate } = await engineOn(objects, { lookupError: 'no answer', exceptions });
  expect((await validate(podRequest({}, { namespace: 'bank' }))).reports).toMatchObject([
    { check: 'p', effect: 'deny' },
  ]);
  expect((await validate(podRequest())).allowed).toBe(true);
});

test.each([
  '{"a": 1}[object.data.key] == 1',
  'ip(object.data.key) == ip("::1")',
  'variables.host == ""',
  '"a".matches(object.data.key + "(")',
])('the error of %s does not quote a Secret', async (expression) => {
  const matchConstraints = { resourceRules: [resourceRule('secrets')] };
  const variables = named({ host: 'url(object.data.key).getHost()' });
  const request = requestFor(kinds.Secret, { object: objectOf(kinds.Secret, {}, { data: { key: 'aHVudGVyMg' } }) });
  const { denials } = await judge(bound({ matchConstraints, variables, validations: [expression] }), request);
  expect(denials).toEqual([expect.stringContaining('withheld')]);
  expect(denials[0]).not.toContain('aHVudGVyMg');
});

describe('the budget', () => {
  const request = podRequest({
    list: Array.from({ length: 100_000 }, (_, index) => index),
    text: `${'a'.repeat(500_000)}!`,
  });
  const EXCEEDED =
    'actual cost limit exceeded: an expression may take 1,000,000 steps; send a smaller object or simplify the policy';
  const withNames = (expression) => ({ validations: [expression.replace(/\b(list|text)\b/g, 'object.spec.$1')] });

  test.each([
    'list.all(a, list.all(b, list.all(c, true)))',
    'list.all(a, list.all(b, true)) || true',
    'list.all(i, a, list.exists(j, b, b < 0) || true)',
    'list.all(a, a in list)',
    'sets.equivalent(list, list)',
    'list.map(a, list) == list.map(a, list)',
    'list.exists(a, a.missing)',
    'list.exists(a, a)',
    "list.all(a, '%f'.format([0.5]) != '')",
    "text.replace('a', text) != ''",
    "text.matches('a.{999}b')",
    "text.findAll('a').size() > 0",
  ])('ends %s', async (expression) => {
    expect((await judge(bound(withNames(expression)), request)).denials).toEqual([expect.stringContaining(EXCEEDED)]);
  });

  test.each(['list.all(a, a >= 0)', "!text.matches('^(a+)+$')"])('lets %s finish', async (expression) => {
    expect(verdictOf(await judge(bound(withNames(expression)), request))).toEqual(allowed());
  });

  test('ends a policy whose expressions together cost too much', async () => {
    const validations = Array(30).fill("!object.spec.text.matches('^b{1,40}$')");
    const { denials } = await judge(bound({ validations }), request);
    expect(denials.at(-1)).toContain('a policy may take 10,000,000 steps');
  });
});
