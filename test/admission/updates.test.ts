import { describe, expect, test } from 'vitest';
import { copyJson } from '../../src/base/json-copy.js';
import { kinds } from '../../src/index.js';
import { webhookConfiguration } from '../../src/registration/webhook-configurations.js';
import { runHandler } from '../../src/testing.js';
import { configMap, creating, engineOf, handler, objector, updating } from '../support/handlers.js';
import { podWith, recorded, requestFor } from '../support/requests.js';

const COLLECTOR = 'system:serviceaccount:kube-system:generic-garbage-collector';
const AUTOSCALER = 'system:serviceaccount:kube-system:horizontal-pod-autoscaler';
const sees = async (rule, request, config) =>
  !(await (await engineOf(objector('rule', rule), config)).validate(request)).allowed;
const entriesOf = ({ registry }, phase = 'validate') =>
  webhookConfiguration(registry, phase, { address: { url: 'https://127.0.0.1' }, ca: '', token: 't' }).webhooks;

describe("the API server's own writes", () => {
  const own = creating(configMap(), { user: 'system:apiserver', groups: ['system:masters'] });
  const includeUsers = ['system:apiserver'];

  test('are seen only by a rule that names them, in its code or in the file', async () => {
    expect(await sees({}, own)).toBe(false);
    expect(await sees({ exact: true }, own)).toBe(false);
    expect(await sees({ includeUsers }, own)).toBe(true);
    expect(await sees({}, own, { handlers: { rule: { includeUsers } } })).toBe(true);
  });

  test('cannot be forged by the name alone', async () => {
    expect(await sees({}, creating(configMap(), { user: 'system:apiserver' }))).toBe(true);
  });

  test('are kept from every entry but that of such a rule', async () => {
    const isSpared = ({ matchConditions = [] }) => matchConditions.some(({ name }) => name.endsWith('the-api-server'));
    const engine = await engineOf([objector('a', { includeUsers }), objector('b', { match: kinds.Pod })]);
    expect(entriesOf(engine).map(isSpared)).toEqual([false, true, true]);
  });
});

describe('an update of owner references', () => {
  const owner = (uid, rest) => ({ kind: 'Job', name: uid, uid, blockOwnerDeletion: true, ...rest });
  const stored = configMap({}, { ownerReferences: [owner('a'), owner('b')] });
  const unblocked = { blockOwnerDeletion: false };

  test.each([
    ['removes one', COLLECTOR, [owner('b')], {}, false],
    ['removes all', 'system:kube-controller-manager', undefined, {}, false],
    ['unblocks them', COLLECTOR, [owner('a', unblocked), owner('b', unblocked)], {}, false],
    ['removes one', 'alice', [owner('b')], {}, true],
    ['swaps one', COLLECTOR, [owner('c')], {}, true],
    ['edits one', COLLECTOR, [owner('a', { controller: true })], {}, true],
    ['removes one and edits', COLLECTOR, [owner('b')], { x: '1' }, true],
  ])('that %s, by %s', async (_name, user, ownerReferences, data, isJudged) => {
    expect(await sees({}, updating(stored, configMap(data, { ownerReferences }), { user }))).toBe(isJudged);
  });
});

