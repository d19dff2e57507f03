import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { kinds } from '../../dist/src/sdk.js';
import { writesTo } from '../../dist/src/cluster/writes.js';
import { checkProject } from '../support/check.js';
import { serve } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';

const A = 'admission.cybozu.com/';
const TRUSTED = 'ghcr.io/cybozu/web:1';
const OFFICE = { source: 'Peer', cidr: '192.0.2.0/24' };

/** The labels of a Pod that both mutators leave alone. */
const UNTOUCHED = { untouched: 'true', [`${A}prevent-cpu-request-reduce`]: 'true' };

const handlers = {
  'image-prefix': { options: { prefixes: ['ghcr.io/cybozu/'] } },
  'ephemeral-storage': { objectSelector: { matchExpressions: [{ key: 'untouched', operator: 'DoesNotExist' }] } },
  'delete-confirmation': {
    options: {
      resources: [
        { resource: 'namespaces' },
        { resource: 'resourcequotas' },
        { group: 'apps', resource: 'deployments' },
      ],
    },
  },
  'prevent-delete': {
    options: {
      resources: [
        ...['persistentvolumeclaims', 'configmaps', 'pods'].map((resource) => ({ resource })),
        { group: 'apps', resource: 'deployments' },
        ...['databases', 'regions', 'uninstalled'].map((resource) => ({ group: 'example.com', resource })),
        // It has no CRD, and is not among usher's built-in kinds.
        { group: 'storage.k8s.io', resource: 'csistoragecapacities' },
      ],
      protectedResources: [
        { version: 'v1', resource: 'serviceaccounts' },
        { group: 'absent.example.com', version: 'v1', resource: 'widgets' },
      ],
    },
  },
  'replica-count': {},
  'argocd-application': { options: { rules: [{ repositoryPrefix: 'https://g.example/adm', projects: ['admin'] }] } },
  httpproxy: { options: { defaultClass: 'secured', policies: [{ name: 'office', ipAllowPolicy: [OFFICE] }] } },
  'grafana-plugins': {},
};

