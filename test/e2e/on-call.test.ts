import { beforeAll, describe, expect, test } from 'vitest';
import { serve, usher } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { manifests, nodeFor } from '../support/install.js';
import { BAD_CONDITIONS, GOOD_CONDITIONS } from '../support/match-conditions.js';

// One story: each test starts where the one before ended.

const HOME = 'usher-system';
const VALIDATING = 'validatingwebhookconfiguration usher';

const HANDLERS = `import { defineHandler, kinds } from 'kube-usher';
  const match = kinds.ConfigMap;
  export default [
    defineHandler({ name: 'thrower', match, mutate({ name }) { if (name === 'throw') throw new Error('broken'); } }),
    defineHandler({ name: 'sleeper', match: kinds.Service, timeoutSeconds: 2,
      mutate: () => new Promise(() => {}) }),
    defineHandler({ name: 'labeller', match: kinds.Service, timeoutSeconds: 2,
      async mutate({ object }) { await null; object.metadata.labels = { seen: 'yes' }; } }),
    defineHandler({ name: 'doorman', match: [match, { group: '', resource: 'events' }], includeNamespaces: '*',
      validate: ({ name, namespace }) =>
        name === 'bad' || (namespace === '${HOME}' && !/^usher-[0-9a-f]{10}/.test(name)) ? { message: 'no' } : undefined }),
    defineHandler({ name: 'vault', strict: true, match, validate: ({ name }) => (name === 'gold' ? { message: 'no' } : undefined) }),
    defineHandler({ name: 'copier', setup: () => ({ rules: [],
      permissions: [{ apiGroups: [''], resources: ['serviceaccounts'], verbs: ['create', 'patch'], namespace: 'default' }],
      controllers: [{ name: 'copier', for: { ...match, namespace: 'default' }, async reconcile({ name, namespace, cluster }) {
        await cluster.apply(kinds.ServiceAccount, { metadata: { name, namespace } });
      } }] }) }),
    defineHandler({ name: 'cactus', match: { group: 'example.com', version: 'v1', resource: 'cactuses' }, validate() {} }),
  ];`;
const FILES = {
  'usher.yaml': { version: 1, handlers: { './handlers.js': {}, 'replica-count': { mode: 'audit' } } },
  'handlers.js': HANDLERS,
};

let cluster, node, pods, install;
beforeAll(async () => {
  [cluster, install] = await Promise.all([startCluster(), manifests(FILES)]);
  await cluster.kubectl('apply -f -', install);
  node = await nodeFor(cluster);
});

const command = (args, kubeconfig = cluster.kubeconfig) => usher([...args, `--kubeconfig=${kubeconfig}`]);
const override = (name, mode, time = '1h', kubeconfig) =>
  command(['override', name, `--mode=${mode}`, `--for=${time}`, '--reason=INC-7: deploys fail'], kubeconfig);
async function status() {
  const { code, stdout } = await command(['status', '--output=json']);
  return { code, ...JSON.parse(stdout) };
}
const send = (method, path, body) =>
  cluster.client.request({ method, path, body, query: { dryRun: 'All' } }).catch((error) => error);
const verdictOn = async (name, namespace = 'default') =>
  (await send('POST', `/api/v1/namespaces/${namespace}/configmaps`, { metadata: { name } })).message ?? 'allowed';
const metricsOfEach = () => Promise.all(pods.map((pod) => pod.metrics()));
const failurePolicies = async () => (await cluster.get(VALIDATING)).webhooks?.map((entry) => entry.failurePolicy);

const ADMISSION = 'admissionregistration.k8s.io/v1';
const ON_LEASES = [{ apiGroups: ['*'], apiVersions: ['*'], resources: ['leases'], operations: ['CREATE'] }];

test('the API server agrees with usher on which match conditions are good', async () => {
  const isAccepted = async (expression) => {
    const webhook = {
      name: 'a.example.com',
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      clientConfig: { url: 'https://127.0.0.1:1' },
      matchConditions: [{ name: 'example.com/a', expression }],
    };
    const body = { metadata: { name: 'a' }, webhooks: [webhook] };
    return (await send('POST', `/apis/${ADMISSION}/validatingwebhookconfigurations`, body)).status !== 422;
  };
  for (const expression of GOOD_CONDITIONS) expect(await isAccepted(expression), expression).toBe(true);
  for (const [expression] of BAD_CONDITIONS) expect(await isAccepted(expression), expression).toBe(false);
});

