import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { beforeAll, describe, expect, test } from 'vitest';
import { auditProject, linesOf, namespace, plant, PREFIXES, relay, tokenFor } from '../../support/audit.js';
import { launch, usher } from '../../support/cli.js';
import { startCluster } from '../../support/cluster.js';
import { sumOf } from '../../support/custom-resources.js';
import { documents, object, pod, TRUSTED, workload } from '../../support/manifests.js';
import { POLICY_REPORT_CRDS } from '../../support/policy-report.js';

const UNTRUSTED = 'docker.io/library/nginx:1.27';
const TEAMS = ['team-0', 'team-1', 'team-2', 'team-3', 'legacy', 'kube-system'];
const STORAGE = { requests: { 'ephemeral-storage': '200Mi' }, limits: { 'ephemeral-storage': '1Gi' } };

const { run, json, cwd } = auditProject({
  handlers: {
    'image-prefix': { mode: 'warn', ...PREFIXES },
    'pod-security': { mode: 'audit', options: { namespaceLabels: true } },
    'ephemeral-storage': { mode: 'warn' },
    'replica-count': {},
    'grafana-plugins': {},
    'delete-confirmation': {},
    'cpu-request-reduce': { mode: 'off' },
  },
  exceptions: [{ handler: 'image-prefix', namespaces: ['legacy'], reason: 'moves in spring' }],
});

const objects = [];
const planted = [];
for (let index = 0; index < 2000; index++) {
  const kind = index < 1800 ? 'Pod' : index < 1950 ? 'Deployment' : 'CronJob';
  const metadata = { name: `app-${index}`, namespace: TEAMS[index % TEAMS.length] };
  const [untrusted, onHost, unsized, pinned] = [37, 53, 7, 11].map((step) => index % step === 0);
  const container = { name: 'app', image: untrusted ? UNTRUSTED : TRUSTED, resources: unsized ? {} : STORAGE };
  const spec = { containers: [container], hostPID: onHost };
  if (pinned) metadata.annotations = { 'admission.cybozu.com/force-replica-count': '0' };
  objects.push(kind === 'Pod' ? pod(metadata, undefined, spec) : workload(kind, metadata, spec));

  const expected = [
    untrusted && `${metadata.namespace === 'legacy' ? 'excused' : 'denied'} image-prefix`,
    onHost && metadata.namespace !== 'team-3' && 'denied pod-security',
    unsized && kind === 'Pod' && 'changed ephemeral-storage',
    pinned && kind === 'Deployment' && 'denied replica-count',
  ].filter((line) => line && metadata.namespace !== 'kube-system');
  planted.push(...expected.map((line) => `${line} ${kind} ${metadata.namespace}/${metadata.name}`));
}
planted.sort();
const countOf = (pattern) =>
  new Set(planted.filter((line) => pattern.test(line)).map((line) => line.split(' ')[3])).size;

let cluster, admin;
beforeAll(async () => {
  cluster = await startCluster();
  admin = `--kubeconfig=${cluster.kubeconfig}`;
  const labelsOf = (name) => (name === 'team-3' ? { 'pod-security.kubernetes.io/enforce': 'privileged' } : {});
  await plant(cluster, [...TEAMS.slice(0, -1).map((name) => namespace(name, labelsOf(name))), ...POLICY_REPORT_CRDS]);
  await plant(cluster, objects);
});

