import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { liveLookups } from '../../dist/src/cluster/lookups.js';
import { kinds } from '../../dist/src/kube/kinds.js';
import { judgeInBoth } from '../support/cel-oracle.js';
import { bindingOf, celProject, kyvernoPolicyOf, named, policyOf, resourceRule } from '../support/cel-policies.js';
import { project, usher } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { dryRunner } from '../support/dry-run.js';
import { clusterPolicy } from '../support/published-policies.js';

const RBAC = 'rbac.authorization.k8s.io';
const ON_CONFIG_MAPS = { resourceRules: [resourceRule('configmaps')] };
const PATH = '/api/v1/namespaces/shop/configmaps';

const inShop = (apiVersion, kind, name, rest, labels) => ({
  apiVersion,
  kind,
  metadata: { name, namespace: 'shop', labels },
  ...rest,
});
const bindingTo = (role, subjects) =>
  inShop(`${RBAC}/v1`, 'RoleBinding', role, { roleRef: { apiGroup: RBAC, kind: 'Role', name: role }, subjects });

let cluster;
beforeAll(async () => {
  cluster = await startCluster();
  const rules = [
    { apiGroups: [''], resources: ['configmaps'], verbs: ['create'] },
    { apiGroups: [''], resources: ['secrets'], resourceNames: ['token'], verbs: ['get'] },
    { apiGroups: ['apps'], resources: ['deployments/scale'], verbs: ['update'] },
  ];
  const items = [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop', labels: { tier: 'gold' } } },
    inShop(`${RBAC}/v1`, 'Role', 'team', { rules }),
    bindingTo('team', [
      { kind: 'Group', name: 'team' },
      { kind: 'ServiceAccount', name: 'robot' },
    ]),
    bindingTo('missing', [{ kind: 'ServiceAccount', name: 'dangling' }]),
    inShop('v1', 'ConfigMap', 'limits', { data: { size: '2' } }, { app: 'a' }),
    inShop('v1', 'ConfigMap', 'other', { data: { size: '5' } }),
    inShop('v1', 'Secret', 'token', { stringData: { key: 'hunter2' } }),
  ];
  await cluster.kubectl('create -f -', { apiVersion: 'v1', kind: 'List', items });
});

test('semver, named formats and the authorizer give what they give in the API server', async () => {
  const text = readFileSync(join(import.meta.dirname, '../fixtures/cel/functions.txt'), 'utf8');
  const lines = text.split('\n').filter((line) => line && !line.startsWith('#'));

  const objects = lines.flatMap((line, index) => [
    policyOf(`case-${index}`, {
      matchConstraints: { resourceRules: [resourceRule('configmaps', { resourceNames: [`case-${index}`] })] },
      variables: named({ text: `'%s'.format([dyn(${line.replace(/^~ /, '')})])` }),
      // A messageExpression has no authorizer in Kubernetes, so show the value as the key that an error quotes.
      validations: ["variables.text == 'true' || {'': true}[variables.text + '.']"],
    }),
    bindingOf(`case-${index}`),
  ]);
  const caller = { user: 'alice', groups: ['team'] };
  const writes = lines.map((line, index) => ({
    line,
    path: PATH,
    body: { metadata: { name: `case-${index}` } },
    ...caller,
  }));

  for (const { line, apiServer, usher: inUsher } of await judgeInBoth(cluster, objects, writes)) {
    const resultOf = ({ denials }) => {
      const result = denials.join().replace(/^.*? resulted in error: /s, '') || 'true';
      return line.startsWith('~') && result.startsWith('composited variable') ? 'an error' : result;
    };
    const shape = line.startsWith('~') ? /^an error$/ : /^(true$|no such key|composited variable)/;
    expect.soft(resultOf(apiServer), line).toMatch(shape);
    expect.soft(resultOf(inUsher), line).toBe(resultOf(apiServer));
  }
});

