// What an exception covers by namespace pattern and selector, by kind, by a workload's name and by image.
import { describe, expect, test } from 'vitest';
import { scoped } from '../../src/app/controller-scope.js';
import { unusedExceptions } from '../../src/audit/unused.js';
import { checkAll } from '../../src/check/check.js';
import { verdictOf } from '../../src/check/results.js';
import { containersOf, kinds } from '../../src/index.js';
import { checkInProcess } from '../support/check-in-process.js';
import { configMap, creating, engineOf, handler, objector } from '../support/handlers.js';
import { object, workload } from '../support/manifests.js';
import { podWith, requestFor } from '../support/requests.js';

const CONTROLLER = 'system:serviceaccount:kube-system:replicaset-controller';
const shop = { namespaces: ['shop'] };
const ROLLOUT = { group: 'argoproj.io', kind: 'Rollout', resource: 'rollouts', template: 'spec.template' };
const excusing = (rule, fields, options) =>
  engineOf(rule, { workloadKinds: [ROLLOUT], exceptions: [{ handler: 'rule', reason: 'old', ...fields }] }, options);
const anything = objector('rule', { match: [kinds.Pod, kinds.ConfigMap, kinds.ClusterRole] });
const clusterRole = (name) => requestFor(kinds.ClusterRole, { object: { metadata: { name } } });

test.each([
  [{ namespaces: ['sh*'] }, creating(), true],
  [{ namespaces: ['*o*'] }, creating(), true],
  [{ namespaces: ['shop-*'] }, creating(), false],
  [{ namespaces: ['*'] }, clusterRole('a'), false],
  [{ namespaceSelector: { matchExpressions: [{ key: 'a', operator: 'DoesNotExist' }] } }, clusterRole('a'), false],
  [{ kinds: ['ClusterRole'], names: ['system:*'] }, clusterRole('system:a'), true],
  [{ kinds: ['ClusterRole'], names: ['system:*'] }, clusterRole('a'), false],
  [{ kinds: ['Node'], names: ['*'] }, clusterRole('a'), false],
  [
    { kinds: ['Widget'], names: ['*'] },
    { ...creating(), kind: { group: 'a.io', version: 'v1', kind: 'Widget' } },
    false,
  ],
  [{ ...shop, kinds: ['ConfigMap'] }, creating(), true],
  [{ ...shop, kinds: ['Pod'] }, creating(), false],
])('%j, case %#', async (fields, request, expected) => {
  expect((await (await excusing(anything, fields)).validate(request)).allowed).toBe(expected);
});

test.each([
  [{ kinds: ['Pod'], names: ['a'] }, 'kinds: Pod is namespaced, so anyone could claim it'],
  [{ kinds: ['ClusterRole'] }, 'covers every object of these kinds; add names'],
  [{ images: ['redis'] }, 'anyone could claim it'],
  [{ namespaceSelector: { matchLabels: {} } }, 'namespaceSelector: selects every namespace'],
  [{ ...shop, images: ['ghcr.io'] }, 'images[0]: "ghcr.io" matches no image'],
])('%j is refused', async (fields, message) => {
  await expect(excusing(anything, fields)).rejects.toThrow(message);
});

describe('namespaceSelector', () => {
  const selecting = { namespaceSelector: { matchLabels: { team: 'a' } } };
  const labelled = (team) => ({ objects: [object('v1', 'Namespace', { name: 'shop', labels: { team } })] });
  const mutator = handler('rule', { mutate: ({ object }) => void (object.data.a = 'b') });

  test.each([
    ['a', true],
    ['b', false],
  ])('with the label %s excuses: %s', async (team, expected) => {
    expect((await (await excusing(anything, selecting, labelled(team))).validate(creating())).allowed).toBe(expected);
    expect((await (await excusing(mutator, selecting, labelled(team))).mutate(creating())).patch).toHaveLength(
      expected ? 0 : 1,
    );
  });

  test('a clean object costs no lookup, and the RBAC has the lookup', async () => {
    const engine = await excusing(handler('rule', { validate: () => [] }), selecting);
    await engine.validate(creating());
    expect(engine.lookedUp).toEqual([]);
    expect(engine.registry.permissions).toContainEqual({ apiGroups: [''], resources: ['namespaces'], verbs: ['get'] });
  });

  test.each([
    ['a', []],
    ['b', ['settings']],
  ])('with the label %s, a controller reconciles %j', async (team, expected) => {
    const seen = [];
    const controller = { name: 'loop', for: kinds.ConfigMap, reconcile: ({ name }) => void seen.push(name) };
    const { registry } = await excusing(
      { name: 'rule', setup: () => ({ rules: [], controllers: [controller] }) },
      selecting,
    );
    const cluster = { get: async ({ kind }) => (kind === 'Namespace' ? labelled(team).objects[0] : configMap()) };
    const { reconcile, triggers } = scoped(controller, { handler: 'rule', currentRegistry: () => registry });
    await reconcile({ name: 'settings', namespace: 'shop', cluster });
    expect([seen, triggers.length]).toEqual([expected, 1]);
  });

  test('without the Namespace, check says that it cannot tell', async () => {
    const { registry } = await excusing(anything, selecting);
    const inputs = [{ file: 'in.yaml', lineOf: () => 1, manifest: podWith('x') }];
    const [{ reports }] = await checkAll(registry, inputs, { stored: [], namespace: 'shop', userInfo: {} });
    expect(reports).toMatchObject([{ cause: 'unknown', message: expect.stringContaining('labels of Namespace shop') }]);
  });

  test.each(['Fail', 'Ignore'])('a failed lookup is a failure that lets nothing in under %s', async (failurePolicy) => {
    const engine = await excusing(objector('rule', { failurePolicy }), selecting, { lookupError: 'down' });
    expect(await engine.validate(creating())).toMatchObject({
      code: 500,
      denials: ['rule: no (an exception may apply, but usher could not decide: down)'],
    });
  });
});

