// A module's `K8s` against a real API server, under the RBAC that usher generates.
import { beforeAll, expect, test } from 'vitest';
import { eventOf, logOf } from '../support/audit-log.js';
import { auditProject } from '../support/audit.js';
import { usher } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { object, pod, workload } from '../support/manifests.js';
import { moduleWith } from '../support/pepr-module.js';

// A Service with the annotation `run` has the module evaluate that code, and gets the result as another annotation.
// A Pod or a labelled ServiceAccount has it write in every way that could lose track of a dry run.
const files = moduleWith(
  `const maps = () => K8s(kind.ConfigMap).InNamespace('shop');
  const mark = (name) => K8s(kind.ConfigMap).Apply({ metadata: { name, namespace: 'marks' } });
  await mark('before-the-module');
  mark('at-import');

  When(a.Service).IsCreated().WithAnnotation('run').Mutate(async (request) => {
    const run = new Function('K8s', 'kind', 'sdk', 'maps', 'return ' + request.Raw.metadata.annotations.run);
    const result = await run(K8s, kind, sdk, maps).catch((thrown) => ({ thrown, isError: thrown instanceof Error }));
    request.SetAnnotation('result', JSON.stringify(result ?? null));
  });

  const pause = () => new Promise((resolve) => setTimeout(resolve, 50));
  async function markAll(request) {
    const name = request.Raw.metadata.name ?? 'preview';
    mark(name + '-loose');
    setTimeout(() => mark(name + '-timer'), 100);
    pause().then(() => process.nextTick(() => mark(name + '-tick')));
    await pause();
    await mark(name + '-awaited');
  }
  When(a.Pod).IsCreated().InNamespace('dry').Mutate(markAll);

  // Work that passes through the module's own variables: a write that is made once, and a queue.
  let once;
  const queue = [];
  When(a.ServiceAccount).IsCreated().WithLabel('queue').Mutate(async ({ Raw, HasLabel }) => {
    await (once ??= mark('once'));
    queue.push(Raw.metadata.name);
    while (HasLabel('drain') && queue.length > 0) await mark(queue.shift());
  });
  When(a.ServiceAccount).IsCreatedOrUpdated().WithLabel('mark').Validate((r) => markAll(r).then(() => r.Approve()));`,
  { rbac: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['*'] }] },
);
const permissions = [
  {
    apiGroups: ['', 'apps'],
    resources: ['events', 'pods', 'pods/log', 'pods/proxy', 'pods/eviction', 'deployments/scale', 'deployments/status'],
    verbs: ['get', 'create', 'patch'],
    namespace: 'open',
  },
  { apiGroups: [''], resources: ['secrets'], verbs: ['patch'], namespace: 'open' },
  { apiGroups: ['authorization.k8s.io'], resources: ['subjectaccessreviews'], verbs: ['create'] },
];
// `pod-security` is there so that workloads are previewed.
const config = { handlers: { './pepr.ts': { permissions }, 'pod-security': { mode: 'warn' } } };

let cluster;
let server;
beforeAll(async () => {
  cluster = await startCluster();
  for (const name of ['shop', 'marks', 'open', 'dry']) await cluster.kubectl(`create namespace ${name}`);
  await cluster.kubectl('create serviceaccount default -n open');
  server = await cluster.install({ config, files, args: ['--log-level=debug'] });
});

let runs = 0;
async function run(code, flags = '') {
  const metadata = { name: `run-${++runs}`, namespace: 'shop', annotations: { run: code } };
  const service = object('v1', 'Service', metadata, { spec: { clusterIP: 'None' } });
  const { stdout } = await cluster.kubectl(`create -f - -o json${flags}`, service);
  return JSON.parse(JSON.parse(stdout).metadata.annotations.result);
}
const namesOf = ({ items }) => items.map(({ metadata }) => metadata.name);
const marks = async () => namesOf(await cluster.get('configmaps -n marks'));

test('the writes of top-level code are made once the server runs', async () => {
  await expect.poll(marks).toEqual(['at-import', 'before-the-module']);
});

