import { readFileSync } from 'node:fs';
import { load, loadAll } from 'js-yaml';
import { beforeAll, expect } from 'vitest';
import { folderWith, httpsClient, launch, serve, usher } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { sumOf } from '../support/custom-resources.js';
import { manifests, nodeFor, statusOf } from '../support/install.js';
import { podWith } from '../support/requests.js';
import { atLeast, expectMetric, fixtureText, fixtureYaml, pinsOf, shared } from './pin.js';

// One story: today's install finds what the release stored. Each entry starts where the one before ended.

const pin = pinsOf('stored');
// The configuration of the recording, and the controller of controllers.md.
const CONFIG = fixtureYaml('stored/usher.yaml');
CONFIG.handlers['./team-info.ts'] = {};
const FILES = { 'usher.yaml': CONFIG, 'team-info.ts': fixtureText('project/handlers/team-info.ts') };
const METRICS = fixtureYaml('names.yaml').metrics;
const OBJECTS = ['managed-resource', 'configmap-merge'].flatMap((name) => loadAll(fixtureText(`stored/${name}.yaml`)));
const recorded = (kind, name) => OBJECTS.find((object) => object.kind === kind && object.metadata.name === name);

let cluster, node, pod;
const uids = new Map();

function pathOf({ apiVersion, kind, metadata: { namespace } }) {
  const api = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  return `${api}${namespace ? `/namespaces/${namespace}` : ''}/${kind.toLowerCase()}s`;
}

function send(method, object, body, subresource = '') {
  const path = `${pathOf(object)}/${object.metadata.name}${subresource}`;
  const headers = method === 'PATCH' ? { 'content-type': 'application/merge-patch+json' } : {};
  return cluster.client.request({ method, path, body, headers });
}

const read = (object) =>
  send('GET', object).catch((error) => {
    if (error.status !== 404) throw error;
  });
const expectData = (object, data) => expect.poll(async () => (await read(object))?.data).toEqual(data);

const managersOf = ({ metadata }) => new Set(metadata.managedFields?.map((entry) => ({ ...entry, time: undefined })));

/** Stores an object as it was recorded. Status and field managers need writes of their own. */
async function restore(object) {
  const { managedFields } = object.metadata;
  const metadata = { ...object.metadata, uid: undefined, managedFields: undefined };
  const created = await cluster.client.request({ method: 'POST', path: pathOf(object), body: { ...object, metadata } });
  uids.set(object, created.metadata.uid);
  if (object.status && object.apiVersion.endsWith('/v1beta1')) {
    await send('PATCH', object, { status: object.status }, '/status');
  }
  // A list of one empty entry is how the API server is told to keep no field managers.
  const restored = await send('PATCH', object, { metadata: { managedFields: managedFields ?? [{}] } });
  expect(managersOf(restored)).toEqual(managersOf(object));
}

/** Replaces the Secret with a recorded one, and gives its decoded data. */
async function restoreSecret(name) {
  const secret = fixtureYaml(`stored/${name}.yaml`);
  await send('DELETE', secret);
  await restore(secret);
  return node.secret();
}

async function restart(...args) {
  await pod?.stop('SIGINT');
  pod = await node.startPod(...args);
}

beforeAll(async () => {
  cluster = await startCluster();
  await cluster.kubectl('apply --server-side -f -', await manifests(FILES, '--crds'));
  await cluster.untilCrdsAreServed();
  for (const object of OBJECTS) await restore(object);
  await cluster.kubectl('apply -f -', await manifests(FILES));
  node = await nodeFor(cluster);
});

/** The certificate, key, authority and token that a Secret holds under one prefix. */
function identityIn(data, prefix) {
  return Object.fromEntries(['tls.crt', 'tls.key', 'ca.crt', 'token'].map((key) => [key, data[prefix + key]]));
}

for (const { step, other, survivor } of [
  { step: 1, other: 'next.', survivor: 'next.' },
  { step: 2, other: 'previous.', survivor: '' },
]) {
  pin(`the Secret in step ${step} of a rotation is served, and the rotation finished`, async () => {
    await pod?.stop('SIGINT');
    pod = undefined;
    const data = await restoreSecret(`secret-step-${step}`);
    await restart('--rotation-seconds=3600');

    const http = httpsClient(pod.port, data['ca.crt']);
    const request = { body: fixtureText('examples/untrusted-pod.review.json'), servername: 'usher.usher-system.svc' };
    for (const token of [data.token, data[`${other}token`]]) {
      expect((await http(`/validate/${token}`, request)).status).toBe(200);
    }
    // Step 1 ends with the token of step 2 registered, so only the authorities show that the new Pod has registered.
    const registered = async () => {
      const { webhooks } = await cluster.get('validatingwebhookconfiguration usher');
      const { service, caBundle = '' } = webhooks?.[0]?.clientConfig ?? {};
      const authorities = [data['ca.crt'], data[`${other}ca.crt`]];
      return { path: service?.path, trusts: authorities.map((authority) => atob(caBundle).includes(authority.trim())) };
    };
    await expect.poll(registered).toEqual({ path: expect.stringContaining(data.token), trusts: [true, true] });
    expect(await node.secret()).toMatchObject(data);

    await restart('--rotation-seconds=1');
    const rotating = async () => Object.keys(await node.secret()).filter((key) => /^(next|previous)\./.test(key));
    await expect.poll(rotating).toEqual([]);
    expect(await node.secret()).toMatchObject(identityIn(data, survivor));
  });
}

