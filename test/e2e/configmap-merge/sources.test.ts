// What one source can and cannot do to the others, on aws-auth with no option set and on keys with rules of their own.
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { apiOf, namespace, READY, scene, STRINGS, validatorThat } from '../../support/merge.js';
import { startMerging } from './world.js';

let cluster, server, api, unguarded, merged;
beforeAll(async () => {
  const options = { targets: ['merge/*', 'kube-system/aws-auth'], exemptGroups: ['break-glass'] };
  ({ cluster, server, api, unguarded, merged } = await startMerging(options));
});

describe('aws-auth with mapRoles: {}', () => {
  const arn = (name) => `arn:aws:iam::111122223333:role/${name}`;
  const role = (name, rest = `username: ${name}`) => `- rolearn: ${arn(name)}\n  ${rest}\n`;
  const NODES = role('nodes', 'groups:\n  - system:nodes');
  const s = scene('kube-system');
  const result = s.configMap('aws-auth', { mapRoles: NODES });
  const target = s.target({ mapRoles: {}, mapUsers: {} }, { target: 'aws-auth' });
  const team = (name, text) => s.part(name, { mapRoles: text }, { namespace: 'other' });
  const expectRoles = (...texts) => api.expectData(result, { mapRoles: texts.join('') });

  let ready;
  // Polling works only within a test, hence not beforeAll.
  beforeEach(async () => {
    const sources = ['mapRoles', 'mapUsers'].map((key) => s.source(key, { namespaceSelector: {} }));
    await (ready ??= api
      .create(result, target, ...sources, team('m', role('shop')))
      .then(() => expectRoles(NODES, role('shop'))));
  });

  test.each([
    ['a line that holds only a tab', `${role('a')}\t\n`, /line 3: .*tab/],
    ['an escaped slash', role('a', 'username: "a\\/b"'), /line 2: .*escape/],
    ['an entry hidden in a comment', `# note\u2028${role('a')}`, /line 1: .*U\+2028/],
    ['a merge key', role('a', '<<: {groups: [x]}'), /line 2: .*<</],
    ['no as a name', role('a', 'username: no'), /line 2: .*quotes/],
    ['a group for the entry before it', '  - system:masters\n', /line 1: cannot continue the merged list/],
    ['a field for the entry before it', '  username: admin\n', /line 1: is not a YAML list/],
    ['an anchor', role('a', 'groups: &g [x]'), /line 2: .*anchors/],
    ['the end of the document', `${role('a')}...\n`, /line 3: .*second YAML document/],
    ['a second document', `${role('a')}---\n${role('b')}`, /line 3: .*second YAML document/],
    ['a fault after a leading ---', `---\n${role('a', 'groups: [eks:a]')}`, /line 3: .*is a system:/],
    ["the baseline's ARN", role('NODES'), /\[0\].rolearn: is already held by the baseline/],
    ["another team's ARN", role('a') + role('Shop'), /\[1\].rolearn: is already held by another source/],
    ['one ARN twice', role('a') + role('A'), /line 3: \[1\].rolearn: repeats/],
    ["a user's ARN as a role", '- rolearn: arn:aws:iam::111122223333:user/admin\n', /wrong kind/],
    ['an ARN that only Go folds to another', role('node\u017f', 'username: a'), /in ASCII/],
    ['a field that only Go takes for groups', role('a', 'Groups: [system:masters]'), /Groups: is not allowed/],
    ['a field that Go folds to groups', role('a', 'group\u017f: [system:masters]'), /is not allowed; use only/],
    ['system:masters', role('a', 'groups: [x, "system:masters"]'), /line 2: \[0\].groups\[1\]: is a system:/],
    ['an eks: user', role('a', 'username: eks:node-manager'), /username: is a system:, eks: or exempt name/],
    ['an exempt user', role('a', 'username: eks'), /exempt name/],
    ['an exempt group', role('a', 'groups: [break-glass]'), /exempt name/],
    ['a bare template', role('a', 'username: "{{SessionName}}"'), /could expand/],
    ['a template for part of system:', role('a', 'groups: ["sys{{SessionNameRaw}}:masters"]'), /could expand/],
    ['a template for part of an exempt group', role('a', 'groups: ["break-{{SessionName}}"]'), /could expand/],
    ["more than a namespace's share", `# ${'x'.repeat(400_000)}\n`, /past 384 KiB/],
  ])('denies a source with %s', (_name, text, reason) => expect(api.create(team('x', text))).rejects.toThrow(reason));

  test('holds mapUsers to the same', async () => {
    const users = (text) => api.create(s.part('u', { mapUsers: text }));
    await expect(users('- userarn: arn:aws:iam::1:user/a\n  groups: [system:masters]\n')).rejects.toThrow(
      'is a system:',
    );
    await expect(users(`- userarn: ${arn('nodes')}\n`)).rejects.toThrow('wrong kind');
  });

  test('warns of a source whose key is misspelt', async () => {
    const warnings = await api.create(s.part('typo', { maproles: role('a') }));
    expect(warnings).toContain('no MergeSource reads any of its keys; use mapRoles or mapUsers');
  });

  test('accepts what people write', async () => {
    const text = `# Ours\r\n\r\n- "rolearn": "${arn('a')}"\r\n  "username": shop:{{SessionName}} # CI\r\n  groups: [a, 'b']`;
    await api.create(team('a', text), team('b', '[]\n'));
    await expectRoles(NODES, `${text}\n`, role('shop'));
    await api.patch(team('a'), { data: { mapRoles: `# Ours\r\n--- # Roles\r\n${role('a')}` } });
    await api.patch(team('b'), { data: { mapRoles: '---\n' } });
    await expectRoles(NODES, `# Ours\r\n${role('a')}`, role('shop'));
    await api.patch(team('a'), { data: { mapRoles: '[]' } });
    await expectRoles(NODES, role('shop'));
  });

  test('lets nothing in under cover of a revocation, and takes an empty list for one however long it is', async () => {
    const both = `${role('r1')}${role('r2')}# ${'x'.repeat(350_000)}\n`;
    await api.create(team('r', both));
    await expectRoles(NODES, role('shop'), both);
    const write = (client, mapRoles) => client.patch(team('r'), { data: { mapRoles } });
    // Go cannot read the list if groups is a string. The comment has fewer characters than before, but more bytes.
    for (const [extra, reason] of [
      ['  groups: ""\n', 'must be a list of names'],
      [`# ${'€'.repeat(349_400)}\n`, 'past 1 MiB'],
    ]) {
      await expect(write(api, role('r1') + extra)).rejects.toThrow(reason);
      await write(unguarded, role('r1') + extra);
      await expect.poll(() => api.expectRefused(target, team('r'))).toContain(reason);
      await expectRoles(NODES, role('shop'), both);
    }

    await write(api, role('r1'));
    await expectRoles(NODES, role('shop'), role('r1'));
    await write(api, `# ${'We no longer need any role. '.repeat(5)}\n[]\n`);
    await expectRoles(NODES, role('shop'));
  });

  test('leaves an ARN with whoever held it first, and hands it on when they let go', async () => {
    await api.create(team('z', role('contested')));
    await expectRoles(NODES, role('shop'), role('contested'));
    // This source is older, and sorts first.
    await unguarded.patch(team('a'), { data: { mapRoles: role('Contested') } });
    expect(await api.expectRefused(target, team('a'))).toContain('held by another source');
    await expectRoles(NODES, role('shop'), role('contested'));
    await api.delete(team('z'));
    await expectRoles(NODES, role('Contested'), role('shop'));
    await api.delete(team('a'));
  });

  test('lets past only the names that the key lists, whatever its schemas allow', async () => {
    const node = role('own-nodes', 'username: system:node:{{EC2PrivateDNSName}}\n  groups: [system:nodes]');
    await api.patch(target, { spec: { data: { mapRoles: { jsonSchema: '{}', contributionSchema: '{}' } } } });
    await expect(api.create(team('n', node))).rejects.toThrow('have it listed in allowedNames');
    const allowedNames = ['system:nodes', 'system:node:{{EC2PrivateDNSName}}'];
    await api.patch(target, { spec: { data: { mapRoles: { allowedNames } } } });
    await expect.poll(() => api.create(team('n', node))).toBe('');
    await expect(api.create(team('x', role('a', 'groups: [system:masters]')))).rejects.toThrow('is a system:');
    await api.delete(team('n'));
    await expectRoles(NODES, role('shop'));
  });

  test('gives the baseline an ARN that EKS adds, at the cost of only that entry, and exempts EKS nowhere else', async () => {
    await api.patch(team('m'), { data: { mapRoles: role('shop') + role('fargate') } });
    await expectRoles(NODES, role('shop'), role('fargate'));
    const [eks, added] = [apiOf(cluster, 'eks:fargate-manager'), role('fargate', 'groups: [system:nodes]')];
    await eks.patch(result, { data: { mapRoles: NODES + role('shop') + role('fargate') + added } });
    await expectRoles(NODES, added, role('shop'));
    expect(await api.expectRefused(target, team('m'))).toContain('held by the baseline');
    await expect(eks.patch((await merged()).result, { data: { list: '' } })).rejects.toThrow('is managed by');
  });
});

