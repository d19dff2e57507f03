import { describe, expect, test } from 'vitest';
import { followPointer } from '../src/base/pointer.js';
import { defineHandler, keysOfPointer, kinds, matchesSelector, plural, shorten } from '../src/sdk.js';
import { runHandler } from '../src/testing.js';
import { configMap } from './support/handlers.js';

describe('an options schema with a format', () => {
  const run = (format, value) => {
    const options = { type: 'object', properties: { value: { type: 'string', format } } };
    const rules = [{ match: kinds.ConfigMap, validate() {} }];
    return runHandler(defineHandler({ name: 'mine', options, setup: () => ({ rules }) }), configMap(), {
      options: { value },
    });
  };

  test.each([
    ['uri', 'https://example.com/a'],
    ['date', '2027-04-01'],
    ['hostname', 'example.com'],
  ])('%s takes a right value and names a wrong one', async (format, value) => {
    expect(await run(format, value)).toMatchObject({ allowed: true });
    await expect(run(format, 'not one')).rejects.toThrow(
      `options.value: is "not one"; it must match format "${format}"`,
    );
  });

  test('a mistyped format stops the load', async () => {
    await expect(run('paht', 'a')).rejects.toThrow('unknown format "paht"');
  });
});

test('a selector with an unknown operator matches nothing', () => {
  const selector = (operator) => ({ matchExpressions: [{ key: 'a', operator, values: ['b'] }] });
  expect(['NotIn', 'notin'].map((operator) => matchesSelector(selector(operator), {}))).toEqual([true, false]);
});

test('a pointer is unescaped in the right order, and gives list indexes as numbers', () => {
  expect(keysOfPointer('/a~1b/~01/')).toEqual(['a/b', '~1', '']);
  expect(followPointer({ a: [{ 0: 'x' }] }, '/a/0/0')).toEqual({ path: ['a', 0, '0'], value: 'x' });
  expect(followPointer({}, '/constructor/a').value).toBeUndefined();
});

test('text is counted, and cut between characters', () => {
  expect([0, 1, 2].map((count) => plural(count, 'Pod'))).toEqual(['0 Pods', '1 Pod', '2 Pods']);
  expect([shorten('abcd', 4), shorten('abcde', 4), shorten('ab😀de', 4)]).toEqual(['abcd', 'abc…', 'ab…']);
});