pin('usher status finds the cluster protected', async () => {
  await expect.poll(async () => (await statusOf(cluster)).code, { interval: 1000 }).toBe(0);
});

/** What an object must still hold. The wording and times of conditions may change. */
function contentOf({ metadata: { labels, annotations, finalizers }, status, ...rest }) {
  const conditions = status?.conditions?.map(({ type, status }) => ({ type, status }));
  const content = {
    ...rest,
    metadata: { labels, annotations, finalizers },
    status: status && { ...status, conditions },
  };
  return JSON.parse(JSON.stringify(content));
}

const reconciled = shared(async () => {
  const customResources = OBJECTS.filter(({ metadata }) => metadata.finalizers);
  const done = async () => {
    const withoutTeamInfo = (await pod.metrics()).replace(/^.*controller="team-info".*$/gm, '');
    return sumOf(withoutTeamInfo, 'usher_reconciles_total', { result: 'done' });
  };
  await expect.poll(done).toBeGreaterThanOrEqual(customResources.length);
  await expect.poll(async () => sumOf(await pod.metrics(), 'usher_reconcile_queue_depth')).toBe(0);
});

for (const object of OBJECTS.filter(({ kind }) => kind !== 'Namespace')) {
  pin(`${object.kind} ${object.metadata.name} is taken over whole`, async () => {
    await reconciled();
    const now = await read(object);
    expect(now).toEqual(atLeast(contentOf(object)));
    expect(now.data).toEqual(object.data);
    expect(now.metadata.uid).toBe(uids.get(object));
  });
}

for (const [name, labels] of Object.entries(METRICS.cluster)) {
  pin(`metric ${name}`, async () => {
    await reconciled();
    expectMetric(await pod.metrics(), name, labels);
  });
}

pin('an edit of the webhook configuration is undone and counted', async () => {
  const edit = '[{"op":"replace","path":"/webhooks/0/timeoutSeconds","value":29}]';
  await cluster.kubectl(`patch validatingwebhookconfiguration usher --type=json -p ${edit}`);
  const repairs = async () => sumOf(await pod.metrics(), 'usher_webhook_repairs_total', { route: 'validate' });
  const timeout = async () => (await cluster.get('validatingwebhookconfiguration usher')).webhooks[0].timeoutSeconds;
  await expect.poll(timeout).not.toBe(29);
  await expect.poll(repairs).toBeGreaterThan(0);
});

pin('a ManagedResource still changes its object, drops an old field and deletes it', async () => {
  const [resource, written] = [recorded('ManagedResource', 'dashboard'), recorded('ConfigMap', 'team-a-dashboard')];
  await send('PATCH', resource, { spec: { source: { object: { data: { 'team-a.json': null, 'new.json': '{}' } } } } });
  await expectData(written, { 'new.json': '{}' });
  await send('DELETE', resource);
  await expect.poll(() => Promise.all([read(resource), read(written)])).toEqual([undefined, undefined]);
});

pin('a merged grant can be changed and revoked, which leaves the baseline', async () => {
  const [source, target] = [recorded('ConfigMap', 'access'), recorded('ConfigMap', 'aws-auth')];
  const renamed = (text) => text.replace('username: shop-deploy', 'username: shop-release');
  await send('PATCH', source, { data: { mapRoles: renamed(source.data.mapRoles) } });
  await expectData(target, { ...target.data, mapRoles: renamed(target.data.mapRoles) });

  await send('DELETE', source);
  await send('DELETE', recorded('MergeTarget', 'aws-auth'));
  await expectData(target, fixtureYaml('examples/aws-auth/aws-auth.yaml').data);
});

pin('a ConfigMap that a MergeTarget created goes with it', async () => {
  await send('DELETE', recorded('MergeTarget', 'hosts'));
  await expect.poll(() => read(recorded('ConfigMap', 'hosts'))).toBeUndefined();
});

pin('the controller of controllers.md writes its ConfigMap', async () => {
  await cluster.kubectl('label namespace team-a team=a');
  const info = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'team-info', namespace: 'team-a' } };
  await expectData(info, { team: 'a' });
});

/** The status with which a server that is started in this way answers a review. */
async function reviewStatus({ args = [], env }) {
  const config = fixtureText('examples/usher.yaml');
  const { http, token, stop } = await serve({ config, args: [`--kubeconfig=${cluster.kubeconfig}`, ...args], env });
  const { status } = await http(`/validate/${token}`, { body: fixtureText('examples/untrusted-pod.review.json') });
  await stop();
  return status;
}

pin('PEPR_WATCH_MODE selects the role that answers no review', async () => {
  expect(await reviewStatus({ env: { PEPR_WATCH_MODE: 'true' } })).toBe(404);
});