test("Apply is Pepr's: strict, unforced unless asked, and as the manager pepr", async () => {
  await cluster.kubectl('create configmap shared -n shop --from-literal=a=theirs');
  const apply = (body, options) =>
    run(`K8s(kind.ConfigMap).Apply({ metadata: { name: 'shared', namespace: 'shop' }, ${body} }, ${options})`);
  expect(await apply("data: { a: 'ours' }")).toMatchObject({
    isError: false,
    thrown: { ok: false, status: 409, statusText: 'Conflict', data: { kind: 'Status', reason: 'Conflict' } },
  });
  expect((await apply('datum: {}')).thrown.data.message).toContain('.datum: field not declared');
  const { data, metadata } = await apply("data: { a: 'ours' }", '{ force: true }');
  expect([data, metadata.managedFields.map(({ manager }) => manager)]).toEqual([
    { a: 'ours' },
    expect.arrayContaining(['pepr']),
  ]);
});

test('objects are created, selected, patched, finalized and deleted', async () => {
  for (const [name, team] of [
    ['a', 'x'],
    ['b', 'y'],
  ]) {
    await run(
      `K8s(kind.ConfigMap).Create({ metadata: { name: '${name}', namespace: 'shop', labels: { team: '${team}' } } })`,
    );
  }
  expect(namesOf(await run("maps().WithLabel('team').Get()"))).toEqual(['a', 'b']);
  expect(namesOf(await run("maps().WithLabel('team').WithField('metadata.name', 'b').Get()"))).toEqual(['b']);
  const patch = "[{ op: 'add', path: '/metadata/finalizers', value: ['example.com/theirs'] }]";
  await run(`K8s(kind.ConfigMap, { name: 'a', namespace: 'shop' }).Patch(${patch})`);
  await run(
    "maps().Finalize('add', 'example.com/ours', 'a').then(() => maps().Finalize('remove', 'example.com/theirs', 'a'))",
  );
  expect((await run("maps().Get('a')")).metadata.finalizers).toEqual(['example.com/ours']);

  expect(await run("maps().WithLabel('team', 'y').Delete().then(() => maps().Delete('b'))")).toBe(null);
  expect((await run("maps().Get('b')")).thrown.status).toBe(404);
  expect(namesOf(await cluster.get('configmaps -n shop'))).toEqual(['a', 'shared']);
});

test('subresources, events and raw paths', async () => {
  const metadata = { name: 'web', namespace: 'open' };
  await cluster.kubectl('create -f -', workload('Deployment', metadata, pod(metadata).spec, { replicas: 0 }));
  await cluster.kubectl('create -f -', pod(metadata));
  await run("K8s(kind.Deployment).InNamespace('open').Scale(3, 'web')");
  await run(
    `K8s(kind.Deployment).PatchStatus({ metadata: ${JSON.stringify(metadata)}, status: { collisionCount: 2 } })`,
  );
  expect(await cluster.get('deployment web -n open')).toMatchObject({
    spec: { replicas: 3 },
    status: { collisionCount: 2 },
  });

  const source = "{ eventType: 'Normal', eventReason: 'Seen', reportingComponent: 'demo', reportingInstance: 'a' }";
  await run(
    `K8s(kind.Pod).InNamespace('open').Get('web').then((pod) => sdk.writeEvent(pod, { message: 'hi' }, ${source}))`,
  );
  expect((await cluster.get('events -n open')).items).toMatchObject([
    { reason: 'Seen', involvedObject: { kind: 'Pod', name: 'web' } },
  ]);

  // A Pod that is on no node has an empty log, and no address to proxy to.
  expect(await run("K8s(kind.Pod).InNamespace('open').Logs('web')")).toEqual([]);
  expect((await run("K8s(kind.Pod).InNamespace('open').Proxy('web', '80')")).thrown.status).toBe(400);
  await run("K8s(kind.Pod).InNamespace('open').Evict('web')");
  expect(namesOf(await cluster.get('pods -n open'))).toEqual([]);
  expect(await run("K8s(kind.Pod).Raw('/version')")).toHaveProperty('major', '1');
  expect((await run("K8s(kind.Pod).Raw('0/version')")).thrown.statusText).toContain('must start with a slash');
});

test('a forbidden call says what to add, to the module and in the log', async () => {
  const advice =
    'add {"apiGroups":[""],"resources":["secrets"],"verbs":["get"],"namespace":"shop"} to the handler\'s permissions in usher.yaml';
  expect((await run("K8s(kind.Secret).InNamespace('shop').Get('a')")).thrown.data.message).toContain(advice);
  await expect.poll(() => server.logs().find(({ msg }) => msg.endsWith('is forbidden'))?.reason).toContain(advice);
});