const GRAFANA_KINDS = [
  ['grafana.integreatly.org', 'v1beta1', 'GrafanaDatasource', 'grafanadatasources'],
  ['grafana.integreatly.org', 'v1beta1', 'GrafanaLibraryPanel', 'grafanalibrarypanels'],
  ['grafana.integreatly.org', 'v1beta1', 'GrafanaDashboard', 'grafanadashboards'],
  ['integreatly.org', 'v1alpha1', 'GrafanaDashboard', 'grafanadashboards'],
];
const CUSTOM_KINDS = [
  ['argoproj.io', 'v1alpha1', 'Application', 'applications'],
  ['projectcontour.io', 'v1', 'HTTPProxy', 'httpproxies'],
  ['example.com', 'v2', 'Database', 'databases'],
  ['example.com', 'v1', 'Region', 'regions', 'Cluster'],
  ['example.com', 'v1', 'Widget', 'widgets'],
  ...GRAFANA_KINDS,
];
const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
const definitionOf = ([group, version, kind, plural, scope = 'Namespaced']) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${plural}.${group}` },
  spec: {
    group,
    scope,
    names: { kind, plural },
    versions: [{ name: version, served: true, storage: true, schema }],
  },
});

const object = (apiVersion, kind) => (metadata, spec) => ({ apiVersion, kind, metadata, spec });
const listOf = (items) => ({ apiVersion: 'v1', kind: 'List', items });
const application = (metadata, repoURL) =>
  object('argoproj.io/v1alpha1', 'Application')(metadata, { project: 'admin', source: { repoURL } });
const pod = (name, resources, image = TRUSTED) =>
  object('v1', 'Pod')({ name }, { containers: [{ name: 'app', image, resources }] });
const storage = (request, limit) => ({
  requests: { 'ephemeral-storage': request },
  ...(limit && { limits: { 'ephemeral-storage': limit } }),
});

const proxy = (name, spec) =>
  object('projectcontour.io/v1', 'HTTPProxy')({ name, annotations: { [`${A}ip-policy`]: 'office' } }, spec);
const NARROW_HOST = { fqdn: 'payroll.example', ipAllowPolicy: [{ source: 'Peer', cidr: '192.0.2.8/29' }] };
const PROTECTED = { [`${A}prevent`]: 'delete' };

const CREATE = 'create -n shop -f -';
let cluster;

async function denialOf(args, input) {
  const { code, stderr } = await cluster.attempt(args, input);
  expect(code, stderr).toBe(1);
  return /denied the request: (.*)/s.exec(stderr.trim())?.[1] ?? stderr;
}
const follow = (denial) => cluster.kubectl(/run: kubectl (.*)/.exec(denial)[1]);
const isGone = async (target) => (await cluster.kubectl(`get ${target} --ignore-not-found -o name`)).stdout === '';
const resourcesOf = async (name) => (await cluster.get(`pod ${name} -n shop`)).spec.containers[0].resources;

beforeAll(async () => {
  cluster = await startCluster({ controllers: true });
  await cluster.kubectl('create namespace shop');
  await cluster.kubectl('create -f -', listOf(CUSTOM_KINDS.map(definitionOf)));
  await cluster.untilCrdsAreServed();

  // Older than the rules.
  const classless = object('projectcontour.io/v1', 'HTTPProxy')({ name: 'old' }, {});
  const narrow = proxy('narrow', {
    ingressClassName: 'secured',
    virtualhost: NARROW_HOST,
    routes: [{}],
    includes: [{ name: 'a' }],
  });
  const stale = application({ name: 'old' }, 'https://evil.example/x');
  await cluster.kubectl(CREATE, listOf([classless, narrow, stale]));
});

describe("with neco-admission's handlers", () => {
  let server;
  beforeAll(async () => {
    server = await cluster.install({ config: { handlers }, env: { VPOD_CPU_REQUEST_REDUCE_ENABLE: 'true' } });
  });

  test('image-prefix denies an untrusted image', async () => {
    expect(await denialOf(CREATE, pod('db', {}, 'mysql'))).toBe(
      'image-prefix: spec.containers[0].image: untrustworthy image mysql in container app; use one from ghcr.io/cybozu/',
    );
  });

  test('ephemeral-storage overwrites, and cpu-request-reduce halves once', async () => {
    await cluster.kubectl(CREATE, pod('big', { requests: { cpu: '1', 'ephemeral-storage': '2Gi' } }));
    const expected = { ...storage('200Mi', '1Gi'), requests: { cpu: '500m', 'ephemeral-storage': '200Mi' } };
    expect(await resourcesOf('big')).toEqual(expected);
    await cluster.kubectl('replace --force -f -', await cluster.get('pod big -n shop'));
    expect(await resourcesOf('big')).toEqual(expected);
  });

  test('ephemeral-storage says that it lowers a limit below an emptyDir', async () => {
    const build = pod('build', { limits: { 'ephemeral-storage': '12Gi' } });
    build.spec.volumes = [{ name: 'work', emptyDir: { sizeLimit: '10Gi' } }];
    expect((await cluster.kubectl(CREATE, build)).stderr).toContain(
      'Warning: ephemeral-storage: spec.containers[0].resources.limits.ephemeral-storage: lowers 12Gi to 1Gi; the Pod is evicted if it writes more, counting emptyDir work (10Gi)',
    );
    expect(await resourcesOf('build')).toEqual(storage('200Mi', '1Gi'));
  });

  describe('under a LimitRange', () => {
    const E = 'ephemeral-storage';
    const both = (cpu, size) => ({ cpu, [E]: size });
    const sized = (request, limit) => ({ requests: both(...request), limits: both(...limit) });
    const limitRange = (namespace, limits) => object('v1', 'LimitRange')({ name: 'limits', namespace }, { limits });
    const podOf = (namespace, list) =>
      object('v1', 'Pod')(
        { name: 'app', namespace },
        { containers: list.map((resources, index) => ({ name: `c${index}`, image: TRUSTED, resources })) },
      );
    const tryPod = (one) => writesTo(cluster.client, { dryRun: true }).create(kinds.Pod, one);
    async function createLimited(namespace, limits) {
      await writesTo(cluster.client).create(kinds.Namespace, object('v1', 'Namespace')({ name: namespace }));
      await writesTo(cluster.client).create(kinds.LimitRange, limitRange(namespace, limits));
    }
    const OWN = sized(['1', '600Mi'], ['1100m', '700Mi']);

    const CASES = [
      ['container-min', { type: 'Container', min: both('600m', '300Mi') }, sized(['600m', '300Mi'], ['1100m', '1Gi'])],
      ['container-max', { type: 'Container', max: both('2', '800Mi') }, sized(['500m', '200Mi'], ['1100m', '800Mi'])],
      [
        'container-ratio',
        { type: 'Container', maxLimitRequestRatio: both('2', '2') },
        sized(['550m', '512Mi'], ['1100m', '1Gi']),
      ],
      ['pod-min', { type: 'Pod', min: both('1500m', '1Gi') }, sized(['750m', '512Mi'], ['1100m', '1Gi'])],
      ['pod-max', { type: 'Pod', max: both('4', '1500Mi') }, sized(['500m', '200Mi'], ['1100m', '750Mi'])],
      ['pod-ratio', { type: 'Pod', maxLimitRequestRatio: both('2', '4') }, sized(['550m', '256Mi'], ['1100m', '1Gi'])],
    ];

    test.each(CASES)('the mutators go as far as %s allows', async (namespace, limit, expected) => {
      await createLimited(namespace, [limit]);
      const resources = async () =>
        (await tryPod(podOf(namespace, [OWN, OWN]))).spec.containers.map((one) => one.resources);
      await expect.poll(resources).toEqual([expected, expected]);
    });

    test('usher check reads the LimitRanges among its files', async () => {
      const { json } = checkProject({ handlers: { 'cpu-request-reduce': {} } });
      const [namespace, limit] = CASES[0];
      const { results } = await json(
        '-',
        listOf([limitRange(namespace, [limit]), podOf(namespace, [OWN]), podOf('other', [OWN])]),
      );
      const requests = results.slice(1).map(({ patch }) => patch.find(({ path }) => path.endsWith('/cpu')).value);
      expect(requests).toEqual(['600m', '500m']);
    });

    test('a Pod that lives on its defaults is created', async () => {
      await createLimited('defaulted', [{ type: 'Container', min: { cpu: '100m' } }]);
      // Until usher's cache has the LimitRange, the halved request is refused.
      await expect.poll(() => cluster.attempt('apply -f -', podOf('defaulted', [{}]))).toMatchObject({ code: 0 });
      expect((await cluster.get('pod app -n defaulted')).spec.containers[0].resources.requests.cpu).toBe('100m');
    });

    test('every generated Pod that is valid without usher is valid with it', async () => {
      const maybe = (...values) => fc.constantFrom(undefined, ...values);
      const item = (type) =>
        fc
          .record({
            type: fc.constant(type),
            min: fc.record({ cpu: maybe('300m', '701m'), [E]: maybe('250Mi', '1100Mi') }),
            max: fc.record({ [E]: maybe('1500M', '3Gi') }),
            maxLimitRequestRatio: fc.record({ cpu: maybe('1.1', '1.7'), [E]: maybe('1.1', '2.3') }),
          })
          .filter(({ min, max, maxLimitRequestRatio }) => !(min[E] && max[E] && maxLimitRequestRatio[E]));
      const resources = fc
        .tuple(fc.constantFrom(300, 777, 1100), fc.constantFrom(250, 600, 1100), fc.constantFrom(1, 1.09, 1.5))
        .map(([cpu, size, ratio]) =>
          sized([`${cpu}m`, `${size}Mi`], [`${Math.floor(cpu * ratio)}m`, `${Math.floor(size * ratio)}Mi`]),
        );
      const container = fc.record({ resources, role: fc.constantFrom('app', 'init', 'sidecar') });
      const pods = fc.array(fc.tuple(resources, fc.array(container, { maxLength: 2 })), {
        minLength: 12,
        maxLength: 12,
      });
      const worlds = fc.sample(fc.tuple(item('Container'), item('Pod'), pods), { seed: 1, numRuns: 16 });
      for (const [index, [perContainer, perPod]] of worlds.entries())
        await createLimited(`random-${index}`, [perContainer, perPod]);
      // The watch is in order, so usher knows all of them once it knows the last.
      await createLimited('random-last', [CASES[0][1]]);
      await expect
        .poll(async () => (await tryPod(podOf('random-last', [OWN]))).spec.containers[0].resources)
        .toEqual(CASES[0][2]);

      let valid = 0;
      for (const [index, [, , specs]] of worlds.entries()) {
        for (const [first, others] of specs) {
          const one = podOf(`random-${index}`, [first]);
          for (const [position, { resources, role }] of others.entries()) {
            const list = role === 'app' ? one.spec.containers : (one.spec.initContainers ??= []);
            list.push({
              name: `other${position}`,
              image: TRUSTED,
              resources,
              restartPolicy: role === 'sidecar' ? 'Always' : undefined,
            });
          }
          const untouched = { ...one, metadata: { ...one.metadata, labels: UNTOUCHED } };
          if (
            await tryPod(untouched).then(
              () => false,
              () => true,
            )
          )
            continue;
          valid++;
          await expect(tryPod(one), JSON.stringify(one)).resolves.toMatchObject({ kind: 'Pod' });
        }
      }
      expect(valid).toBeGreaterThan(30);
    });
  });

  test('a confirmed Namespace that holds a ResourceQuota goes away', async () => {
    await cluster.kubectl('create namespace done');
    await cluster.kubectl('create quota q -n done');
    expect(await denialOf('delete --raw /api/v1/namespaces/done/resourcequotas')).toBe(
      `delete-confirmation: metadata.annotations: deleting ResourceQuota q needs confirmation; run: kubectl annotate --overwrite resourcequotas q -n done ${A}i-am-sure-to-delete=q`,
    );
    await follow(await denialOf('delete namespace done --wait=false'));
    await cluster.kubectl('delete namespace done --wait=false');
    await expect.poll(() => isGone('namespace done')).toBe(true);
  });

  test('prevent-delete names the protected claim in a collection delete', async () => {
    const claim = object('v1', 'PersistentVolumeClaim')(
      { name: 'data', annotations: { [`${A}prevent`]: 'delete' } },
      { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    );
    await cluster.kubectl(CREATE, claim);
    const deleteAll = 'delete --raw /api/v1/namespaces/shop/persistentvolumeclaims';
    const denial = await denialOf(deleteAll);
    expect(denial).toMatch(/^prevent-delete: metadata.annotations: PersistentVolumeClaim data is protected/);
    await follow(denial);
    await cluster.kubectl(deleteAll);
  });

  test('prevent-delete protects aws-auth in kube-system', async () => {
    await cluster.kubectl('create configmap aws-auth -n kube-system');
    await cluster.kubectl(`annotate configmap aws-auth -n kube-system ${A}prevent=delete`);
    expect(await denialOf('delete configmap aws-auth -n kube-system')).toContain('ConfigMap aws-auth is protected');
  });

  test('prevent-delete covers an eviction', async () => {
    await cluster.kubectl(`run keep -n shop --image=${TRUSTED} --annotations=${A}prevent=delete`);
    const evict = [
      'create --raw /api/v1/namespaces/shop/pods/keep/eviction -f -',
      object('policy/v1', 'Eviction')({ name: 'keep' }),
    ];
    const denial = await denialOf(...evict);
    expect(denial).toContain('Pod keep is protected');
    await follow(denial);
    await cluster.kubectl(...evict);
    await expect.poll(() => isGone('pod keep -n shop')).toBe(true);
    expect((await cluster.attempt(...evict)).stderr).toContain('(NotFound)');
  });

  test('prevent-delete keeps a confirmed Namespace that holds a protected object', async () => {
    await cluster.kubectl('create namespace vault');
    await cluster.kubectl(`annotate namespace vault ${A}i-am-sure-to-delete=vault`);
    await cluster.kubectl('create configmap keys -n vault');
    await cluster.kubectl(`annotate configmap keys -n vault ${A}prevent=delete`);
    const denial = await denialOf('delete namespace vault --wait=false');
    expect(denial).toMatch(/^prevent-delete: Namespace vault holds configmaps\/keys, which is protected/);
    await follow(denial);
    await cluster.kubectl('delete namespace vault --wait=false');
  });

  test.each([
    ['databases', object('example.com/v2', 'Database')],
    ['serviceaccounts', object('v1', 'ServiceAccount')],
    [
      'csistoragecapacities',
      (metadata) => ({ ...object('storage.k8s.io/v1', 'CSIStorageCapacity')(metadata), storageClassName: 'a' }),
    ],
  ])('prevent-delete looks for protected %s in a Namespace', async (resource, make) => {
    const namespace = object(
      'v1',
      'Namespace',
    )({ name: resource, annotations: { [`${A}i-am-sure-to-delete`]: resource } });
    await cluster.kubectl(
      'create -f -',
      listOf([namespace, make({ name: 'kept', namespace: resource, annotations: PROTECTED })]),
    );
    const denial = await denialOf(`delete namespace ${resource} --wait=false`);
    expect(denial).toContain(`prevent-delete: Namespace ${resource} holds ${resource}/kept, which is protected`);
    await follow(denial);
    await cluster.kubectl(`delete namespace ${resource} --wait=false`);
  });

  test.each([
    ['databases', object('example.com/v2', 'Database')],
    ['regions', object('example.com/v1', 'Region')],
  ])('prevent-delete keeps the CRD of protected %s', async (resource, make) => {
    await cluster.kubectl(CREATE, make({ name: 'orders', annotations: PROTECTED }));
    const denial = await denialOf(`delete crd ${resource}.example.com`);
    expect(denial).toContain(
      `CustomResourceDefinition ${resource}.example.com holds ${resource}/orders, which is protected`,
    );
    await cluster.get(`${resource} orders -n shop`);
    await follow(denial);
    await cluster.kubectl(`delete crd ${resource}.example.com --wait=false`);
  });

  test('prevent-delete keeps an annotated Namespace', async () => {
    const annotations = { ...PROTECTED, [`${A}i-am-sure-to-delete`]: 'marked' };
    await cluster.kubectl('create -f -', object('v1', 'Namespace')({ name: 'marked', annotations }));
    const denial = await denialOf('delete namespace marked --wait=false');
    expect(denial).toContain('Namespace marked is protected');
    await follow(denial);
    await cluster.kubectl('delete namespace marked --wait=false');
  });

  describe('going back to an earlier revision', () => {
    const GUARDS = { [`${A}force-replica-count`]: '0', ...PROTECTED };
    const manifest = (name, tag, annotations, replicas = 0) =>
      object('apps/v1', 'Deployment')(
        { name, annotations },
        {
          replicas,
          selector: { matchLabels: { app: name } },
          template: { metadata: { labels: { app: name } }, spec: pod(name, {}, `ghcr.io/cybozu/web:${tag}`).spec },
        },
      );
    const APPLY = 'apply --server-side -n shop -f -';
    const stored = (name) => cluster.get(`deployment ${name} -n shop`);
    async function rollOut(...revisions) {
      for (const [index, revision] of revisions.entries()) {
        await cluster.kubectl(APPLY, revision);
        const current = async () =>
          (await stored(revision.metadata.name)).metadata.annotations?.['deployment.kubernetes.io/revision'];
        await expect.poll(current).toBe(String(index + 1));
      }
    }
    async function stateOf(name) {
      const { metadata, spec } = await stored(name);
      const guards = Object.fromEntries(Object.entries(metadata.annotations).filter(([key]) => key.startsWith(A)));
      return { image: spec.template.spec.containers[0].image, guards };
    }

    test('with rollout undo keeps the pin and the protection', async () => {
      await rollOut(manifest('stopped', 1), manifest('stopped', 2, GUARDS));
      const { stderr } = await cluster.kubectl('rollout undo deployment stopped -n shop');
      expect(stderr).toContain(`replica-count: metadata.annotations: this rollback keeps ${A}force-replica-count`);
      expect(stderr).toContain(`prevent-delete: metadata.annotations: this rollback keeps ${A}prevent`);
      expect(await stateOf('stopped')).toEqual({ image: TRUSTED, guards: GUARDS });
    });

    test.each([0, 1])(
      'with rollout undo and %i replicas brings back neither once they are lifted',
      async (replicas) => {
        const name = `lifted-${replicas}`;
        await rollOut(manifest(name, 1, GUARDS), manifest(name, 2, {}, replicas));
        await cluster.kubectl(`rollout undo deployment ${name} -n shop`);
        expect(await stateOf(name)).toEqual({ image: TRUSTED, guards: {} });
      },
    );

    test('with rollout undo does not bring back a confirmation', async () => {
      await rollOut(manifest('doubted', 1, { [`${A}i-am-sure-to-delete`]: 'doubted' }), manifest('doubted', 2));
      await cluster.kubectl('rollout undo deployment doubted -n shop');
      expect(await stateOf('doubted')).toEqual({ image: TRUSTED, guards: {} });
      expect(await denialOf('delete deployment doubted -n shop')).toContain('needs confirmation');
    });

    test('by applying the older manifest lifts both', async () => {
      await rollOut(manifest('reverted', 1), manifest('reverted', 2, GUARDS));
      await cluster.kubectl(APPLY, manifest('reverted', 1));
      expect(await stateOf('reverted')).toEqual({ image: TRUSTED, guards: {} });
    });

    test('is not assumed of a client that names no field manager and sends a new template', async () => {
      await rollOut(manifest('edited', 1), manifest('edited', 2, GUARDS));
      const edited = manifest('edited', 3);
      await cluster.kubectl('replace --raw /apis/apps/v1/namespaces/shop/deployments/edited -f -', edited);
      await expect.poll(() => stateOf('edited')).toEqual({ image: 'ghcr.io/cybozu/web:3', guards: {} });
    });
  });

  test('prevent-delete stops the start if it may not list a protected resource', async () => {
    const options = { protectedResources: [{ version: 'v1', resource: 'secrets' }] };
    const config = { handlers: { 'prevent-delete': { options } } };
    await expect(serve({ config, args: [`--kubeconfig=${server.kubeconfig}`] })).rejects.toThrow(
      'usher exited with 2: prevent-delete: may not list secrets, among which it looks for protected objects; apply the RBAC',
    );
  });

  test('replica-count holds against kubectl scale and a patch, from the moment of the pin', async () => {
    await cluster.kubectl(`create deployment web -n shop --image=${TRUSTED} --replicas=0`);
    await cluster.kubectl(`annotate deployment web -n shop ${A}force-replica-count=0`);
    const denial = `replica-count: spec.replicas: is 2, but the Deployment is pinned to 0; set it to 0, or remove the annotation ${A}force-replica-count`;
    expect(await denialOf('scale deployment web -n shop --replicas=2')).toBe(denial);
    expect(await denialOf('patch deployment web -n shop -p {"spec":{"replicas":2}}')).toBe(denial);
    await cluster.kubectl('scale deployment web -n shop --replicas=0');

    await cluster.kubectl(`annotate deployment web -n shop ${A}force-replica-count-`);
    await cluster.kubectl('scale deployment web -n shop --replicas=2');
    expect((await cluster.get('deployment web -n shop')).spec.replicas).toBe(2);
  });

  test("argocd-application allows only the project's repositories", async () => {
    await cluster.kubectl(CREATE, application({ name: 'good' }, 'https://g.example/adm/x.git'));
    expect(await denialOf(CREATE, application({ name: 'bad' }, 'https://g.example/adm-evil/x'))).toMatch(
      /^argocd-application: spec.source.repoURL: project "admin" may not use repository "https:\/\/g.example\/adm-evil\/x"/,
    );
  });

  test('argocd-application denies inline manifests, and an operation that the caller put in the status', async () => {
    const local = application({ name: 'local' }, 'https://g.example/adm/x.git');
    const manifests = ['{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"from-a-laptop"}}'];
    expect(await denialOf(CREATE, { ...local, operation: { sync: { manifests } } })).toMatch(
      /^argocd-application: operation.sync.manifests: project "admin" may not deploy inline manifests/,
    );
    const operationState = { phase: 'Running', operation: { sync: { source: { repoURL: 'https://evil.example/x' } } } };
    expect(await denialOf(CREATE, { ...local, operation: { sync: {} }, status: { operationState } })).toMatch(
      /^argocd-application: status.operationState.operation.sync.source.repoURL: /,
    );
  });

  test('argocd-application lets a non-conforming Application be reconciled and deleted', async () => {
    const patch = (body) => `patch application old -n shop --type=merge -p ${JSON.stringify(body)}`;
    await cluster.kubectl(patch({ metadata: { finalizers: ['resources-finalizer.argocd.argoproj.io'] } }));
    const syncResult = { source: { repoURL: 'https://evil.example/x' } };
    await cluster.kubectl(patch({ status: { operationState: { phase: 'Running', syncResult } } }));
    expect(await denialOf(patch({ spec: { project: 'other' } }))).toMatch(/^argocd-application: /);
    await cluster.kubectl('delete application old -n shop --wait=false');
    await cluster.kubectl(patch({ metadata: { finalizers: null } }));
    expect(await isGone('application old -n shop')).toBe(true);
  });

  test('httpproxy fills in class and filters, and keeps them', async () => {
    await cluster.kubectl(CREATE, proxy('web', { routes: [{}] }));
    const patch = (spec) => `patch httpproxy web -n shop --type=merge -p ${JSON.stringify({ spec })}`;
    await cluster.kubectl(patch({ routes: [{}] }));
    expect((await cluster.get('httpproxy web -n shop')).spec).toEqual({
      ingressClassName: 'secured',
      routes: [{ ipAllowPolicy: [OFFICE] }],
    });
    expect(await denialOf(patch({ ingressClassName: 'public' }))).toContain('cannot change from "secured" to "public"');
    expect(await denialOf(`annotate httpproxy web -n shop ${A}ip-policy-`)).toContain('cannot be changed or removed');
  });

  test.each([
    ['spec.includes', { includes: [{ name: 'a' }] }],
    ['spec.tcpproxy', { tcpproxy: { services: [] } }],
    ['0.0.0.0/0 (Peer)', { routes: [{ ipAllowPolicy: [{ source: 'Peer', cidr: '0.0.0.0/0' }] }] }],
    ['spec.virtualhost.ipAllowPolicy', { virtualhost: NARROW_HOST, routes: [{}] }],
  ])('httpproxy denies what would get round a policy: %s', async (named, spec) => {
    expect(await denialOf(CREATE, proxy('open', spec))).toContain(named);
  });

  test("httpproxy keeps an included proxy's policy from opening its root, whichever is created last", async () => {
    const root = (name, child) =>
      object('projectcontour.io/v1', 'HTTPProxy')({ name }, { virtualhost: NARROW_HOST, includes: [{ name: child }] });
    const child = (name) => proxy(name, { routes: [{}] });
    expect(await denialOf(CREATE, listOf([root('first', 'late'), child('late')]))).toContain(
      'overrides the virtual host filter of HTTPProxy shop/first',
    );
    expect(await denialOf(CREATE, listOf([child('early'), root('last', 'early')]))).toContain(
      'the IP policy of HTTPProxy shop/early overrides',
    );
  });

  test.each(['old', 'narrow'])('httpproxy lets the proxy %s be labelled, and leaves its spec alone', async (name) => {
    const before = await cluster.get(`httpproxy ${name} -n shop`);
    expect((await cluster.kubectl(`label httpproxy ${name} -n shop a=b`)).stderr).toMatch(/^Warning: httpproxy: /);
    expect((await cluster.get(`httpproxy ${name} -n shop`)).spec).toEqual(before.spec);
  });

  test.each(GRAFANA_KINDS)('grafana-plugins denies plugins in %s/%s %s', async (group, version, kind) => {
    const dashboard = (plugins) => object(`${group}/${version}`, kind)({ name: 'web' }, { plugins });
    expect(await denialOf(CREATE, dashboard([{ name: 'clock' }]))).toMatch(/^grafana-plugins: spec.plugins: /);
    await cluster.kubectl(CREATE, dashboard([]));
  });

  test('with usher down, prevent-delete holds up neither an unannotated object nor an unguarded CRD', async () => {
    await cluster.kubectl('create configmap plain -n kube-system');
    await cluster.kubectl('create deployment dns -n kube-system --image=dns --replicas=0');
    await server.stop();
    await cluster.kubectl('delete configmap plain -n kube-system');
    await cluster.kubectl('delete crd widgets.example.com --wait=false');
    await cluster.kubectl('set image deployment/dns -n kube-system *=other');
    expect(await denialOf('delete configmap aws-auth -n kube-system')).toContain('failed calling webhook');
  });
});

describe('with the permissive variables', () => {
  beforeAll(async () => {
    const names = ['VPOD_IMAGE', 'VAPPLICATION_REPOSITORY', 'VPOD_EPHEMERAL_STORAGE'];
    const env = Object.fromEntries(names.map((name) => [`${name}_PERMISSIVE`, 'true']));
    await cluster.install({ config: { handlers }, env });
  });

  test('an untrusted image gets a warning', async () => {
    expect((await cluster.kubectl(CREATE, pod('db', {}, 'mysql'))).stderr).toMatch(
      /^Warning: image-prefix: spec.containers\[0\].image: untrustworthy image mysql/,
    );
  });

  test('an unlisted repository gets a warning, but a malformed Application is refused', async () => {
    const { stderr } = await cluster.kubectl(CREATE, application({ name: 'bad' }, 'https://evil.example/x'));
    expect(stderr).toMatch(/^Warning: argocd-application: spec.source.repoURL: project "admin" may not use/);
    expect(await denialOf(CREATE, { ...application({ name: 'odd' }), spec: {} })).toBe(
      'argocd-application: spec.project: is missing; add it',
    );
  });

  test('a Pod keeps its storage request, and gets a limit that the API server accepts', async () => {
    await cluster.kubectl(CREATE, pod('roomy', storage('2Gi')));
    expect(await resourcesOf('roomy')).toEqual(storage('2Gi', '2Gi'));
  });

  test("a Pod keeps its own values where those to fill in would exceed a LimitRange's total", async () => {
    const limits = [{ type: 'Pod', max: { 'ephemeral-storage': '1500Mi' } }];
    await cluster.kubectl('create namespace tight');
    await cluster.kubectl('create -n tight -f -', object('v1', 'LimitRange')({ name: 'limits' }, { limits }));
    const full = pod('full', storage('1400Mi', '1400Mi'));
    full.spec.containers.push({ name: 'sidecar', image: TRUSTED });
    await expect
      .poll(async () => cluster.attempt('create -n tight --dry-run=server -f -', full))
      .toMatchObject({ code: 0, stderr: expect.stringContaining('ephemeral-storage: the Pod keeps its own values') });
  });

  test('other handlers still deny', async () => {
    expect(await denialOf('delete namespace shop --wait=false')).toMatch(/^delete-confirmation: /);
  });
});
