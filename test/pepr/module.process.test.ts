// A whole module, loaded by the commands as its author left it: with no Pepr installed.
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { kinds } from '../../src/index.js';
import { eventOf, logOf } from '../support/audit-log.js';
import { checkProject } from '../support/check.js';
import { folderWith, serve, usher } from '../support/cli.js';
import { configMap, creating } from '../support/handlers.js';
import { manifests } from '../support/install.js';
import { moduleWith } from '../support/pepr-module.js';
import { podWith, requestFor } from '../support/requests.js';
import { startWebServer } from '../support/web.js';

const handlers = { './pepr.ts': {} };
const check = (files, entry = {}, flags = '-', env) =>
  checkProject({ handlers: { './pepr.ts': entry }, files }).text(flags, configMap(), env);
const denying = (expression) => `When(a.ConfigMap).IsCreated().Validate(async (r) => r.Deny(${expression}));`;

const READS_FIRST = 'its top-level code reads before "new PeprModule"; only a server with a cluster makes that read';

/** Imports of every sort, under a tsconfig.json that would keep those of types. */
const IMPORTS = {
  ...moduleWith(
    `import { V1Pod } from '@kubernetes/client-node';
    import { AdmissionRequest } from 'pepr/src/lib/common-types';
    import { type Nothing } from 'pepr/dist/nowhere';
    import { Operation } from 'pepr/dist/lib/enums';
    import logger from 'pepr/dist/lib/telemetry/logger';
    import { WatchPhase, Paths } from 'kubernetes-fluent-client/dist/fluent/types.js';
    import { uniq } from 'ramda';
    import { Unicorn, MutateResponse } from '@generated/unicorn';
    const typed: [V1Pod?, AdmissionRequest?, Nothing?, Paths?, MutateResponse?, a.Unheard?] = [];
    class Named { static self = Named; }
    const early = process.env.GREETING;
    When(Unicorn).IsCreated().Validate((r) => r.Approve());
    ${denying(`[early, process.env.PRESET, Named.name, a.Pod.name, Operation.CREATE, WatchPhase.Added, logger === Log, R.sum(uniq([1, 1, 2]))].join()`)}`,
    { env: { GREETING: 'hello', PRESET: 'from the file', PEPR_WATCH_MODE: 'true' } },
  ),
  'tsconfig.json': '{ "extends": "./base.json", /* as people write it */ }',
  'base.json': { compilerOptions: { verbatimModuleSyntax: true, paths: { '@generated/*': ['./generated/*'] } } },
  'generated/unicorn.ts': `import { GenericKind, RegisterKind } from 'kubernetes-fluent-client';
    export { MutateResponse } from 'pepr/src/lib/k8s';
    export class Unicorn extends GenericKind {}
    RegisterKind(Unicorn, { group: 'example.com', version: 'v1', kind: 'Unicorn' });`,
};
const IMPORTS_DENIAL = 'demo: hello,from the Pod,Named,V1Pod,CREATE,ADDED,true,3';

test('imports resolve, types are dropped, and top-level code sees the variables', async () => {
  const { stdout, stderr } = await check(IMPORTS, {}, '-', { PRESET: 'from the Pod' });
  expect(stderr).toBe('');
  expect(stdout).toContain(IMPORTS_DENIAL);
});

