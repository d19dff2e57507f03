// The functions that no API server can judge: Kyverno's, and those too new for a policy that is created on 1.34. The
// expected values follow the documentation of cel-go's extensions and of Kyverno's libraries.
import { expect, test } from 'vitest';
import { Budget } from '../../src/cel/budget.js';
import { compile } from '../../src/cel/compile.js';
import { CelError } from '../../src/cel/errors.js';
import { fromJson } from '../../src/cel/values.js';

const compiled = (source, dialect = { dialect: 'kyverno' }) =>
  compile(source, { globals: ['object'], variables: [], ...dialect });

/** The value of an expression, or the message of its error. */
function resultOf(source, object = null) {
  const result = compiled(source).evaluate({ object: fromJson(object) }, new Budget());
  return result instanceof CelError ? result.message : result;
}

const DIGEST = `sha256:${'ab'.repeat(32)}`;

test.each([
  '[5, 6, 7, 8].slice(1, 3) == [6, 7] && [5].slice(1, 1) == []',
  '[[1], [2, 3], []].flatten() == [1, 2, 3]',
  'dyn([[1, [2]], [[3, [4]]]]).flatten() == dyn([1, [2], [3, [4]]])',
  'dyn([[1, [2]], [[3, [4]]]]).flatten(2) == dyn([1, 2, 3, [4]]) && [[1]].flatten(0) == [[1]]',
  '[[[1]]].flatten(9223372036854775807) == dyn([1])',
  "['b', 'a', 'b'].distinct() == ['b', 'a'] && [dyn(1), 1.0, 1u, '1', [1], [1]].distinct().size() == 3",
  '[1, 2, 3].reverse() == [3, 2, 1]',
  "[10, 9, 1].sort() == [1, 9, 10] && ['b', 'B', 'a'].sort() == ['B', 'a', 'b'] && [].sort() == []",
  "['ccc', 'a', 'bb'].sortBy(text, size(text)) == ['a', 'bb', 'ccc']",
  'lists.range(3) == [0, 1, 2] && lists.range(-1) == []',

  "base64.encode(b'usher') == 'dXNoZXI=' && base64.encode(b'') == ''",
  "['dXNoZXI=', 'dXNoZXI', 'dXNo\\r\\nZXI=\\n'].all(code, base64.decode(code) == b'usher')",
  `json.unmarshal('{"a": [1, null, "b"], "__proto__": true}') == {'a': dyn([1.0, null, 'b']), '__proto__': dyn(true)}`,
  "type(json.unmarshal('1')) == double",
  `json.marshal({'b': dyn([1, 2.5]), '10': '<', '9': null}) == r'{"10":"\\u003c","9":null,"b":[1,2.5]}'`,
  "md5('abc') == '900150983cd24fb0d6963f7d28e17f72' && hash.sha1('abc').startsWith('a9993e364706816a')",
  "sha256('abc').startsWith('ba7816bf8f01cfea') && hash.sha256('é') == sha256('é')",
  "jsonpatch.escapeKey('a/~b/') == 'a~1~0b~1'",

  'math.greatest(4) == 4 && math.greatest(1, 7u, 2.5) == 7u && math.greatest([-3.0, -2.0]) == -2.0',
  'math.least(3, -1, 2) == -1 && type(math.least(1, 1.0)) == int',
  'math.ceil(-1.5) == -1.0 && math.floor(-1.5) == -2.0 && math.trunc(-1.9) == -1.0',
  'math.round(2.5) == 3.0 && math.round(-2.5) == -3.0 && math.round(0.49) == 0.0',
  'math.round(3.14159, 2) == 3.14 && math.round(1250.0, -2) == 1300.0',
  'math.abs(-2) == 2 && math.abs(-2.5) == 2.5 && math.abs(2u) == 2u',
  'math.sign(-9) == -1 && math.sign(0.0) == 0.0 && math.sign(9u) == 1u',
  'math.sqrt(49) == 7.0 && math.isNaN(math.sqrt(-1.0))',
  'math.isInf(-1.0 / 0.0) && !math.isFinite(0.0 / 0.0) && math.isFinite(1.0)',
  'math.bitAnd(6, -4) == 4 && math.bitOr(1u, 4u) == 5u && math.bitXor(5, 3) == 6',
  'math.bitNot(0) == -1 && math.bitNot(0u) == 18446744073709551615u',
  'math.bitShiftLeft(-1, 3) == -8 && math.bitShiftLeft(1, 63) < 0 && math.bitShiftLeft(1u, 9223372036854775807) == 0u',
  'math.bitShiftRight(-1, 1) == 9223372036854775807 && math.bitShiftRight(-1, 64) == 0 && math.bitShiftRight(8u, 2) == 2u',

  "regex.extract('team-a/web', '^team-(\\\\w+)') == optional.of('a') && regex.extract('ab', 'b') == optional.of('b')",
  "!regex.extract('a', 'b').hasValue() && !regex.extract('a', 'a(b)?').hasValue()",
  "regex.extractAll('a=1, b=, c=3', '=(\\\\d*)') == ['1', '3'] && regex.extractAll('a1b22', '\\\\d+') == ['1', '22']",
  "regex.replace('web:1 db:2', '(\\\\w+):(\\\\d)', r'\\2\\\\\\1$1') == r'1\\web$1 2\\db$1'",
  "regex.replace('aaa', 'a', 'b', 2) == 'bba' && regex.replace('aaa', 'a', 'b', 0) == 'aaa'",
  "regex.replace('aaa', 'a', r'<\\0>', -5) == '<a><a><a>' && regex.replace('baac', 'a*', '-') == '-b-c-'",
  "regex.replace('😀é', '', '.') == '.😀.é.'",

  "image('redis').registry() == 'index.docker.io' && image('docker.io/redis').repository() == 'library/redis'",
  "image('redis').tag() == 'latest' && image('redis').identifierWithSeparator() == ':latest'",
  "image('team/web:1.2').repository() == 'team/web' && image('team/web:1.2').identifier() == '1.2'",
  "parseImageReference('reg.example.com:5000/a/b').registry() == 'reg.example.com:5000'",
  "image('localhost/a').registry() == 'localhost' && image('redis:5000/evil').registry() == 'redis:5000'",
  `cel.bind(i, image('a.io/b:1@${DIGEST}'), i.tag() == '' && i.digest() == '${DIGEST}' && i.containsDigest())`,
  `image('a.io/b:1@${DIGEST}').identifierWithSeparator() == ':1@${DIGEST}' && !image('a.io/b:1').containsDigest()`,
  "['', 'Web', 'a b', 'a@sha256:12', 'a:b:c', 'u@a.io/b', 'a.io/'].all(text, !isImage(text))",

  "parseServiceAccount('system:serviceaccount:shop:web') == {'Name': 'web', 'Namespace': 'shop'}",
  "['alice', 'system:serviceaccount:shop'].all(user, parseServiceAccount(user) == {'Name': '', 'Namespace': ''})",
  "time.truncate(timestamp('2026-03-04T05:06:07Z'), duration('1h')) == timestamp('2026-03-04T05:00:00Z')",
  "time.truncate(timestamp('2026-03-04T05:06:07Z'), duration('168h')) == timestamp('2026-03-02T00:00:00Z')",
  "time.toCron(timestamp('2026-03-04T05:06:07+02:00')) == '6 5 4 3 3'",
])('%s', (source) => {
  expect(resultOf(source)).toBe(true);
});

