// What test/e2e/cel-policy.test.ts cannot have an API server judge: usher's messages, and what Kubernetes lacks.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Budget } from '../../src/cel/budget.js';
import { compile } from '../../src/cel/compile.js';
import { CelError, CompileError } from '../../src/cel/errors.js';
import { toJson } from '../../src/cel/to-json.js';
import { fromJson, Struct } from '../../src/cel/values.js';
import { MISTAKES, VARIABLES } from '../fixtures/cel/mistakes.js';
import { bound, engineOn, podRequest } from '../support/cel-engine.js';
import { kyvernoPolicyOf, named } from '../support/cel-policies.js';

const globals = ['object', 'namespaceObject', 'request'];
const OBJECT = { a: 1, 'b-c': 2, list: [1, 2], many: Array.from({ length: 2000 }, (_, index) => index) };
const KYVERNO = { dialect: 'kyverno' };
const MUTATION = { structs: true };

const valueOf = (source, declarations) =>
  compile(source, { globals, ...declarations }).evaluate({ object: fromJson(OBJECT) }, new Budget());

/** The value as JSON, or the message of the error. */
function resultOf(source, declarations) {
  const value = valueOf(source, declarations);
  return value instanceof CelError ? value.message : new Budget().run(() => toJson(value));
}

test.each(MISTAKES)('refuses %s', (source, why) => {
  const variables = new Map(Object.entries(VARIABLES).map(([name, text]) => [name, compile(text, { globals })]));
  expect(() => compile(source, { globals, variables }, ['bool'])).toThrow(why);
});

test('refuses a literal that no request can make right', () => {
  expect(() => valueOf("true || object.a < duration('1d')")).toThrow('duration("1d") always fails');
  expect(() => valueOf('object.a.sortBy(x, [x])')).toThrow('sortBy cannot order by list');
  expect(() => valueOf('{1.5: 1}')).toThrow('map keys of type double');
});

test('refuses an expression that is longer than Kubernetes allows', () => {
  expect(resultOf(`size('${'😀'.repeat(99_992)}')`)).toBe(99_992);
  expect(() => valueOf(`size('${'a'.repeat(99_993)}')`)).toThrow('is over 100,000 characters long');
});

test.each([
  [0, 190],
  [240, 4],
])('a chain of variables, each %d calls deep, either runs or is refused at load', async (calls, longest) => {
  const chainOf = (length) => {
    const variables = Array.from({ length }, (_, index) => {
      const operand = index === 0 ? 'object' : `variables.v${index - 1}`;
      return { name: `v${index}`, expression: `${'dyn('.repeat(calls)}${operand}${')'.repeat(calls)}` };
    });
    return engineOn(bound({ variables, validations: [`variables.v${length - 1} == object`] }));
  };
  expect((await (await chainOf(longest)).validate(podRequest())).allowed).toBe(true);
  await expect(chainOf(2 * longest)).rejects.toThrow('shorten the chain of variables');
});

test('any text is either compiled or refused with a CompileError', () => {
  const words = `object a x 1 1u .5 'a' b'\\xff' " \\ . ? : , ( ) [ ] { } + - ! == && in has all map size cel.bind Object \`a\` //`;
  const texts = fc.array(fc.constantFrom(...words.split(' '), ' ', '\n'), { maxLength: 9 });
  const outcomes = fc.sample(texts, { numRuns: 5000, seed: 1 }).map((parts) => {
    try {
      valueOf(parts.join(''), MUTATION);
      return 'compiled';
    } catch (error) {
      return error instanceof CompileError ? 'refused' : `${parts.join('')}: ${error}`;
    }
  });
  expect(new Set(outcomes)).toEqual(new Set(['compiled', 'refused']));
});

test.each([
  ['object.`b-c` + object.?`b-c`.value()', 4],
  ["// a comment\r\n'''a\r\nb''' // another", 'a\nb'],
  [`${'false || '.repeat(5000)}true`, true],
  ['cel.bind(a, object.a + 1, cel.bind(a, a * 10, a + a))', 40],
  ['cel.bind(a, object.missing, true || a)', true],
  ['cel.bind(a, object.missing, a)', 'no such key: missing'],
  [
    'object.list.map(x, cel.bind(twice, x * 2, object.list.map(x, twice + x)))',
    [
      [3, 4],
      [5, 6],
    ],
  ],
  ['cel.bind(sum, object.many.sum(), object.many.all(x, x <= sum))', true],
  ["[1, 'a', {'b': 1, 'c': [null]}]", [1, 'a', { b: 1, c: [null] }]],
  ['object.list.sortBy(x, -x) + [].sortBy(x, x)', [2, 1]],
  ['[?object.a]', 'cannot initialize optional entry from non-optional value'],
  ['[object.constructor, object.toString]', 'no such key: constructor'],
])('evaluates %#', (source, expected) => {
  expect(resultOf(source)).toEqual(expected);
});

