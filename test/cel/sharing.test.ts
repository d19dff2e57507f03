// Policies that have the same expression share its result, and nothing but the time may show it.
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { Budget } from '../../src/cel/budget.js';
import { compile } from '../../src/cel/compile.js';
import { objectValue } from '../../src/cel/globals.js';
import { withAnswers } from '../../src/cel/lookups.js';
import { fromJson, Opaque } from '../../src/cel/values.js';
import { engineOn, podRequest } from '../support/cel-engine.js';
import { bindingOf, named, policyOf } from '../support/cel-policies.js';

const globals = ['object', 'params'];
const twinsOf = (source, declarations) => [1, 2].map(() => compile(source, { globals, ...declarations }));
const valueOf = (expression, values) => expression.evaluate(values, new Budget());

/** The denials of each policy, without the policy's name. */
async function denialsOf(specs, request) {
  const objects = specs.flatMap((spec, index) => [policyOf(`p${index}`, spec), bindingOf(`p${index}`)]);
  const { reports } = await (await engineOn(objects)).validate(request);
  return specs.map((_, index) =>
    reports.filter(({ check }) => check === `p${index}`).map(({ message }) => message.replace(/ \(policy .*/, '')),
  );
}

test('twins give the very same value for one object and params, and not for others', () => {
  const [first, second] = twinsOf('[object.a, params.a]');
  const [object, params] = [fromJson({ a: 'o' }), fromJson({ a: 'p' })];
  expect(valueOf(second, { object, params })).toBe(valueOf(first, { object, params }));
  expect(valueOf(second, { object, params: fromJson({ a: 'q' }) })).toEqual(['o', 'q']);
  expect(valueOf(second, { object: fromJson({ a: 'n' }), params })).toEqual(['n', 'p']);
});

test('twins may declare their globals in any order', () => {
  const [first, second] = [globals, globals.toReversed()].map((names) =>
    compile('[params, object]', { globals: names }),
  );
  expect(valueOf(first, { object: 'b', params: null })).toEqual([null, 'b']);
  expect(valueOf(second, { object: null, params: 'b' })).toEqual(['b', null]);
});

test('one text in two dialects is no twin', () => {
  const object = fromJson({});
  const results = ['kyverno', 'kubernetes'].map((dialect) =>
    valueOf(twinsOf('object.a.orValue(1)', { dialect })[0], { object }),
  );
  expect(results).toMatchObject([1n, { message: 'no such key: a' }]);
});

test("a variable of the same name is each policy's own", async () => {
  const withLimit = (limit) => ({
    variables: named({ limit }),
    validations: [{ expression: 'size(object.spec.containers) <= variables.limit', message: 'too many' }],
  });
  const [fine, tooMany, broken, again] = await denialsOf(
    ['9', '0', 'object.missing', '9'].map(withLimit),
    podRequest(),
  );
  expect([fine, tooMany, again]).toEqual([[], ['too many'], []]);
  expect(broken).toEqual([expect.stringContaining('no such key: missing')]);
});

test('a draft that changes is read anew, and a frozen object is converted once', () => {
  const [first, second] = twinsOf('object.spec.list.map(x, x)');
  const draft = { spec: { list: ['a'] } };
  expect(valueOf(first, { object: objectValue(draft) })).toEqual(['a']);
  draft.spec.list = ['b'];
  expect(valueOf(second, { object: objectValue(draft) })).toEqual(['b']);
  Object.freeze(draft);
  expect(objectValue(draft)).toBe(objectValue(draft));
});

test('a lookup is never shared, since policies may be told different things', () => {
  const twins = twinsOf("resource.Get('v1', 'configmaps', 'a', 'b')", { dialect: 'kyverno' });
  const results = twins.map((twin, index) =>
    withAnswers(
      () => `answer ${index}`,
      () => valueOf(twin, {}),
    ),
  );
  expect(results).toEqual(['answer 0', 'answer 1']);
});

test.each([
  ['expressions', (texts) => ({ validations: texts })],
  [
    'variables',
    (texts) => ({
      variables: texts.map((expression, index) => ({ name: `v${index}`, expression })),
      validations: texts.map((_, index) => ({ expression: `variables.v${index}` })),
    }),
  ],
])('a policy pays for shared %s as for its own', async (_what, specOf) => {
  // Each takes over 900,000 steps, so the policy's budget ends after the eleventh. A comment makes a text unique.
  const costly = (comment) => `object.spec.text.startsWith(object.spec.text) // ${comment}`;
  const own = Array.from({ length: 15 }, (_, index) => costly(`${_what} ${index}`));
  const shared = Array(15).fill(costly('shared'));
  const denials = await denialsOf([own, shared, shared].map(specOf), podRequest({ text: 'a'.repeat(4_700_000) }));
  expect(denials.map((each) => each.filter((text) => text.includes('a policy may take')).length)).toEqual([4, 4, 4]);
});

test('an evaluation that is stopped midway, with no `finally` run, leaves nothing behind', () => {
  const variables = new Map([['a', compile('object', { globals })]]);
  const [first, second] = twinsOf('object.list.map(x, x + variables.a)', { variables });
  const object = objectValue(Object.freeze({ list: [1, 2] }));
  const reading = (read) => ({ object, variables: new Opaque('variables', '', read) });
  const hang = () => {
    for (;;);
  };
  const stopped = () => runInNewContext('work()', { work: () => valueOf(first, reading(hang)) }, { timeout: 20 });
  expect(stopped).toThrow('timed out');
  expect(
    valueOf(
      second,
      reading(() => 10n),
    ),
  ).toEqual([11n, 12n]);
});
