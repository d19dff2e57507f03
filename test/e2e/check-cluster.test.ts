// `usher check --kubeconfig`, beside the same rules in a real API server.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { readYaml } from '../../src/base/yaml.js';
import { usher } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { definition, documents, object, pod } from '../support/manifests.js';
import { blocksOf } from '../support/markdown.js';

const RULES = `
import { defineHandler, kinds, labelOf } from 'kube-usher';
const deny = (isWrong, message) => (isWrong ? { message } : undefined);
const may = (verb, resource, group = '') => [{ apiGroups: [group], resources: [resource], verbs: [verb] }];
export default [
  defineHandler({ name: 'frozen', match: kinds.ConfigMap, operations: ['UPDATE'],
    validate: ({ oldObject, request }) => deny(labelOf(oldObject, 'frozen') && request.userInfo.username !== 'ops', 'is frozen') }),
  defineHandler({ name: 'teams', match: kinds.ServiceAccount, objectSelector: { matchExpressions: [{ key: 'team', operator: 'Exists' }] },
    permissions: may('get', 'configmaps'),
    validate: async ({ object, cluster }) => deny(!(await cluster.get(kinds.ConfigMap, labelOf(object, 'team'), 'prod')), 'no such team') }),
  defineHandler({ name: 'quota', match: kinds.Secret, permissions: may('list', 'configmaps'),
    validate: async ({ namespace, cluster }) => {
      const found = await cluster.list(kinds.ConfigMap, { namespace, labels: { frozen: 'yes' } });
      return deny(found.length > 0, 'frozen: ' + found.map(({ metadata }) => metadata.name).sort());
    } }),
  defineHandler({ name: 'cacti', match: { group: 'example.com', resource: 'cacti' },
    permissions: may('create', 'subjectaccessreviews', 'authorization.k8s.io'),
    validate: async ({ object, request, cluster }) =>
      deny(object.spec.size > 2 && !(await cluster.can(request.userInfo, 'delete', kinds.Node)), 'too big') }),
];`;

const config = {
  handlers: {
    'image-prefix': { namespaceSelector: { matchLabels: { env: 'prod' } }, options: { prefixes: ['ghcr.io/cybozu/'] } },
    './rules.ts': {},
  },
  exceptions: [{ handler: 'image-prefix', namespaces: ['prod'], names: ['legacy'], reason: 'moving' }],
};

const inProd = (kind, name, labels, rest) => object('v1', kind, { name, namespace: 'prod', labels }, rest);
const RBAC = 'rbac.authorization.k8s.io';
const grant = (name, users, rules) => [
  object(`${RBAC}/v1`, 'ClusterRole', name, { rules }),
  object(`${RBAC}/v1`, 'ClusterRoleBinding', name, {
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name },
    subjects: users.map((user) => ({ apiGroup: RBAC, kind: 'User', name: user })),
  }),
];

let cluster;
let cwd;
/** A kubeconfig whose user may only read, and no Secret or definition. Its context is in `prod`. */
let reader;

beforeAll(async () => {
  cluster = await startCluster();
  const stored = [
    object('v1', 'Namespace', { name: 'prod', labels: { env: 'prod' } }),
    object('v1', 'Namespace', { name: 'shop', labels: { env: 'dev' } }),
    inProd('ConfigMap', 'blue', { frozen: 'yes' }),
    definition('Cactus', 'cacti', 'Cluster', {
      spec: { type: 'object', default: {}, properties: { size: { type: 'integer', default: 3 } } },
    }),
    ...grant('writer', ['alice', 'ops'], [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'create', 'patch'] }]),
    ...grant('remover', ['ops'], [{ apiGroups: [''], resources: ['nodes'], verbs: ['delete'] }]),
    ...grant(
      'reader',
      ['system:serviceaccount:prod:reader'],
      [{ apiGroups: [''], resources: ['namespaces', 'configmaps', 'pods'], verbs: ['get', 'list'] }],
    ),
    inProd('ServiceAccount', 'reader'),
    ...['prod', 'shop'].map((namespace) => object('v1', 'ServiceAccount', { name: 'default', namespace })),
  ];
  await cluster.kubectl('apply --server-side -f -', documents(...stored));
  await cluster.untilCrdsAreServed();
  ({ cwd } = await cluster.install({ config, files: { 'rules.ts': RULES } }));

  const kubeconfig = readYaml(readFileSync(cluster.kubeconfig, 'utf8'), 'kubeconfig')[0].value;
  kubeconfig.users[0].user = { token: (await cluster.kubectl('create token reader -n prod')).stdout.trim() };
  kubeconfig.contexts[0].context.namespace = 'prod';
  reader = join(cwd, 'reader.json');
  writeFileSync(reader, JSON.stringify(kubeconfig));
});

async function check(kubeconfig, flags, ...manifests) {
  const args = ['check', '-', '--output=json', `--kubeconfig=${kubeconfig}`, ...flags];
  const { code, stdout, stderr } = await usher(args, { cwd, input: documents(...manifests) });
  expect(stderr).toBe('');
  return { code, results: JSON.parse(stdout).results };
}

