// The server parses the field sets of `managedFields` only when they are read. No rule may be able to tell.
import fc from 'fast-check';
import jsonPatch from 'fast-json-patch';
import { beforeAll, expect, test } from 'vitest';
import { serveInProcess } from '../support/cli.js';
import { configMap, creating, handler } from '../support/handlers.js';
import { reviewOf } from '../support/requests.js';

let server;
let edit;
let seen;
beforeAll(async () => {
  const rule = handler('rule', {
    mutate: ({ object }) => void edit(object),
    validate: ({ object }) => void (seen = object),
  });
  server = await serveInProcess({ handlers: [rule] });
});

const key = fc.constantFrom('.', 'f:a', 'k:{"name":"x"}', 'a\\', '}', 'é😀', 'a\nb', '7', 'fieldsV1', ',"fieldsV1":{}');
const { fieldSet } = fc.letrec((tie) => ({
  fieldSet: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom({}, {}, {}, {}, {}, {}, null, 1, 'text', [{}]),
    fc.dictionary(key, tie('fieldSet'), { maxKeys: 3, noNullPrototype: true }),
    fc.dictionary(key, tie('fieldSet'), { maxKeys: 3, noNullPrototype: true }),
  ),
}));
/** In every second entry, another field follows the field set. */
const entryOf = (fieldsV1, index) => ({ manager: 'kubectl', fieldsV1, ...(index % 2 === 1 && { time: 'now' }) });
const managedBy = (sets) => configMap({}, { managedFields: sets.map(entryOf) });
const objects = fc.array(fieldSet, { minLength: 2, maxLength: 3 }).map(managedBy);
const nested = (depth) => (depth === 1 ? {} : { 'f:a': nested(depth - 1) });

test('a validator sees each field set as it was sent, and cannot change it', async () => {
  const property = fc.asyncProperty(objects, async (object) => {
    await server.review('validate', creating(object));
    expect(JSON.stringify(seen)).toBe(JSON.stringify(object));
    const [entry] = seen.metadata.managedFields;
    expect(Object.isFrozen(entry.fieldsV1)).toBe(true);
    expect(() => (entry.fieldsV1 = {})).toThrow(TypeError);
  });
  await fc.assert(property, { seed: 1, numRuns: 60, examples: [[managedBy([nested(16), nested(17), {}])]] });
});

test.each([
  ['nothing', () => {}],
  ['a read', ([entry]) => JSON.stringify(entry)],
  ['an edit inside', ([entry]) => entry.fieldsV1 instanceof Object && (entry.fieldsV1[0] = {})],
  ['a replacement', ([entry]) => (entry.fieldsV1 = { 'f:new': {} })],
  ['a removal', ([entry]) => delete entry.fieldsV1],
  ['a removal by undefined', ([entry]) => (entry.fieldsV1 = undefined)],
  ['a new field beside it', ([entry]) => (entry.subresource = 'status')],
  ['a change of order', (entries) => entries.reverse()],
  ['a repeated entry', (entries) => entries.push(entries[0])],
])("a mutator's patch holds %s", async (_name, change) => {
  edit = ({ metadata }) => change(metadata.managedFields);
  const property = fc.asyncProperty(objects, async (object) => {
    const { patch } = await server.review('mutate', creating(object));
    const expected = JSON.parse(JSON.stringify(object));
    edit(expected);
    const patched = jsonPatch.applyPatch(
      JSON.parse(JSON.stringify(object)),
      patch ? JSON.parse(Buffer.from(patch, 'base64')) : [],
    );
    expect(patched.newDocument).toEqual(expected);
  });
  await fc.assert(property, { seed: 2, numRuns: 15 });
});

test.each(['{"a":{},}', '{"a":{}"b":{}}', '{"a\n":{}}', '{"a\\q":{}}', '{"a":{}', '{,}'])(
  'a body with the field set %j is no JSON',
  async (text) => {
    const body = JSON.stringify(reviewOf(creating(managedBy(['HERE'])))).replace('"HERE"', text);
    expect((await server.http(`/validate/${server.token}`, { body })).status).toBe(400);
  },
);

test('a field set counts towards the limit on nesting', async () => {
  const verdictAt = async (levels) => {
    let data = { manager: 'kubectl', fieldsV1: nested(10) };
    for (let level = 0; level < levels; level++) data = { data };
    return (await server.review('validate', creating(configMap(data)))).allowed;
  };
  expect([await verdictAt(186), await verdictAt(187)]).toEqual([true, false]);
});