for (const [role, status] of Object.entries({ admission: 200, both: 200, controllers: 404 })) {
  pin(`--role=${role} answers a review with ${status}`, async () => {
    expect(await reviewStatus({ args: [`--role=${role}`] })).toBe(status);
  });
}

pin('a bad HTTP_CA_BUNDLE_PATH stops the start', async () => {
  const config = fixtureText('examples/managed-resource/usher.yaml');
  const args = [`--kubeconfig=${cluster.kubeconfig}`];
  await expect(serve({ config, args, env: { HTTP_CA_BUNDLE_PATH: 'absent.pem' } })).rejects.toThrow('absent.pem');
});

const auditFolder = shared(async () => {
  await cluster.kubectl('create serviceaccount default -n monitoring');
  await cluster.kubectl('create -f -', podWith('nginx', { namespace: 'monitoring' }));
  return folderWith({ 'usher.yaml': fixtureText('examples/usher.yaml') });
});

async function audit(...args) {
  const env = { KUBECONFIG: cluster.kubeconfig };
  const { code, stdout, stderr } = await usher(['audit', ...args], { cwd: await auditFolder(), env });
  expect(code, stderr).toBe(1);
  return stdout;
}

pin('usher audit --output json', async () => {
  const finding = { handler: 'image-prefix', level: 'denied', message: '<text>', container: 'c0' };
  const object = { apiVersion: 'v1', kind: 'Pod', namespace: 'monitoring', name: 'web', uid: '<text>' };
  expect(JSON.parse(await audit('-n', 'monitoring', '-o', 'json'))).toEqual(
    atLeast({
      cluster: '<text>',
      namespace: 'monitoring',
      startedAt: '<text>',
      complete: true,
      summary: { objects: 1, judged: 1, denied: 1, changed: 1 },
      handlers: [{ name: 'image-prefix', mode: 'enforce' }],
      results: [
        { ...object, allowed: false, findings: [{ ...finding, field: 'spec.containers[0].image' }], excused: [] },
      ],
      skipped: [{ handler: 'delete-confirmation', resources: [], reason: '<text>' }],
      notes: [],
      errors: [],
    }),
  );
});

pin('usher audit --output policyreport', async () => {
  const metadata = { name: 'usher-audit', labels: { 'app.kubernetes.io/managed-by': 'usher-audit' } };
  const report = {
    apiVersion: 'wgpolicyk8s.io/v1alpha2',
    kind: 'PolicyReport',
    metadata,
    results: [{ result: 'fail' }],
  };
  expect(loadAll(await audit('-A', '--output=policyreport'))).toEqual(atLeast([report]));
});

for (const [command, code] of Object.entries({ status: 0, audit: 1 })) {
  pin(`usher ${command} --context chooses the context`, async () => {
    const kubeconfig = load(readFileSync(cluster.kubeconfig, 'utf8'));
    const context = kubeconfig['current-context'];
    const folder = folderWith({ kubeconfig: { ...kubeconfig, 'current-context': 'absent' } });
    const options = { cwd: await auditFolder(), env: { KUBECONFIG: `${folder}/kubeconfig` } };
    expect(await usher([command], options)).toMatchObject({ code: 2 });
    expect(await usher([command, `--context=${context}`], options)).toMatchObject({ code });
  });
}

pin('usher audit --output html', async () => expect(await audit('--output=html')).toMatch(/<html.*image-prefix/s));

const auditMetrics = shared(async () => {
  const args = ['audit', '--interval=1h', '--host=127.0.0.1', '--metrics-port=0', `--kubeconfig=${cluster.kubeconfig}`];
  const { readyLine } = await launch(args, /"metricsPort"/, { cwd: await auditFolder() });
  const get = (path) => fetch(`http://127.0.0.1:${JSON.parse(readyLine).metricsPort}${path}`);
  await expect.poll(async () => (await get('/readyz')).status).toBe(200);
  return (await get('/metrics')).text();
});
for (const [name, labels] of Object.entries(METRICS.audit)) {
  pin(`metric ${name}`, async () => expectMetric(await auditMetrics(), name, labels));
}

pin('--cert-secret takes the certificate from another Secret', async () => {
  const cwd = folderWith();
  const servername = 'usher.usher-system.svc';
  expect(await usher(['certs', '.', `--host=${servername}`], { cwd })).toMatchObject({ code: 0 });
  const files = ['tls.crt', 'tls.key', 'ca.crt'].map((name) => `--from-file=${cwd}/${name}`);
  await cluster.kubectl(['create', 'secret', 'generic', 'issued', '--namespace=usher-system', ...files]);

  // The installed Role does not name that Secret, so this Pod runs as an administrator.
  await restart('--cert-secret=issued', '--rotation-seconds=1', `--kubeconfig=${cluster.kubeconfig}`);
  const http = httpsClient(pod.port, readFileSync(`${cwd}/ca.crt`));
  await expect.poll(async () => (await http('/healthz', { servername })).status).toBe(200);
});
