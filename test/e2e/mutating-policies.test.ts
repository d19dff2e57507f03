// Each write is sent twice as a dry run: with the policies in kube-apiserver, and then with them in usher.
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { waitFor } from '../../dist/src/sandbox/wait.js';
import * as fixture from '../fixtures/cel/mutations.js';
import { celProject, resourceRule } from '../support/cel-policies.js';
import { startCluster } from '../support/cluster.js';
import { customKind } from '../support/custom-resources.js';
import { dryRunner, inParallel } from '../support/dry-run.js';
import { annotate, boundMutator, inSpec, kyvernoMutator, patchOf } from '../support/mutating-policies.js';
import { generatePods } from '../support/pods.js';

const SEED = Number(process.env.SEED ?? 1);
const PODS = '/api/v1/namespaces/default/pods';
const GADGETS = '/apis/example.com/v1/namespaces/default/gadgets';

const { crd } = customKind('Gadget');
crd.spec.versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: fixture.GADGET_SCHEMA } }];

const metadataOf = (name, labels) => ({ ...fixture.METADATA, name, labels: { case: name, ...labels } });
const podOf = (name) => ({ apiVersion: 'v1', kind: 'Pod', metadata: metadataOf(name), spec: fixture.POD_SPEC });
const gadgetOf = (name) => ({
  ...podOf(name),
  apiVersion: 'example.com/v1',
  kind: 'Gadget',
  spec: fixture.GADGET_SPEC,
});

/** A policy and its binding, for the objects of one case. */
function policyFor(name, { labels, resource = 'pods', ...spec }, binding, policyName = name) {
  const objectSelector = { matchLabels: { case: name, ...labels } };
  const matchConstraints = { resourceRules: [resourceRule(resource)], objectSelector };
  return boundMutator(policyName, { matchConstraints, ...spec }, binding);
}

const policies = [];
const writes = [];

for (const [cases, resource, path, objectOf] of [
  [fixture.ON_PODS, 'pods', PODS, podOf],
  [fixture.ON_GADGETS, 'gadgets', GADGETS, gadgetOf],
]) {
  for (const [name, [outcome, mutations, spec, binding]] of Object.entries(cases)) {
    policies.push(...policyFor(name, { resource, mutations, ...spec }, binding));
    writes.push({ name, outcome, method: 'POST', path, body: objectOf(name) });
  }
}
for (const [name, specs] of Object.entries(fixture.TOGETHER)) {
  policies.push(...specs.flatMap((spec, index) => policyFor(name, spec, {}, `${name}-${index}`)));
  writes.push({ name, outcome: 'changed', method: 'POST', path: PODS, body: podOf(name) });
}

const pick = (...values) => fc.constantFrom(...values);
const eachContainer = (fields) =>
  inSpec(`containers: object.spec.containers.map(c, Object.spec.containers{name: c.name, ${fields}})`);
const someContainers = fc
  .shuffledSubarray(['c0', 'c1', 'x', 'y'], { minLength: 1 })
  .map((names) =>
    inSpec(`containers: [${names.map((name) => `Object.spec.containers{name: '${name}', image: 'new:1'}`)}]`),
  );
const index = pick('0', '1', '-1', '-');
const operation = fc.oneof(
  index.map((at) => `add /spec/containers/${at} {'name': 'added', 'image': 'added'}`),
  index.map((at) => `replace /spec/containers/${at}/image 'replaced'`),
  pick(
    "test /spec/containers/0/name 'c0'",
    'test /spec/hostNetwork true',
    'remove /spec/containers/0/securityContext',
    'remove /spec/volumes/0',
    'move /spec/containers/0 /spec/containers/-1',
    "add /metadata/labels/patched 'yes'",
    'copy /metadata/labels/copied /metadata/name',
    "add /spec/tolerations [{'key': 'a', 'operator': 'Exists'}]",
  ),
);
const mutation = fc.oneof(
  someContainers,
  fc.array(operation, { minLength: 1, maxLength: 3 }).map((operations) => patchOf(...operations)),
  pick(
    eachContainer("resources: Object.spec.containers.resources{limits: {'cpu': '0.5'}}"),
    eachContainer("image: 'mirror.example.com/' + c.image"),
    eachContainer('securityContext: Object.spec.containers.securityContext{runAsGroup: 5}'),
    eachContainer("ports: [Object.spec.containers.ports{containerPort: 80, name: 'web-' + c.name}]"),
    inSpec("volumes: [Object.spec.volumes{name: 'scratch'}]"),
    inSpec(
      'activeDeadlineSeconds: 60, securityContext: Object.spec.securityContext{?fsGroup: object.spec.securityContext.?runAsUser}',
    ),
  ),
  pick(
    annotate('names', "object.spec.containers.map(c, c.name + ' ' + c.imagePullPolicy).join(',')"),
    annotate('requests', "object.spec.containers.map(c, c.resources.?requests.?cpu.orValue('none')).join(',')"),
    annotate('old', "oldObject == null ? 'none' : oldObject.spec.containers[0].image"),
    annotate('volume', 'object.spec.volumes[0].name'),
  ),
);
const randomSpec = fc.record({
  mutations: fc.array(mutation, { minLength: 1, maxLength: 4 }),
  failurePolicy: pick('Fail', 'Ignore'),
});

