import fc from 'fast-check';
import jsonPatch from 'fast-json-patch';
import { expect, test } from 'vitest';
import { parseJson } from '../../src/base/json-text.js';
import { sameJson } from '../../src/index.js';
import { creating, engineOf, handler } from '../support/handlers.js';

const patchTextOf = ({ response }) => (response.patch ? Buffer.from(response.patch, 'base64').toString() : '[]');
const patchFor = async (json, mutate) => {
  const engine = await engineOf(handler('rule', { mutate: ({ object }) => void mutate(object) }));
  return patchTextOf(await engine.mutate(creating(parseJson(json))));
};

const key = fc.constantFrom('a', 'b', '', '0', '-', 'a/b', '~', '~1', 'constructor', 'toString', 'é😀');
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { depthSize: 'small' },
    fc.constantFrom(null, true, false, 0, 1.5, '', 'text'),
    fc.array(tie('value'), { maxLength: 4 }),
    fc.dictionary(key, tie('value'), { maxKeys: 4, noNullPrototype: true }),
  ),
}));
const edit = fc.record({
  route: fc.array(fc.nat(), { maxLength: 4 }),
  action: fc.constantFrom('set', 'remove', 'reorder'),
  at: fc.nat(),
  key,
  value,
});

function applyEdit(root, { route, action, at, key, value }) {
  const target = route.reduce((node, step) => {
    const children = Object.values(node).filter((child) => typeof child === 'object' && child !== null);
    return children[step % children.length] ?? node;
  }, root);
  if (!Array.isArray(target)) {
    if (action === 'set') target[key] = structuredClone(value);
    else delete target[Object.keys(target)[at % Object.keys(target).length]];
  } else if (action === 'set') target.splice(at % (target.length + 1), 0, structuredClone(value));
  else if (action === 'remove') target.splice(at % (target.length || 1), 2);
  else target.reverse();
}

test("applying the patch to the request's object gives the mutators' result", async () => {
  let scripts;
  const mutator = (index) =>
    handler(`m${index}`, { mutate: ({ object }) => scripts[index].forEach((step) => applyEdit(object, step)) });
  const engine = await engineOf([0, 1, 2].map(mutator));
  const script = fc.array(edit, { maxLength: 4 });
  let patched = 0;

  const property = fc.asyncProperty(value, value, fc.tuple(script, script, script), async (spec, status, drawn) => {
    scripts = drawn;
    const object = { spec, status };
    const expected = structuredClone(object);
    for (const step of drawn.flat()) applyEdit(expected, step);
    const patch = JSON.parse(patchTextOf(await engine.mutate(creating(structuredClone(object)))));
    if (patch.length > 0) patched++;
    // Another implementation applies it, and checks each operation as it goes.
    expect(JSON.stringify(sorted(jsonPatch.applyPatch(object, patch, true, false).newDocument))).toBe(
      JSON.stringify(sorted(expected)),
    );
  });
  await fc.assert(property, { seed: 6902, numRuns: 1500 });
  expect(patched).toBeGreaterThan(1000);
});

function sorted(node) {
  if (typeof node !== 'object' || node === null) return node;
  if (Array.isArray(node)) return node.map(sorted);
  return Object.fromEntries(
    Object.keys(node)
      .sort()
      .map((name) => [name, sorted(node[name])]),
  );
}

test.each([
  [
    'a missing parent is added whole',
    '{"metadata":{}}',
    (object) => (object.metadata.labels = { a: '1' }),
    '[{"op":"add","path":"/metadata/labels","value":{"a":"1"}}]',
  ],
  [
    'a key is escaped',
    '{"data":{}}',
    (object) => (object.data['example.com/~1'] = ''),
    '[{"op":"add","path":"/data/example.com~1~01","value":""}]',
  ],
  [
    'items are removed from the end',
    '{"list":[1,2,3]}',
    (object) => (object.list.length = 1),
    '[{"op":"remove","path":"/list/2"},{"op":"remove","path":"/list/1"}]',
  ],
  ['undefined removes a field', '{"a":1}', (object) => (object.a = undefined), '[{"op":"remove","path":"/a"}]'],
  [
    'unknown fields, binary data and large integers are not touched',
    '{"novel":{"n":9223372036854775807},"data":{"a":"/w==","b":""}}',
    (object) => (object.x = 1),
    '[{"op":"add","path":"/x","value":1}]',
  ],
  [
    'a shifted large integer keeps its digits',
    '{"list":[9007199254740993,"9007199254740993\\" 9007199254740993"]}',
    (object) => object.list.unshift(0),
    '[{"op":"replace","path":"/list/0","value":0},{"op":"replace","path":"/list/1","value":9007199254740993},' +
      '{"op":"add","path":"/list/2","value":"9007199254740993\\" 9007199254740993"}]',
  ],
  [
    '__proto__ is a key like any other',
    '{"data":{"__proto__":"a"}}',
    (object) => ((object.copy = { ...object.data }), (object.data['__proto__'] = 'b')),
    '[{"op":"replace","path":"/data/__proto__","value":"b"},{"op":"add","path":"/copy","value":{"__proto__":"a"}}]',
  ],
])('%s', async (_name, json, mutate, expected) => {
  expect(await patchFor(json, mutate)).toBe(expected);
});

test.each([[{}], [[]], [null], [0]])('sameJson tells %j from an absent value', (value) => {
  expect([sameJson(value, undefined), sameJson(undefined, value)]).toEqual([false, false]);
  expect(sameJson(undefined, undefined)).toBe(true);
});

test('an object that takes over 50,000 changes is denied, even by a mutator that ignores failures', async () => {
  const mutate = ({ object }) => void object.items.fill(1);
  const engine = await engineOf(handler('rule', { mutate, failurePolicy: 'Ignore' }));
  const answerTo = async (count) => (await engine.mutate(creating({ items: Array(count).fill(0) }))).response;
  expect(JSON.parse(patchTextOf({ response: await answerTo(50_000) }))).toHaveLength(50_000);
  expect((await answerTo(50_001)).status).toEqual({
    code: 413,
    reason: 'RequestEntityTooLarge',
    message: 'rule: not judged: it would take more than 50,000 changes; make the object smaller',
  });
});