test('it finds exactly what was planted among 2,000 objects, by reading alone', async () => {
  const { flag, calls } = await relay(cluster);
  const report = await json([flag]);
  expect(linesOf(report)).toEqual(planted);
  expect(report).toMatchObject({ code: 1, stderr: '', complete: true, errors: [] });
  expect(report.summary).toEqual({
    objects: 2000,
    judged: objects.filter(({ metadata }) => metadata.namespace !== 'kube-system').length,
    ...{ denied: countOf(/^denied/), changed: countOf(/^changed/), excused: countOf(/^excused/) },
    ...{ failed: 0, warning: 0, audit: 0 },
  });
  expect(report.results.find(({ name }) => name === 'app-1998')).toEqual({
    ...{ apiVersion: 'batch/v1', kind: 'CronJob', namespace: 'team-0', name: 'app-1998', uid: expect.any(String) },
    allowed: false,
    findings: [
      {
        ...{ handler: 'image-prefix', level: 'denied', container: 'app', pod: true },
        field: 'spec.jobTemplate.spec.template.spec.containers[0].image',
        message: `untrustworthy image ${UNTRUSTED} in container app; use one from ghcr.io/cybozu/`,
      },
    ],
    excused: [],
  });
  expect(report.skipped).toEqual([
    { handler: 'replica-count', resources: ['deployments.apps'], reason: 'it applies only at admission' },
    {
      handler: 'delete-confirmation',
      resources: ['namespaces', 'resourcequotas'],
      reason: 'it applies only at admission',
    },
    { handler: 'cpu-request-reduce', resources: [], reason: 'it is off' },
  ]);
  expect(report.notes).toEqual([
    'the cluster does not serve grafanadashboards.grafana.integreatly.org in v1beta1',
    'the cluster does not serve grafanadatasources.grafana.integreatly.org in v1beta1',
    'the cluster does not serve grafanalibrarypanels.grafana.integreatly.org in v1beta1',
    'the cluster does not serve grafanadashboards.integreatly.org in v1alpha1',
  ]);

  expect(new Set(calls.map(({ method }) => method))).toEqual(new Set(['GET']));
  expect(calls.filter(({ path }) => path === '/api/v1/pods')).toHaveLength(4);
  expect(calls.filter(({ path }) => /^\/api\/v1\/namespaces\/[^/]+$/.test(path))).toHaveLength(5);
  expect(calls.filter(({ path }) => path.endsWith('/limitranges'))).toHaveLength(5);
});

