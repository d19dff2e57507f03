import { beforeAll, describe, expect, test } from 'vitest';
import { expectSameVerdict, judgeInBoth } from '../../support/cel-oracle.js';
import { inParallel } from '../../support/dry-run.js';
import { allAt, flagsFor, NAMES, prefixed } from '../../support/guardrails.js';
import {
  CREATE_PULL_SECRET,
  ROWS,
  SCENES,
  STORED,
  OTHER_OPTIONS,
  OTHER_ROWS,
  TOLERANT_IN_DNS,
  VERSION,
} from './rows.js';
import { addStandIns, installUsher, isResting, listOf, openCluster } from './world.js';

// One story: each test starts where the one before ended.

const FLAGS = flagsFor(allAt('deny'), { namespace: 'guard', 'validatingwebhook.timeoutSeconds': '30' });

let cluster, pod;
/** What each row's user was told, by method. */
const told = { webhook: {}, vap: {} };
let generated;

beforeAll(async () => {
  cluster = await openCluster();
  await addStandIns(cluster);
  await cluster.kubectl('create -f -', listOf(STORED));
  await cluster.setFlags(FLAGS);
  [pod] = await installUsher(cluster, {});
});

/** `count` guardrails are on. The upgrade policy has a second ValidatingAdmissionPolicy, for its warning. */
async function useMethod(method, count = 8) {
  await cluster.setFlags({ ...FLAGS, ...prefixed({ method }) });
  const resting = async () => Object.values(await cluster.entries()).map(isResting);
  await expect.poll(resting).toEqual(Array(count).fill(method === 'vap'));
  await expect.poll(async () => (await cluster.policies()).length).toBe(method === 'vap' ? count + 1 : 0);
  // Both forms would warn, so this shows that the API server has let go of the other.
  await expect.poll(() => cluster.verdict(ROWS.find(([, verdict]) => verdict === 'warn')[2])).toBe(`warn by ${method}`);
}

/** Waits for one pass in which every row is right, since the API server takes in changed policies once a second. */
async function expectRows(rows, method) {
  const expected = rows.map(([title, verdict]) => [title, verdict === 'allow' ? verdict : `${verdict} by ${method}`]);
  const verdicts = () => inParallel(rows, async ([title, , write]) => [title, await cluster.verdict(write)], 4);
  await expect.poll(verdicts).toEqual(expected);
}

describe.each(['webhook', 'vap'])('with method %s,', (method) => {
  test('each row has its verdict', async () => {
    await useMethod(method);
    await expectRows(ROWS, method);
  });

  test('an upgrade is judged by what it changes, and only on 4.x', async () => {
    for (const { arrange, rows } of SCENES) {
      await cluster.kubectl('replace --force -f -', arrange);
      await expectRows(rows, method);
    }
    await cluster.kubectl('replace --force -f -', VERSION);
  });

  test('the pull secret can be created', async () => {
    await cluster.kubectl('delete -f -', CREATE_PULL_SECRET.body);
    expect(await cluster.verdict(CREATE_PULL_SECRET)).toBe('allow');
    await cluster.kubectl('create -f -', CREATE_PULL_SECRET.body);
  });

  test('a denial is a 403 that names the user, the operation and the object', async () => {
    for (const [title, , write] of ROWS.filter(([title, verdict]) => verdict === 'deny' && !title.includes(', as '))) {
      // Two policies refuse this, and the API server names either.
      if (title === 'create Namespace openshift-sdn') continue;
      const { code, status } = await cluster.send(write);
      told[method][title] = `${code} ${/user alice may not .*?(?= \((?:aro|usher)-|$)/.exec(status.message)}`;
    }
    expect(told[method]).toMatchObject({
      'delete a master Node':
        '403 user alice may not delete nodes master-0: its label node-role.kubernetes.io/master marks the control plane; keep the object and that label',
      'scale a Deployment in openshift-dns':
        '403 user alice may not update deployments/scale openshift-dns/dns: the namespace belongs to the platform; work in one of your own',
    });
  });

  test('a privileged namespace may tolerate masters', async () => {
    await cluster.setFlags({
      ...FLAGS,
      ...prefixed({ method, [`policies.${NAMES.namespaces}.enforcement`]: 'dryrun' }),
    });
    await expect.poll(() => cluster.verdict(TOLERANT_IN_DNS)).toBe('allow');
    await useMethod(method);
    await expect.poll(() => cluster.verdict(TOLERANT_IN_DNS)).toBe(`deny by ${method}`);
  });
});

test('both methods give the same messages', () => {
  expect(Object.keys(told.vap).length).toBeGreaterThan(50);
  expect(told.vap).toEqual(told.webhook);
});

test('other options apply under both methods', async () => {
  await pod.stop();
  [pod] = await installUsher(cluster, { options: OTHER_OPTIONS });
  await expect.poll(() => cluster.verdict(OTHER_ROWS[0][2])).toBe('deny by vap');
  await expect.poll(() => cluster.verdict(OTHER_ROWS[3][2])).toBe('deny by vap');
  await expect.poll(cluster.policies).toHaveLength(8);
  await expectRows(OTHER_ROWS, 'vap');
  const { items } = await cluster.get('validatingadmissionpolicies,validatingadmissionpolicybindings');
  generated = items.map(({ apiVersion, kind, metadata: { name }, spec }) => ({
    apiVersion,
    kind,
    metadata: { name },
    spec,
  }));

  await useMethod('webhook', 7);
  await expectRows(OTHER_ROWS, 'webhook');
});

test('the generated policies give the same verdict and message in cel-policy as in the API server', async () => {
  await pod.stop();
  await cluster.kubectl('delete validatingwebhookconfiguration,mutatingwebhookconfiguration usher');
  const writes = [...ROWS, ...OTHER_ROWS].map(([title, , { user = 'alice', groups = [], ...write }]) => ({
    ...write,
    title,
    user,
    groups: [...groups, 'users'],
  }));
  const results = await judgeInBoth(cluster, generated, writes);
  for (const result of results) {
    // cel-policy is never called for usher's own namespace.
    if (result.path.includes('/usher-system/')) expect.soft(result.usher.denials, result.title).toEqual([]);
    else expectSameVerdict(result, result.title);
  }
  const spoke = results.flatMap(({ apiServer }) => [...apiServer.denials, ...apiServer.warnings]);
  expect(new Set(spoke.map((line) => line.split('/')[0])).size).toBe(8);
});
