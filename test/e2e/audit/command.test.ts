import { readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { load } from 'js-yaml';
import { beforeAll, describe, expect, test } from 'vitest';
import { auditProject, linesOf, namespace, plant, PREFIXES, relay, tokenFor } from '../../support/audit.js';
import { folderWith, launch, run, USHER } from '../../support/cli.js';
import { startCluster } from '../../support/cluster.js';
import { sumOf } from '../../support/custom-resources.js';
import { definition, object, pod } from '../../support/manifests.js';

const images = auditProject({ handlers: { 'image-prefix': PREFIXES } });
const IN_SHOP = 'denied image-prefix Pod shop/web';
const IN_BLOG = 'denied image-prefix Pod blog/web';

const PRELUDE = `import { defineHandler, kinds } from 'kube-usher';\n`;
/** A project whose handlers are these expressions, by name. */
const custom = (rules, config = {}) =>
  auditProject(
    { handlers: Object.fromEntries(Object.keys(rules).map((name) => [`./${name}.js`, config[name] ?? {}])) },
    Object.fromEntries(
      Object.entries(rules).map(([name, rule]) => [
        `${name}.js`,
        `${PRELUDE}export default defineHandler({ name: '${name}', ${rule} });`,
      ]),
    ),
  );

let cluster, admin;
beforeAll(async () => {
  cluster = await startCluster();
  admin = `--kubeconfig=${cluster.kubeconfig}`;
  await plant(cluster, [...['shop', 'blog', 'empty'].map((name) => namespace(name)), definition('Widget', 'widgets')]);
  await cluster.untilCrdsAreServed();
  await plant(cluster, [
    pod({ name: 'web', namespace: 'shop' }, 'nginx'),
    pod({ name: 'web', namespace: 'blog' }, 'nginx'),
    object('v1', 'Secret', { name: 'login', namespace: 'shop' }, { stringData: { password: 'hunter2' } }),
    object('v1', 'ServiceAccount', { name: 'tenant', namespace: 'shop' }),
    object('example.com/v1', 'Widget', { name: 'knob', namespace: 'shop' }),
  ]);
  await cluster.kubectl('create role reader -n shop --verb=list --resource=pods,limitranges');
  await cluster.kubectl('create rolebinding reader -n shop --role=reader --serviceaccount=shop:tenant');
});

describe("kubectl's conventions", () => {
  test('the files of KUBECONFIG are merged: the first wins, and paths are relative to each', async () => {
    const { clusters, users } = load(readFileSync(cluster.kubeconfig, 'utf8'));
    const context = (name, namespace) => ({ name, context: { cluster: clusters[0].name, user: 'me', namespace } });
    const folder = folderWith({
      'first/config': { 'current-context': 'work', contexts: [context('work', 'shop')], clusters },
      'second/config': {
        'current-context': 'wide',
        contexts: [context('work', 'blog'), context('wide')],
        users: [{ name: 'me', user: { tokenFile: 'token' } }],
      },
      'second/token': `${users[0].user.token}\n`,
    });
    const KUBECONFIG = ['missing', 'first/config', 'second/config'].map((file) => join(folder, file)).join(delimiter);
    const found = async (...args) => linesOf(await images.json(args, { KUBECONFIG }));
    expect(await found()).toEqual([IN_SHOP]);
    expect(await found('-n', 'blog')).toEqual([IN_BLOG]);
    expect(await found('-A')).toEqual([IN_BLOG, IN_SHOP]);
    expect(await found('--context=wide')).toEqual([IN_BLOG, IN_SHOP]);
  });

  test('~/.kube/config is the default, and a clean namespace gives exit 0', async () => {
    const HOME = folderWith({ '.kube/config': readFileSync(cluster.kubeconfig) });
    expect(await images.run(['-n', 'empty'], { HOME })).toEqual({
      code: 0,
      stdout: 'image-prefix (enforce mode): no findings\n\n0 objects in namespace empty: no findings\n',
      stderr: '',
    });
  });

  test('a mistyped namespace does not look clean', async () => {
    const stderr = 'there is no namespace shpo; check its spelling, or pass --all-namespaces\n';
    expect(await images.run([admin, '-n', 'shpo'])).toEqual({ code: 2, stdout: '', stderr });
  });

  test('a terminal is shown progress, which is wiped before the report', async () => {
    const terminal = '--import=data:text/javascript,process.stderr.isTTY=true';
    const { stderr } = await run(process.execPath, [terminal, USHER, 'audit', admin], { cwd: images.cwd });
    const lines = stderr.split('\r\x1b[K');
    expect([lines[1], lines.at(-1)]).toEqual(['0 objects read; listing pods (1 of 6)', '']);
  });
});

test('a Role will do for the LimitRanges that a mutator reads', async () => {
  const tenant = await cluster.kubeconfigFor(await tokenFor(cluster, 'shop', 'tenant'));
  const project = auditProject({ handlers: { 'ephemeral-storage': {} } });
  expect(linesOf(await project.json([`--kubeconfig=${tenant}`, '-n', 'shop']))).toEqual([
    'changed ephemeral-storage Pod shop/web',
  ]);
});

test('a forbidden kind is reported and gives exit 2, beside what could be read', async () => {
  const tenant = await cluster.kubeconfigFor(await tokenFor(cluster, 'shop', 'tenant'));
  const { code, stdout, stderr } = await images.run([`--kubeconfig=${tenant}`, '-n', 'shop']);
  expect(code).toBe(2);
  expect(stdout).toMatch(/Pod\/web +denied[^]*\nIncomplete\. 1 object in namespace shop: 1 denied\n$/);
  expect(
    stderr
      .trimEnd()
      .split('\n')
      .map((line) => /^cannot list (\w+)\S*: .* is forbidden/.exec(line)?.[1]),
  ).toEqual([...['deployments', 'statefulsets', 'daemonsets', 'jobs', 'cronjobs']]);
});

describe('handlers', () => {
  test('each change has its author, validators see the result with and without a trial, and a refusal hides nothing', async () => {
    const project = custom(
      {
        refuser: `match: kinds.Secret, mutate: () => ({ message: 'no' })`,
        salter: `match: kinds.Secret, mutate({ object }) { object.data.password = 'c2FsdHk='; }`,
        labeller: `match: kinds.Secret, mutate({ object }) { object.metadata.labels = { team: 'a' }; }`,
        reader: `match: kinds.Secret, validate: ({ object }) => ({ message: 'team ' + object.metadata.labels?.team })`,
      },
      { labeller: { mode: 'audit' } },
    );
    const { results } = await project.json([admin]);
    expect(results.map(({ findings }) => findings)).toEqual([
      [
        { handler: 'refuser', level: 'denied', message: 'no' },
        { handler: 'salter', level: 'changed', message: 'would change /data/*' },
        { handler: 'labeller', level: 'changed', message: 'would change /metadata/labels' },
        { handler: 'reader', level: 'denied', message: 'team a' },
        { handler: 'reader', level: 'denied', message: 'team undefined', mendedBy: ['labeller'] },
      ],
    ]);
  });

  test('one that fails or tries a write makes the audit incomplete, even in warn mode', async () => {
    const project = custom(
      {
        thrower: `match: kinds.Secret, validate({ object }) { console.log('noise'); throw new Error(object.data.password); }`,
        writer: `match: kinds.Secret, async validate({ object, cluster }) { await cluster.dryRun.delete(kinds.Secret, object.metadata); }`,
      },
      { thrower: { mode: 'warn' } },
    );
    const report = await project.json([admin]);
    expect(report).toMatchObject({ code: 2, complete: false, stderr: 'noise\n' });
    expect(report.results[0].findings.map(({ level, message }) => `${level}: ${message}`).sort()).toEqual([
      'failed: could not decide: an audit only reads, so it cannot try a write; mark the rule admissionOnly',
      'failed: could not decide: an error, withheld since it may quote the Secret',
    ]);
  });

  test('wildcards, versions and live rules decide what is listed, and an object counts once', async () => {
    const spec = { maxReplicas: 2, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } };
    await plant(cluster, [
      object('autoscaling/v2', 'HorizontalPodAutoscaler', { name: 'web', namespace: 'shop' }, { spec }),
    ]);
    const validate = `validate: ({ object }) => ({ message: object.apiVersion, severity: 'warning' })`;
    const project = custom({
      wild: `match: ['example.com', 'autoscaling'].map((group) => ({ group, resource: '*' })), ${validate}`,
      old: `match: { ...kinds.HorizontalPodAutoscaler, version: 'v1' }, ${validate}`,
      live: `setup: () => ({ rules: [], liveRules: {
        watch: { ...kinds.Secret, namespace: 'shop', name: 'login' },
        others: [{ ...kinds.ServiceAccount, namespace: 'shop', name: 'tenant' }],
        rules: (found, others) => found.slice(others.length).map(() => ({ match: kinds.HorizontalPodAutoscaler, ${validate} })),
      } })`,
    });
    const { code, results, summary } = await project.json([admin, '--fail-on=warning']);
    expect(
      results.map(({ kind, findings }) => [kind, ...findings.map((one) => `${one.handler} ${one.message}`)]),
    ).toEqual([
      ['HorizontalPodAutoscaler', 'wild autoscaling/v1', 'old autoscaling/v1', 'live autoscaling/v2'],
      ['Widget', 'wild example.com/v1'],
    ]);
    expect({ code, ...summary }).toMatchObject({ code: 1, objects: 2, warning: 2, denied: 0 });
  });

  test("of neco's, only the delete guards are left to admission", async () => {
    const pods = { resources: [{ resource: 'pods' }] };
    const protectedResources = [{ version: 'v1', resource: 'secrets' }];
    const project = auditProject({
      handlers: {
        'delete-confirmation': { options: pods },
        'prevent-delete': { options: { ...pods, protectedResources } },
        httpproxy: {},
        'cpu-request-reduce': {},
        'argocd-application': { options: { rules: [] } },
      },
    });
    const { code, handlers, skipped, results } = await project.json([admin]);
    const reason = 'it applies only at admission';
    expect(skipped).toEqual([
      { handler: 'delete-confirmation', resources: ['pods', 'pods/eviction'], reason },
      { handler: 'prevent-delete', resources: ['namespaces', 'pods', 'pods/eviction'], reason },
    ]);
    expect(handlers.map(({ name }) => name)).toEqual(['httpproxy', 'cpu-request-reduce', 'argocd-application']);
    expect({ code, results }).toEqual({ code: 0, results: [] });
  });
});