describe('names', () => {
  const LONG = 'release-with-a-long-name-kube-prometheus-stack-node-exporter';
  const GROUPS = { ReplicaSet: 'apps', StatefulSet: 'apps', DaemonSet: 'apps', Job: 'batch', Widget: 'a.io' };
  const podOf = (kind, name, labels) => {
    const ownerReferences = [{ apiVersion: `${GROUPS[kind]}/v1`, kind, name, controller: true }];
    const metadata = { name: `${`${name}-`.slice(0, 58)}abcde`, generateName: `${name}-`, labels, ownerReferences };
    return requestFor(kinds.Pod, { object: podWith('x', metadata), user: CONTROLLER });
  };
  const hash = { 'pod-template-hash': '5d8f' };

  test.each([
    [{ names: ['web'] }, podOf('ReplicaSet', 'web-5d8f', hash), true],
    [{ names: ['web'] }, podOf('ReplicaSet', 'web-admin-5d8f', hash), false],
    [{ names: ['web'] }, podOf('ReplicaSet', 'web-admin'), false],
    [
      { names: ['web'], kinds: ['Rollout'] },
      podOf('ReplicaSet', 'web-5d8f', { 'rollouts-pod-template-hash': '5d8f' }),
      true,
    ],
    [{ names: ['web'], kinds: ['Deployment'] }, podOf('ReplicaSet', 'web-5d8f', hash), true],
    [{ names: ['web'], kinds: ['Deployment'] }, podOf('DaemonSet', 'web'), false],
    [{ names: ['web'] }, podOf('StatefulSet', 'web'), true],
    [{ names: ['web'] }, podOf('Job', 'web-29971234'), true],
    [{ names: ['web'] }, podOf('Job', 'web-2'), false],
    [{ names: ['web'] }, podOf('Job', 'web-20270101'), false],
    [{ names: ['web'] }, podOf('Widget', 'web'), false],
    [{ names: [`${LONG}*`] }, podOf('DaemonSet', LONG), true],
    [{ names: [`${LONG}-*`] }, podOf('DaemonSet', LONG), true],
    [
      { names: ['web-*'] },
      requestFor(kinds.Pod, { object: podWith('x', { name: 'evil', generateName: 'web-' }) }),
      false,
    ],
  ])('%j on a Pod, case %#', async (fields, request, expected) => {
    expect((await (await excusing(anything, { ...shop, ...fields })).validate(request)).allowed).toBe(expected);
  });

  test.each([
    [['db'], 'Deployment', {}, true],
    [['db'], 'CronJob', {}, true],
    [['db-*'], 'Deployment', {}, true],
    [['db-x*', 'db-xxxxx'], 'Deployment', {}, false],
    [['db-0'], 'StatefulSet', {}, true],
    [['db-0'], 'StatefulSet', { replicas: 2 }, false],
    [['db-0', 'db-1'], 'StatefulSet', { replicas: 2 }, true],
    [['db-0'], 'StatefulSet', { ordinals: { start: 1 } }, false],
    [['db-*'], 'StatefulSet', { replicas: 2_000_000_000 }, true],
    [['db-0'], 'DaemonSet', {}, false],
  ])('%j on the %s db with %j: %s, for the server and for check', async (names, kind, spec, expected) => {
    const engine = await excusing(anything, { ...shop, names });
    const manifest = workload(kind, 'db', podWith('x').spec, spec);
    const { warnings } = await engine.validate(requestFor(kinds[kind], { object: manifest }));
    const { results } = await checkInProcess(engine.registry, manifest);
    expect([warnings.length === 0, verdictOf(results[0].reports) === 'allowed']).toEqual([expected, expected]);
  });
});