test('a source that is deleted loses its text at once, although its author gave it a finalizer', async () => {
  const { result, a } = await merged();
  await api.patch(a, { metadata: { finalizers: ['example.com/keep'] } });
  await api.delete(a);
  await api.expectData(result, { list: '- base\n' });
  expect(await api.get(a)).toBeDefined();
});

test('uniqueBy and contributionSchema judge the sources of any list, and not its baseline', async () => {
  const s = scene();
  const contributionSchema = '{"items":{"properties":{"name":{"enum":["a","b","root"]}}}}';
  const result = s.result({ list: '- name: root\n- name: other\n' });
  await api.create(result, s.target({ list: { uniqueBy: 'name', contributionSchema } }), s.source());
  await api.create(s.part('a', '- name: a\n'));
  await api.expectData(result, { list: '- name: root\n- name: other\n- name: a\n' });
  for (const [text, reason] of [
    ['- name: a\n', 'held by another source'],
    ['- name: root\n', 'held by the baseline'],
    ['- name: c\n', 'must be equal to one of the allowed values'],
    ['- nom: b\n', '[0].name: is missing'],
  ]) {
    await expect(api.create(s.part('b', text))).rejects.toThrow(reason);
  }
});

describe('a bad source that got past the guard', () => {
  const vetoing = async () => ({
    validator: (await validatorThat(({ uid, data }) => ({ uid, valid: !data.includes('bad') }))).validator,
  });

  test.each([
    ['cannot be parsed', async () => ({ format: 'yaml' }), '- "bad\n'],
    ['extends the entry before it', async () => ({ format: 'yaml' }), '  more\n'],
    ['fails the schema', async () => ({ jsonSchema: STRINGS }), '- 1\n'],
    ['fails the schema only with the others', async () => ({ jsonSchema: '{"uniqueItems":true}' }), '- base\n'],
    ['fails the validator', vetoing, '- bad\n'],
    ['does not fit', async () => ({}), 'x'.repeat(1024 * 1024 - 3)],
  ])('and %s keeps its last good text or none, is named, and holds up nobody', async (_name, keySpec, bad) => {
    const { s, result, target, a } = await merged(await keySpec());
    const [fresh, other] = [s.part('b', bad), s.part('c', '- c\n')];
    await unguarded.patch(a, { data: { list: bad } });
    await unguarded.create(fresh);
    await api.expectRefused(target, a, fresh);
    await api.expectCondition(target, { status: 'Unknown', message: `Refused: ${s.id}-a, ${s.id}-b` });
    await expect
      .poll(async () => (await api.events(target, 'SourceRefused')).join())
      .toMatch(RegExp(`${s.id}-a.*${s.id}-b|${s.id}-b.*${s.id}-a`));
    const series = `usher_merge_source_refused{target="${s.id}",key="list",source="${s.id}-a"} 1`;
    await expect.poll(server.metrics).toContain(series);

    await api.delete(fresh);
    await api.create(other);
    await api.expectData(result, { list: '- base\n- a\n- c\n' });
    await api.delete(other);
    await api.expectData(result, { list: '- base\n- a\n' });
    await api.delete(a);
    await api.expectData(result, { list: '- base\n' });
    await api.expectCondition(target, READY);
    await expect.poll(server.metrics).not.toContain(series);
  });

  test('or whose Namespace became trusted is left out, and loses its text with that trust', async () => {
    const s = scene();
    const [team, target] = [namespace(s.name), s.target({ list: { init: '- base\n', jsonSchema: STRINGS } })];
    const [good, bad] = [s.part('a', '- a\n', { namespace: s.name }), s.part('b', '- 1\n', { namespace: s.name })];
    await api.create(team, target, s.source('list', { namespaceSelector: { trusted: s.name } }));
    await api.expectCondition(s.source(), { status: 'True' });
    expect(await api.create(good, bad)).toContain(`Namespace ${s.name} does not meet the spec.namespaceSelector`);
    await api.patch(team, { metadata: { labels: { trusted: s.name } } });
    await api.expectRefused(target, bad);
    await unguarded.patch(good, { data: { list: '- 2\n' } });
    await api.expectRefused(target, good, bad);
    await api.expectData(s.result(), { list: '- base\n- a\n' });
    await api.patch(team, { metadata: { labels: { trusted: null } } });
    await api.expectData(s.result(), { list: '- base\n' });
  });
});

test('merged text that a narrowed schema refuses stays, can shrink, and holds up nobody', async () => {
  const { s, result, target, a } = await merged({ jsonSchema: STRINGS });
  await api.patch(a, { data: { list: '- old-a\n- old-b\n' } });
  await api.expectData(result, { list: '- base\n- old-a\n- old-b\n' });
  await api.patch(target, { spec: { data: { list: { jsonSchema: '{"items":{"maxLength":4}}' } } } });
  await api.expectRefused(target, a);
  await api.create(s.part('b', '- b\n'));
  expect(await api.patch(a, { data: { list: '- old-b\n' } })).toContain('is still refused');
  await api.expectData(result, { list: '- base\n- old-b\n- b\n' });
});