test('a module runs as an install ships it, with the rights of package.json and usher.yaml', async () => {
  const rbac = [
    { apiGroups: [''], resources: ['nodes'], verbs: ['*'] },
    { apiGroups: ['*'], resources: ['*'], verbs: ['get'] },
  ];
  const permissions = [{ apiGroups: [''], resources: ['services'], verbs: ['get', 'create'], namespace: 'shop' }];
  const { pepr } = IMPORTS['package.json'];
  const files = {
    ...IMPORTS,
    'package.json': { pepr: { ...pepr, rbac } },
    'usher.yaml': { version: 1, handlers: { './pepr.ts': { permissions } } },
  };
  const objects = loadAll(await manifests(files, '--image=example.com/usher:1', '--audit'));
  const rulesOf = (kind, isAudit) =>
    objects
      .filter((one) => one.kind === kind && one.metadata.name.includes('audit') === isAudit)
      .flatMap(({ rules }) => rules);
  expect(rulesOf('ClusterRole', false)).toContainEqual({
    ...rbac[0],
    verbs: expect.arrayContaining(['get', 'delete']),
  });
  expect(rulesOf('ClusterRole', false)).not.toContainEqual(rbac[1]);
  expect(rulesOf('ClusterRole', true)).toContainEqual({ ...rbac[0], verbs: ['get', 'list', 'watch'] });
  expect(rulesOf('Role', false)).toContainEqual({ apiGroups: [''], resources: ['services'], verbs: ['get', 'create'] });
  expect(rulesOf('Role', true)).toContainEqual({ apiGroups: [''], resources: ['services'], verbs: ['get'] });

  const { data, binaryData } = objects.find(({ immutable }) => immutable);
  const { volumes } = objects.find(({ kind }) => kind === 'Deployment').spec.template.spec;
  const { items } = volumes.find((volume) => volume.configMap?.items).configMap;
  const shipped = items.map(({ key, path }) => [path, data[key] ?? Buffer.from(binaryData[key], 'base64')]);
  const server = await serve({ files: Object.fromEntries(shipped), env: { PRESET: 'from the Pod' } });
  expect((await server.review('validate', creating())).status.message).toBe(IMPORTS_DENIAL);
});

describe('a mistake stops the load, with its file and line', () => {
  test.each([
    ["import { Nope } from 'pepr'; export const later = () => Nope;", 'demo.ts:4: pepr does not export "Nope"'],
    [
      "import { Queue } from 'pepr/dist/lib/core/queue'; () => new Queue();",
      'demo.ts:4: pepr/dist/lib/core/queue does not export "Queue"',
    ],
    ["import * as all from 'pepr'; export const later = () => all.Nope();", 'demo.ts:4: pepr does not export "Nope"'],
    ['export const later = () => K8s(kind.Lease);', 'demo.ts:4: Pepr\'s kind has no "Lease"'],
    ['export const later = () => sdk.nope();', 'demo.ts:4: Pepr\'s sdk has no "nope"'],
    [
      "import { // some\n  kind as k, /* more */ PeprUtils,\n} from 'pepr';\nexport const later = () => [k.Pod, PeprUtils.nope];",
      'demo.ts:7: Pepr\'s PeprUtils has no "nope"',
    ],
    [
      'export function later() {\n  const { containers, // two\n writeEvnt: write, extra = 1 } = sdk\n}',
      'demo.ts:6: Pepr\'s sdk has no "writeEvnt"',
    ],
    ['export const later = () => R.pipeP();', 'demo.ts:4: Pepr\'s R has no "pipeP"'],
    ["import { models } from 'kubernetes-fluent-client'; () => models.V1Pot;", 'Pepr\'s models has no "V1Pot"'],
    ['When(class Unicorn {});', 'demo.ts:4: the kind of Unicorn is not known'],
    ["When(a.GenericKind, { group: 'x.io', kind: 'Policy' });", 'demo.ts:4: the plural of Policy cannot be guessed'],
    ["await K8s(kind.Secret).InNamespace('a').Get('b');", 'demo.ts:4: this call reads before "new PeprModule"'],
  ])('%s', async (code, message) => {
    const result = await check(moduleWith(code));
    expect(result.stderr).toContain(message);
    expect(result.code).toBe(2);
  });

  test('in package.json', async () => {
    const { stderr } = await check(moduleWith('', { onError: 'rejct' }));
    expect(stderr).toContain('pepr.ts:4: package.json: pepr.onError: is "rejct"; did you mean "reject"?');
  });
});

test('a setting that is null is not set, and such a variable is empty', async () => {
  const settings = { webhookTimeout: null, alwaysIgnore: { namespaces: null }, rbac: null, env: { NOTHING: null } };
  const { stdout } = await check(moduleWith(denying('JSON.stringify(process.env.NOTHING)'), settings));
  expect(stdout).toContain('demo: ""');
});

