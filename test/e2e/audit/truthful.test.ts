// The ways in which an audit could give a false all-clear, or bury what it found.
import { loadAll } from 'js-yaml';
import { beforeAll, describe, expect, test } from 'vitest';
import { auditProject, linesOf, namespace, plant, PREFIXES, relay, tokenFor } from '../../support/audit.js';
import { usher } from '../../support/cli.js';
import { startCluster } from '../../support/cluster.js';
import { documents, object, pod, workload } from '../../support/manifests.js';
import { POLICY_REPORT_CRDS } from '../../support/policy-report.js';

const images = auditProject({ handlers: { 'image-prefix': PREFIXES } });

const MIRROR = `import { defineHandler, kinds } from 'kube-usher';
  export default defineHandler({ name: 'mirror', match: kinds.Pod, mutate({ object }) {
    object.spec.containers[0].image = 'ghcr.io/cybozu/nginx';
  } });`;
const mirrored = (mode) =>
  auditProject({ handlers: { './mirror.js': { mode }, 'image-prefix': PREFIXES } }, { 'mirror.js': MIRROR });

const controlledBy = (kind, name) => [{ apiVersion: 'apps/v1', kind, name, uid: name, controller: true }];
const SPEC = { containers: [{ name: 'app', image: 'nginx' }] };

let cluster, admin;
beforeAll(async () => {
  cluster = await startCluster();
  admin = `--kubeconfig=${cluster.kubeconfig}`;
  await plant(
    cluster,
    ['shop', 'blog', 'platform'].map((name) => namespace(name)),
  );
  const replica = {
    namespace: 'shop',
    labels: { 'pod-template-hash': 'abc' },
    ownerReferences: controlledBy('ReplicaSet', 'web-abc'),
  };
  const deployment = workload('Deployment', { name: 'web', namespace: 'shop' }, SPEC);
  const replicaSet = { name: 'web-abc', namespace: 'shop', ownerReferences: controlledBy('Deployment', 'front') };
  await plant(cluster, [
    deployment,
    {
      ...deployment,
      kind: 'ReplicaSet',
      metadata: { ...replicaSet, ownerReferences: controlledBy('Deployment', 'web') },
    },
    ...Array.from({ length: 8 }, (_, index) => pod({ ...replica, name: `web-abc-${index}` }, undefined, SPEC)),
    // Nothing in this Pod tells of the Deployment above its ReplicaSet.
    { ...deployment, kind: 'ReplicaSet', metadata: { ...replicaSet, name: 'old', namespace: 'blog' } },
    pod({ name: 'db', namespace: 'blog', ownerReferences: controlledBy('ReplicaSet', 'old') }, 'mysql'),
    pod({ name: 'usher', namespace: 'platform' }, 'usher'),
  ]);
});

test('a mutator that does not enforce hides nothing, in a Pod or in a template', async () => {
  const [onTrial, enforced, table] = await Promise.all([
    mirrored('audit').json([admin, '-n', 'shop']),
    mirrored('enforce').json([admin, '-n', 'shop']),
    mirrored('warn').run([admin, '-n', 'blog']),
  ]);
  expect([onTrial.code, onTrial.summary.denied, enforced.code, enforced.summary.denied]).toEqual([1, 9, 0, 0]);
  expect(onTrial.results[0].findings).toMatchObject([{ handler: 'image-prefix', pod: true, mendedBy: ['mirror'] }]);
  expect(table.stdout).toMatch(/denied .*untrustworthy image mysql.* \(unless mirror enforces\)\n/);
});

test('--handler reports on those named, and the edits of enforcing mutators still count', async () => {
  const found = async (mode, name) => linesOf(await mirrored(mode).json([admin, '-n', 'blog', `--handler=${name}`]));
  expect(
    await Promise.all([found('audit', 'image-prefix'), found('enforce', 'image-prefix'), found('audit', 'mirror')]),
  ).toEqual([['denied image-prefix Pod blog/db'], [], ['changed mirror Pod blog/db']]);
});

test('a skipped namespace is not judged, whether or not it holds anything', async () => {
  const why = "namespace kube-system is skipped unless the handler's includeNamespaces lists it";
  const output = async (...args) => (await images.run([admin, '-n', 'kube-system', ...args])).stdout;
  const expected = (objects) =>
    `image-prefix (enforce mode): not judged: ${why}\n\nIncomplete. ${objects} in namespace kube-system: not judged\n`;
  expect(await images.run([admin, '-n', 'kube-system'])).toMatchObject({
    code: 2,
    stdout: expected('0 objects'),
    stderr: 'no handler judged any object, so this is no all-clear\n',
  });
  await plant(cluster, [pod({ name: 'dns', namespace: 'kube-system' }, 'coredns')]);
  const [table, html, reports, whole] = await Promise.all([
    output(),
    output('-o', 'html'),
    output('-o', 'policyreport'),
    images.run([admin]),
  ]);
  expect(table).toBe(expected('1 object'));
  expect(html).toContain('>Not judged</h1>');
  expect(loadAll(reports)[0].results).toMatchObject([
    { result: 'error' },
    { result: 'skip', message: `not judged: ${why}` },
  ]);
  expect(whole.stdout).toContain(`\nNot judged: 1 object, by image-prefix: ${why}\n`);
});