test('with an interval, the gauges follow the cluster and outlast an outage', async () => {
  let isDown = false;
  const { flag } = await relay(cluster, (_url, response) => isDown && response.writeHead(503).end());
  const monitor = await launch(['audit', flag, '--interval=1s', '--metrics-port=0'], /"msg":"audit complete"/, images);
  const get = (path) => fetch(`http://127.0.0.1:${monitor.logs()[0].metricsPort}${path}`);
  const gauges = async () => {
    const text = await (await get('/metrics')).text();
    const denied = (namespace) => sumOf(text, 'usher_audit_violations', { namespace, level: 'denied' });
    return { shop: denied('shop'), blog: denied('blog'), complete: sumOf(text, 'usher_audit_complete') };
  };
  expect(await gauges()).toEqual({ shop: 1, blog: 1, complete: 1 });
  expect([(await get('/healthz')).status, (await get('/readyz')).status]).toEqual([200, 200]);

  isDown = true;
  await expect.poll(gauges).toEqual({ shop: 1, blog: 1, complete: 0 });
  await cluster.kubectl('delete pod web -n blog');
  isDown = false;
  await expect.poll(gauges).toEqual({ shop: 1, blog: 0, complete: 1 });
  expect(await monitor.stop('SIGTERM')).toBe(0);
});

test('an API group whose server is away is an error, not a kind that is not served', async () => {
  const service = { namespace: 'shop', name: 'absent' };
  const spec = { group: 'away.example.com', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1, service };
  await plant(cluster, [object('apiregistration.k8s.io/v1', 'APIService', 'v1.away.example.com', { spec })]);
  const project = custom({ away: `match: { group: 'away.example.com', resource: 'things' }, validate() {}` });
  await expect
    .poll(() => project.json([admin]))
    .toMatchObject({
      code: 2,
      notes: [],
      errors: ['the server of away.example.com/v1 is not answering; see "kubectl get apiservices"'],
    });
});