test('top-level code reaches nothing, and neither its waits nor its timers hold a command up', async () => {
  const web = await startWebServer();
  const kubeconfig = {
    'current-context': 'a',
    clusters: [{ name: 'a', cluster: { server: web.url } }],
    contexts: [{ name: 'a', context: { cluster: 'a' } }],
  };
  const files = {
    ...moduleWith(`K8s(kind.Namespace).Apply({ metadata: { name: 'a' } }).catch(() => process.exit(7));
      K8s(kind.Namespace).Get().catch(() => process.exit(7));
      fetch('${web.url}');
      setInterval(() => {}, 1000);
      ${denying("'loaded'")}`),
    'pepr.ts': `import { K8s, kind, PeprModule } from 'pepr';
      import cfg from './package.json';
      import { Demo } from './demo';
      (async () => {
        await K8s(kind.Namespace).Apply({ metadata: { name: 'b' } });
        await new Promise((resolve) => setTimeout(resolve, 20));
        new PeprModule(cfg, [Demo], { deferStart: true }).start();
        await K8s(kind.Namespace).Get('b');
      })().catch(() => process.exit(7));`,
  };
  const { code, stdout } = await check(files, {}, '-', { KUBECONFIG: join(folderWith({ kubeconfig }), 'kubeconfig') });
  expect([code, web.connections()]).toEqual([1, 0]);
  expect(stdout).toContain('demo: loaded');
});

test('with nothing installed, a module has its workspace, undici and the models', async () => {
  const module = moduleWith(`import { word } from 'helpers/src/words';
    import { MockAgent } from 'undici';
    import { models } from 'kubernetes-fluent-client';
    const { sanitizeResourceName: sanitize, ...rest } = sdk;
    When(models.V1ConfigMap).IsCreated().Validate((r) => r.Deny([sanitize(word), MockAgent.name, new models.V1Toleration().constructor.name].join()));`);
  const files = {
    ...Object.fromEntries(Object.entries(module).map(([name, content]) => [`modules/demo/${name}`, content])),
    'package.json': { workspaces: ['modules/*', '_helpers'] },
    '_helpers/package.json': { name: 'helpers' },
    '_helpers/src/words.ts': "export const word = 'Hello';",
  };
  const { stdout } = await checkProject({ handlers: { './modules/demo/pepr.ts': {} }, files }).text('-', configMap());
  expect(stdout).toContain('demo: hello,MockAgent,V1Toleration');
});

describe('a module that reads before it is made', () => {
  const run = (code, call) =>
    check({
      ...moduleWith(`export const seen = []; ${denying('seen.join()')}`),
      'pepr.ts': `import { fetch, K8s, kind, Log, PeprModule } from 'pepr';
      import cfg from './package.json';
      import { Demo, seen } from './demo';
      async function start() { ${code}; new PeprModule(cfg, [Demo]); }
      ${call}`,
    });

  test('answers offline as if the reads had failed, and says so', async () => {
    const { stdout, stderr } = await run(
      `K8s(kind.Pod).Get().catch(() => process.exit(7));
      await K8s(kind.Node).Get().catch(({ ok }) => { seen.push(ok); Log.error('no nodes'); });
      seen.push((await fetch('https://127.0.0.1/')).ok)`,
      'start();',
    );
    expect(stdout).toContain('demo: false,false');
    expect(stderr).toBe(`warning: ${READS_FIRST} (handler: demo)\n`);
  });

  test.each(['start();', 'start().catch(() => process.exit(7));'])('cannot load if %s then gives up', async (call) => {
    const { code, stderr } = await run('await K8s(kind.Node).Get()', call);
    expect([code, stderr]).toEqual([2, expect.stringContaining('pepr.ts:4: this call reads before "new PeprModule"')]);
  });
});

