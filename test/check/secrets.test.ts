import { expect, test } from 'vitest';
import { asJson } from '../../src/check/json.js';
import { asSarif } from '../../src/check/sarif.js';
import { asText } from '../../src/check/text.js';
import { defineKind, kinds } from '../../src/sdk.js';
import { checkInProcess } from '../support/check-in-process.js';
import { engineFor } from '../support/engine.js';
import { engineOf, handler } from '../support/handlers.js';
import { object } from '../support/manifests.js';

const secret = (rest = { stringData: { password: 'hunter2' } }) =>
  object('v1', 'Secret', { name: 'login', namespace: 'shop' }, rest);
const Bundle = defineKind({
  group: 'example.com',
  version: 'v1',
  kind: 'Bundle',
  resource: 'bundles',
  scope: 'Namespaced',
});
const bundle = (spec) => object('example.com/v1', 'Bundle', 'one', { spec });

/** The text and JSON of a check, once it is certain that no format shows the password. */
async function outputsOf({ registry }, ...manifests) {
  const check = await checkInProcess(registry, ...manifests);
  const text = asText(check, { diff: true, colour: false });
  const json = asJson(check);
  for (const output of [text, json, asSarif(check, registry, '1')]) expect(output).not.toMatch(/hunter|aHVudGVy/);
  return { text, result: JSON.parse(json).results.at(-1) };
}

test("a Secret's changed values are withheld, and its labels are not", async () => {
  const mutate = ({ object }) => {
    object.data = { password: btoa('hunter3'), copy: object.data.copy ?? object.data.password };
    object.metadata.labels = { team: 'shop' };
  };
  const { text, result } = await outputsOf(await engineOf(handler('edit', { match: kinds.Secret, mutate })), secret());
  expect(text).toContain('+ data.password: (withheld)');
  expect(text).toContain('+ data["*"]: (withheld)');
  expect(text).toContain('+ metadata.labels.team: "shop"');
  expect(result.patch).toEqual([
    { op: 'add', path: '/metadata/labels', value: { team: 'shop' } },
    { op: 'add', path: '/data', withheld: true },
  ]);
});

test('a key that is made from the data of the Secret itself is withheld', async () => {
  const mutate = ({ object }) => {
    object.metadata.annotations = { [object.data.password]: 'x' };
    object.data[object.data.password] = '';
  };
  const engine = await engineOf(handler('edit', { match: kinds.Secret, mutate }));
  const { text } = await outputsOf(engine, secret({ data: { password: btoa('hunter2') } }));
  expect(text).toContain('+ metadata.annotations["*"]: (withheld)');
});

test.each([
  ['as YAML', { source: { yaml: JSON.stringify(secret()) } }, '["*"]'],
  [
    'with an overwrite',
    { source: { object: secret({}) }, overwrite: { stringData: { password: 'hunter2' } } },
    '.password',
  ],
])('a Secret in a ManagedResource, %s, is withheld', async (_name, spec, key) => {
  const engine = await engineFor({
    handlers: { 'managed-resource': { options: { resources: [{ group: '', resource: 'secrets' }] } } },
  });
  const items = [{ object: { kind: 'Secret', metadata: { name: 'login', namespace: 'shop' } }, verbs: ['create'] }];
  const binding = object('paas.il/v1beta1', 'ManagedResourceBinding', 'b', { spec: { namespaces: ['shop'], items } });
  const { text, result } = await outputsOf(
    engine,
    binding,
    object('paas.il/v1beta1', 'ManagedResource', 'm', { spec }),
  );
  expect(text).toContain(`+ spec.source.object.stringData${key}: (withheld)`);
  expect(result.patch).toContainEqual(expect.objectContaining({ op: 'add', withheld: true }));
});

const moving = handler('move', {
  match: Bundle,
  mutate: ({ object }) => void (object.spec = { moved: object.spec.moved ?? object.spec }),
});

test.each([
  ['in a list', { items: [secret()] }],
  ['as text', { text: 'apiVersion: v1\r\nkind: "Secret"\r\nstringData: { password: hunter2 }' }],
])('a Secret that any other kind wraps %s is withheld', async (_name, spec) => {
  expect((await outputsOf(await engineOf(moving), bundle(spec))).text).toContain('(withheld)');
});

test('a reference to a Secret hides nothing', async () => {
  const { text } = await outputsOf(await engineOf(moving), bundle({ ref: { kind: 'Secret', name: 'tls' } }));
  expect(text).toContain('+ spec.moved.ref.name: "tls"');
});

test('an error about a wrapped Secret is withheld', async () => {
  const validate = ({ object }) => JSON.parse(object.spec.item.stringData.password);
  const { result } = await outputsOf(
    await engineOf(handler('parse', { match: Bundle, validate })),
    bundle({ item: secret() }),
  );
  expect(result.findings).toMatchObject([{ level: 'failed', message: expect.stringContaining('withheld') }]);
});

test('an error of a handler that looks Secrets up is withheld', async () => {
  const parsing = handler('parse', {
    match: Bundle,
    permissions: [{ apiGroups: [''], resources: ['secrets'], verbs: ['get'] }],
    validate: async ({ cluster }) => JSON.parse(atob((await cluster.get(kinds.Secret, 'login', 'shop')).data.password)),
  });
  const { result } = await outputsOf(await engineOf(parsing), secret(), bundle({}));
  expect(result.findings).toMatchObject([{ level: 'failed', message: expect.stringContaining('withheld') }]);
});