test('nor is what a selector leaves out, or a kind that is not served', async () => {
  const objectSelector = { matchLabels: { tier: 'gold' } };
  const project = auditProject({ handlers: { 'image-prefix': { ...PREFIXES, objectSelector }, httpproxy: {} } });
  expect((await project.json([admin, '-n', 'blog'])).handlers.map(({ notJudged }) => notJudged)).toEqual([
    'its objectSelector wants tier=gold, and the object has no label tier',
    'none of the kinds that it matches can be listed in a namespace',
  ]);
});

test('a namespace that holds nothing is clean', async () => {
  expect(await images.json([admin, '-n', 'default'])).toMatchObject({ code: 0, complete: true });
});

test('a finding that quotes a Secret is withheld, and one that does not is shown', async () => {
  const handler = `import { defineHandler, kinds } from 'kube-usher';
    export default defineHandler({ name: 'weak', match: kinds.Secret, validate: ({ object: { data } }) =>
      [{ message: data.password }, { message: 'weak: ' + atob(data.password) }, { message: 'is too short' }] });`;
  await cluster.kubectl('create secret generic login -n blog --from-literal=password=hunter2');
  const project = auditProject({ handlers: { './weak.js': {} } }, { 'weak.js': handler });
  const { code, stdout } = await project.run([admin, '-n', 'blog', '-o', 'json']);
  expect(code).toBe(1);
  expect(stdout).toContain('is too short');
  expect(stdout).not.toMatch(/hunter2|aHVudGVyMg/);
});

test('replicas are one row under their top owner, even if ReplicaSets cannot be listed', async () => {
  const { flag } = await relay(
    cluster,
    (url, response) => url.pathname.endsWith('/replicasets') && response.writeHead(403).end('{"kind":"Status"}'),
  );
  for (const { code, stdout } of await Promise.all([admin, flag].map((one) => images.run([one, '-n', 'shop'])))) {
    expect([code, stdout.match(/^ {2}shop .*denied/gm)]).toEqual([
      1,
      ['  shop       Deployment/web (and 8 Pods)  denied'],
    ]);
  }
  expect((await images.json([admin, '-n', 'blog'])).results).toMatchObject([
    { kind: 'Pod', name: 'db', owner: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'front' } },
  ]);
});

test("usher's namespace is found from the cluster, unless it is given", async () => {
  const metadata = { name: 'usher', annotations: { 'kube-usher/owner': 'platform' } };
  await plant(cluster, [object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', metadata)]);
  const found = async (...args) => linesOf(await images.json([admin, '-n', 'platform', ...args]));
  expect(await Promise.all([found(), found('--usher-namespace=other')])).toEqual([
    [],
    ['denied image-prefix Pod platform/usher'],
  ]);
});

describe('--write-reports', () => {
  const stored = async () => {
    const { items } = await cluster.get('policyreports,clusterpolicyreports -A');
    return items
      .map(({ metadata: { namespace = '', name }, summary }) => `${namespace}/${name} ${summary?.fail}`)
      .sort();
  };
  const report = (namespace, name, labels) =>
    object('wgpolicyk8s.io/v1alpha2', 'PolicyReport', { name, namespace, labels });
  const OURS = { 'app.kubernetes.io/managed-by': 'usher-audit' };

  test('says so if the CRDs are missing', async () => {
    const stderr = 'cannot write PolicyReports: install the CRDs of wgpolicyk8s.io/v1alpha2\n';
    expect(await images.run([admin, '--write-reports'])).toMatchObject({ code: 2, stderr });
  });

  test("writes with the Pod's rights, and removes only its own stale reports, within what it read", async () => {
    await plant(cluster, POLICY_REPORT_CRDS);
    await cluster.untilCrdsAreServed();
    const stale = [report('shop', 'usher-audit-2', OURS), report('default', 'usher-audit', OURS)];
    await cluster.kubectl('create -f -', documents(...stale, report('shop', 'theirs')));
    const printed = loadAll((await usher(['manifests', '--audit-reports'], { cwd: images.cwd })).stdout);
    const own = printed.filter(({ kind, metadata }) => kind === 'Namespace' || metadata.name === 'usher-audit');
    await cluster.kubectl('apply -f -', documents(...own.filter(({ kind }) => kind !== 'Deployment')));
    expect(own.at(-1).spec.template.spec.containers[0].args).toContain('--write-reports');
    await cluster.untilAllowed('list pods -A --as=system:serviceaccount:usher-system:usher-audit');
    const kubeconfig = await cluster.kubeconfigFor(await tokenFor(cluster, 'usher-system', 'usher-audit'));
    const write = (...args) =>
      images.run([`--kubeconfig=${kubeconfig}`, '--write-reports', '--usher-namespace=platform', ...args]);

    expect(await write('-n', 'shop')).toMatchObject({ code: 1, stderr: '' });
    expect(await stored()).toEqual(['default/usher-audit undefined', 'shop/theirs undefined', 'shop/usher-audit 9']);

    const { flag } = await relay(
      cluster,
      (url, response) => url.pathname === '/api/v1/pods' && response.writeHead(500).end(),
    );
    expect(await images.run([flag, '--write-reports'])).toMatchObject({ code: 2 });
    expect(await stored()).toContain('default/usher-audit undefined');
    expect((await cluster.get('policyreport usher-audit -n shop')).summary.error).toBe(1);

    expect(await write()).toMatchObject({ code: 1, stderr: '' });
    expect(await stored()).toEqual([
      '/usher-audit 0',
      'blog/usher-audit 1',
      'shop/theirs undefined',
      'shop/usher-audit 9',
    ]);
  });
});