test("the API server's refusal of a Secret does not quote it", async () => {
  await cluster.kubectl('create secret generic db -n open --from-literal=password=hunter2');
  const patch = "[{ op: 'add', path: '/data/port', value: 5432 }]";
  const { thrown } = await run(`K8s(kind.Secret, { name: 'db', namespace: 'open' }).Patch(${patch})`);
  expect([thrown.status, thrown.data.reason]).toEqual([422, 'Invalid']);
  expect(JSON.stringify(thrown)).not.toContain(btoa('hunter2'));
});

test('a dry run may read and ask', async () => {
  const review = "{ spec: { user: 'alice', resourceAttributes: { verb: 'get', resource: 'pods' } } }";
  expect((await run(`K8s(kind.SubjectAccessReview).Create(${review})`, ' --dry-run=server')).status).toEqual({
    allowed: false,
  });
  expect((await run("maps().Get('shared')", ' --dry-run=server')).data).toEqual({ a: 'ours' });
});

test('a dry run, a preview, an audit, a check and a replay write nothing, beside real reviews that do', async () => {
  const account = (name) => object('v1', 'ServiceAccount', { name, namespace: 'shop', labels: { mark: 'yes' } });
  const deployment = workload('Deployment', { name: 'web', namespace: 'dry' }, pod({}).spec);
  const writesOf = (name) => ['awaited', 'loose', 'tick', 'timer'].map((how) => `${name}-${how}`);
  const { cwd, run: audit } = auditProject(config, files);
  const kubeconfig = `--kubeconfig=${cluster.kubeconfig}`;

  await Promise.all(
    [1, 2, 3].flatMap((index) => [
      cluster.client.request({
        method: 'POST',
        path: '/api/v1/namespaces/shop/serviceaccounts',
        body: account(`real${index}`),
      }),
      cluster.client.request({
        method: 'POST',
        path: '/api/v1/namespaces/shop/serviceaccounts',
        query: { dryRun: 'All' },
        body: account('dry'),
      }),
    ]),
  );
  const expected = ['at-import', 'before-the-module', ...['real1', 'real2', 'real3'].flatMap(writesOf)];
  await expect.poll(marks).toEqual(expected);

  await cluster.kubectl('delete configmaps --all -n marks');
  await cluster.kubectl('create -f -', deployment);
  await expect.poll(() => server.logs().some(({ path }) => path?.endsWith('/preview-timer'))).toBe(true);
  expect((await audit([kubeconfig])).code).toBe(0);
  const request = { operation: 'CREATE', object: account('recorded'), dryRun: false };
  for (const input of [account('checked'), { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request }]) {
    expect((await usher(['check', kubeconfig, '--online', '-'], { cwd, input: JSON.stringify(input) })).code).toBe(0);
  }
  const log = logOf(eventOf('create', account('replayed')));
  const replay = await usher(['replay', kubeconfig, '-o', 'json', '-'], { cwd, input: log });
  expect([replay.code, JSON.parse(replay.stdout).summary.judged]).toEqual([0, 1]);
  // A real review comes last. Once its timer has written, those of the others have had their chance.
  await cluster.kubectl('create -f -', account('last'));
  await expect.poll(marks).toEqual(writesOf('last'));
});

test("a module's own variables carry no write out of a dry run, and none into it", async () => {
  await cluster.kubectl('delete configmaps --all -n marks');
  const create = (name, labels, flags = '') =>
    cluster.kubectl(`create -f -${flags}`, object('v1', 'ServiceAccount', { name, namespace: 'shop', labels }));
  await create('dry-first', { queue: '' }, ' --dry-run=server');
  await create('queued', { queue: '' });
  await create('dry-drain', { queue: '', drain: '' }, ' --dry-run=server');
  await create('dry-last', { queue: '' }, ' --dry-run=server');
  await create('draining', { queue: '', drain: '' });
  expect(await marks()).toEqual(['draining', 'once', 'queued']);
});

