import { beforeAll, expect, test } from 'vitest';
import { bindingOf, policyOf } from '../../support/cel-policies.js';
import { sumOf } from '../../support/custom-resources.js';
import { flagsFor, NAMES, NAMESPACE_GUARD, prefixed } from '../../support/guardrails.js';
import {
  addStandIns,
  clusterVersion,
  create,
  installUsher,
  isResting,
  MASTER,
  objectOf,
  openCluster,
  remove,
  workload,
} from './world.js';

// One story: each test starts where the one before ended.

const MASTER_NODE = objectOf('Node', 'master-0', { labels: { [MASTER]: '' } });
const SYSTEM_SECRET = create(objectOf('Secret', 'kube-system/new'));
const EXEMPT_NAMESPACE = create(objectOf('Namespace', 'openshift-dns'));
const NO_UPGRADE_POLICY = { [`policies.${NAMES.upgrade}.managed`]: 'false' };
const VAP = `validatingadmissionpolicy ${NAMES.nodes}`;
const BINDING = `validatingadmissionpolicybinding ${NAMES.nodes}-binding`;

let cluster, pods;
beforeAll(async () => {
  cluster = await openCluster();
  await cluster.kubectl('create -f -', MASTER_NODE);
  await start({ options: { flags: flagsFor({ [NAMES.nodes]: 'deny' }, NO_UPGRADE_POLICY) } }, { replicas: 2 });
});

async function start(entry = {}, config = {}) {
  await Promise.all(pods?.map((pod) => pod.stop()) ?? []);
  pods = await installUsher(cluster, entry, config);
}
const deletion = () => cluster.verdict(remove(MASTER_NODE));
const setNodes = (enforcement, more) =>
  cluster.setFlags(flagsFor({ [NAMES.nodes]: enforcement }, { ...NO_UPGRADE_POLICY, ...more }));
const entryNames = async () => Object.keys(await cluster.entries());
const resting = async () => Object.values(await cluster.entries()).map(isResting);
const state = async () => [await resting(), await deletion()];
const UNDER_VAP = [[true, true], 'deny by vap'];
const logs = () => pods.flatMap((pod) => pod.logs());
const logged = (fields) => expect.poll(logs).toContainEqual(expect.objectContaining(fields));
const total = async (name, labels) =>
  sumOf((await Promise.all(pods.map((pod) => pod.metrics()))).join('\n'), name, labels);

/** Deletes the master, as a dry run, without a pause until `change` is done. Gives the verdicts that were seen. */
async function verdictsDuring(change) {
  const seen = new Set();
  let isDone = false;
  const hammer = async () => {
    while (!isDone) seen.add(await deletion());
  };
  await Promise.all([hammer(), change().finally(() => (isDone = true))]);
  return [...seen].sort();
}

test('with no OpenShift API, the flags of the file apply, and each state is logged', async () => {
  await expect.poll(deletion).toBe('deny by webhook');
  await logged({ policy: NAMES.nodes, state: 'deny', method: 'webhook' });
  await logged({ policy: NAMES.machines, state: 'off' });
  expect(await cluster.verdict(EXEMPT_NAMESPACE)).toBe('deny by webhook');
  expect(await cluster.entries()).toMatchObject({
    [`${NAMES.nodes}.deny`]: { failurePolicy: 'Ignore', timeoutSeconds: 3 },
  });
});

test('a Cluster resource that appears later moves a policy through dryrun, warn and deny', async () => {
  await addStandIns(cluster, ['Cluster']);
  await setNodes('dryrun');
  await expect.poll(entryNames).toEqual([`${NAMES.nodes}.dryrun`, `${NAMESPACE_GUARD}.dryrun`]);
  await expect.poll(deletion).toBe('allow');
  await logged({ msg: 'audited', name: 'master-0', user: 'alice' });
  await setNodes('warn');
  await expect.poll(deletion).toBe('warn by webhook');
  await setNodes('deny');
  await expect.poll(deletion).toBe('deny by webhook');
  await expect.poll(() => total('usher_guardrails_policy', { policy: NAMES.nodes, state: 'deny' })).toBe(2);
});

test('a policy that is switched on is registered, with the failure policy and timeout of the flags', async () => {
  expect(await cluster.verdict(SYSTEM_SECRET)).toBe('allow');
  const webhook = { 'validatingwebhook.managed': 'true', 'validatingwebhook.timeoutSeconds': '20' };
  await cluster.setFlags(flagsFor({ [NAMES.namespaces]: 'deny' }, { ...NO_UPGRADE_POLICY, ...webhook }));
  await expect.poll(() => cluster.verdict(SYSTEM_SECRET)).toBe('deny by webhook');
  const settings = { failurePolicy: 'Fail', timeoutSeconds: 20 };
  expect(await cluster.entries()).toMatchObject({
    [`${NAMES.nodes}.deny`]: settings,
    [`${NAMES.namespaces}.deny`]: settings,
  });
  expect(await total('usher_webhook_repairs_total')).toBe(0);
});

