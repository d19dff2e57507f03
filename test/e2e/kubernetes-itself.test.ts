// No rule stops Kubernetes itself, and no subresource gets round a rule. The tests share one control plane, in order.
import { join } from 'node:path';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { ROOT } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';

const RULES = `
import { containersOf, defineHandler, kinds, parseQuantity } from 'kube-usher';
const selecting = (name) => ({ name, objectSelector: { matchLabels: { test: name } } });
export default [
  defineHandler({
    name: 'cpu-cap',
    match: kinds.Pod,
    validate: ({ object }) => containersOf(object).flatMap(({ container, field }) => [
      ...((parseQuantity(container.resources?.limits?.cpu) ?? 0n) > parseQuantity('2')
        ? [{ field: field + '.resources.limits.cpu', message: 'is above 2' }] : []),
      ...(container.image === 'bad' ? [{ field: field + '.image', message: 'is bad' }] : []),
      ...(object.spec.nodeName === 'reserved' ? [{ field: 'spec.nodeName', message: 'is reserved' }] : []),
    ]),
  }),
  defineHandler({
    ...selecting('no-bare-pods'),
    match: kinds.Pod,
    validate: ({ object }) => object.metadata.ownerReferences ? undefined : { message: 'has no owner' },
  }),
  defineHandler({
    name: 'replica-cap',
    match: [kinds.StatefulSet, { group: 'example.com', resource: 'pools' }],
    validate: ({ object }) => [
      ...(object.spec.replicas > 5 ? [{ field: 'spec.replicas', message: 'is above 5' }] : []),
      ...(object.spec.size > 5 ? [{ field: 'spec.size', message: 'is above 5' }] : []),
      ...(object.metadata.labels?.team ? [] : [{ message: 'has no team' }]),
    ],
  }),
  defineHandler({
    name: 'job-pool',
    match: kinds.Job,
    mutate({ object }) {
      (object.spec.template.spec.nodeSelector ??= {}).pool ??= 'batch';
      (object.metadata.annotations ??= {}).seen = 'true';
    },
  }),
];`;

const DENY_ALL = `
import { defineHandler } from 'kube-usher';
export default defineHandler({
  name: 'deny-all',
  match: { group: '*', resource: '*', subresource: '*' },
  includeNamespaces: ['default'],
  validate: () => ({ message: 'no' }),
});`;

const AUTOSCALER = '--as=system:serviceaccount:kube-system:horizontal-pod-autoscaler';

const containers = (resources = {}) => [{ name: 'app', image: 'ghcr.io/ok/app', resources }];
const pod = (name, { metadata, spec, resources } = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name, ...metadata },
  spec: { containers: containers(resources), ...spec },
});
const workload = (kind, name, labels = {}) => ({
  apiVersion: 'apps/v1',
  kind,
  metadata: { name, labels },
  spec: {
    replicas: 2,
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: { containers: containers() } },
  },
});
const job = (name) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name },
  spec: { template: { spec: { restartPolicy: 'Never', containers: containers() } } },
});
const ownerReference = ({ apiVersion, kind, metadata: { name, uid } }) => ({
  apiVersion,
  kind,
  name,
  uid,
  blockOwnerDeletion: true,
});

const POOLS = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'pools.example.com' },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind: 'Pool', plural: 'pools' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
        subresources: { scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' } },
      },
    ],
  },
};

let cluster;
let server;
const apply = (object, flags = '') => cluster.kubectl(`apply -f - ${flags}`.trim(), object);
const create = async (object, flags = '') =>
  JSON.parse((await cluster.kubectl(`create -o json -f - ${flags}`.trim(), object)).stdout);
/** What kubectl complains of, or `allowed`. */
const outcome = async (args, input) => {
  const { code, stderr } = await cluster.attempt(args, input);
  return code === 0 ? 'allowed' : stderr;
};
const patch = (target, body) => outcome([...`patch ${target}`.split(' '), '-p', JSON.stringify(body)]);
const resize = (name, resources) =>
  patch(`pod ${name} --subresource=resize`, { spec: { containers: [{ name: 'app', resources }] } });
const debug = (name, container, image) => outcome(`debug ${name} --profile=baseline -c ${container} --image=${image}`);
const autoscale = (name, replicas) =>
  outcome(`replace --raw /apis/apps/v1/namespaces/default/statefulsets/${name}/scale -f - ${AUTOSCALER}`, {
    apiVersion: 'autoscaling/v1',
    kind: 'Scale',
    metadata: { name },
    spec: { replicas },
  });
const bind = (name, node, { path = `pods/${name}/binding`, as = [] } = {}) =>
  outcome(['create', '--raw', `/api/v1/namespaces/default/${path}`, '-f', '-', ...as], {
    apiVersion: 'v1',
    kind: 'Binding',
    metadata: { name },
    target: { kind: 'Node', name: node },
  });