test('a module that is not enforcing writes nothing', async () => {
  await cluster.kubectl('delete configmaps --all -n marks');
  await server.stop();
  server = await cluster.install({ config: { handlers: { './pepr.ts': { mode: 'warn' } } }, files });
  await cluster.kubectl('label serviceaccount last -n shop again=yes');
  await expect.poll(() => server.logs().filter(({ msg }) => msg.startsWith('would write')).length).toBe(6);
  expect(await marks()).toEqual([]);
});

test('a module that asks for its role runs once in each, and may read before it is made', async () => {
  await cluster.kubectl('create configmap settings -n shop --from-literal=greeting=hello');
  const inRoles = {
    ...moduleWith(
      `export const state = {};
      export const mark = (name) => K8s(kind.ConfigMap).Apply({ metadata: { name, namespace: 'marks' } });
      const said = () => state.greeting + '-' + process.env.PEPR_WATCH_MODE;
      const ticking = setInterval(() => {
        if (process.env.PEPR_WATCH_MODE !== 'true' || !state.greeting) return;
        clearInterval(ticking);
        mark('ticked');
      }, 10);
      When(a.ServiceAccount).IsCreated().WithName('roles')
        .Mutate((r) => r.SetLabel('said', said()).SetLabel('hooked', state.hooked))
        .Watch(async () => {
          await Demo.Store.setItemAndWait('said', said());
          await mark('watched-' + Demo.Store.getItem('said'));
        });`,
      { uuid: 'roles', rbac: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['*'] }] },
    ),
    'pepr.ts': `import { K8s, kind, PeprModule } from 'pepr';
      import cfg from './package.json';
      import { Demo, mark, state } from './demo';
      (async () => {
        if (process.env.PEPR_WATCH_MODE) {
          await mark('started-' + process.env.PEPR_WATCH_MODE);
          await new Promise((resolve) => setTimeout(resolve, 200));
          state.greeting = (await K8s(kind.ConfigMap).InNamespace('shop').Get('settings')).data.greeting;
        }
        new PeprModule(cfg, [Demo], { beforeHook: () => (state.hooked = 'yes') });
      })().catch(() => process.exit(1));`,
  };
  await server.stop();
  server = await cluster.install({ config: { handlers: { './pepr.ts': {} } }, files: inRoles });
  for (const flags of ['--dry-run=server ', '']) {
    const { stdout } = await cluster.kubectl(`create serviceaccount roles -n shop ${flags}-o json`);
    expect(JSON.parse(stdout).metadata.labels).toEqual({ said: 'hello-false', hooked: 'yes' });
  }
  await expect
    .poll(marks, { timeout: 40_000 })
    .toEqual(['started-false', 'started-true', 'ticked', 'watched-hello-true']);
});

test('a module with no roles may read before it is made, if it catches a failure', async () => {
  await cluster.kubectl('delete configmaps --all -n marks');
  await cluster.kubectl('create configmap early -n shop --from-literal=greeting=hello');
  const readingFirst = {
    ...moduleWith(
      `export const mark = (name) => K8s(kind.ConfigMap).Apply({ metadata: { name, namespace: 'marks' } });
      const greeting = K8s(kind.ConfigMap).InNamespace('shop').Get('early').then(({ data }) => data.greeting);
      export const state = { loading: greeting.catch(() => mark('fallback').then(() => 'unknown')) };
      When(a.ServiceAccount).IsCreated().WithName('early')
        .Mutate((r) => r.SetLabel('said', state.greeting))
        .Watch(() => mark('watched-' + state.greeting));`,
      { uuid: 'early', rbac: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['*'] }] },
    ),
    'pepr.ts': `import { PeprModule } from 'pepr';
      import cfg from './package.json';
      import { Demo, state } from './demo';
      state.greeting = await state.loading;
      new PeprModule(cfg, [Demo]);`,
  };
  await server.stop();
  await cluster.install({ config: { handlers: { './pepr.ts': {} } }, files: readingFirst });
  for (const flags of ['--dry-run=server ', '']) {
    const { stdout } = await cluster.kubectl(`create serviceaccount early -n shop ${flags}-o json`);
    expect(JSON.parse(stdout).metadata.labels).toEqual({ said: 'hello' });
  }
  await expect.poll(marks, { timeout: 40_000 }).toEqual(['watched-hello']);
});
