import jsonPatch from 'fast-json-patch';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { stringifyJson } from '../../src/base/json-text.js';
import { readYaml, writeYaml } from '../../src/base/yaml.js';
import { folderWith, usher } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { definition, documents, object, pod, TRUSTED, workload, WORKLOAD_KINDS } from '../support/manifests.js';

// Each rule's answer turns on something that the API server does before or between the webhooks.
const RULES = `
import { containersOf, defineHandler, defineKind, kinds, labelOf } from 'kube-usher';
const Cactus = defineKind({ group: 'example.com', version: 'v1', kind: 'Cactus', resource: 'cacti', scope: 'Namespaced' });
const deny = (isWrong, message) => (isWrong ? { message } : undefined);
export default [
  defineHandler({ name: 'sidecar', match: kinds.Pod, namespaceSelector: { matchLabels: { mesh: 'on' } },
    mutate({ object: { spec } }) {
      if (spec.containers[0].name !== 'proxy') spec.containers.unshift({ name: 'proxy', image: 'ghcr.io/cybozu/proxy' });
    } }),
  defineHandler({ name: 'echo', match: kinds.Pod, mutate({ object }) {
    const { resources, imagePullPolicy, ports } = object.spec.containers.at(-1);
    const seen = [resources.requests?.cpu, resources.requests?.memory, imagePullPolicy, ports?.[0].hostPort,
      object.spec.serviceAccountName, object.metadata.ownerReferences?.[0].kind, Boolean(object.metadata.generateName)];
    object.metadata.annotations = { ...object.metadata.annotations, 'example.com/seen': seen.join() };
  } }),
  defineHandler({ name: 'complete', match: kinds.Pod, validate: ({ object }) =>
    deny(!object.metadata.name || containersOf(object).some(({ container }) => !container.imagePullPolicy), 'incomplete') }),
  defineHandler({ name: 'no-latest', match: kinds.Pod, objectSelector: { matchLabels: { tier: 'prod' } },
    validate: ({ object }) => deny(object.spec.containers.at(-1).imagePullPolicy === 'Always', 'pin the image') }),
  defineHandler({ name: 'pairs', match: [kinds.Deployment, kinds.StatefulSet], namespaceSelector: { matchLabels: { mesh: 'on' } },
    validate: ({ object }) => deny(object.spec.replicas === 1, 'one replica') }),
  defineHandler({ name: 'services', match: kinds.Service,
    mutate({ object }) { object.metadata.labels = { type: object.spec.type, protocol: object.spec.ports[0].protocol }; },
    validate: ({ object }) => deny(labelOf(object, 'type') !== 'ClusterIP', 'internal only') }),
  defineHandler({ name: 'secrets', match: kinds.Secret, validate: ({ object }) => deny(object.data?.password === 'YWRtaW4=', 'weak') }),
  defineHandler({ name: 'teams', match: kinds.ConfigMap, objectSelector: { matchExpressions: [{ key: 'team', operator: 'Exists' }] },
    permissions: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['get'] }],
    validate: async ({ object, cluster }) => deny(!(await cluster.get(kinds.ConfigMap, labelOf(object, 'team'), 'default')), 'no such team') }),
  defineHandler({ name: 'cacti', match: Cactus, mutate({ object }) { object.spec.pot = object.spec.size * 2; },
    validate: ({ object }) => deny(object.spec.pot > 8, 'too big') }),
  defineHandler({ name: 'roles', match: kinds.ClusterRole, validate: () => ({ message: 'called' }), matchConditions: [
    { name: 'empty', expression: 'object.rules == null' },
    { name: 'named', expression: 'request.name.startsWith("w") && request.options.kind == "CreateOptions"' }] }),
  defineHandler({ name: 'tenants', match: kinds.Namespace,
    validate: ({ object }) => deny(labelOf(object, 'kubernetes.io/metadata.name').startsWith('tmp-'), 'no scratch namespaces') }),
];`;