describe('several exceptions for the Pods of a StatefulSet', () => {
  const [first, second] = [{ names: ['db-0'] }, { names: ['db-1'] }];
  test.each([
    [[first, second], true],
    [[first, first], false],
    [[first, { ...second, containers: ['other'] }], false],
    [[first, { ...second, kinds: ['Job'] }], false],
    [[first, { ...second, expires: '2020-01-01' }], false],
    [[first, { ...second, namespaceSelector: { matchLabels: { team: 'a' } } }], true],
    [[first, { ...second, namespaceSelector: { matchLabels: { team: 'b' } } }], false],
  ])('%j excuse it: %s', async (list, expected) => {
    const exceptions = list.map((fields) => ({ handler: 'rule', reason: 'old', ...shop, ...fields }));
    const objects = [object('v1', 'Namespace', { name: 'shop', labels: { team: 'a' } })];
    const engine = await engineOf(anything, { handlers: { rule: { workloads: 'deny' } }, exceptions }, { objects });
    const manifest = workload('StatefulSet', 'db', podWith('x').spec, { replicas: 2 });
    const { allowed, reports } = await engine.validate(requestFor(kinds.StatefulSet, { object: manifest }));
    // An audit counts each of the partners as used.
    expect([allowed, reports[0].partners?.length]).toEqual([expected, expected ? 2 : undefined]);
  });
});

describe('an owner reference', () => {
  const trusted = handler('rule', {
    match: kinds.Pod,
    validate: ({ object }) =>
      object.spec.containers[0].image === 'ok' ? [] : { message: object.spec.containers[0].image },
  });
  const ownedBy = (apiVersion, kind) => (image) =>
    podWith(image, { name: 'evil', ownerReferences: [{ apiVersion, kind, name: 'agent', controller: true }] });
  const owned = ownedBy('apps/v1', 'DaemonSet');
  const ofRollout = ownedBy('argoproj.io/v1alpha1', 'Rollout');
  const bare = (image) => podWith(image, { name: 'evil' });
  const account = (namespace) => `system:serviceaccount:${namespace}:a`;

  test.each([
    ['that a tenant forges', { object: owned('bad') }, false],
    ["that a tenant's account forges", { object: owned('bad'), user: account('ci') }, false],
    ['that a tenant adds', { oldObject: bare('bad'), object: owned('bad') }, false],
    ['that a tenant has stored on a clean Pod', { oldObject: owned('ok'), object: owned('bad') }, false],
    ['when a tenant adds a violation', { oldObject: owned('bad'), object: owned('worse') }, false],
    ['when a tenant adds none', { oldObject: owned('bad'), object: owned('bad') }, true],
    ['when the controller lets go', { oldObject: owned('bad'), object: bare('bad'), user: CONTROLLER }, true],
    ['from the controller manager', { object: owned('bad'), user: 'system:kube-controller-manager' }, true],
    ['from an administrator', { object: owned('bad'), groups: ['system:masters'] }, true],
    ["from a user with the name of check's", { object: owned('bad'), user: 'usher-check' }, false],
    ["from a declared kind's controller", { object: ofRollout('bad'), user: account('argo') }, true],
    ['to a declared kind from within the namespace', { object: ofRollout('bad'), user: account('shop') }, false],
  ])('%s, case %#', async (_title, write, expected) => {
    const engine = await excusing(trusted, { ...shop, names: ['agent'] });
    const { allowed, reports } = await engine.validate(requestFor(kinds.Pod, write));
    expect([allowed, reports.map(({ exception }) => exception?.reason)]).toEqual([
      expected,
      [expected ? 'old' : undefined],
    ]);
  });

  test('is believed by check, which does not know who writes', async () => {
    const { registry } = await excusing(trusted, { ...shop, kinds: ['DaemonSet'] });
    expect(verdictOf((await checkInProcess(registry, owned('bad'))).results[0].reports)).toBe('allowed');
  });
});

