// The cluster "prod" of examples/fleet, as `usher manifests` ships it. The server, `check` and `audit` must agree.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { beforeAll, expect, test } from 'vitest';
import { kinds } from '../../dist/src/kube/kinds.js';
import { podRequestOf } from '../../dist/src/kube/workloads.js';
import { waitFor } from '../../dist/src/sandbox/wait.js';
import { folderWith, ROOT, usher } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { nodeFor } from '../support/install.js';
import { definition, documents, object, workload } from '../support/manifests.js';
import { requestFor } from '../support/requests.js';

const cwd = join(ROOT, 'examples/fleet');
const CONFIG = '--config=clusters/prod/usher.yaml';
const read = (name) => loadAll(readFileSync(join(cwd, 'apps', name), 'utf8'));
const running = (image) => ({ containers: [{ name: 'app', image }] });
const NIGHTLY = running('registry.example.com/nightly/a:1');

const rollouts = definition('Rollout', 'rollouts');
rollouts.metadata.name = 'rollouts.argoproj.io';
rollouts.spec.group = 'argoproj.io';
const rollout = (name, spec) =>
  object('argoproj.io/v1', 'Rollout', { name, namespace: 'search' }, { spec: { template: { spec } } });

const namespaces = read('namespaces.yaml');
const workloads = [
  ...read('payments.yaml'),
  ...read('search.yaml'),
  ...['StatefulSet', 'DaemonSet', 'Job', 'CronJob'].flatMap((kind) =>
    ['ledger', 'other'].map((name) => workload(kind, { name, namespace: 'payments' }, NIGHTLY)),
  ),
  rollout('cache', running('redis:7')),
  rollout('other', running('redis:5000/evil')),
];
const titleOf = ({ kind, metadata, name = metadata.name }) => `${kind}/${name}`;
const DENIED = [
  'CronJob/other',
  'DaemonSet/other',
  'Deployment/indexer',
  'Deployment/ledger-next',
  'Job/other',
  'Rollout/other',
  'StatefulSet/other',
];

let cluster;
beforeAll(async () => {
  cluster = await startCluster({ controllers: true, moreControllers: ['statefulset', 'job'] });
  await cluster.kubectl('apply -f -', documents(rollouts, ...namespaces));
  await cluster.untilCrdsAreServed();
  // A violator that is older than usher.
  await cluster.kubectl(
    'apply -f -',
    workload('Deployment', { name: 'old', namespace: 'search' }, running('python:2'), { replicas: 0 }),
  );

  const install = await usher(['manifests', CONFIG, '--image=registry.example.com/usher:1'], { cwd });
  expect(install).toMatchObject({ code: 0, stderr: '' });
  await cluster.kubectl('apply -f -', install.stdout);
  await (await nodeFor(cluster)).startPod();
  await waitFor('usher to judge workloads', async () => {
    const { stderr } = await cluster.attempt('create --dry-run=server -f -', rollout('probe', running('x')));
    return stderr.includes('untrustworthy');
  });
});

test('an old violator can be scaled and deleted, but gets no new template', async () => {
  const patch = (spec) => cluster.attempt(['patch', '-n', 'search', 'deployment/old', '-p', JSON.stringify({ spec })]);
  expect(await patch({ replicas: 1 })).toMatchObject({
    code: 0,
    stderr: expect.stringMatching(/^Warning: its Pods will be refused: image-prefix: /),
  });
  await waitFor('its Pod to be refused', async () => {
    const { status } = await cluster.get('-n search deployment/old');
    return status.conditions?.some(({ message }) => message.includes('untrustworthy image python:2'));
  });
  expect(await patch({ template: { spec: running('python:3') } })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('\nimage-prefix: help: https://wiki.example.com/images\n'),
  });
  await cluster.kubectl('delete -n search deployment/old --cascade=foreground');
});

