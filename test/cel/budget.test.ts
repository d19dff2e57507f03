// Work that takes far longer than reading its input must be charged as such, and before it is done.
import { expect, test } from 'vitest';
import { Budget } from '../../src/cel/budget.js';
import { compile } from '../../src/cel/compile.js';
import { CelError, OverBudget } from '../../src/cel/errors.js';
import { fromJson } from '../../src/cel/values.js';

const resultOf = (source, object) =>
  compile(source, { globals: ['object'], dialect: 'kyverno' }).evaluate({ object: fromJson(object) }, new Budget());

const LONG = 'a'.repeat(100_000);

test.each(['contains(object.part)', 'indexOf(object.part)', 'split(object.part)', "replace(object.part, '')"])(
  '%s is not started for a long part that almost matches everywhere',
  (call) => {
    const part = `${'a'.repeat(300)}b${'a'.repeat(20_000)}`;
    expect(resultOf(`object.text.${call}`, { text: LONG, part })).toBeInstanceOf(OverBudget);
    expect(resultOf(`object.text.${call}`, { text: LONG, part: part.slice(0, 500) })).not.toBeInstanceOf(CelError);
  },
);

test.each([
  'object[object.long].orValue(1)',
  'object.long in object',
  '{object.long: 1}',
  'object.keyed == object.twin',
  'link == other',
  'link.getEscapedPath()',
  'object.long.replace("", "")',
])('each turn pays for the length in %s', (body) => {
  const object = { long: LONG, keyed: { [LONG]: 1 }, twin: { [LONG]: 1 }, path: `/ ${LONG}` };
  const turns = /Path|replace/.test(body) ? 30 : 200;
  const loop = `lists.range(${turns}).map(turn, ${body})`;
  const source = `cel.bind(link, url(object.path), cel.bind(other, url(object.path), ${loop}))`;
  expect(resultOf(source, object)).toBeInstanceOf(OverBudget);
});

const GROUP = 'a'.repeat(300);

// The `(` at the end is a mistake, which would be the result if compiling were tried.
test.each([
  'a{1000}'.repeat(300),
  `(${GROUP}){1000}`,
  `((${GROUP}){30}){0,30}`,
  `(${GROUP}[(]){1000}`,
  `(${GROUP}[](]){1000}`,
  `(${GROUP}[[:alpha:](]){1000}`,
  `(${GROUP}\\(){1000}`,
  `(${GROUP})\\Q\\E{1000}`,
  `(${GROUP})(?i){1000}`,
  '\\pL{999}'.repeat(30),
  `(?i)${'[b-\\x{1e942}]'.repeat(10)}`,
  `(?i)${'[b-\u{1e942}]'.repeat(10)}`,
])('a computed pattern that is costly to compile is not compiled: %#', (pattern) => {
  expect(resultOf("'a'.matches(object)", `${pattern}(`)).toBeInstanceOf(OverBudget);
});

test('a long computed pattern with many small repetitions runs', () => {
  const pattern = Array.from({ length: 30 }, (_item, index) => `([0-9a-f]{1,4}:){1,7}${index}`).join('|');
  expect(resultOf("'ab:cd:7'.matches(object)", `(?i)^(${pattern})$`)).toBe(true);
});

test('a computed pattern with Unicode and named classes runs', () => {
  expect(resultOf("'é (1)'.matches(object)", '^[\\p{L}[:digit:] ()-]{1,63}$')).toBe(true);
});

test('a search pays for the groups that it must keep', () => {
  expect(
    resultOf('object.text.find(object.pattern)', { text: 'a'.repeat(5000), pattern: '(a*)'.repeat(250) }),
  ).toBeInstanceOf(OverBudget);
});

test('each match pays for the rest of the text, and more if its search may have read that', () => {
  const text = 'a'.repeat(10_000);
  expect(resultOf("object.findAll('a.*b|a')", text)).toBeInstanceOf(OverBudget);
  expect(resultOf("object.findAll('a|b')", text)).toHaveLength(text.length);
});

test('an absurd time zone is an error of the expression', () => {
  expect(resultOf('timestamp(0).getHours(object)', '99999999999999:00').message).toContain('unknown time zone');
});