test.each([
  ['[1].slice(-1, 1)', 'cannot slice(-1, 1), negative indexes not supported'],
  ['[1].slice(1, 0)', 'cannot slice(1, 0), start index must be less than or equal to end index'],
  ['[1].slice(0, 2)', 'cannot slice(0, 2), list is length 1'],
  ['[[1]].flatten(-1)', 'level must be non-negative'],
  ["[dyn(1), 'a'].sort()", 'list elements must have the same type'],
  ['dyn([[1]]).sort()', 'list elements must be comparable'],
  ["base64.decode('a b=')", 'illegal base64 data'],
  ["base64.decode('YQ=')", 'illegal base64 data'],
  ["base64.decode('YWJjZ')", 'illegal base64 data'],
  ["json.unmarshal('{hunter2')", 'json.unmarshal was given text that is no JSON'],
  [`json.unmarshal('${'['.repeat(101)}${']'.repeat(101)}')`, 'json.unmarshal was given more than 100 levels'],
  ['math.least([])', 'math.least(list) argument must not be empty'],
  ["math.greatest(1, dyn('2'))", 'no such overload: math.greatest(string)'],
  ['math.abs(-9223372036854775807 - 1)', 'integer overflow'],
  ['math.bitShiftLeft(1, -1)', 'math.bitShiftLeft() negative offset: -1'],
  ["regex.extract('ab', '(a)(b)')", 'regular expression has more than one capturing group: "(a)(b)"'],
  ["regex.replace('a', '(a)', r'\\2')", 'replacement string references group 2 but regex has only 1 group(s)'],
  ["regex.replace('a', 'a', r'\\n')", 'invalid replacement string: \\ must be followed by a digit or \\'],
  ["image('a' + ' b')", 'could not parse reference: a b'],
])('%s fails', (source, message) => {
  expect(resultOf(source)).toBe(message);
});