const MANIFESTS = [
  pod({ name: 'web', namespace: 'prod' }, 'nginx'),
  pod({ name: 'web', namespace: 'shop' }, 'nginx'),
  pod({ name: 'legacy', namespace: 'prod' }, 'nginx'),
  inProd('ConfigMap', 'blue', { frozen: 'yes' }, { data: { a: 'b' } }),
  inProd('ConfigMap', 'new'),
  inProd('ServiceAccount', 'a', { team: 'blue' }),
  inProd('ServiceAccount', 'b', { team: 'red' }),
  inProd('Secret', 'a'),
  object('v1', 'Secret', { name: 'a', namespace: 'shop' }),
  object('example.com/v1', 'Cactus', 'a'),
];

test.each([
  ['alice', 'denied allowed allowed denied allowed allowed denied denied allowed denied'],
  ['ops', 'denied allowed allowed allowed allowed allowed denied denied allowed allowed'],
])('gives the verdicts that %s gets from the API server', async (user, expected) => {
  const real = [];
  for (const manifest of MANIFESTS) {
    const { code, stderr } = await cluster.attempt(`apply --server-side --dry-run=server --as=${user} -f -`, manifest);
    real.push(code === 0 ? 'allowed' : stderr.includes('denied the request') ? 'denied' : stderr);
  }
  const { results } = await check(cluster.kubeconfig, [`--as=${user}`], ...MANIFESTS);
  expect(results.map(({ verdict }) => verdict)).toEqual(real);
  expect(real.join(' ')).toBe(expected);
  expect(results.filter(({ operation }) => operation === 'UPDATE').map(({ name }) => name)).toEqual(['blue']);
});

test("needs only the right to read, uses the context's namespace, and says what it may not read", async () => {
  const manifests = [
    pod('web', 'nginx'),
    object('v1', 'ConfigMap', 'blue'),
    object('v1', 'Secret', { name: 'a', namespace: 'shop' }),
    object('v1', 'Service', 'unruled'),
    object('example.com/v1', 'Cactus', 'a', { spec: { size: 1 } }),
  ];
  const { code, results } = await check(reader, ['--as=alice'], ...manifests);
  expect([code, ...results.map(({ verdict }) => verdict)]).toEqual([
    2,
    'denied',
    'denied',
    'unknown',
    'allowed',
    'unknown',
  ]);
  expect(results[2].findings[0].message).toMatch(/^cannot read the cluster: secrets "a" is forbidden/);
  expect(results[4].notes).toEqual([expect.stringContaining('its CustomResourceDefinition could not be read')]);
});

test("the files take the place of the cluster's objects", async () => {
  const manifests = [inProd('ConfigMap', 'blue'), inProd('ConfigMap', 'red', { frozen: 'yes' }), inProd('Secret', 'a')];
  const { results } = await check(cluster.kubeconfig, [], ...manifests);
  expect(results[2].findings).toMatchObject([{ message: 'frozen: red' }]);
});

test('--explain answers as docs/guides/recovery.md shows', async () => {
  const [command, ...shown] = blocksOf('guides/recovery.md')
    .find(({ code }) => code.includes('--explain'))
    .code.trimEnd()
    .split('\n');
  writeFileSync(join(cwd, 'web.yaml'), JSON.stringify(MANIFESTS[1]));
  const args = command.replace('~/.kube/config', reader).split(' ').slice(2);
  expect((await usher(args, { cwd })).stdout).toContain(shown.join('\n'));

  const { results } = await check(reader, ['--explain'], MANIFESTS[0], MANIFESTS[2]);
  expect(results.map(({ explanations }) => explanations[0].message)).toEqual([
    'in enforce mode; selected by namespaceSelector env=prod; validate: denied',
    expect.stringContaining('excused by the exception "moving"'),
  ]);
});

test('reads no cluster without the flag, and stops at one that refuses it', async () => {
  const options = { cwd, input: documents(MANIFESTS[0]), env: { KUBECONFIG: cluster.kubeconfig } };
  expect(await usher(['check', '-'], options)).toMatchObject({ code: 2, stdout: expect.stringContaining('1 unknown') });

  const stale = join(cwd, 'stale.json');
  writeFileSync(stale, readFileSync(reader, 'utf8').replace(/"token":"/, '$&x'));
  expect(await usher(['check', '-', `--kubeconfig=${stale}`], options)).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(/^https:\/\/127\.0\.0\.1:\d+: Unauthorized.*\n$/),
  });
});

test.each([
  ['warn', /^in warn mode \(overridden by .* until .*: outage\); .*validate: warned$/],
  ['off', /^it is off \(overridden by .* until .*: outage\)$/],
])('an override to %s applies, and is named', async (mode, explanation) => {
  const kubeconfig = `--kubeconfig=${cluster.kubeconfig}`;
  const override = await usher([
    'override',
    'image-prefix',
    `--mode=${mode}`,
    '--for=1h',
    '--reason=outage',
    kubeconfig,
  ]);
  expect(override).toMatchObject({ code: 0 });
  await expect.poll(async () => (await cluster.attempt('create --dry-run=server -f -', MANIFESTS[0])).code).toBe(0);

  const input = documents(MANIFESTS[0]);
  const { code, stdout, stderr } = await usher(['check', '-', '--explain', '--output=json', kubeconfig], {
    cwd,
    input,
  });
  expect([code, JSON.parse(stdout).results[0].explanations[0].message]).toEqual([
    0,
    expect.stringMatching(explanation),
  ]);
  expect(stderr).toContain(`image-prefix is overridden to ${mode} in the cluster`);
});
