import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { readYaml } from '../../src/base/yaml.js';
import { ROOT } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { sumOf } from '../support/custom-resources.js';
import { deployment, manifests, nodeFor, PINNED, statusOf } from '../support/install.js';
import { metricsInMonitoring } from '../support/monitoring.js';

// One story: each test starts where the one before ended.

const BASE = join(ROOT, 'manifests');
const VALIDATING = 'validatingwebhookconfiguration usher';

let cluster, node, pods;
beforeAll(async () => {
  cluster = await startCluster({ controllers: true });
  await cluster.kubectl(['apply', '--warnings-as-errors', '-k', BASE]);
  node = await nodeFor(cluster);
});

const tryToCreate = (object, namespace = 'default') =>
  cluster.attempt(`create --dry-run=server -n ${namespace} -f -`, object);
const verdict = async (object) => (await tryToCreate(object)).stderr;
const rules = async () => (await cluster.get(VALIDATING)).webhooks?.filter(({ name }) => !name.startsWith('probe.'));
const policies = async () => [...new Set((await rules())?.map(({ failurePolicy }) => failurePolicy))];
const messages = () => pods.flatMap((pod) => pod.logs().map(({ msg }) => msg));
const metrics = async () => (await Promise.all(pods.map((pod) => pod.metrics()))).join('\n');

test('the Pods pass the restricted level, which their namespace enforces', async () => {
  const { metadata } = await cluster.get('namespace usher-system');
  expect(metadata.labels['pod-security.kubernetes.io/enforce']).toBe('restricted');
  await expect.poll(async () => (await cluster.get('pods -n usher-system')).items.length).toBe(2);
});

test("the audit's Pod passes it too", async () => {
  const text = await manifests({}, `--config=${BASE}/source/usher.yaml`, '--audit');
  await cluster.kubectl('apply --dry-run=server --warnings-as-errors -f -', text);
  const { value } = readYaml(text, 'output').at(-1);
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'audit' }, spec: value.spec.template.spec };
  expect(pod.spec.serviceAccountName).toBe('usher-audit');
  pod.spec.serviceAccountName = 'usher';
  expect(await tryToCreate(pod, 'usher-system')).toMatchObject({ code: 0, stderr: '' });
});

test('status reports an install whose Pods have not started', async () => {
  expect(await statusOf(cluster)).toMatchObject({ code: 1, stdout: expect.stringContaining('has not been filled') });
});

test('replicas that start together agree on one Secret', async () => {
  node.isFirewalled = true;
  pods = await Promise.all([node.startPod(), node.startPod()]);
  expect(Object.keys(await node.secret())).toEqual(['ca.crt', 'tls.crt', 'tls.key', 'token']);
  expect(messages().filter((message) => message === 'made a certificate and a token')).toHaveLength(1);
});

test('a server that the API server cannot reach blocks no write', async () => {
  await expect.poll(messages).toContainEqual(expect.stringContaining('has not reached usher yet'));
  await expect.poll(policies).toEqual(['Ignore']);
  expect(await tryToCreate(PINNED)).toMatchObject({ code: 0 });
  await expect.poll(metrics).toContain('usher_webhook_registered{route="validate"} 0');
  expect(await statusOf(cluster)).toMatchObject({ code: 1, stdout: expect.stringContaining('cannot reach usher') });
});

test("another policy's warning about the probe does not pass for usher's answer", async () => {
  const [apiVersion, metadata] = ['admissionregistration.k8s.io/v1', { name: 'team' }];
  const leases = { apiGroups: ['*'], apiVersions: ['*'], resources: ['leases'], operations: ['CREATE'] };
  const validations = [{ expression: 'false', messageExpression: 'object.metadata.name + " has no team"' }];
  const items = Object.entries({
    ValidatingAdmissionPolicy: { matchConstraints: { resourceRules: [leases] }, validations },
    ValidatingAdmissionPolicyBinding: { policyName: 'team', validationActions: ['Warn'] },
  }).map(([kind, spec]) => ({ apiVersion, kind, metadata, spec }));
  const policy = { apiVersion: 'v1', kind: 'List', items };
  await cluster.kubectl('create -f -', policy);
  await expect
    .poll(() => verdict({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata }))
    .toMatch('no team');

  expect(await statusOf(cluster)).toMatchObject({ code: 1, stdout: expect.stringContaining('cannot reach usher') });
  expect(await policies()).toEqual(['Ignore']);
  await cluster.kubectl('delete -f -', policy);
});