test('with usher down and failing closed, system callers still write to kube-system', async () => {
  await Promise.all(pods.map((pod) => pod.stop()));
  expect(await cluster.verdict(SYSTEM_SECRET)).toContain('failed calling webhook');
  expect(await cluster.verdict(create(objectOf('Secret', 'default/new')))).toBe('allow');
  for (const caller of [
    { user: 'system:kube-controller-manager' },
    { user: 'system:node:a', groups: ['system:nodes'] },
    { user: 'system:serviceaccount:kube-system:replicaset-controller', groups: ['system:serviceaccounts:kube-system'] },
    { groups: ['system:masters'] },
  ]) {
    expect(await cluster.verdict({ ...SYSTEM_SECRET, ...caller }), JSON.stringify(caller)).toBe('allow');
  }
});

test('with enabled off, what is installed stays, also across a restart; deploy.managed=false removes it', async () => {
  const off = { enabled: 'false', 'validatingwebhook.timeoutSeconds': '21' };
  await setNodes('dryrun', off);
  await start();
  await expect.poll(async () => (await cluster.entries())[`${NAMES.nodes}.deny`]?.timeoutSeconds).toBe(21);
  expect(await entryNames()).toEqual([NAMES.nodes, NAMES.namespaces, NAMESPACE_GUARD].map((name) => `${name}.deny`));
  expect(await deletion()).toBe('deny by webhook');

  await setNodes('deny', { 'deploy.managed': 'False' });
  await expect.poll(entryNames).toEqual([]);
  await expect.poll(deletion).toBe('allow');
});

test('the switch to vap leaves no moment without protection', async () => {
  await setNodes('deny', { 'validatingwebhook.timeoutSeconds': '30' });
  await start({}, { replicas: 2 });
  await expect.poll(deletion).toBe('deny by webhook');
  const seen = await verdictsDuring(async () => {
    await setNodes('deny', { method: 'auto', 'validatingwebhook.timeoutSeconds': '30' });
    await expect.poll(resting).toEqual([true, true]);
    await expect.poll(deletion).toBe('deny by vap');
  });
  expect(seen).toEqual(['deny by vap', 'deny by webhook']);
  const installed = [NAMES.nodes, NAMESPACE_GUARD];
  expect(await cluster.policies()).toEqual(installed);
  expect(await cluster.bindings()).toEqual(installed.map((name) => `${name}-binding`));
  await expect.poll(() => cluster.verdict(EXEMPT_NAMESPACE)).toBe('deny by vap');
  await expect.poll(() => total('usher_guardrails_policy', { policy: NAMES.nodes, method: 'vap' })).toBe(2);
  // What the API server stores compares equal, so nothing is written again.
  expect(logs().filter(({ msg }) => msg === 'updated a guardrail')).toEqual([]);
});

test('under vap too, the flags move a policy through dryrun, warn and deny', async () => {
  for (const [enforcement, action, verdict] of [
    ['dryrun', 'Audit', 'allow'],
    ['warn', 'Warn', 'warn by vap'],
    ['deny', 'Deny', 'deny by vap'],
  ]) {
    await setNodes(enforcement, { method: 'vap' });
    await expect.poll(async () => (await cluster.get(BINDING)).spec.validationActions).toEqual([action]);
    await expect.poll(deletion).toBe(verdict);
  }
});

test('edits and deletions are repaired', async () => {
  const specs = async () => [(await cluster.get(VAP)).spec, (await cluster.get(BINDING)).spec];
  const before = await specs();
  const edit = (what, patch) =>
    cluster.kubectl(['patch', ...what.split(' '), '--type=merge', '-p', JSON.stringify(patch)]);
  await edit(VAP, { metadata: { labels: null }, spec: { matchConditions: [{ name: 'never', expression: 'false' }] } });
  await edit(BINDING, { spec: { matchResources: { objectSelector: { matchLabels: { a: 'b' } } } } });
  await expect.poll(specs).toEqual(before);
  for (const what of [VAP, BINDING]) {
    await cluster.kubectl(`delete ${what} --wait=false`);
    await expect.poll(specs).toEqual(before);
  }
  await expect.poll(state).toEqual(UNDER_VAP);
});