describe('a module that asks for its role', () => {
  test('answers reviews as the admission role', async () => {
    const code = `import { isWatchMode } from 'pepr/dist/lib/core/envChecks';
      const { PEPR_WATCH_MODE: role, PEPR_MODE: mode } = process.env;
      if (!isWatchMode()) ${denying('`${role} ${mode}`')}`;
    const { stdout, stderr } = await check(moduleWith(code));
    expect([stdout, stderr]).toEqual([expect.stringContaining('demo: false undefined'), '']);
  });

  test('runs no interval of the watcher on a replica that does not lead', async () => {
    const code = `globalThis.ticks ??= [];
      setInterval(() => ticks.push(process.env.PEPR_WATCH_MODE), 1);
      const nextTicks = async () => {
        ticks.length = 0;
        while (ticks.length < 10) await new Promise((resolve) => setTimeout(resolve, 1));
        return [...new Set(ticks)].join();
      };
      ${denying('await nextTicks()')}`;
    const server = await serve({ config: { handlers }, files: moduleWith(code) });
    expect((await server.review('validate', creating())).status.message).toBe('demo: false');
  });

  test('answers offline as it is built, if its roles first read from the cluster', async () => {
    const files = {
      ...moduleWith(denying("'built'")),
      'pepr.ts': `import { K8s, kind, PeprModule } from 'pepr';
        import cfg from './package.json';
        import { Demo } from './demo';
        if (process.env.PEPR_WATCH_MODE) await K8s(kind.Namespace).Get('a');
        new PeprModule(cfg, [Demo]);`,
    };
    expect((await check(files)).stdout).toContain('demo: built');
  });
});

test('a dry run sends no request that may write, and no Secret reaches the log', async () => {
  const ok = (response) => response.end();
  const web = await startWebServer({ '/hook': ok, '/ask/opa': ok }, { secure: false });
  const server = await serve({
    config: {
      handlers: { './pepr.ts': { options: { readOnlyUrls: [`${web.url}/ask/`] } } },
      outbound: { allowHttp: true, allowedHosts: ['127.0.0.1'] },
    },
    files: moduleWith(`When(a.ConfigMap).IsCreated().Validate(async (r) => {
        const calls = [['GET', '/hook'], ['POST', '/hook'], ['POST', '/ask/opa'], ['DELETE', '/ask/opa']];
        const answers = await Promise.all(calls.map(([method, path]) => fetch('${web.url}' + path, { method })));
        return r.Deny(answers.map(({ ok }) => ok).join());
      });
      When(a.Secret).IsCreated().Validate((r, log) => {
        log.info(r, 'request');
        Log.child({ secret: r.Raw }).info({ request: r.Request }, 'as text: %j', r.Raw);
        Log.info({ list: { kind: 'SecretList', items: [{ metadata: r.Raw.metadata, data: r.Raw.data }] } }, 'list');
        Log.info(r.Raw, 'last');
        return r.Approve();
      });`),
  });
  const messageFor = async (dryRun) => (await server.review('validate', { ...creating(), dryRun })).status.message;
  expect([await messageFor(true), web.requests.length]).toEqual(['demo: true,false,true,false', 2]);
  expect(await messageFor(false)).toBe('demo: true,true,true,true');

  const metadata = { name: 'db', namespace: 'shop', annotations: { copy: 'hunter2' } };
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata, data: { password: btoa('hunter2') } };
  await server.review('validate', requestFor(kinds.Secret, { object: secret }));
  await expect.poll(() => server.logs().find(({ msg }) => msg === 'last')?.metadata.name).toBe('db');
  expect(JSON.stringify(server.logs())).not.toMatch(/hunter2|aHVudGVyMg/);
});

test.each([
  ['replay', 'log'],
  ['check', 'map.json'],
  ['check', 'review.json'],
])('%s %s sends no request that may write, even with --online', async (...args) => {
  const ok = (response) => response.end();
  const web = await startWebServer({ '/hook': ok, '/ask/opa': ok }, { secure: false });
  const cwd = folderWith({
    'usher.yaml': {
      version: 1,
      handlers: { './pepr.ts': { options: { readOnlyUrls: [`${web.url}/ask/`] } } },
      outbound: { allowHttp: true, allowedHosts: ['127.0.0.1'] },
    },
    ...moduleWith(`const post = async (path) => (await fetch('${web.url}' + path, { method: 'POST' })).ok;
      ${denying("[await post('/hook'), await post('/ask/opa')].join()")}`),
    log: logOf(eventOf('create', configMap())),
    'map.json': configMap(),
    'review.json': {
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      request: { ...creating(), dryRun: false },
    },
  });
  expect(await usher(args, { cwd })).toMatchObject({ code: 2, stdout: expect.stringContaining('pass --online') });
  expect((await usher([...args, '--online'], { cwd })).stdout).toContain('false,true');
  expect(web.requests).toHaveLength(1);
});