test('time.now() is the time of the evaluation, not of the load', async () => {
  const expression = compiled("int(time.now() - timestamp('1970-01-01T00:00:00Z')) / 1000000");
  const loaded = Date.now();
  await expect.poll(Date.now).toBeGreaterThan(loaded);
  const now = Number(expression.evaluate({}, new Budget()));
  expect(now).toBeGreaterThan(loaded);
  expect(now).toBeLessThanOrEqual(Date.now());
});

test.each([
  'lists.range(9223372036854775807)',
  'object.items.map(item, object.items).flatten()',
  'object.items.distinct()',
  'object.items.all(item, object.items.sort().size() > 0)',
  "regex.replace(object.text, 'a', object.text)",
  "regex.replace(object.text, '.+', regex.replace(object.text, 'a', r'\\\\0', 9000))",
  'object.items.all(item, json.unmarshal(object.json) != null)',
  'json.marshal(object.items.map(item, object))',
  "object.items.all(item, sha256(object.text) != '')",
  "object.items.all(item, base64.decode(object.text) != b'')",
  "object.items.all(item, isSemver('1.0.0-' + object.text))",
  "cel.bind(long, semver('1.0.0-' + object.text), object.items.all(item, long.compareTo(long) == 0))",
  'object.items.all(item, format.dns1123Label().validate(object.text).hasValue())',
])('%s runs out of budget', (source) => {
  const items = Array.from({ length: 5000 }, (_item, index) => index);
  const object = { items, text: 'a'.repeat(20_000), json: JSON.stringify(items) };
  expect(resultOf(source, object)).toContain('actual cost limit exceeded');
});

test.each(['a.', 'a-', '0', '-', '/'])('a huge text of %j makes no function throw', (unit) => {
  const text = unit.repeat(1_000_000 / unit.length);
  const formats = 'dns1123Label dns1123Subdomain qualifiedName labelValue uri uuid byte date datetime'.split(' ');
  const calls = ["isSemver('1.0.0-' + object)", 'isSemver(object, true)', 'isImage(object)'];
  for (const source of [...calls, ...formats.map((name) => `format.${name}().validate(object).hasValue()`)]) {
    expect(resultOf(source, text), source).toBeTypeOf('boolean');
  }
});

test.each([
  ["image.GetMetadata('a')", "Kyverno's image.GetMetadata(): a policy cannot read a registry"],
  ["image.getMetadata('a').config", "Kyverno's image.getMetadata(): a policy cannot read a registry"],
  ["resource.Post('v1', 'a', '', {})", "Kyverno's resource.Post(): a policy may only read the cluster"],
  ["resource.List(resource.ToGVR('v1', 'Pod'), '')", 'write resource.List(apiVersion, plural, namespace)'],
  ["http.Client('ca').Get('a')", "Kyverno's http.Client(): a policy cannot make requests"],
  ["globalContext.Get('a', '')", "Kyverno's globalContext.Get(): use resource.Get or resource.List"],
  ["x509.decode('a')", "Kyverno's x509.decode(): write a custom handler"],
  ["random('[a-z]')", "Kyverno's random(): write a custom handler"],
  ["resource.Get('v1', 'pods', 'a')", 'write resource.Get(apiVersion, plural, namespace, name)'],
  ["regex.replace(object, '(?=a)', '')", 'use RE2 syntax'],
])('%s is refused at load', (source, why) => {
  expect(() => compiled(source)).toThrow(why);
});

test.each(["resource.Get('v1', 'pods', 'a', 'b')", 'time.now()', 'math.abs(1)', "image('a')", "base64.decode('')"])(
  "Kubernetes' dialect lacks %s",
  (source) => {
    const name = source.slice(0, source.indexOf('('));
    expect(() => compiled(source, {})).toThrow(`only Kyverno's ValidatingPolicy and MutatingPolicy have ${name}()`);
  },
);