const TRIAL = `
import { defineHandler, kinds } from 'kube-usher';
export default defineHandler({ name: 'trial', match: [kinds.Pod, kinds.Service],
  mutate({ object }) { object.metadata.labels = { tried: 'yes' }; }, validate: () => ({ message: 'only a trial' }) });`;

const config = {
  handlers: {
    'image-prefix': { options: { prefixes: ['ghcr.io/cybozu/'] } },
    'ephemeral-storage': { options: { keepExisting: true } },
    './rules.ts': {},
    './trial.ts': { mode: 'warn' },
  },
  exceptions: [
    { handler: 'image-prefix', namespaces: ['legacy'], containers: ['app'], reason: 'moving' },
    { handler: 'image-prefix', namespaces: ['shop'], reason: 'over', expires: '2020-01-01' },
    { handler: 'ephemeral-storage', namespaces: ['legacy'], reason: 'moving' },
  ],
};

const NAMESPACES = ['shop', 'mesh', 'legacy', 'kube-system'];
const STORED = [
  object('v1', 'Namespace', 'shop'),
  object('v1', 'Namespace', 'legacy'),
  object('v1', 'Namespace', { name: 'mesh', labels: { mesh: 'on' } }),
  object('v1', 'ConfigMap', { name: 'blue', namespace: 'default' }),
  definition('Cactus', 'cacti', 'Namespaced', {
    spec: {
      type: 'object',
      default: {},
      properties: { size: { type: 'integer', default: 3 }, pot: { type: 'integer' } },
    },
  }),
];

const app = (fields, spec) => ({ containers: [{ name: 'app', image: TRUSTED, ...fields }], ...spec });
const SPECS = [
  app(),
  app({ image: 'nginx' }),
  app({ image: 'ghcr.io/cybozu-evil/web:1' }),
  app({ image: 'ghcr.io/cybozu/web' }),
  app({ image: `ghcr.io/cybozu/web@sha256:${'a'.repeat(64)}`, resources: null }),
  app({ resources: { limits: { cpu: 0.5, memory: '1024Mi' } } }),
  app({ resources: { requests: { cpu: '1000m', memory: '1.5Gi' }, limits: { 'ephemeral-storage': '2Gi' } } }),
  app({ resources: { requests: { cpu: '0.0001', memory: '12e6', 'ephemeral-storage': '5Gi' } } }),
  app({ ports: [{ containerPort: 80 }] }, { hostNetwork: true }),
  app({}, { initContainers: [{ name: 'init', image: 'busybox:1' }] }),
  app({}, { initContainers: [{ name: 'init', image: TRUSTED }], volumes: [{ name: 'scratch' }] }),
];

const PODS = NAMESPACES.flatMap((namespace, row) =>
  SPECS.map((spec, index) => {
    const name = (index + row) % 4 === 0 ? { generateName: `made-${index}-` } : { name: `pod-${index}` };
    return object('v1', 'Pod', { ...name, namespace, labels: index % 2 ? { tier: 'prod' } : null }, { spec });
  }),
);
const WORKLOADS = WORKLOAD_KINDS.flatMap((kind, row) =>
  NAMESPACES.flatMap((namespace, column) =>
    [0, 1].map((turn) => {
      const spec = SPECS[(row * 3 + column + turn * 5) % SPECS.length];
      const replicas = turn && /Deployment|StatefulSet/.test(kind) ? { replicas: 2 } : {};
      return workload(kind, { name: `${kind.toLowerCase()}-${turn}`, namespace }, spec, replicas);
    }),
  ),
);
const OTHERS = [
  pod('homeless'),
  pod('homeless-stranger', 'nginx'),
  ...['shop', 'kube-system'].flatMap((namespace) => [
    object('v1', 'Service', { name: 'inner', namespace }, { spec: { ports: [{ port: 80 }] } }),
    object(
      'v1',
      'Service',
      { name: 'outer', namespace },
      { spec: { type: 'NodePort', ports: [{ port: 53, protocol: 'UDP' }] } },
    ),
    object('v1', 'Secret', { name: 'weak', namespace }, { stringData: { password: 'admin' } }),
    object(
      'v1',
      'Secret',
      { name: 'fair', namespace },
      { data: { password: 'YWRtaW4=' }, stringData: { password: 'long' } },
    ),
    ...['blue', 'red'].map((team) => object('v1', 'ConfigMap', { name: `of-${team}`, namespace, labels: { team } })),
    ...[undefined, { size: null }, { size: 5 }].map((spec, index) =>
      object('example.com/v1', 'Cactus', { name: `cactus-${index}`, namespace }, { spec }),
    ),
  ]),
  object('v1', 'Namespace', 'tmp-1'),
  object('v1', 'Namespace', 'team-1'),
  object('rbac.authorization.k8s.io/v1', 'ClusterRole', 'reader'),
  object('rbac.authorization.k8s.io/v1', 'ClusterRole', 'writer'),
];
const MANIFESTS = [...PODS, ...WORKLOADS, ...OTHERS];