test('once it can, the registration closes and kubectl is denied', async () => {
  node.isFirewalled = false;
  // The entry for a scale down stays open.
  await expect.poll(policies).toEqual(['Fail', 'Ignore']);
  await expect.poll(() => verdict(PINNED)).toContain('denied the request: replica-count');
  expect(await tryToCreate(deployment('web'))).toMatchObject({ code: 0, stderr: '' });

  await expect.poll(async () => (await statusOf(cluster)).code).toBe(0);
  const { stdout } = await statusOf(cluster);
  expect(stdout).toMatch(/Certificate: valid until \S+ \(364 days\)/);
  expect(stdout).toMatch(/replica-count +enforce/);
  expect(stdout).toMatch(/Fail, 10 s: .*deployments\/scale/);
  const { token, 'tls.key': key } = await node.secret();
  const seen = stdout + (await metrics()) + pods.flatMap(({ lines }) => lines).join('\n');
  for (const secret of [token, key.split('\n')[1]]) expect(seen).not.toContain(secret);
});

test('every metric in the dashboard and the alerts is served', async () => {
  const served = await metrics();
  // These have a series only in trouble, which other tests cause, or are served by the audit's Pod.
  const wanted = metricsInMonitoring().filter(
    (name) => !/^usher_(audit_|merge_|rule_unserved|handler_softened)/.test(name),
  );
  expect(wanted.length).toBeGreaterThan(10);
  expect(wanted.filter((name) => !new RegExp(`^${name}[ {]`, 'm').test(served))).toEqual([]);
});

test('its rights end at its own objects', async () => {
  const can = async (what) =>
    (await cluster.attempt(`auth can-i ${what} --as=system:serviceaccount:usher-system:usher`)).code === 0;
  expect(await can('patch validatingwebhookconfigurations/usher')).toBe(true);
  expect(await can('create validatingwebhookconfigurations/usher')).toBe(false);
  expect(await can('patch mutatingwebhookconfigurations/other')).toBe(false);
  expect(await can('get secrets/other -n usher-system')).toBe(false);
  expect(await can('list secrets -n usher-system')).toBe(false);
});

test('applying the manifests again changes nothing that usher filled in', async () => {
  const state = async () => [await node.secret(), (await cluster.get(VALIDATING)).metadata.generation];
  const before = await state();
  await cluster.kubectl(['apply', '-k', BASE]);
  await cluster.kubectl(['apply', '--server-side', '-k', BASE]);
  expect(await state()).toEqual(before);
});

test.each([
  ['a softened policy', { op: 'replace', path: '/webhooks/0/failurePolicy', value: 'Ignore' }],
  ['an added selector', { op: 'add', path: '/webhooks/0/objectSelector', value: { matchLabels: { a: 'b' } } }],
  [
    'an added condition',
    { op: 'add', path: '/webhooks/1/matchConditions', value: [{ name: 'a', expression: 'false' }] },
  ],
  ['a renamed entry', { op: 'replace', path: '/webhooks/0/name', value: 'other.example.com' }],
  ['an emptied list', { op: 'remove', path: '/webhooks' }],
])('%s is repaired', async (_, edit) => {
  const { webhooks } = await cluster.get(VALIDATING);
  await cluster.kubectl([...`patch ${VALIDATING} --type=json -p`.split(' '), JSON.stringify([edit])]);
  await expect.poll(async () => (await cluster.get(VALIDATING)).webhooks).toEqual(webhooks);
});

test('repairs are counted, and nothing else is', async () => {
  expect(await metrics()).not.toMatch(/^usher_reconciles_total.*"failed"\} [1-9]/m);
  await expect.poll(metrics).toContain('usher_webhook_repairs_total{route="validate"} 5');
  expect(await metrics()).toContain('usher_webhook_repairs_total{route="mutate"} 0');
});