beforeAll(async () => {
  cluster = await startCluster({ controllers: true });
  await create(POOLS);
  // These objects are older than the rules.
  const owner = await create(workload('StatefulSet', 'owner'));
  const owned = { labels: { test: 'no-bare-pods' }, ownerReferences: [ownerReference(owner)] };
  const items = [
    pod('owned', { metadata: owned }),
    pod('large', { resources: { requests: { cpu: '1' }, limits: { cpu: '3' } } }),
    workload('StatefulSet', 'teamless'),
    job('old'),
  ];
  await apply({ apiVersion: 'v1', kind: 'List', items });
  await cluster.untilCrdsAreServed();
  server = await cluster.install({
    config: { handlers: { './rules.ts': {}, 'cpu-request-reduce': {}, 'ephemeral-storage': {} } },
    files: { 'rules.ts': RULES },
  });
});

test('the garbage collector may orphan a Pod, and nobody else may', async () => {
  expect(await patch('pod owned', { metadata: { ownerReferences: null } })).toContain('has no owner');
  await cluster.kubectl('delete statefulset owner --cascade=orphan');
  expect((await cluster.get('pod owned')).metadata.ownerReferences).toBeUndefined();
});

describe('a mutator freezes nothing', () => {
  test('an old Job can be labelled and suspended, and gets the edits that it can take', async () => {
    await cluster.kubectl('label job old team=a');
    expect(await patch('job old', { spec: { suspend: true } })).toBe('allowed');
    const { metadata, spec } = await cluster.get('job old');
    expect([metadata.annotations.seen, spec.template.spec.nodeSelector]).toEqual(['true', undefined]);
  });

  test('a Job that has yet to start can still be placed', async () => {
    await cluster.kubectl('label job old team=b --overwrite');
    expect((await cluster.get('job old')).spec.template.spec.nodeSelector).toEqual({ pool: 'batch' });
  });

  test.each([
    ['client', ''],
    ['server', '--server-side'],
  ])('a mutated Pod can be applied and diffed again, on the %s side', async (name, flag) => {
    const manifest = pod(name, { resources: { requests: { cpu: '1', 'ephemeral-storage': '5Mi' } } });
    await apply(manifest, flag);
    const { spec } = await cluster.get(`pod ${name}`);
    expect(spec.containers[0].resources.requests).toEqual({ cpu: '500m', 'ephemeral-storage': '200Mi' });
    await apply(manifest, flag);
    expect(await outcome(`diff -f - ${flag}`.trim(), manifest)).toBe('allowed');
    expect((await cluster.get(`pod ${name}`)).spec).toEqual(spec);
  });
});

test('a mirror Pod is judged but not mutated', async () => {
  const mirror = (cpu) =>
    pod('static', {
      metadata: { annotations: { 'kubernetes.io/config.mirror': 'abc' } },
      spec: { nodeName: 'a' },
      resources: { limits: { cpu } },
    });
  expect(await outcome('create -f -', mirror('3'))).toContain('is above 2');
  const { spec } = await create(mirror('1'));
  expect(spec.containers[0].resources).toEqual({ limits: { cpu: '1' }, requests: { cpu: '1' } });
  const unmarked = { metadata: { annotations: { 'kubernetes.io/config.mirror': null } } };
  expect(await patch('pod static', unmarked)).toContain('may not remove or update mirror pod annotation');
});

describe('a Pod rule sees', () => {
  test('a resize', async () => {
    await create(pod('web', { resources: { limits: { cpu: '1' } } }));
    expect(await resize('web', { limits: { cpu: '16' } })).toContain('resources.limits.cpu: is above 2');
    expect(await resize('web', { limits: { cpu: '2' } })).toBe('allowed');
  });

  test('what is new in an old Pod, and no more', async () => {
    expect(await resize('large', { limits: { cpu: '16' } })).toContain('is above 2');
    expect(await resize('large', { requests: { cpu: '2' } })).toBe('allowed');
    expect(await debug('large', 'first', 'bad')).toContain('spec.ephemeralContainers[0].image: is bad');
    expect(await debug('large', 'second', 'good')).toBe('allowed');
  });

  test('a binding to a node', async () => {
    expect(await bind('large', 'reserved')).toContain('spec.nodeName: is reserved');
    expect(await bind('large', 'reserved', { path: 'bindings' })).toContain('spec.nodeName: is reserved');
    expect(await bind('large', 'other')).toBe('allowed');
  });
});

describe('a rule on a kind that scales sees', () => {
  test('a scale', async () => {
    await create(workload('StatefulSet', 'db', { team: 'a' }));
    expect(await outcome('scale statefulset db --replicas=100')).toContain('spec.replicas: is above 5');
    expect(await autoscale('db', 100)).toContain('spec.replicas: is above 5');
    expect(await outcome('scale statefulset db --replicas=4')).toBe('allowed');
  });

  test('no more than the count in the scale of an old violator', async () => {
    expect(await outcome('label statefulset teamless a=b')).toContain('has no team');
    expect(await autoscale('teamless', 4)).toBe('allowed');
    expect(await autoscale('teamless', 6)).toMatch(/request: replica-cap: spec.replicas: is above 5\n$/);
    expect((await cluster.get('statefulset teamless')).spec.replicas).toBe(4);
  });

  test('the count of a custom resource, where its definition keeps it', async () => {
    const metadata = { name: 'workers', labels: { team: 'a' } };
    await create({ apiVersion: 'example.com/v1', kind: 'Pool', metadata, spec: { size: 1 } });
    expect(await outcome('scale pool workers --replicas=100')).toContain('spec.size: is above 5');
    expect(await outcome('scale pool workers --replicas=5')).toBe('allowed');
  });
});