describe('a literal that Kubernetes accepts but cannot convert', () => {
  const FAILS = 'quantity("4GB") always fails';
  const variables = named({ limit: "quantity('4GB')" });

  test.each(["!quantity('4GB').isInteger()", 'quantity(object.a).isLessThan(variables.limit)'])(
    'is refused in %s, which no request can pass',
    async (expression) => {
      await expect(engineOn(bound({ variables, validations: [expression] }))).rejects.toThrow(FAILS);
    },
  );

  test('draws a warning where a request may not reach it', async () => {
    const expression = "!has(object.spec.size) || quantity(object.spec.size).isLessThan(quantity('4GB'))";
    expect(compile(expression, { globals }, ['bool']).warnings).toEqual([expect.stringContaining(FAILS)]);
    const engine = await engineOn(bound({ variables, validations: [expression] }));
    expect((await engine.validate(podRequest())).allowed).toBe(true);
    expect((await engine.validate(podRequest({ size: '1' }))).allowed).toBe(false);
  });
});

describe('a struct', () => {
  test('keeps its type, and leaves out a field whose optional is empty', () => {
    const value = valueOf('Object{spec: Object.spec{?a: object.?a, ?b: object.?b, `c-d`: [],}}', MUTATION);
    expect(value.get('spec')).toBeInstanceOf(Struct);
    expect([value.type, value.get('spec').type, [...value.get('spec').keys()]]).toEqual([
      'Object',
      'Object.spec',
      ['a', 'c-d'],
    ]);
  });

  test.each([
    ["[JSONPatch{op: 'test'}, JSONPatch{op: 'add'}].filter(one, one.op != 'test')", [{ op: 'add' }]],
    ["[has(JSONPatch{op: 'add'}.path), Object{a: 1} == Object{a: 1}, Object{} == Object.spec{}]", [false, true, false]],
    ["object.a == 1 ? Object.spec{a: b'a'} : {'a': 'b'}", { a: 'YQ==' }],
  ])('evaluates %s', (source, expected) => {
    expect(resultOf(source, MUTATION)).toEqual(expected);
  });

  test.each([
    ["[JSONPatch{pth: '/a'}]", 'JSONPatch has no field pth; did you mean "path"?'],
    ['[JSONPatch{path: 1}]', 'path of JSONPatch is int; it must be string'],
    ["[{'op': 'add'}]", 'gives list(map); it must give list(JSONPatch)'],
    ['JSONPatch{}', 'gives JSONPatch; it must give list(JSONPatch)'],
  ])('refuses %s', (source, why) => {
    expect(() => compile(source, { globals, ...MUTATION }, ['list(JSONPatch)'])).toThrow(why);
  });
});

test.each([
  ['9007199254740993', 'the number 9007199254740993 cannot be written as JSON'],
  ['1.0 / 0.0', 'the number Infinity cannot be written as JSON'],
  ["{1: 'a'}", 'a map key of type int cannot be written as JSON'],
  ["quantity('1')", 'a value of type Quantity cannot be written as JSON'],
  ['object.many.map(x, object.many)', 'actual cost limit exceeded'],
])('JSON cannot hold %s', (source, why) => {
  expect(() => resultOf(source)).toThrow(why);
});

describe("Kyverno's dialect", () => {
  const denialsOf = async (spec) =>
    (await (await engineOn([kyvernoPolicyOf('p', spec)])).validate(podRequest({ many: OBJECT.many }))).denials;

  test("has an orValue that absorbs an error, and Kubernetes' does not", () => {
    const source = '[object.a.orValue(5), object.missing.deeper.orValue(5)]';
    expect([resultOf(source, KYVERNO), resultOf(source)]).toEqual([[1, 5], 'no such key: missing']);
  });

  test.each(['variables.costly.orValue(true)', 'object.spec.many.all(a, a in object.spec.many).orValue(true)'])(
    'gives no fallback for a spent budget in %s',
    async (expression) => {
      const variables = named({ costly: 'object.spec.many.all(a, a in object.spec.many)' });
      expect(await denialsOf({ variables, validations: [{ expression }] })).toEqual([
        expect.stringContaining('cost limit exceeded'),
      ]);
    },
  );

  test('does not take a key that quotes the error for a spent budget', () => {
    expect(resultOf("object['operation cancelled: actual cost limit exceeded'].orValue(5)", KYVERNO)).toBe(5);
  });

  test('loads a broken variable only if nothing reads it', async () => {
    const variables = named({ broken: 'string(a) => a' });
    expect(await denialsOf({ variables, validations: [{ expression: 'true' }] })).toEqual([]);
    await expect(denialsOf({ variables, validations: [{ expression: 'variables.broken' }] })).rejects.toThrow(
      'spec.variables[0].expression: syntax error',
    );
    await expect(engineOn(bound({ variables, validations: ['true'] }))).rejects.toThrow('syntax error');
  });

  test('reads `variables` as a map', async () => {
    const validations = [
      { expression: "variables['a'] == 1 && variables.map(name, name) == ['a', 'b'] && has(variables.b)" },
    ];
    expect(await denialsOf({ variables: named({ a: '1', b: '2' }), validations })).toEqual([]);
  });
});
