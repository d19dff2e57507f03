import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import {
  apiOf,
  invalid,
  MANAGED_BY,
  namespace,
  OWN_MANAGER,
  PREFIX,
  READY,
  RECORD,
  scene,
  STRINGS,
  USHER,
  validatorThat,
} from '../../support/merge.js';
import { startMerging } from './world.js';

let cluster, api, unguarded, eks, merged;
beforeAll(async () => {
  ({ cluster, api, unguarded, eks, merged } = await startMerging());
});

describe('the guard', () => {
  let shared;
  // No test changes its merged value. Polling works only within a test, hence not beforeAll.
  beforeEach(async () => {
    shared ??= await merged({ jsonSchema: STRINGS });
  });

  test.each([['- base\n'], [null]])('denies setting a managed key to %j, and says where to go', async (list) => {
    const { s, result } = shared;
    await expect(api.patch(result, { data: { list } })).rejects.toThrow(
      `configmap-merge: data.list: is managed by MergeTarget ${s.id}; make the change in a ConfigMap that MergeSource ${s.id}-list selects`,
    );
  });

  test('allows an edit of a permissive key only with the contributions intact and the result valid', async () => {
    const { result } = await merged({ permissive: true, jsonSchema: STRINGS });
    const set = (list) => api.patch(result, { data: { list } });
    await expect(set('- base\n- ab\n')).rejects.toThrow('it changed contributed text');
    await expect(set('- base\n- a\n- 1\n')).rejects.toThrow('must be string');
    await expect(set(null)).rejects.toThrow('cannot be removed');
    expect(await set('- base\n- a\n- fine\n')).toBe('');
  });

  test('allows unmanaged keys, labels and other annotations', async () => {
    const patch = { data: { mine: 'x' }, metadata: { labels: { a: 'b' }, annotations: { c: 'd' } } };
    expect(await api.patch(shared.result, patch)).toBe('');
  });

  test.each([
    ['changing the claim', { metadata: { annotations: { [MANAGED_BY]: 'merge/x' } } }, 'is kept by MergeTarget'],
    ['removing the claim', { metadata: { annotations: { [MANAGED_BY]: null } } }, 'is kept by MergeTarget'],
    ['writing the exempt note', { metadata: { annotations: { [`${PREFIX}exempt-edit`]: 'x' } } }, 'is kept by'],
    ['changing the record', { metadata: { annotations: { [RECORD]: '{}' } } }, 'is kept by'],
    ['immutable', { immutable: true }, 'could no longer update'],
  ])('denies %s', (_name, patch, message) => expect(api.patch(shared.result, patch)).rejects.toThrow(message));

  test('denies adding the claim', async () => {
    const patch = { metadata: { annotations: { [MANAGED_BY]: shared.s.id } } };
    await expect(api.patch(shared.a, patch)).rejects.toThrow('is set by the controller');
  });

  test('only warns where the claim names a MergeTarget that is gone', async () => {
    const result = scene().result({ list: 'a' }, { annotations: { [MANAGED_BY]: 'merge/gone' } });
    await unguarded.create(result);
    expect(await api.patch(result, { data: { list: 'b' } })).toContain('merge/gone, which no longer manages');
    expect(await api.delete(result)).toContain('merge/gone');
  });

  test.each([
    ['appends', '- base\n- a\n- node\n', '- base\n- node\n'],
    ['prints the list anew', '- "a"\n- "base"\n- "node"\n', '- base\n- "node"\n'],
    ['overwrites the value', '- node\n', '- node\n'],
    ['removes an entry of the baseline', '- a\n', ''],
  ])('allows an exempt user who %s, and the baseline follows', async (_name, list, baseline) => {
    const { result, target } = await merged({ jsonSchema: STRINGS });
    expect(await eks.patch(result, { data: { list } })).toBe('');
    await api.expectAnnotation(result, `${PREFIX}exempt-edit`, undefined);
    await api.expectData(result, { list: `${baseline}- a\n` });
    await api.delete(target);
    await api.expectData(result, { list: baseline });
  });

  test("does not undo an exempt user's entry that the schema refuses", async () => {
    const { result, target } = await merged({ jsonSchema: STRINGS });
    await eks.patch(result, { data: { list: '- base\n- a\n- 1\n' } });
    await api.expectCondition(target, invalid(/in the baseline, line 2/));
    expect((await api.get(result)).data.list).toBe('- base\n- 1\n- a\n');
    await api.patch(target, { spec: { data: { list: { jsonSchema: null } } } });
    await api.expectCondition(target, READY);
  });

  test("never moves lines that extend a contributed entry onto the baseline's", async () => {
    const s = scene();
    const [node, team, more] = ['- groups:\n  - nodes\n', '- groups:\n  - team\n', '  - masters\n'];
    const result = s.result({ list: node });
    await api.create(result, s.part('a', team), s.source(), s.target({ list: { permissive: true, format: 'yaml' } }));
    await api.expectData(result, { list: node + team });
    const patch = { data: { list: node + team + more } };
    await expect(api.patch(result, patch)).rejects.toThrow('it changed contributed text');
    await eks.patch(result, patch);
    await api.expectData(result, { list: node + team + more + team });
  });

  test('denies an edit that would be invalid once it is moved ahead of the contributions', async () => {
    const { result } = await merged({ permissive: true, jsonSchema: '{"items":[{},{"const":"a"}]}' });
    await expect(api.patch(result, { data: { list: '- base\n- a\n- b\n' } })).rejects.toThrow('must be equal to');
  });

  test('denies edits while a validator is silent, but loses none, and still revokes', async () => {
    let isUp = true;
    const { validator } = await validatorThat(({ uid }) => (isUp ? { uid, valid: true } : undefined));
    const { s, result, target } = await merged({ permissive: true, validator: { ...validator, timeoutSeconds: 3 } });
    const edit = { data: { list: '- base\n- a\n- kept\n' } };
    isUp = false;
    await Promise.all([
      expect(api.create(s.part('b', '- b\n'))).rejects.toThrow(/no verdict.*try again once it answers/),
      expect(api.patch(result, edit)).rejects.toThrow('the edit cannot be checked'),
    ]);
    await unguarded.patch(result, edit);
    await api.expectCondition(target, invalid(/no verdict/));
    await api.expectData(result, { list: '- base\n- kept\n- a\n' });
    await unguarded.create(s.part('b', '- b\n'));
    await api.delete(s.part('a'));
    await api.expectData(result, { list: '- base\n- kept\n' });
    isUp = true;
    await api.patch(target, { metadata: { labels: { wake: 'up' } } });
    await api.expectData(result, { list: '- base\n- kept\n- b\n' });
  });

  test('denies creating, editing or labelling a source that would break the value', async () => {
    const { s, a } = shared;
    const prefix = `data.list: would make key list of MergeTarget ${s.id} invalid:`;
    await expect(api.create(s.part('b', '- b\n- 1\n'))).rejects.toThrow(`${prefix} line 2: [1]: must be string`);
    await expect(api.patch(a, { data: { list: '- "open\n' } })).rejects.toThrow(/invalid: line \d: not valid YAML/);
    const plain = s.part('c', '- 1\n', { labels: {} });
    await api.create(plain);
    await expect(api.patch(plain, { metadata: { labels: { merge: s.name } } })).rejects.toThrow(prefix);
    await expect(api.create(s.part('d', `- ${'x'.repeat(1024 * 1024 - 5)}`))).rejects.toThrow('past 1 MiB');
  });

  test('allows a good edit while another source is broken, and denies a bad one', async () => {
    const { s, a } = await merged({ jsonSchema: STRINGS });
    await unguarded.create(s.part('b', '- 1\n'));
    expect(await api.patch(a, { data: { list: '- fine\n' } })).toBe('');
    await expect(api.patch(a, { data: { list: '- 2\n' } })).rejects.toThrow('line 1: [0]: must be string');
  });

  test.each([
    ['deleting', (a) => api.delete(a)],
    ['unlabelling', (a) => api.patch(a, { metadata: { labels: null } })],
  ])('warns of %s a source that the value needs, and revokes it all the same', async (_name, withdraw) => {
    const { a, result } = await merged({ jsonSchema: '{"minItems":2}' });
    expect(await withdraw(a)).toMatch(/without this, key list .* must NOT have fewer than 2 items/);
    await api.expectData(result, { list: '- base\n' });
  });

  test('denies a second MergeTarget for a ConfigMap, however it is spelled', async () => {
    const { s } = shared;
    for (const [target, metadata] of [
      [s.name, { name: 'second' }],
      [s.id, { namespace: 'tenants' }],
    ]) {
      await expect(api.create(s.target({}, { target }, metadata))).rejects.toThrow(`MergeTarget ${s.id} already has`);
    }
  });

  test.each([
    [{ list: { jsonSchema: 'type: array' } }, 'spec.data.list.jsonSchema: is not JSON'],
    [{ list: { jsonSchema: '{"type":"list"}' } }, 'spec.data.list.jsonSchema: does not compile'],
    [{ list: { jsonSchema: '{"$ref":"other.json"}' } }, 'is not local'],
    [{ list: { jsonSchema: '{}', jsonSchemaRef: { name: 'a', key: 'b' } } }, 'has both'],
    [{ list: { jsonSchemaRef: { name: 'a/b', key: 'c' } } }, 'jsonSchemaRef.name: is not a name'],
    [{ list: { contributionSchema: '{"typ":"array"}' } }, 'spec.data.list.contributionSchema: '],
    [{ list: { jsonSchema: '{"items":{"additionalproperties":false}}' } }, /additionalproperties.* at #\/items/],
    [{ list: { jsonSchema: '{"items":{"format":"email"}}' } }, /format.* at #\/items/],
    [{ list: { uniqueBy: 'name', format: 'json' } }, 'spec.data.list.format: must be yaml'],
    [{ list: { allowedNames: ['system:nodes'] } }, 'applies only to mapRoles and mapUsers'],
    [{ 'a b': {} }, 'is not a key name'],
    [{ list: { format: 'toml' } }, 'Unsupported value: "toml"'],
    [{ list: { validator: { url: 'validator' } } }, 'validator.url: is not usable'],
  ])('denies a MergeTarget with %j', (data, message) =>
    expect(api.create(scene().target(data))).rejects.toThrow(message),
  );

  test('allows the keywords of a schema that only annotate', async () => {
    const jsonSchema = '{"title":"a","description":"b","$comment":"c","examples":[[]],"default":[],"type":"array"}';
    expect(await api.create(scene().target({ list: { jsonSchema } }))).toBe('');
  });

  test('denies a bad spec.target, and changing it even where the guard is bypassed', async () => {
    await expect(api.create(scene().target({}, { target: 'merge/' }))).rejects.toThrow('is not a reference');
    await expect(unguarded.patch(shared.target, { spec: { target: 'moved' } })).rejects.toThrow('cannot change');
  });

  test('warns of what does not exist yet', async () => {
    const s = scene();
    expect(await api.create(s.source())).toContain('does not exist; create it');
    // The guard finds MergeSources in its cache, which the controller shares.
    await expect.poll(async () => (await api.get(s.source())).status).toBeDefined();
    expect(await api.create(s.part('a', 'a'))).toContain('names a MergeTarget or key that does not exist');
    const target = s.target({ list: { jsonSchemaRef: { name: 'later', key: 'json' } } });
    expect(await api.create(target)).toContain('ConfigMap merge/later does not exist');
    expect(await api.create(s.source('extra'))).toContain('has no key extra');
  });

  test.each([
    [{ selector: {} }, 'spec.selector: is empty'],
    [{ selector: { 'a,b': 'c' } }, 'spec.selector: is not a map of labels'],
    [{ source: {} }, 'spec.source.data: is missing'],
    [{ target: { name: 'x' } }, 'spec.target.data: is missing'],
    [{ target: { name: '/x', data: 'list' } }, 'spec.target.name: is not a reference'],
  ])('denies a MergeSource with %j', (spec, message) =>
    expect(api.create(scene().source('list', spec))).rejects.toThrow(message),
  );

  test('denies a MergeSource whose output would break the value', async () => {
    const { s } = shared;
    const selector = { numbers: s.name };
    await api.create(s.part('n', '- 1\n', { labels: selector }));
    const source = s.source('list', { selector }, { name: `${s.name}-numbers` });
    await expect(api.create(source)).rejects.toThrow(`would make key list of MergeTarget ${s.id} invalid`);
  });

  test('only warns of a MergeSource that selects good ConfigMaps besides a bad one', async () => {
    const s = scene();
    await api.create(s.target({ list: { jsonSchema: STRINGS } }), s.part('a', '- 1\n'), s.part('b', '- b\n'));
    expect(await api.create(s.source())).toContain('selects 1 ConfigMap that key list');
    await api.expectData(s.result(), { list: '- b\n' });
  });

  test.each(['usher/managed-resource/managed-resource', 'usher'])(
    'judges what usher writes as %s like the write of anyone else',
    async (manager) => {
      const { s, result } = shared;
      const usher = apiOf(cluster, USHER, undefined, manager);
      await expect(usher.create(s.part('wrapped', '- 1\n'))).rejects.toThrow('must be string');
      await expect(usher.patch(result, { data: { list: '- mine\n' } })).rejects.toThrow('is managed by');
      await expect(usher.delete(result)).rejects.toThrow('delete the MergeTarget first');
      await expect(usher.create(scene().source())).rejects.toThrow('cannot be written through usher');
    },
  );

  test('does not take another user for the controller because of its field manager', async () => {
    const impostor = apiOf(cluster, 'impostor', undefined, OWN_MANAGER);
    await expect(impostor.patch(shared.result, { data: { list: '' } })).rejects.toThrow('is managed by');
  });

  test('quotes nothing of another object in any answer', async () => {
    const { validator } = await validatorThat(({ uid, data, sources }) => ({
      uid,
      valid: !data.includes('vetoed'),
      errors: [{ message: data + JSON.stringify(sources) }],
    }));
    const s = scene();
    const items = { properties: { name: { pattern: '^[a-z]+$|hidden' }, hidden: { type: 'string' } } };
    const key = { uniqueBy: 'name', jsonSchema: JSON.stringify({ items, maxItems: 3 }), validator };
    const [result, target] = [s.result({ list: '- name: base\n  hidden: a\n' }), s.target({ list: key })];
    await api.create(result, target, s.source(), s.part('hidden', '- name: taken\n  hidden: b\n'));
    await unguarded.create(
      s.part('hidden-bad', '- name: bad\n  hidden: 1\n'),
      s.configMap(s.name + 's', { json: '{"hidden":1}' }),
    );
    await api.expectRefused(target, s.part('hidden-bad'));

    const denialOf = (write) =>
      write.then(
        () => 'allowed',
        ({ message }) => message,
      );
    const offer = (text) => denialOf(api.create(s.part('mine', text)));
    const answers = [
      await offer('- name: taken\n'),
      await offer('- name: base\n'),
      await offer('- name: UPPER\n'),
      await offer('- name: vetoed\n'),
      await offer('- name: one\n- name: two\n'),
      await denialOf(api.create(s.source('list', {}, { name: `${s.name}-twin` }))),
      await denialOf(api.create(scene().target({ list: { jsonSchemaRef: { name: s.name + 's', key: 'json' } } }))),
    ];
    await eks.patch(result, { data: { list: '- name: base\n  hidden: 1\n' } });
    answers.push(await offer('- name: fine\n'));
    expect(answers).toEqual(
      [
        'another source',
        'the baseline',
        'must match pattern',
        'vetoed',
        'more than 3',
        'no valid text',
        'not usable',
        'invalid baseline',
      ].map((words) => expect.stringContaining(words)),
    );
    expect(answers.join()).not.toContain('hidden');
  });

  test('allows an update that leaves an invalid spec as it is', async () => {
    const s = scene();
    for (const object of [s.target({ list: { jsonSchema: 'no' } }), s.source('list', { selector: {} })]) {
      await unguarded.create(object);
      expect(await api.patch(object, { metadata: { labels: { a: 'b' } } })).toBe('');
    }
  });

  test('denies authors who could not write the target, or read the sources, themselves', async () => {
    await cluster.kubectl('create role merger -n merge --verb=create --resource=mergetargets,mergesources');
    await cluster.kubectl('create rolebinding merger -n merge --role=merger --user=tenant');
    await cluster.untilAllowed('create mergetargets -n merge --as=tenant');
    const [s, tenant] = [scene(), apiOf(cluster, 'tenant', ['tenants'])];
    await expect(tenant.create(s.target())).rejects.toThrow(`you may not update ConfigMap ${s.id}`);
    await expect(tenant.create(s.source())).rejects.toThrow('you may not list those');
  });

  test('denies deleting a managed ConfigMap, and a schema, until their Namespace is being deleted', async () => {
    const s = scene('doomed');
    const schema = s.configMap('schema', { json: STRINGS });
    await api.create(schema, s.target({ list: { init: '- a', jsonSchemaRef: { name: 'schema', key: 'json' } } }));
    await api.expectCondition(s.target(), READY);
    await expect(api.delete(s.result())).rejects.toThrow(`MergeTarget ${s.id} manages this ConfigMap (list)`);
    await expect(api.delete(schema)).rejects.toThrow(`the schema of key list of MergeTarget ${s.id} is still needed`);
    await expect(api.patch(schema, { data: { json: '{"type":1}' } })).rejects.toThrow('does not compile');
    await api.delete(namespace('doomed'));
    expect([await api.delete(s.result()), await api.delete(schema)]).toEqual(['', '']);

    // As the namespace controller does, in no set order.
    await cluster.kubectl('delete rolebinding usher -n doomed');
    await api.delete(s.target());
    await api.expectGone(s.target());
  });
});