test('a controller that keeps editing is repaired ever more slowly, and named', async () => {
  const { webhooks } = await cluster.get(VALIDATING);
  const repairs = async () => sumOf(await metrics(), 'usher_webhook_repairs_total');
  const before = await repairs();
  const edit = {
    method: 'PATCH',
    path: '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/usher',
    query: { fieldManager: 'enforcer' },
    headers: { 'content-type': 'application/json-patch+json' },
    body: [{ op: 'replace', path: '/webhooks/0/timeoutSeconds', value: 29 }],
  };
  for (let count = 0; count < 60; count++) await cluster.client.request(edit).then(() => sleep(50));
  expect((await repairs()) - before).toBeLessThan(10);
  await expect
    .poll(messages)
    .toContain(
      'the field manager enforcer keeps editing the webhook configuration, so repairs are slowed; make it leave usher alone',
    );
  await expect.poll(async () => (await cluster.get(VALIDATING)).webhooks).toEqual(webhooks);
});

test('an emptied Secret gets back what the replicas serve', async () => {
  const before = await node.secret();
  await cluster.kubectl('patch secret usher -n usher-system --type=merge -p {"data":null}');
  await expect.poll(node.secret).toEqual(before);
});

test('a deleted configuration stays deleted until the manifests are applied again', async () => {
  await cluster.kubectl(`delete ${VALIDATING}`);
  await expect.poll(messages).toContainEqual(expect.stringContaining('the webhook configuration is deleted'));
  await expect.poll(metrics).toContain('usher_webhook_registered{route="validate"} 0');
  await expect.poll(() => verdict(PINNED)).toBe('');
  expect(await statusOf(cluster)).toMatchObject({ code: 1, stdout: expect.stringContaining('usher does not exist') });

  await cluster.kubectl(['apply', '-k', BASE]);
  await expect.poll(policies).toEqual(['Fail', 'Ignore']);
  await expect.poll(() => verdict(PINNED)).toContain('denied the request');
});

test('after an API server restart, each replica catches up with one watch per object', async () => {
  await cluster.restartApiServer();
  const { webhooks } = await cluster.get(VALIDATING);
  await cluster.kubectl(`patch ${VALIDATING} --type=merge -p {"webhooks":[]}`);
  await expect.poll(async () => (await cluster.get(VALIDATING)).webhooks).toEqual(webhooks);

  // The API server counts a watch on one name under the scope "resource". Only usher has such watches on these.
  const watches = async () => {
    const { stdout } = await cluster.kubectl('get --raw /metrics');
    const pattern =
      /^apiserver_longrunning_requests\{.*resource="(secrets|\w+webhookconfigurations)",scope="resource".*verb="WATCH".*\} (\d+)$/gm;
    return [...stdout.matchAll(pattern)].map(([, resource, count]) => `${resource} ${count}`).sort();
  };
  await expect
    .poll(watches)
    .toEqual(['mutatingwebhookconfigurations 2', 'secrets 2', 'validatingwebhookconfigurations 2']);
});

test('with the leader killed, the other takes over', async () => {
  const leading = () => Promise.all(pods.map((pod) => pod.isLeader()));
  await expect.poll(async () => (await leading()).filter(Boolean)).toHaveLength(1);
  const [leader] = pods.splice((await leading()).indexOf(true), 1);
  await leader.stop('SIGKILL');
  await cluster.kubectl(`patch ${VALIDATING} --type=merge -p {"webhooks":[]}`);
  await expect.poll(policies).toEqual(['Fail', 'Ignore']);
  expect(await leading()).toEqual([true]);
  await expect.poll(() => verdict(PINNED)).toContain('denied the request');
});

test('with every replica down it fails closed, and status says why', async () => {
  await pods[0].stop('SIGKILL');
  await expect.poll(() => verdict(deployment('web'))).toContain('failed calling webhook');
  expect(await tryToCreate(deployment('dns'), 'kube-system')).toMatchObject({ code: 0 });
  expect(await statusOf(cluster)).toMatchObject({ code: 1, stdout: expect.stringContaining('cannot reach usher') });
});

test('kubectl delete -k leaves a working cluster, and nothing of usher', async () => {
  await cluster.kubectl(['delete', '-k', BASE]);
  await expect.poll(() => verdict(PINNED)).toBe('');
  const kinds =
    'namespaces,clusterroles,clusterrolebindings,validatingwebhookconfigurations,mutatingwebhookconfigurations';
  expect((await cluster.kubectl(`get ${kinds} -o name`)).stdout).not.toContain('usher');
});