test('an outage blocks a scale up, but no scale down, autoscaler or scheduler', async () => {
  await server.stop();
  expect(await outcome('scale statefulset db --replicas=5')).toContain('failed calling webhook');
  expect(await outcome('scale statefulset db --replicas=0')).toBe('allowed');
  expect(await autoscale('db', 3)).toBe('allowed');
  expect(await bind('web', 'a', { as: ['--as=system:kube-scheduler'] })).toBe('allowed');
});

test("a policy in Kubernetes' format sees the subresources that it names, and no others", async () => {
  const pods = { apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['pods'] };
  const items = Object.entries({
    ValidatingAdmissionPolicy: { matchConstraints: { resourceRules: [pods] }, validations: [{ expression: 'false' }] },
    ValidatingAdmissionPolicyBinding: { policyName: 'frozen', validationActions: ['Deny'] },
  }).map(([kind, spec]) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind,
    metadata: { name: 'frozen' },
    spec,
  }));
  await cluster.install({
    config: {
      handlers: { 'cel-policy': { options: { paths: [join(ROOT, 'examples/cel-policy/policies'), 'a.json'] } } },
    },
    files: { 'a.json': JSON.stringify({ apiVersion: 'v1', kind: 'List', items }) },
  });
  expect(await outcome('label pod web a=b')).toContain('policy frozen');
  expect(await resize('web', { limits: { cpu: '16' } })).toBe('allowed');
  await create(workload('Deployment', 'limited'));
  expect(await outcome('scale deployment limited --replicas=8')).toContain('8 replicas are too many');
  expect(await outcome('scale deployment limited --replicas=0')).toBe('allowed');
});

test('an outage of a Pod mutator blocks a new Pod, but no update', async () => {
  await (await cluster.install({ config: { handlers: { 'cpu-request-reduce': {} } } })).stop();
  expect(await outcome('create -f -', pod('new'))).toContain('failed calling webhook');
  expect(await outcome('label pod web a=b')).toBe('allowed');
});

describe('under a closed rule that denies every create and update', () => {
  const ROLE = 'system:kubelet-api-admin';

  const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 200 });

  beforeAll(async () => {
    // Replace the rules that are down with one that lets all of this be made.
    await cluster.install({ config: { handlers: { 'cpu-request-reduce': {} } } });
    await cluster.kubectl('create namespace doomed');
    await until(() => cluster.get('serviceaccount default -n doomed'));
    const owner = await create(workload('Deployment', 'web'), '-n doomed');
    const claim = {
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { name: 'data', ownerReferences: [ownerReference(owner)] },
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    };
    expect((await create(claim, '-n doomed')).metadata.finalizers).toHaveLength(1);
    await create(workload('Deployment', 'other'), '-n doomed');
    await until(async () => expect((await cluster.get('pods -n doomed')).items).toHaveLength(4));
    // This stands for an upgrade: the stored role lacks rules that a starting API server gives it.
    await patch(`clusterrole ${ROLE}`, { rules: [{ apiGroups: [''], resources: ['nodes'], verbs: ['get'] }] });
    server = await cluster.install({ config: { handlers: { './all.ts': {} } }, files: { 'all.ts': DENY_ALL } });
    expect(await outcome(`label clusterrole ${ROLE} a=b`)).toContain('deny-all: no');
  });

  test('a Namespace with workloads, finalizers and owners is deleted', async () => {
    await cluster.kubectl('delete deployment web -n doomed --cascade=foreground');
    await cluster.kubectl('delete deployment other -n doomed --cascade=orphan');
    await cluster.kubectl('delete namespace doomed');
    expect(await outcome('get namespace doomed')).toContain('NotFound');
  });

  test('leases renew and another API server starts, even with usher down', async () => {
    await server.stop();
    expect(await outcome(`label clusterrole ${ROLE} a=b`)).toContain('failed calling webhook');
    expect(await outcome('scale statefulset db --replicas=5')).toContain('failed calling webhook');
    expect(await outcome('scale statefulset db --replicas=1')).toBe('allowed');
    await create({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata: { name: 'leader' } });
    expect(await patch('lease leader', { spec: { renewTime: '2030-01-01T00:00:00.000000Z' } })).toBe('allowed');

    expect((await cluster.get(`clusterrole ${ROLE}`)).rules).toHaveLength(1);
    await cluster.tryAnotherApiServer();
    expect((await cluster.get(`clusterrole ${ROLE}`)).rules.length).toBeGreaterThan(1);
  });
});