const RANDOM_POLICIES = 40;
const randomSpecs = fc.sample(randomSpec, { numRuns: RANDOM_POLICIES, seed: SEED, unbiased: true });
policies.push(...randomSpecs.flatMap((spec, at) => policyFor(`random-${at}`, spec)));
const generated = generatePods(3 * RANDOM_POLICIES, SEED).map((pod, at) => ({
  ...pod,
  metadata: { ...pod.metadata, labels: { case: `random-${at % RANDOM_POLICIES}` } },
}));
for (const pod of generated) {
  const name = `${pod.metadata.name} under ${JSON.stringify(randomSpecs[pod.metadata.labels.case.slice('random-'.length)])}`;
  const fresh = { ...pod, metadata: { ...pod.metadata, name: `new-${pod.metadata.name}` } };
  const relabelled = { metadata: { labels: { edited: 'yes' } } };
  writes.push({ name, sort: 'create', method: 'POST', path: PODS, body: fresh });
  writes.push({ name, sort: 'update', method: 'PATCH', path: `${PODS}/${pod.metadata.name}`, body: relabelled });
}

/** What differs between two dry runs of one write is left out. */
function resultOf({ allowed, object, status }) {
  if (!allowed) {
    // The API server calls a patch that breaks a kind's types its own error. usher refuses that as any other error.
    const code = status.message.startsWith('Internal error occurred') ? 403 : status.code;
    return { allowed, code, atomics: /may not mutate atomic[^(]*/.exec(status.message)?.[0].trim() };
  }
  const metadata = { ...object.metadata, uid: undefined, creationTimestamp: undefined, managedFields: undefined };
  return { allowed, object: { ...object, metadata } };
}

let cluster;
let results;
beforeAll(async () => {
  const apiServerFlags = {
    'feature-gates': 'MutatingAdmissionPolicy=true',
    'runtime-config': 'admissionregistration.k8s.io/v1beta1=true',
  };
  cluster = await startCluster({ apiServerFlags });
  const create = (path, body) => cluster.client.request({ method: 'POST', path, body });
  await cluster.kubectl('create -f -', { apiVersion: 'v1', kind: 'List', items: [crd, ...fixture.PARAMETERS] });
  await cluster.untilCrdsAreServed();
  await inParallel(generated, (pod) => create(PODS, pod));

  const dryRun = await dryRunner(cluster);
  const send = ({ method, path, body }) => dryRun(method, path, body);
  const untouched = await inParallel(writes, send);

  // The API server takes in policies in order, so once the last works, all do. It also needs the schema of Gadgets.
  const marker = policyFor('marker', { resource: 'gadgets', mutations: annotate('marked', "'yes'") });
  const markerIs = (value) =>
    waitFor('the policies', async () => {
      const { object } = await dryRun('POST', GADGETS, gadgetOf('marker'));
      return object !== undefined && object.metadata.annotations.marked === value;
    });
  const collectionOf = ({ apiVersion, kind }) => `/apis/${apiVersion}/${kind.toLowerCase().replace(/y$/, 'ie')}s`;
  await inParallel(policies, (body) => create(collectionOf(body), body));
  for (const body of marker) await create(collectionOf(body), body);
  await markerIs('yes');
  const byApiServer = await inParallel(writes, send);

  const bindings = collectionOf(marker[1]);
  await cluster.client.request({ method: 'DELETE', path: bindings, query: { fieldSelector: 'metadata.name!=marker' } });
  await cluster.client.request({ method: 'DELETE', path: `${bindings}/marker` });
  await markerIs(undefined);
  await cluster.install(celProject([...policies, ...fixture.PARAMETERS, crd]));
  const byUsher = await inParallel(writes, send, 2);

  results = writes.map((write, at) => {
    const [before, apiServer, usher] = [untouched, byApiServer, byUsher].map((answers) => resultOf(answers[at]));
    const isSame = JSON.stringify(apiServer) === JSON.stringify(before);
    const found = !apiServer.allowed ? 'refused' : isSame ? 'same' : 'changed';
    return {
      ...write,
      found,
      apiServer,
      usher,
      messages: [byApiServer, byUsher].map((all) => all[at].status?.message),
    };
  });
}, 240_000);

test('each case gives the same object, or is refused by both', () => {
  for (const { name, outcome, found, apiServer, usher, messages } of results.filter(({ outcome }) => outcome)) {
    const label = `${name}: ${messages.join(' | ')}`;
    expect.soft(found, label).toBe(outcome);
    expect.soft(usher, label).toEqual(apiServer);
  }
});

test.each(['create', 'update'])('generated policies agree on the %s of generated Pods', (sort) => {
  const ofSort = results.filter((result) => result.sort === sort);
  for (const { name, apiServer, usher, messages } of ofSort) {
    expect.soft(usher, `${name}: ${messages.join(' | ')}`).toEqual(apiServer);
  }
  for (const outcome of ['changed', 'refused']) {
    expect(ofSort.filter(({ found }) => found === outcome).length, outcome).toBeGreaterThan(10);
  }
});

test("Kyverno's policy appends once to a workload's Pod, and leaves a stored Pod editable", async () => {
  const append = "[JSONPatch{op: 'add', path: '/spec/containers/0/args/-', value: 'more'}]";
  const later = kyvernoMutator('later', { mutations: inSpec("hostname: 'h'"), reinvocationPolicy: 'IfNeeded' });
  await cluster.install(celProject([kyvernoMutator('append', { mutations: append }), later]));

  const template = { metadata: { labels: { app: 'web' } }, spec: fixture.POD_SPEC };
  const spec = { selector: { matchLabels: template.metadata.labels }, template };
  await cluster.kubectl('create -f -', { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web' }, spec });
  const stored = (await cluster.get('deployment web')).spec.template;
  expect(stored.spec).toMatchObject({ hostname: 'h', containers: [{ args: ['1', '2', '3'] }, {}, {}] });

  await cluster.kubectl('create -f -', { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'web' }, spec: stored.spec });
  await cluster.kubectl('label pod web edited=yes');
  expect((await cluster.get('pod web')).spec.containers[0].args).toEqual(['1', '2', '3', 'more']);
});