test("Kyverno's lookups work under the RBAC that usher derives, and fail beyond it", async () => {
  const shown = (name, messageExpression, namespace) =>
    kyvernoPolicyOf(
      name,
      {
        matchConstraints: ON_CONFIG_MAPS,
        matchConditions: named({ own: `request.name == '${name}'` }),
        variables: named({ text: messageExpression }),
        validations: [
          { expression: "variables.text == 'never'", messageExpression: 'variables.text', message: 'hidden' },
        ],
      },
      namespace,
    );
  const namesOf = (list) => `${list}.items.map(one, one.kind + ' ' + one.metadata.name).join(', ')`;
  const withParams = (name, paramRef) =>
    clusterPolicy(
      {
        match: { resources: { kinds: ['ConfigMap'], names: [name] } },
        cel: {
          paramKind: { apiVersion: 'v1', kind: 'ConfigMap' },
          paramRef,
          expressions: [{ expression: 'false', messageExpression: 'params.data.size' }],
        },
      },
      {},
      { name },
    );
  const policies = [
    withParams('params-there', { name: 'other', namespace: 'shop' }),
    withParams('params-nearby', { name: 'other' }),
    shown('get', "resource.Get('v1', 'configmaps', 'shop', 'limits').data.size"),
    shown('absent', "resource.Get('v1', 'configmaps', 'shop', 'nothing').data.size.orValue('none')"),
    shown('cluster-wide', "resource.Get('v1', 'namespaces', '', request.namespace).metadata.labels.tier"),
    shown('labelled', namesOf("resource.List('v1', 'configmaps', request.namespace, {'app': 'a'})")),
    shown('own', namesOf(`resource.List('${RBAC}/v1', 'rolebindings')`), 'shop'),
    shown('secret', "resource.Get('v1', 'secrets', 'shop', 'token').data.key"),
    shown('computed', "string(resource.List('v1', object.data.plural, 'shop').items.size()).orValue('absorbed')"),
  ];
  const permissions = [{ apiGroups: [''], resources: ['services'], verbs: ['list'] }];
  await cluster.install(celProject(policies, { permissions }));

  const dryRun = await dryRunner(cluster);
  const messageFor = async (name, data) => (await dryRun('POST', PATH, { metadata: { name }, data })).status.message;
  expect(await messageFor('get')).toContain('cel-policy: 2 (');
  expect(await messageFor('params-there')).toContain('cel-policy: 5 (');
  expect(await messageFor('params-nearby')).toContain('cel-policy: 5 (');
  expect(await messageFor('absent')).toContain('cel-policy: none (');
  expect(await messageFor('cluster-wide')).toContain('cel-policy: gold (');
  expect(await messageFor('labelled')).toContain('cel-policy: ConfigMap limits (');
  expect(await messageFor('own')).toContain('cel-policy: RoleBinding missing, RoleBinding team, RoleBinding usher (');
  expect(await messageFor('secret')).toContain('cel-policy: hidden (');
  expect(await messageFor('computed', { plural: 'services' })).toContain('cel-policy: 0 (');
  expect(await messageFor('computed', { plural: 'secrets' })).toContain('could not decide: secrets is forbidden');
});

test('a list with a limit fails past it, and runs once for all who ask together', async () => {
  const paths = [];
  const request = (call) => (paths.push(call.path), cluster.client.request(call));
  const { list } = liveLookups({ request })({ signal: new AbortController().signal });
  const listUpTo = (limit) => list({ ...kinds.ConfigMap, limit }, { namespace: 'shop' });

  const lists = await Promise.all([listUpTo(2), listUpTo(2), listUpTo(2)]);
  expect([lists.map(({ length }) => length), paths]).toEqual([[2, 2, 2], [PATH]]);
  await listUpTo(2);
  expect(paths).toEqual([PATH, PATH]);
  await expect(listUpTo(1)).rejects.toThrow('there are over 1 configmaps; list one namespace, or select by labels');
});

test('usher check asks the authorizer of the cluster that it is given', async () => {
  const validations = [{ expression: "authorizer.requestResource.check('create').allowed()", message: 'may not' }];
  const { config, files } = celProject([
    policyOf('p', { matchConstraints: ON_CONFIG_MAPS, validations }),
    bindingOf('p'),
  ]);
  const cwd = await project(config, { ...files, 'in.yaml': inShop('v1', 'ConfigMap', 'new') });
  const checkAs = (user) => usher(['check', 'in.yaml', `--kubeconfig=${cluster.kubeconfig}`, `--as=${user}`], { cwd });
  const [robot, stranger] = await Promise.all([checkAs('system:serviceaccount:shop:robot'), checkAs('stranger')]);
  expect(robot).toMatchObject({ code: 0, stdout: expect.stringContaining('1 allowed') });
  expect(stranger).toMatchObject({ code: 1, stdout: expect.stringContaining('cel-policy: may not') });
});