describe("a mutator's edits on an update", () => {
  /** The object after the mutators, which get `rule`. */
  async function mutated(kind, oldObject, object, mutators, rule = {}) {
    const handlers = [mutators]
      .flat()
      .map((edit, at) => handler(`m${at}`, { match: kind, mutate: ({ object }) => void edit(object), ...rule }));
    const decision = await (await engineOf(handlers)).mutate(requestFor(kind, { object, oldObject }));
    expect(decision.reports).toEqual([]);
    return decision.object;
  }
  const pod = (spec, metadata) => podWith('a', metadata, spec);
  const withCpu = (cpu) => pod({ containers: [{ name: 'c0', resources: { requests: { cpu } } }] });
  const setCpu = (cpu) => (object) => (object.spec.containers[0].resources.requests.cpu = cpu);
  const toleration = (key) => ({ key, operator: 'Exists' });
  const tolerating = (...keys) => pod({ tolerations: keys.map(toleration) });
  const tolerate = (key) => (object) => object.spec.tolerations.push({ operator: 'Exists', key });
  const sidecar = { name: 'proxy', image: 'p' };
  const withSidecar = pod({
    containers: [
      { ...sidecar, imagePullPolicy: 'Always' },
      { name: 'c0', image: 'a' },
    ],
  });
  const inject = (container) => (object) => object.spec.containers.unshift(container);
  const label = (object) => ((object.metadata.labels ??= {}).team = 'a');

  test.each([
    ['the stored value', withCpu('500m'), withCpu('1'), setCpu('500m')],
    ['the stored value in another spelling', withCpu('500m'), withCpu('1'), setCpu('0.5')],
    ['the stored value in two steps', withCpu('250m'), withCpu('1'), [setCpu('500m'), setCpu('250m')]],
    ['an item that has defaults', withSidecar, pod(), inject(sidecar)],
    ['one item of two', tolerating('own', 'a'), tolerating('own'), [tolerate('new'), tolerate('a')]],
    ['a label', pod({}, { labels: { team: 'a' } }), pod(), label],
    ['an absence', pod(), pod({ hostPID: true }), (object) => delete object.spec.hostPID],
  ])('of a Pod may restore %s', async (_name, stored, sent, edit) => {
    expect(await mutated(kinds.Pod, stored, sent, edit)).toEqual(stored);
  });

  test.each([
    ['another value', withCpu('500m'), withCpu('1'), setCpu('2')],
    ['a label', pod(), pod(), label],
    ['an item', pod(), pod(), inject(sidecar)],
    ['an item twice', withSidecar, withSidecar, inject(sidecar)],
    ['part of an item', tolerating('own', 'a'), tolerating('own'), tolerate('b')],
    ['a removal', withSidecar, withSidecar, (object) => object.spec.containers.shift()],
    ['a new order', withSidecar, withSidecar, (object) => object.spec.containers.reverse()],
    ["a change to the user's item", tolerating('a'), tolerating('a', 'b'), (o) => (o.spec.tolerations[1].key = 'c')],
  ])('of a Pod may not make %s', async (_name, stored, sent, edit) => {
    expect(await mutated(kinds.Pod, stored, sent, edit)).toEqual(sent);
  });

  test('of a Pod mutator that names UPDATE stand where Kubernetes allows them', async () => {
    const edit = (object) => {
      Object.assign(object.spec.containers[0], { image: 'b', tty: true });
      tolerate('b')(object);
      label(object);
    };
    expect(await mutated(kinds.Pod, tolerating('a'), tolerating('a'), edit, { operations: ['UPDATE'] })).toEqual(
      podWith('b', { labels: { team: 'a' } }, { tolerations: ['a', 'b'].map(toleration) }),
    );
  });

  const deleting = { metadata: { deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: ['a'] } };
  test.each([
    [kinds.ConfigMap, { immutable: true, data: { a: '1' } }, (object) => (object.data.b = '2')],
    [kinds.ConfigMap, deleting, (object) => object.metadata.finalizers.push('b')],
    [kinds.Deployment, { spec: { selector: { matchLabels: {} } } }, (o) => (o.spec.selector.matchLabels.a = '1')],
    [
      kinds.StatefulSet,
      { spec: { volumeClaimTemplates: [{}] } },
      (o) => label(Object.assign(o.spec.volumeClaimTemplates[0], { metadata: {} })),
    ],
    [kinds.PersistentVolumeClaim, { spec: { storageClassName: 'a' } }, (o) => (o.spec.storageClassName = 'b')],
    [kinds.RoleBinding, { roleRef: { name: 'a' } }, (object) => (object.roleRef.name = 'b')],
  ])('of a fixed field are dropped, unless the rule is exact: %#', async (kind, fields, edit) => {
    const object = { metadata: { name: 'a' }, ...fields };
    expect(await mutated(kind, object, object, edit)).toEqual(object);
    expect(await mutated(kind, object, object, edit, { exact: true })).not.toEqual(object);
  });

  test('of a debug container stand only for a new one, whatever annotation is sent', async () => {
    const stored = pod({ ephemeralContainers: [{ name: 'old' }] });
    const forged = { annotations: { 'kubernetes.io/config.mirror': 'x' } };
    const sent = pod({ ephemeralContainers: [{ name: 'old' }, { name: 'new' }] }, forged);
    const edit = (object) => object.spec.ephemeralContainers.forEach((container) => (container.tty = true));
    const kind = { ...kinds.Pod, subresource: 'ephemeralcontainers' };
    const { spec } = await mutated(kind, stored, sent, edit, { operations: ['UPDATE'] });
    expect(spec.ephemeralContainers).toEqual([{ name: 'old' }, { name: 'new', tty: true }]);
  });

  test('a Pod mutator refuses no update unless it names that operation', async () => {
    const engine = await engineOf(handler('rule', { match: kinds.Pod, mutate: () => ({ message: 'no' }) }));
    expect((await engine.mutate(requestFor(kinds.Pod, { object: pod(), oldObject: pod() }))).reports).toEqual([]);
  });
});