test('the server, check and audit deny the same workloads, and the others get their Pods', async () => {
  const deniedByServer = [];
  for (const one of workloads) {
    const { code, stderr } = await cluster.attempt('apply -f -', one);
    if (code === 0) expect(stderr).toBe('');
    else if (stderr.includes('untrustworthy')) deniedByServer.push(titleOf(one));
  }
  expect(deniedByServer.sort()).toEqual(DENIED);

  const podOwners = async () =>
    (await cluster.get('pods -A')).items.map(({ metadata }) => titleOf(metadata.ownerReferences[0]));
  const expected = [
    /^ReplicaSet\/api-/,
    /^ReplicaSet\/ledger-/,
    /^ReplicaSet\/cache-/,
    /^StatefulSet\/ledger$/,
    /^Job\/ledger$/,
  ];
  await waitFor('the Pods', async () => {
    const owners = await podOwners();
    return expected.every((pattern) => owners.some((owner) => pattern.test(owner)));
  });

  const folder = folderWith({ 'in.yaml': documents(...namespaces, ...workloads) });
  const deniedIn = ({ results }) =>
    results
      .filter(({ allowed }) => !allowed)
      .map(titleOf)
      .sort();
  const checked = await usher(['check', CONFIG, '--output=json', folder], { cwd });
  expect([checked.code, deniedIn(JSON.parse(checked.stdout))]).toEqual([1, DENIED]);

  // Store the denied workloads for the audit, as if they were older than the rules. Their Pods are still refused.
  const stored = workloads.filter((one) => DENIED.includes(titleOf(one)));
  await cluster.kubectl('apply -f - --as=system:apiserver --as-group=system:masters', documents(...stored));
  const audit = (...args) => usher(['audit', CONFIG, `--kubeconfig=${cluster.kubeconfig}`, '-A', ...args], { cwd });
  const [json, table] = await Promise.all([audit('--output=json'), audit()]);
  const audited = JSON.parse(json.stdout);
  expect([json.code, deniedIn(audited)]).toEqual([1, DENIED]);
  expect(audited.unusedExceptions).toEqual([
    {
      index: 1,
      handler: 'pod-security',
      location: 'exceptions/payments.yaml:6',
      reason: 'the old gateway listens on the node',
    },
  ]);
  expect(table.stdout).toContain(
    'Exceptions that excused nothing\n  exceptions/payments.yaml:6: pod-security: the old gateway listens on the node\n',
  );
  expect(table.stdout.match(/wiki.example.com/g)).toHaveLength(1);
});

test("a tenant cannot pass a Pod off as an excused workload's, but can label a real one", async () => {
  await cluster.kubectl('create role -n payments pods --verb=* --resource=pods');
  await cluster.kubectl('create rolebinding -n payments pods --role=pods --user=tenant');
  const { metadata: real } = await cluster.get('-n payments pod/ledger-0');
  await waitFor('the role', async () => {
    return (await cluster.attempt('label --as=tenant -n payments pod/ledger-0 seen=yes')).code === 0;
  });

  const ownerReferences = [{ ...real.ownerReferences[0], blockOwnerDeletion: false }];
  const forged = (spec) => object('v1', 'Pod', { name: 'forged', namespace: 'payments', ownerReferences }, { spec });
  const refused = { code: 1, stderr: expect.stringContaining('untrustworthy') };
  expect(await cluster.attempt('create --as=tenant -f -', forged(NIGHTLY))).toMatchObject(refused);
  await cluster.kubectl('create --as=tenant -f -', forged(running('registry.example.com/released/a:1')));
  const image = NIGHTLY.containers[0].image;
  expect(await cluster.attempt(`set image --as=tenant -n payments pod/forged app=${image}`)).toMatchObject(refused);
});

test('the Pod that is judged for a workload has what its controller adds', async () => {
  const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const spec = {
    ...running('registry.example.com/a:1'),
    volumes: ['scratch', 'data'].map((name) => ({ name, emptyDir: {} })),
    automountServiceAccountToken: false,
  };
  const volumeClaimTemplates = ['data', 'logs'].map((name) => ({ metadata: { name }, spec: claim }));
  const shapeOf = ({ metadata: { labels }, spec: { hostname, subdomain, volumes } }) => ({
    labels: Object.keys(labels).sort(),
    hostname,
    subdomain,
    volumes: volumes.toSorted((a, b) => a.name.localeCompare(b.name)),
  });
  for (const [kind, fields, owner] of [
    ['Deployment', {}, 'ReplicaSet'],
    ['StatefulSet', { serviceName: 'db', volumeClaimTemplates }, 'StatefulSet'],
    ['Job', {}, 'Job'],
  ]) {
    const manifest = workload(kind, { name: kind.toLowerCase(), namespace: 'default' }, spec, fields);
    await cluster.kubectl('create -f -', manifest);
    const podsOfOwner = async () =>
      (await cluster.get('-n default pods')).items.filter((pod) => pod.metadata.ownerReferences[0].kind === owner);
    await waitFor(`the Pod of the ${kind}`, async () => (await podsOfOwner()).length > 0);
    const { pod } = podRequestOf(requestFor(kinds[kind], { object: manifest }), []);
    expect(shapeOf(pod)).toEqual(shapeOf((await podsOfOwner())[0]));
  }
});