test('the table is grouped by handler and namespace', async () => {
  const { code, stdout } = await run([admin]);
  expect(code).toBe(1);
  const sections = stdout.split('\n\n').map((section) => section.split('\n'));
  const [title, header, ...rows] = sections[0];
  expect(title).toBe(`image-prefix (warn mode): ${countOf(/^denied image/)} denied, ${countOf(/^excused/)} excused`);
  expect(header).toMatch(/^ {2}NAMESPACE +OBJECT +RESULT +FINDING$/);
  expect(rows.map((row) => row.trim().split(/ +/).slice(0, 2).join(' '))).toEqual(
    planted
      .filter((line) => line.startsWith('denied image-prefix'))
      .map((line) => line.replace(/^\S+ \S+ (\S+) (\S+)\//, '$2 $1/'))
      .sort(),
  );
  expect(sections.at(-1)[0]).toBe(
    `2000 objects in all namespaces, 333 of them not judged: ${countOf(/^denied/)} denied, ${countOf(/^changed/)} changed, ${countOf(/^excused/)} excused`,
  );
});

test('kubectl applies the PolicyReports', async () => {
  const { stdout } = await run([admin, '-o', 'policyreport']);
  await cluster.kubectl('apply --validate=strict -f -', stdout);
  const { items } = await cluster.get('policyreports -A');
  const lines = items.flatMap(({ results }) =>
    results.map(({ properties, policy, resources: [{ kind, namespace, name }] }) =>
      [properties.level, policy, kind, `${namespace}/${name}`].join(' '),
    ),
  );
  expect(lines.sort()).toEqual(planted);
  const count = (pattern) => planted.filter((line) => pattern.test(line)).length;
  expect(items.find(({ metadata }) => metadata.namespace === 'legacy').summary).toMatchObject({
    fail: count(/^denied.* legacy\//),
    warn: count(/^changed.* legacy\//),
    skip: count(/^excused/),
    error: 0,
  });
});

test('the Deployment that "usher manifests --audit" prints has the rights that its command needs', async () => {
  const printed = loadAll((await usher(['manifests', '--audit'], { cwd })).stdout);
  const own = printed.filter(({ kind, metadata }) => kind === 'Namespace' || metadata.name === 'usher-audit');
  await cluster.kubectl('apply -f -', documents(...own.filter(({ kind }) => kind !== 'Deployment')));
  await cluster.untilAllowed('list pods -A --as=system:serviceaccount:usher-system:usher-audit');
  const kubeconfig = await cluster.kubeconfigFor(await tokenFor(cluster, 'usher-system', 'usher-audit'));
  const [{ args }] = own.find(({ kind }) => kind === 'Deployment').spec.template.spec.containers;
  const here = [`--config=${join(cwd, 'usher.yaml')}`, '--host=127.0.0.1', '--metrics-port=0'];
  const monitor = await launch(
    [...args.filter((arg) => !arg.startsWith('--config=')), ...here],
    /"msg":"audit (complete|incomplete|failed)"/,
    {
      env: { KUBECONFIG: kubeconfig },
    },
  );
  expect(JSON.parse(monitor.readyLine)).toMatchObject({ msg: 'audit complete', objects: 2000 });

  const metrics = await (await fetch(`http://127.0.0.1:${monitor.logs()[0].metricsPort}/metrics`)).text();
  const violations = (labels) => sumOf(metrics, 'usher_audit_violations', labels);
  expect(violations({ handler: 'pod-security', level: 'denied' })).toBe(countOf(/^denied pod-security/));
  expect(violations({ namespace: 'team-1', level: 'changed' })).toBe(countOf(/^changed.* team-1\//));
  expect(monitor.logs().filter(({ handler }) => handler === 'ephemeral-storage')).toHaveLength(100);
  expect(await monitor.stop('SIGTERM')).toBe(0);
});

describe('a list in trouble', () => {
  const isLaterPage = (url) => url.pathname === '/api/v1/pods' && url.searchParams.has('continue');

  test('that breaks off is reported with what was found, and gives exit 2', async () => {
    const { flag } = await relay(cluster, (url, response) => {
      if (isLaterPage(url)) response.write('{"kind":"PodList","items":[{', () => response.destroy());
      return isLaterPage(url);
    });
    const report = await json([flag]);
    expect(report).toMatchObject({ code: 2, complete: false, summary: { objects: 700 } });
    expect(report.errors).toEqual([expect.stringMatching(/^the list of pods broke off after 500 objects: /)]);
    expect(report.stderr).toBe(`${report.errors[0]}\n`);
    const ofWorkloads = (lines) => lines.filter((line) => !line.includes(' Pod '));
    expect(ofWorkloads(linesOf(report))).toEqual(ofWorkloads(planted));
  });

  test.each([410, 429])('that is refused once with %i starts again, and judges nothing twice', async (status) => {
    let refusals = 0;
    const { flag } = await relay(
      cluster,
      (url, response) => isLaterPage(url) && refusals++ === 0 && response.writeHead(status).end('{}'),
    );
    const report = await json([flag]);
    expect(refusals).toBeGreaterThan(1);
    expect(linesOf(report)).toEqual(planted);
    expect(report).toMatchObject({ code: 1, summary: { objects: 2000 } });
  });

  test('whose continue token has really expired goes on where it was', async () => {
    const first = await cluster.client.request({ path: '/api/v1/pods', query: { limit: '500' } });
    await plant(cluster, [object('v1', 'ConfigMap', { name: 'later', namespace: 'default' })]);
    const body = JSON.stringify({ revision: (await cluster.get('configmap later')).metadata.resourceVersion });
    await cluster.restartApiServer(() => fetch(`${cluster.etcdUrl}/v3/kv/compaction`, { method: 'POST', body }));

    let pages = 0;
    const { flag, calls } = await relay(cluster, (url) => {
      if (isLaterPage(url) && pages++ === 0) url.searchParams.set('continue', first.metadata.continue);
    });
    expect(linesOf(await json([flag]))).toEqual(planted);
    const statuses = calls.filter(({ path }) => path === '/api/v1/pods').map(({ status }) => status);
    expect(statuses).toEqual([200, 410, 200, 200, 200]);
  });
});