let cluster;
beforeAll(async () => {
  cluster = await startCluster({ controllers: true });
  await cluster.kubectl('create -f -', documents(...STORED));
  await cluster.untilCrdsAreServed();
  const accounts = [...NAMESPACES, 'default'].map((namespace) =>
    object('v1', 'ServiceAccount', { name: 'default', namespace }, { automountServiceAccountToken: false }),
  );
  await cluster.kubectl('apply --server-side -f -', documents(...accounts));
});

/** For each object, what `kubectl create --dry-run=server` printed, or `undefined` if a webhook denied it. */
async function dryRun(objects) {
  const name = (index) => `${String(index).padStart(3, '0')}.json`;
  const folder = folderWith(Object.fromEntries(objects.map((one, index) => [name(index), one])));
  const { stdout, stderr } = await cluster.attempt([
    'create',
    '--dry-run=server',
    '-o',
    'jsonpath={@}{"\\n"}',
    '-f',
    folder,
  ]);
  const created = stdout
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
  const errors = stderr.split('\n').filter((line) => /^(Error|error|The )/.test(line));
  expect(errors.filter((line) => !/\(Forbidden\).* denied the request/.test(line))).toEqual([]);
  expect(created.length + errors.length).toBe(objects.length);
  return objects.map((_, index) =>
    errors.some((line) => line.includes(join(folder, name(index)))) ? undefined : created.shift(),
  );
}

/** The Pod that the workload's controller would send. */
function podOf({ kind, metadata: { name, namespace }, spec }) {
  const { metadata, spec: podSpec } = (spec.jobTemplate?.spec ?? spec).template;
  const owner = { Deployment: 'ReplicaSet', CronJob: 'Job' }[kind] ?? kind;
  const ownerReferences = [{ apiVersion: 'apps/v1', kind: owner, name, uid: 'u', controller: true }];
  return object('v1', 'Pod', { ...metadata, generateName: `${name}-`, namespace, ownerReferences }, { spec: podSpec });
}

/** All that any of the mutators may touch. */
const mutable = ({ metadata, spec }) => ({
  seen: metadata.annotations?.['example.com/seen'],
  labels: ['tried', 'type', 'protocol'].map((key) => metadata.labels?.[key]),
  pot: spec?.pot,
  containers: [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])].map(({ name, resources }) => [
    name,
    resources?.limits?.['ephemeral-storage'],
    // Left to itself, the API server copies this request from the limit.
    resources?.requests?.['ephemeral-storage'] ?? resources?.limits?.['ephemeral-storage'],
  ]),
});