test('offline, a read is answered from the files, or says what it lacks', async () => {
  const stored = (name, labels) => configMap({ from: name }, { name, labels });
  const files = {
    ...moduleWith(`const maps = () => K8s(kind.ConfigMap).InNamespace('shop');
      When(a.ConfigMap).IsCreated().Validate(async (r) => {
        const written = await maps().Delete('b').then(() => K8s(kind.ConfigMap).Apply({ metadata: { name: 'new' } }));
        const { items } = await maps().WithLabel('team').Get();
        const missing = await maps().Get('new').catch(({ status, data }) => status ? status + data.reason : 'unknown');
        return r.Deny([(await maps().Get('b')).data.from, items.map((one) => one.metadata.name), missing, written.kind].join(' '));
      });`),
    'stored.json': {
      apiVersion: 'v1',
      kind: 'List',
      items: [stored('c', { team: 'x' }), stored('b'), stored('a', { team: '' })],
    },
  };
  const permissions = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['get', 'list'] }];
  expect((await check(files, { permissions }, '--objects stored.json -')).stdout).toContain(
    'demo: b a,c 404NotFound ConfigMap',
  );
  expect((await check(files, { permissions })).stdout).toContain('needs the list of configmaps in shop');
  expect((await check(files, {}, '--objects stored.json -')).stdout).toContain(
    'add {"apiGroups":[""],"resources":["configmaps"],"verbs":["list"]} to the handler\'s permissions in usher.yaml',
  );
});

test('a server stops a loop in an action, passes fetch through the guard, and serves the log and metrics', async () => {
  const json = (response) => response.writeHead(201, { 'content-type': 'application/json' }).end('{"a":1}');
  const web = await startWebServer({ '/json': json }, { secure: false });
  const closed = await startWebServer({}, { host: '127.0.0.2', secure: false });
  const server = await serve({
    config: { handlers, outbound: { allowHttp: true, allowedHosts: ['127.0.0.1'] } },
    files: moduleWith(`Log.info('loading');
      metricsCollector.addCounter('fetches', 'Fetches.');
      When(a.Pod).IsCreated().Validate(async () => { await fetch('${web.url}/json'); for (;;); });
      When(a.ConfigMap).IsCreated().Validate(async (r) => {
        metricsCollector.incCounter('fetches');
        const { ok, status, data } = await fetch(r.Raw.data.url, { method: 'POST', body: new URLSearchParams({ q: '1' }) });
        return r.Deny(JSON.stringify({ ok, status, data }));
      });`),
  });
  const messageFor = async (request) => (await server.review('validate', request)).status.message;

  expect(await messageFor(requestFor(kinds.Pod, { object: podWith('nginx') }))).toContain('it was stopped');
  expect(await messageFor(creating(configMap({ url: `${web.url}/json` })))).toBe(
    'demo: {"ok":true,"status":201,"data":{"a":1}}',
  );
  expect(web.requests.at(-1)).toMatchObject({ method: 'POST', body: 'q=1' });
  expect(await messageFor(creating(configMap({ url: closed.url })))).toBe('demo: {"ok":false,"status":400}');
  expect(closed.connections()).toBe(0);
  expect(await server.metrics()).toContain('\npepr_fetches 2\n');
  expect(server.logs().map(({ msg }) => msg)).toContain('loading');
});

test('a server whose handlers do not import Pepr loads none of the layer', async () => {
  const spy = `import { writeSync } from 'node:fs';
    export function load(url, context, next) { writeSync(2, url + '\\n'); return next(url, context); }`;
  const folder = folderWith({ 'spy.mjs': spy });
  const server = await serve({
    config: { handlers: { './mine.ts': {} } },
    files: {
      'mine.ts': `import { defineHandler, kinds } from 'kube-usher';
        export default defineHandler({ name: 'mine', match: kinds.Pod, validate() {} });`,
    },
    env: { NODE_OPTIONS: `--experimental-loader=${join(folder, 'spy.mjs')}` },
  });
  await expect.poll(server.stderr).toContain('/src/sdk.js');
  expect(server.stderr()).not.toMatch(/\/src\/(pepr\/|custom\/pepr)/);
});