describe('images', () => {
  const redis = { ...shop, images: ['redis:*'] };
  const judging = async (finding, images, spec) => {
    const engine = await excusing(
      handler('rule', { match: kinds.Pod, validate: () => ({ message: 'no', ...finding }) }),
      redis,
    );
    return (await engine.validate(requestFor(kinds.Pod, { object: podWith(images, {}, spec) }))).allowed;
  };
  const volume = (reference) => ({ volumes: [{ name: 'v', image: { reference } }] });

  test.each([
    [{ container: 'c0' }, ['redis:7', 'evil'], {}, true],
    [{ container: 'c1' }, ['redis:7', 'evil'], {}, false],
    [{ container: 'c0' }, ['redis:7'], { initContainers: [{ name: 'c0', image: 'evil' }] }, false],
    [{ field: 'spec.containers[0].image' }, ['redis:7', 'evil'], {}, true],
    [{ field: 'spec.volumes[0].image.reference' }, ['evil'], volume('redis'), true],
    [{ field: 'spec.volumes[0].image.reference' }, ['redis'], volume('evil'), false],
    [{ field: 'spec.hostNetwork' }, ['redis:7', 'redis:8'], {}, true],
    [{ field: 'spec.hostNetwork' }, ['redis:7', 'evil'], {}, false],
    [{}, [], {}, false],
  ])('the finding %j on %j %j: %s', async (finding, images, spec, expected) => {
    expect(await judging(finding, images, spec)).toBe(expected);
  });

  test.each([
    ['redis:7', 'evil', false],
    ['redis:7', 'redis:8', true],
    ['old:1', 'old:2', true],
  ])('under allowExisting, a Pod may go from %s to %s: %s', async (before, after, expected) => {
    const exceptions = [{ handler: 'rule', reason: 'old', ...redis }];
    const engine = await engineOf(anything, { handlers: { rule: { allowExisting: true } }, exceptions });
    const request = requestFor(kinds.Pod, { oldObject: podWith(before), object: podWith(after) });
    expect((await engine.validate(request)).allowed).toBe(expected);
  });

  test('a mutator leaves those containers alone', async () => {
    const mutate = ({ object }) => containersOf(object).forEach(({ container }) => (container.tty = true));
    const engine = await excusing(handler('rule', { match: kinds.Pod, mutate }), redis);
    const { patch } = await engine.mutate(requestFor(kinds.Pod, { object: podWith(['redis', 'other']) }));
    expect(patch.map(({ path }) => path)).toEqual(['/spec/containers/1/tty']);
  });

  test('a mutator leaves those image volumes alone, even if it moves them', async () => {
    const mutate = ({ object: { spec } }) => {
      for (const { image } of spec.volumes) image.reference += ':2';
      spec.volumes.reverse();
    };
    const engine = await excusing(handler('rule', { match: kinds.Pod, mutate }), redis);
    const volumes = ['redis', 'other'].map((name) => ({ name, image: { reference: name } }));
    const { object } = await engine.mutate(requestFor(kinds.Pod, { object: podWith('app', {}, { volumes }) }));
    expect(object.spec.volumes.map(({ image }) => image.reference)).toEqual(['other:2', 'redis']);
  });

  test('a mutator of workloads leaves those image volumes of the template alone', async () => {
    const mutate = ({ object }) => object.spec.template.spec.volumes.forEach(({ image }) => (image.reference += ':2'));
    const engine = await excusing(handler('rule', { match: kinds.Deployment, mutate }), redis);
    const volumes = ['redis', 'other'].map((name) => ({ name, image: { reference: name } }));
    const object = { metadata: { name: 'web' }, spec: { template: podWith('app', {}, { volumes }) } };
    const { patch } = await engine.mutate(requestFor(kinds.Deployment, { object }));
    expect(patch.map(({ path }) => path)).toEqual(['/spec/template/spec/volumes/1/image/reference']);
  });
});

test.each([
  [shop, 'rule: no (an exception for this expired on 2020-01-01)'],
  [{ namespaces: ['other'] }, 'rule: no'],
  [{ ...shop, containers: ['a'] }, 'rule: no'],
])('a denial names the expired exception %j only if it would have covered it', async (fields, denial) => {
  const engine = await excusing(anything, { ...fields, expires: '2020-01-01' });
  expect((await engine.validate(creating())).denials).toEqual([denial]);
});

test.each([
  [shop, {}, [undefined]],
  [shop, { namespace: 'other' }, []],
  [{ namespaces: ['sh*'] }, { namespace: 'shop' }, ['it may still be needed in another namespace']],
  [{ users: ['ci'] }, {}, ['it may still be needed: an audit does not know who writes']],
  [{ ...shop, expires: '2020-01-01' }, {}, ['it expired on 2020-01-01']],
  [shop, { isComplete: false }, ['it may still be needed by what could not be judged']],
])('an audit that did not use %j, with %j, lists it with %j', async (fields, evidence, remarks) => {
  const { registry } = await excusing(anything, fields);
  const unused = unusedExceptions(registry, { used: new Set(), isComplete: true, ...evidence });
  expect(unused.map(({ remark }) => remark)).toEqual(remarks);
});