describe("a finding in a Pod's resize", () => {
  const sized = (cpu) =>
    podWith('a', { labels: { 'a.io/b': '1' } }, { containers: [{ name: 'c0', resources: { limits: { cpu } } }] });
  const resizing = { ...kinds.Pod, subresource: 'resize' };
  const resize = requestFor(resizing, { oldObject: sized('3'), object: sized('16') });

  test.each([
    ['spec.containers[0].image', false],
    ['spec.containers[0].resources.limits.memory', false],
    ['spec.priorityClassName', false],
    ['metadata.labels.a.io/b', false],
    ['metadata.labels["a.io/b"]', false],
    ['spec.containers[0].resources.limits.cpu', true],
    ["spec.containers[0].resources.limits['cpu']", true],
    ['spec.containers[*].resources.limits.cpu', true],
    ['spec.containers[c0].resources', true],
    ['resources.limits.cpu', true],
    [undefined, true],
  ])('that the stored Pod has too, at %s, denies: %s', async (field, denies) => {
    expect(await sees({ match: kinds.Pod, validate: () => ({ field, message: 'no' }) }, resize)).toBe(denies);
  });

  test('is not excused if it is about the act', async () => {
    const finding = { field: 'metadata.name', message: 'no' };
    const validate = ({ request }) => (request.subResource ? finding : undefined);
    expect(await sees({ match: [kinds.Pod, resizing], validate }, resize)).toBe(true);
    expect(await sees({ match: resizing, validate: () => finding }, resize)).toBe(true);
    expect(await sees({ match: kinds.Pod, admissionOnly: true, validate: () => finding }, resize)).toBe(true);
  });

  test('is made once by a rule that names the subresource, and never by an exact one that does not', async () => {
    const engine = await engineOf(objector('rule', { match: [kinds.Pod, resizing] }));
    expect((await engine.validate(resize)).runs).toHaveLength(1);
    expect(await sees({ match: kinds.Pod, exact: true }, resize)).toBe(false);
  });
});

describe('a scale', () => {
  const scale = recorded('scale-to-three');
  const parent = {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: scale.name, namespace: scale.namespace, labels: { tier: 'web' } },
    spec: { replicas: 1 },
  };
  const capped = (rule) =>
    handler('cap', {
      match: kinds.Deployment,
      validate: ({ object }) => (object.spec.replicas > 2 ? { field: 'spec.replicas', message: 'is above 2' } : []),
      ...rule,
    });
  const denialsOf = async (rule, config) =>
    (await (await engineOf(capped(rule), config, { objects: [parent] })).validate(scale)).denials;

  test("is selected and excused by its parent's labels", async () => {
    const selecting = (tier) => ({ objectSelector: { matchLabels: { tier } } });
    expect(await denialsOf(selecting('web'))).toEqual(['cap: spec.replicas: is above 2']);
    expect(await denialsOf(selecting('db'))).toEqual([]);
    const exception = { handler: 'cap', namespaces: [scale.namespace], labels: { tier: 'web' }, reason: 'busy' };
    expect(await denialsOf({}, { exceptions: [exception] })).toEqual([]);
  });

  test('reaches runHandler as it reaches the server', async () => {
    const { findings } = await runHandler(capped(), parent, { objects: [parent], request: copyJson(scale) });
    expect(findings).toEqual([{ field: 'spec.replicas', message: 'is above 2' }]);
  });

  test("fails closed if the parent cannot be read, unless it is the autoscaler's", async () => {
    const engine = await engineOf(capped(), {}, { lookupError: 'down' });
    expect((await engine.validate(scale)).denials).toEqual(['cap: could not decide: down']);
    expect((await engine.validate({ ...scale, userInfo: { username: AUTOSCALER } })).allowed).toBe(true);
  });

  test.each(['scale', '*'])(
    'is given as it is, and once, to a rule that names the subresource %s',
    async (subresource) => {
      const match = [kinds.Deployment, { ...kinds.Deployment, subresource }];
      const engine = await engineOf(handler('rule', { match, validate: ({ object }) => ({ message: object.kind }) }));
      for (const request of [scale, recorded('scale-to-zero')]) {
        expect((await engine.validate(request)).denials).toEqual(['rule: Scale']);
      }
    },
  );

  test('needs the right to read the parent, unless the rule is exact', async () => {
    const permissionsOf = async (rule) => (await engineOf(capped(rule))).registry.permissions;
    expect(await permissionsOf()).toEqual([{ apiGroups: ['apps'], resources: ['deployments'], verbs: ['get'] }]);
    expect(await permissionsOf({ exact: true })).toEqual([]);
  });
});