test('with enabled off, the policies stay as they are', async () => {
  await setNodes('dryrun', { enabled: 'false', method: 'webhook', 'validatingwebhook.timeoutSeconds': '22' });
  await expect.poll(async () => (await cluster.entries())[`${NAMES.nodes}.deny`]?.timeoutSeconds).toBe(22);
  await expect.poll(state).toEqual(UNDER_VAP);
});

test('the switch back leaves no moment without protection', async () => {
  const seen = await verdictsDuring(async () => {
    await setNodes('deny', { method: 'gatekeeper', 'validatingwebhook.timeoutSeconds': '30' });
    await expect.poll(deletion).toBe('deny by webhook');
  });
  expect(seen).toEqual(['deny by vap', 'deny by webhook']);
  await expect.poll(async () => [await cluster.policies(), await cluster.bindings()]).toEqual([[], []]);
});

test('OpenShift stays with the webhook while its version is unreadable or below 4.17', async () => {
  await addStandIns(cluster, ['ClusterVersion']);
  await start();
  await setNodes('deny', { method: 'vap' });
  await logged({ controller: 'guardrails', reason: expect.stringContaining('has no version in status.history') });
  const upgrading = clusterVersion('4.17.0');
  upgrading.status.history = [
    { state: 'Partial', version: '4.17.0' },
    { state: 'Completed', version: '4.9.1' },
  ];
  await cluster.kubectl('create -f -', upgrading);
  await logged({ reason: 'OpenShift 4.9.1 is older than 4.17' });
  expect([await cluster.policies(), await deletion()]).toEqual([[], 'deny by webhook']);

  await cluster.kubectl('replace -f -', clusterVersion('4.17.0'));
  await expect.poll(deletion).toBe('deny by vap');
});

test("removal spares the upgrade policy and others' objects, and the upgrade policy replaces its predecessor", async () => {
  const predecessor = 'aro-cluster-version-major-upgrade-protection';
  for (const name of [predecessor, NAMES.machines]) {
    await cluster.kubectl('create -f -', policyOf(name, { validations: ['true'] }));
    await cluster.kubectl('create -f -', bindingOf(name, {}, `${name}-binding`));
  }
  await cluster.setFlags(prefixed({ enabled: 'true', 'deploy.managed': 'false', method: 'vap' }));
  const left = [NAMES.upgrade, `${NAMES.upgrade}-warning`, NAMES.machines];
  await expect.poll(cluster.policies).toEqual(left);
  await expect.poll(cluster.bindings).toEqual(left.map((name) => `${name}-binding`));
  await expect.poll(deletion).toBe('allow');
  await cluster.kubectl(`delete validatingadmissionpolicy,validatingadmissionpolicybinding --all --wait=false`);
});

test('with exceptions, a Cluster resource that asks for vap gets the webhook', async () => {
  await setNodes('deny');
  await expect.poll(cluster.policies).toEqual([]);
  await start(
    {},
    { exceptions: [{ handler: 'guardrails', users: ['bob'], checks: [NAMES.nodes], reason: 'on call' }] },
  );
  await setNodes('deny', { method: 'vap' });
  await logged({ reason: "the handler's exceptions cannot apply to ValidatingAdmissionPolicies" });
  await expect.poll(async () => [await cluster.policies(), await deletion()]).toEqual([[], 'deny by webhook']);
  expect(await cluster.verdict({ ...remove(MASTER_NODE), user: 'bob' })).toBe('allow');
});

test('another Gatekeeper is reported, and stops nothing', async () => {
  for (const namespace of ['gatekeeper-system', 'openshift-azure-guardrails']) {
    const gatekeeper = workload('Deployment', `${namespace}/gatekeeper-audit`);
    gatekeeper.metadata.labels = { 'gatekeeper.sh/system': 'yes' };
    await cluster.kubectl(`create namespace ${namespace}`);
    await cluster.kubectl('create -f -', gatekeeper);
  }
  await logged({ namespace: 'gatekeeper-system', msg: expect.stringContaining('another Gatekeeper') });
  await expect.poll(() => total('usher_guardrails_other_gatekeepers')).toBe(1);
  expect(await deletion()).toBe('deny by webhook');
  await cluster.kubectl('delete deployment gatekeeper-audit -n gatekeeper-system');
  await expect.poll(() => total('usher_guardrails_other_gatekeepers')).toBe(0);
});

test('usher may write no policy but its own', async () => {
  const asUsher = '--as=system:serviceaccount:usher-system:usher';
  const { stderr } = await cluster.attempt(
    `apply --server-side ${asUsher} -f -`,
    policyOf('other', { validations: ['true'] }),
  );
  expect(stderr).toContain('cannot patch resource "validatingadmissionpolicies"');
});