test('YAML is read as kubectl reads it', async () => {
  const scalars =
    `yes Yes no NO on off y n Y N true True ~ null Null 0644 0o644 08 09.5 1e3 1E3 1_000 1_0.5 1:30 0x1F 0b101 -0x1f +12 .5 1. -0
    1.10 2024-01-02 2024-01-02T03:04:05Z 9007199254740993 -9223372036854775808 "yes" '0644' = 0o8 1e 0x _1 1__0 yEs 0.0 1e-2 1.5e+3`.split(
      /\s+/,
    );
  const text = `apiVersion: example.com/v1
kind: Cactus
metadata: {name: scalars}
values:
${scalars.map((scalar) => `  - ${scalar}`).join('\n')}
keys: {on: 1, n: 2, 0644: 3, 1e3: 4, "off": 5, 1.5: 6}
tagged: [!!str 1, !!int "2", !!float 3]
base: &base {a: 1, b: 2}
other: &other {b: 3, c: 4}
merged: {<<: *base, b: 9}
overwritten: {a: 9, <<: *base}
several: {<<: [*base, *other]}
literal: |
  one
   two
folded: >-
  one
  two
`;
  const viaKubectl = async (input) =>
    (await cluster.kubectl('create --dry-run=client --validate=false -o json -f -', input)).stdout;
  const ours = readYaml(text, 'scalars.yaml')[0].value;
  const expected = readYaml(await viaKubectl(text), 'kubectl.json')[0].value;
  expect(JSON.parse(stringifyJson({ ...ours, metadata: {} }))).toEqual(
    JSON.parse(stringifyJson({ ...expected, metadata: {} })),
  );
  expect(ours.values).toContain(9007199254740993n);
  expect(expected.values).toContain(9007199254740993n);

  const written = writeYaml([object('example.com/v1', 'Cactus', 'texts', { values: scalars })]);
  expect(JSON.parse(await viaKubectl(written)).values).toEqual(scalars);
});

test('usher check and kubectl create --dry-run=server agree on verdicts and mutations', async () => {
  const files = {
    'rules.ts': RULES,
    'trial.ts': TRIAL,
    'stored.yaml': writeYaml([
      ...STORED,
      object('v1', 'Namespace', 'default'),
      object('v1', 'Namespace', 'kube-system'),
    ]),
    'all.yaml': writeYaml(MANIFESTS),
  };
  const { cwd } = await cluster.install({ config, files });
  const { stdout, stderr, code } = await usher(['check', 'all.yaml', '--objects=stored.yaml', '--output=json'], {
    cwd,
  });
  expect({ stderr, code }).toEqual({ stderr: '', code: 1 });
  const { results } = JSON.parse(stdout);

  const created = await dryRun(MANIFESTS);
  const pods = await dryRun(WORKLOADS.map(podOf));
  const patched = (manifest, patch) =>
    jsonPatch.applyPatch(JSON.parse(JSON.stringify(manifest)), patch, true).newDocument;
  const title = ({ kind, metadata }) => `${kind} ${metadata.namespace}/${metadata.name ?? metadata.generateName}`;

  const online = MANIFESTS.map((manifest, index) => {
    const made = WORKLOADS.includes(manifest) ? [created[index], pods[WORKLOADS.indexOf(manifest)]] : [created[index]];
    return [title(manifest), made.every(Boolean) ? made.map(mutable) : 'denied'];
  });
  const offline = MANIFESTS.map((manifest, index) => {
    const { verdict, patch, podPatch = [] } = results[index];
    const made = [
      patched(manifest, patch),
      ...(WORKLOADS.includes(manifest) ? [patched(podOf(manifest), podPatch)] : []),
    ];
    return [title(manifest), verdict === 'allowed' ? made.map(mutable) : verdict];
  });
  expect(offline).toEqual(online);

  // The comparison means something only if the manifests are many and go every way.
  expect(MANIFESTS.length).toBeGreaterThanOrEqual(100);
  expect(results.filter(({ allowed }) => !allowed).length).toBeGreaterThan(25);
  expect(results.filter(({ patch, podPatch }) => patch.length > 0 || podPatch).length).toBeGreaterThan(25);
  const deniers = results.flatMap(({ findings }) =>
    findings.filter(({ level }) => level === 'denied').map(({ handler }) => handler),
  );
  expect([...new Set(deniers)].sort()).toEqual([
    'cacti',
    'image-prefix',
    'no-latest',
    'pairs',
    'roles',
    'secrets',
    'services',
    'teams',
    'tenants',
  ]);
});