describe("while a policy denies every Lease in usher's namespace", () => {
  const items = Object.entries({
    ValidatingAdmissionPolicy: {
      matchConstraints: { resourceRules: ON_LEASES },
      validations: [{ expression: `request.namespace != "${HOME}"` }],
    },
    ValidatingAdmissionPolicyBinding: { policyName: 'known-leases', validationActions: ['Deny'] },
  }).map(([kind, spec]) => ({ apiVersion: ADMISSION, kind, metadata: { name: 'known-leases' }, spec }));
  const policy = { apiVersion: 'v1', kind: 'List', items };
  const tryLease = async (labels) => {
    const body = { metadata: { name: 'usher-probe', labels } };
    return (await send('POST', `/apis/coordination.k8s.io/v1/namespaces/${HOME}/leases`, body)).message;
  };

  test('status names the policy until usher is reached', async () => {
    await cluster.kubectl('create -f -', policy);
    await expect.poll(tryLease).toContain('known-leases');
    expect(await status()).toMatchObject({
      code: 1,
      protected: false,
      problems: Array(2).fill(expect.stringMatching(/has not been filled.*the probe was denied: .*'known-leases'/)),
    });
  });

  test('usher proves that it is reached all the same, and closes', async () => {
    pods = await Promise.all([node.startPod(), node.startPod()]);
    await expect.poll(failurePolicies).toContain('Fail');
    await expect.poll(() => verdictOn('bad')).toContain('doorman: no');
    const problems = [expect.stringMatching(/^no handler's controller runs, .*'known-leases'/)];
    await expect.poll(status).toMatchObject({ code: 1, reachable: true, problems });
    await cluster.kubectl('create configmap early');
    expect(await Promise.all(pods.map((pod) => pod.isLeader()))).toEqual([false, false]);
    expect((await metricsOfEach()).join()).not.toContain('usher_reconcile_queue_depth{controller="copier"}');

    await cluster.kubectl('delete -f -', policy);
    await expect.poll(status).toMatchObject({ code: 0, protected: true });
    await expect.poll(async () => (await cluster.attempt('get serviceaccount early')).code).toBe(0);
  });

  test('even if a mutating webhook that is called earlier refuses it', async () => {
    const webhook = {
      name: 'a.example.com',
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      // usher's own port, whose certificate this entry does not trust.
      clientConfig: { url: `https://127.0.0.1:${pods[0].port}` },
      objectSelector: { matchExpressions: [{ key: 'usher-probe', operator: 'Exists' }] },
      rules: ON_LEASES,
    };
    const earlier = { apiVersion: ADMISSION, kind: 'MutatingWebhookConfiguration', metadata: { name: 'a' } };
    await cluster.kubectl('create -f -', { ...earlier, webhooks: [webhook] });
    await expect.poll(() => tryLease({ 'usher-probe': 'a' })).toContain('a.example.com');
    const secret = await cluster.get(`secret usher -n ${HOME}`);
    // A new configuration has to be reached anew.
    await cluster.kubectl(`delete ${VALIDATING}`);
    await cluster.kubectl('apply -f -', install);

    await expect.poll(status).toMatchObject({ code: 0, notChecked: [] });
    expect(await cluster.get(`secret usher -n ${HOME}`)).toEqual(secret);
    await cluster.kubectl('delete -f -', earlier);
  });
});

describe('a rule on a custom resource', () => {
  const definition = (plural, version) => ({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.example.com` },
    spec: {
      group: 'example.com',
      scope: 'Namespaced',
      names: { plural, kind: 'Cactus' },
      versions: [{ name: version, served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
    },
  });
  const series = (state) => `usher_rule_unserved{handler="cactus",resource="cactuses.example.com",state="${state}"} 1`;

  /** A replica reads discovery again when `usher status` asks it, and one run may not reach both. */
  async function metricsAfterStatus() {
    await status();
    return metricsOfEach();
  }

  test('waits while its group is absent', async () => {
    await expect.poll(pods[0].metrics).toContain(series('waiting'));
    const { code, stdout } = await command(['status']);
    expect(code).toBe(0);
    expect(stdout).toContain('Waiting:\n  cactus: cactuses.example.com: the group example.com is not installed\n');
  });

  test.each([
    [
      'resource',
      definition('cacti', 'v1'),
      'the group "example.com" has no resource "cactuses"; the nearest is { group: "example.com", resource: "cacti" }',
    ],
    ['version', definition('cactuses', 'v2'), 'cactuses.example.com is not served in version v1; use v2'],
  ])('is an error while the group lacks its %s', async (_, crd, message) => {
    await cluster.kubectl('create -f -', crd);
    await expect.poll(status).toMatchObject({ code: 1, problems: [`a rule of cactus guards nothing: ${message}`] });
    await expect.poll(metricsAfterStatus).toEqual(Array(2).fill(expect.stringContaining(series('error'))));
    await cluster.kubectl('delete -f -', crd);
  });

  test('is in order once it is served', async () => {
    await cluster.kubectl('create -f -', definition('cactuses', 'v1'));
    await expect.poll(status).toMatchObject({ code: 0, waiting: [] });
    await expect.poll(async () => (await metricsAfterStatus()).join()).not.toContain('usher_rule_unserved{');
  });
});

describe('an override', () => {
  const events = async () =>
    (await cluster.get(`events -n ${HOME}`)).items.map(({ reason, message }) => `${reason}: ${message}`);
  async function kubeconfigOf(name, namespace) {
    await cluster.kubectl(`create serviceaccount ${name} -n ${namespace}`);
    await cluster.kubectl(`create role ${name} -n ${namespace} --verb=create,patch --resource=configmaps`);
    await cluster.kubectl(
      `create rolebinding ${name} -n ${namespace} --role=${name} --serviceaccount=${namespace}:${name}`,
    );
    await cluster.untilAllowed(`patch configmaps -n ${namespace} --as=system:serviceaccount:${namespace}:${name}`);
    return cluster.kubeconfigFor((await cluster.kubectl(`create token ${name} -n ${namespace}`)).stdout.trim());
  }

  test('softens a mutator that throws on every replica, though a rule guards the namespace', async () => {
    expect(await verdictOn('throw')).toContain('thrower');
    expect(await verdictOn('other', HOME)).toContain('doorman: no');
    const { webhooks } = await cluster.get(VALIDATING);

    const { code, stdout } = await override('thrower', 'warn');
    expect(stdout).toMatch(
      /^thrower is overridden to warn until \S+Z by \S+: INC-7: deploys fail\nConfirmed by 2 replicas.\n$/,
    );
    expect(code).toBe(0);
    expect(await verdictOn('throw')).toBe('allowed');
    expect(await verdictOn('bad')).toContain('doorman: no');
    expect((await cluster.get(VALIDATING)).webhooks).toEqual(webhooks);

    const [sentence] = stdout.split('\n');
    await expect.poll(events).toEqual([`Overridden: ${sentence}`]);
    const found = await status();
    expect(found).toMatchObject({ code: 1, problems: [sentence] });
    expect(found.handlers).toContainEqual({ name: 'thrower', mode: 'warn', softenedBy: 'override' });
    for (const pod of pods) {
      await expect
        .poll(pod.logs)
        .toContainEqual(expect.objectContaining({ ...found.overrides[0], msg: 'a handler is overridden' }));
      expect(await pod.metrics()).toContain('usher_handler_softened{handler="thrower",source="override"} 1');
    }
  });

  test('survives a rollout, and ends with --clear', async () => {
    await cluster.kubectl('apply -f -', install);
    const old = pods;
    pods = [await node.startPod()];
    await Promise.all(old.map((pod) => pod.stop('SIGINT')));
    await expect.poll(() => verdictOn('throw')).toBe('allowed');
    expect(await events()).toHaveLength(1);

    expect(await command(['override', 'thrower', '--clear'])).toMatchObject({ code: 0 });
    expect(await verdictOn('throw')).toContain('thrower');
    await expect.poll(events).toContainEqual(expect.stringMatching(/^OverrideEnded: .* was cleared$/));
  });

  test('of a mutator that hangs leaves the others their time', async () => {
    const service = { metadata: { name: 'a' }, spec: { clusterIP: 'None' } };
    const create = () => send('POST', '/api/v1/namespaces/default/services', service);
    expect((await create()).message).toContain('sleeper');
    await override('sleeper', 'warn');
    expect(await create()).toMatchObject({ metadata: { labels: { seen: 'yes' } } });
    await command(['override', 'sleeper', '--clear']);
  });

  test("makes a controller's writes dry runs, and has it catch up afterwards", async () => {
    const isCopied = async () => (await cluster.attempt('get serviceaccount original')).code === 0;
    await override('copier', 'off');
    await cluster.kubectl('create configmap original');
    await expect.poll(() => pods[0].metrics()).toMatch(/^usher_controller_dry_runs_total\{handler="copier".* [1-9]/m);
    expect(await isCopied()).toBe(false);
    await command(['override', 'copier', '--clear']);
    await expect.poll(isCopied).toBe(true);
  });

  test('expires by itself', async () => {
    await override('doorman', 'off', '4s');
    await expect.poll(events).toContainEqual(expect.stringMatching(/^OverrideEnded: .*doorman.* has expired$/));
    expect(await verdictOn('bad')).toContain('doorman: no');
    expect(await pods[0].metrics()).not.toContain('usher_handler_softened{');
  });

  test("takes the right to write in usher's namespace, and no more", async () => {
    expect(await override('doorman', 'off', '1h', await kubeconfigOf('tenant', 'default'))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(`cannot patch resource "configmaps" in API group "" in the namespace "${HOME}"`),
    });
    expect(await override('doorman', 'off', '1h', await kubeconfigOf('on-call', HOME))).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`by system:serviceaccount:${HOME}:on-call: `),
    });
    await expect.poll(() => verdictOn('bad')).toBe('allowed');
    await command(['override', 'doorman', '--clear']);
  });

  test.each([
    ['vault', 'off', /^vault cannot be softened: .*emergency switch.*\n {2}kubectl delete validating/],
    ['replica-count', 'warn', /^replica-count is in audit mode, and an override can only soften/],
    ['dorman', 'warn', /^dorman: no such handler runs in this cluster; did you mean "doorman"\?/],
  ])('of %s to %s is refused', async (name, mode, message) => {
    expect(await override(name, mode)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  });

  test('that is written by hand cannot last, harden or touch a strict handler', async () => {
    const entry = (mode, until) => JSON.stringify({ mode, user: 'a', reason: 'b', since: new Date(), until });
    const soon = new Date(Date.now() + 60_000);
    const data = {
      doorman: entry('off', '2999-01-01'),
      thrower: entry('off'),
      vault: entry('off', soon),
      'replica-count': entry('enforce', soon),
    };
    await cluster.kubectl([...`patch configmap usher-overrides -n ${HOME} -p`.split(' '), JSON.stringify({ data })]);
    const ignored = () => pods[0].logs().filter(({ msg }) => msg.startsWith('an override is ignored'));
    await expect.poll(ignored).toHaveLength(4);
    for (const name of ['bad', 'throw', 'gold']) expect(await verdictOn(name)).toContain('denied the request');
    await cluster.kubectl(`delete configmap usher-overrides -n ${HOME}`);
  });
});

describe('status', () => {
  test('names a replica with another configuration, and a variable that softens it', async () => {
    const { configurationHash } = await status();
    expect(configurationHash).toMatch(/^[0-9a-f]{12}$/);
    const changed = { ...FILES, 'handlers.js': HANDLERS.replace('gold', 'silver') };
    await cluster.kubectl('apply -f -', await manifests(changed, '--env=USHER_PERMISSIVE=true'));
    const next = await node.startPod();

    expect(await status()).toMatchObject({
      code: 1,
      configurationHash: null,
      problems: [
        expect.stringMatching(`^the replicas run different configurations \\(.*${configurationHash} on `),
        'USHER_PERMISSIVE softens doorman to warn, cactus to warn; remove it, or set the mode in usher.yaml',
      ],
    });
    expect(await next.metrics()).toContain('usher_handler_softened{handler="doorman",source="USHER_PERMISSIVE"} 1');
    await next.stop('SIGINT');
    await cluster.kubectl('apply -f -', install);
    await expect.poll(status).toMatchObject({ code: 0, configurationHash });
  });

  test.each([
    [`secret usher -n ${HOME}`, /^Secret usher-system\/usher is deleted, so the next restart will fail/],
    [`rolebinding usher -n ${HOME}`, /^usher's RBAC is incomplete: it may not create events in usher-system, /],
  ])('reports that %s is deleted', async (object, problem) => {
    await cluster.kubectl(`delete ${object}`);
    await expect.poll(status).toMatchObject({ code: 1, problems: [expect.stringMatching(problem)] });
    await cluster.kubectl('apply -f -', install);
    await expect.poll(status).toMatchObject({ code: 0 });
  });

  test('asks a server outside the cluster directly, and shows no token', async () => {
    await pods[0].stop('SIGINT');
    await cluster.kubectl('delete validatingwebhookconfiguration,mutatingwebhookconfiguration usher');
    const resources = [{ group: 'example.com', resource: 'cactus' }];
    const server = await serve({
      config: { handlers: { 'prevent-delete': { options: { resources } } } },
      env: { USHER_MODE_PREVENT_DELETE: 'audit' },
    });
    const flags = [`--url=https://127.0.0.1:${server.port}`, '--ca-file=certs/ca.crt'];
    await cluster.kubectl('apply -f -', (await usher(['manifests', ...flags], { cwd: server.cwd })).stdout);

    const found = await status();
    expect(found.problems).toEqual([
      expect.stringMatching(/^USHER_MODE_PREVENT_DELETE softens prevent-delete to audit/),
      expect.stringMatching(/guards nothing: .*the nearest is .*"cactuses"/),
    ]);
    expect(JSON.stringify(found)).not.toContain(server.token);
  });
});
