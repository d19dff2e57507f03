// Who changed an object: in the log, the audit annotations, the object itself, findings and `check --diff`.
import { describe, expect, test } from 'vitest';
import { asJson } from '../../src/check/json.js';
import { asText } from '../../src/check/text.js';
import { defineHandler, kinds } from '../../src/index.js';
import { logDecision } from '../../src/server/review-log.js';
import { requestFor } from '../../src/simulate/request.js';
import { runHandler } from '../../src/testing.js';
import { checkInProcess } from '../support/check-in-process.js';
import { engineFor } from '../support/engine.js';

const onPods = (name, rule) => defineHandler({ name, match: kinds.Pod, ...rule });
const pod = (spec = {}, metadata = { name: 'web' }) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { namespace: 'shop', ...metadata },
  spec: { containers: [{ name: 'app', image: 'good/app' }], ...spec },
});
const create = (object = pod()) => requestFor(object, kinds.Pod);

const injector = (method) =>
  onPods('sidecar', {
    mutate({ object: { spec } }) {
      if (spec.containers.every(({ name }) => name !== 'proxy'))
        spec.containers[method]({ name: 'proxy', image: 'bad/proxy' });
    },
  });
const sidecar = injector('push');
const labeller = (name, more) =>
  onPods(name, { mutate: ({ object }) => void ((object.metadata.labels ??= {})[name] = 'hush'), ...more });
const images = onPods('images', {
  validate: ({ object }) =>
    object.spec.containers.flatMap(({ image }, index) =>
      image.startsWith('good/') ? [] : { field: `spec.containers[${index}].image`, message: image },
    ),
});

function lineOf(request, decision, milliseconds = 1.234) {
  let line;
  const log = new Proxy({}, { get: (_, level) => (fields, msg) => (line = { level, msg, ...fields }) });
  logDecision(log, 'mutate', request, decision, milliseconds);
  return JSON.parse(JSON.stringify(line));
}

describe('the record', () => {
  test('names each mutator with its paths, and no value', async () => {
    const engine = await engineFor(
      {},
      { custom: [sidecar, labeller('a'), onPods('idle', { mutate() {} }), labeller('b')] },
    );
    const decision = await engine.mutate(create());
    expect(decision.response.auditAnnotations).toEqual({
      'sidecar.mutated': '/spec/containers/1',
      'a.mutated': '/metadata/labels',
      'b.mutated': '/metadata/labels/b',
    });
    const line = lineOf(create(), decision);
    expect(line).toMatchObject({ level: 'info', msg: 'mutated', milliseconds: 1.2 });
    expect(line.mutations).toEqual([
      { handler: 'sidecar', paths: ['/spec/containers/1'] },
      { handler: 'a', paths: ['/metadata/labels'] },
      { handler: 'b', paths: ['/metadata/labels/b'] },
    ]);
    expect(JSON.stringify(line)).not.toMatch(/hush|bad\/proxy/);
  });

  test('on an update, has only the edits that stand, each under its own mutator', async () => {
    const operations = ['UPDATE'];
    const fixed = onPods('fixed', { operations, mutate: ({ object }) => void (object.spec.hostname = 'h') });
    const engine = await engineFor(
      {},
      { custom: [labeller('a', { operations }), fixed, labeller('b', { operations })] },
    );
    const stored = pod({}, { name: 'web', labels: { x: 'y' } });
    const { response } = await engine.mutate(requestFor(stored, kinds.Pod, { operation: 'UPDATE', oldObject: stored }));
    expect(response.auditAnnotations).toEqual({ 'a.mutated': '/metadata/labels/a', 'b.mutated': '/metadata/labels/b' });
  });

  test('is in check --diff and its JSON', async () => {
    const { registry } = await engineFor({}, { custom: [sidecar, labeller('a')] });
    const results = await checkInProcess(registry, pod());
    expect(asText(results, { diff: true, colour: false })).toContain(
      '\n  by sidecar: /spec/containers/1\n  by a: /metadata/labels\n',
    );
    expect(JSON.parse(asJson(results)).results[0].mutations[0]).toEqual({
      handler: 'sidecar',
      paths: ['/spec/containers/1'],
    });
  });
});

describe("a key that a mutator makes from a Secret's data", () => {
  const data = { pin: '73914026', word: 'aHVudGVyMg' };
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'a', namespace: 'shop' }, data };
  const labelled = (object) => ({ ...object, metadata: { ...object.metadata, labels: { a: 'b' } } });
  const label = (object, { pin, word }) => void Object.assign(object.metadata.labels, { [pin]: 'x', [word]: 'x' });
  const ofSecrets = defineHandler({
    name: 'm',
    match: kinds.Secret,
    mutate: ({ object }) => label(object, object.data),
  });
  const lookingUp = onPods('m', {
    permissions: [{ apiGroups: [''], resources: ['secrets'], verbs: ['get'] }],
    async mutate({ object, cluster }) {
      const found = await cluster.get(kinds.Secret, 'a', 'shop');
      label(object, found.data);
      object.spec.containers[0].resources = { limits: { [found.data.word]: '1' } };
    },
  });
  const LEAK = new RegExp(`${data.pin}|${data.word}`);

  test.each([
    ['under review', ofSecrets, requestFor(labelled(secret), kinds.Secret), ['/metadata/labels/*']],
    ['looked up', lookingUp, create(labelled(pod())), ['/metadata/labels/*', '/spec/containers/0/resources']],
  ])('is in no log or answer, for a Secret that is %s', async (_how, handler, request, paths) => {
    const mutate = async (mode) =>
      (await engineFor({ handlers: { m: { mode } } }, { custom: [handler], objects: [secret] })).mutate(request);
    const enforced = await mutate('enforce');
    expect(enforced.object.metadata.labels).toHaveProperty(data.word);
    expect(lineOf(request, enforced).mutations).toEqual([{ handler: 'm', paths }]);
    expect(enforced.response.auditAnnotations).toEqual({ 'm.mutated': paths.join(', ') });

    const warned = await mutate('warn');
    expect(warned.warnings).toEqual([`m: would change ${paths.join(', ')}`]);
    expect(JSON.stringify([lineOf(request, warned), warned.response])).not.toMatch(LEAK);
  });

  test('is not in check --diff or its JSON', async () => {
    const { registry } = await engineFor({}, { custom: [lookingUp] });
    const results = await checkInProcess(registry, secret, labelled(pod()));
    const text = asText(results, { diff: true, colour: false });
    expect(text).toContain('+ spec.containers[0].resources.limits["*"]: (withheld)');
    expect(text + asJson(results)).not.toMatch(LEAK);
  });
});

test('a slow review is a warning that names its slowest handler', async () => {
  const hog = () => {
    for (const end = performance.now() + 60; performance.now() < end;);
  };
  const custom = [
    onPods('first', { validate() {} }),
    onPods('hog', { validate: hog }),
    onPods('last', { validate() {} }),
  ];
  const decision = await (await engineFor({}, { custom })).validate(create());
  expect(lineOf(create(), decision, 1000)).toMatchObject({ level: 'warn', msg: 'slow', slowest: { handler: 'hog' } });
  expect(lineOf(create(), decision, 999)).not.toHaveProperty('slowest');
});

describe('annotateMutations', () => {
  const namesOn = ({ object }) => object.metadata.annotations?.['kube-usher/mutated-by'];

  test('is off by default', async () => {
    expect(namesOn(await (await engineFor({}, { custom: [sidecar] })).mutate(create()))).toBeUndefined();
  });

  test('adds up over calls, and leaves an unchanged object alone', async () => {
    const custom = [sidecar, labeller('a', { failurePolicy: 'Ignore' })];
    const engine = await engineFor({ annotateMutations: true }, { custom });
    const [first, second] = engine.registry.groups.filter(({ bindings }) => !bindings[0].implied);
    const once = await engine.mutate(create(), { group: first.name });
    expect(once.patch).toContainEqual({
      op: 'add',
      path: '/metadata/annotations',
      value: { 'kube-usher/mutated-by': 'sidecar' },
    });
    const twice = await engine.mutate(create(once.object), { group: second.name });
    expect(namesOn(twice)).toBe('sidecar,a');
    expect((await engine.mutate(create(twice.object))).patch).toEqual([]);
  });
});

describe('a finding about what a mutator added', () => {
  test.each([
    [
      'push',
      [
        'images: spec.containers[0].image: own',
        'images: spec.containers[1].image: bad/proxy (added by the mutator sidecar)',
      ],
    ],
    [
      'unshift',
      [
        'images: spec.containers[0].image: bad/proxy (added by the mutator sidecar)',
        'images: spec.containers[1].image: own',
      ],
    ],
  ])("names it, and not for the developer's own container: %s", async (method, denials) => {
    const engine = await engineFor({}, { custom: [injector(method), images] });
    expect((await engine.admit(create(pod({ containers: [{ name: 'app', image: 'own' }] })))).denials).toEqual(denials);
  });

  test('names both the one that added the container and the one that set the field', async () => {
    const mirror = onPods('mirror', {
      mutate: ({ object }) => void (object.spec.containers[1].image = 'mirror/proxy'),
    });
    const { denials } = await (await engineFor({}, { custom: [sidecar, mirror, images] })).admit(create());
    expect(denials).toEqual([
      'images: spec.containers[1].image: mirror/proxy (added by the mutator sidecar, set by the mutator mirror)',
    ]);
  });

  test.each([
    [{ container: 'proxy' }, 'no (added by the mutator sidecar)'],
    [{ field: 'spec.containers[1].resources.limits' }, 'no (added by the mutator sidecar)'],
    [{ field: 'metadata.labels["a"]' }, 'no (set by the mutator a)'],
    [{ field: 'metadata.labels.team' }, 'no'],
    [{ field: 'spec.containers' }, 'no'],
    [{}, 'no'],
  ])('%j gives %s', async (finding, message) => {
    const judge = onPods('judge', { validate: () => ({ ...finding, message: 'no' }) });
    const { reports } = await (await engineFor({}, { custom: [sidecar, labeller('a'), judge] })).admit(create());
    expect(reports.map((report) => report.message)).toEqual([message]);
  });

  test('names it when a later mutator refuses', async () => {
    const refuser = onPods('refuser', { mutate: () => ({ container: 'proxy', message: 'no' }) });
    const { denials } = await (await engineFor({}, { custom: [sidecar, refuser] })).mutate(create());
    expect(denials).toEqual(['refuser: no (added by the mutator sidecar)']);
  });

  test.each(['bad/proxy', 'bad/other'])('does not name it once the developer writes a proxy of %s', async (image) => {
    const engine = await engineFor({}, { custom: [sidecar, images] });
    await (image === 'bad/proxy' ? engine.admit : engine.mutate)(create());
    const { denials } = await engine.admit(create(pod({ containers: [{ name: 'proxy', image }] })));
    expect(denials).toEqual([`images: spec.containers[0].image: ${image}`]);
  });

  test('tells a moved container that was edited from one that was added', async () => {
    const both = onPods('both', {
      mutate({ object: { spec } }) {
        spec.containers[0].image = 'mirror/app';
        spec.containers.unshift({ name: 'proxy', image: 'bad/proxy' });
      },
    });
    const containers = [...pod().spec.containers, { name: 'own', image: 'own' }];
    const { denials } = await (await engineFor({}, { custom: [both, images] })).admit(create(pod({ containers })));
    expect(denials).toEqual([
      'images: spec.containers[0].image: bad/proxy (added by the mutator both)',
      'images: spec.containers[1].image: mirror/app (set by the mutator both)',
      'images: spec.containers[2].image: own',
    ]);
  });

  test.each([
    [true, ' (the object was changed by the mutators sidecar, a)'],
    [false, ''],
  ])('on another replica, with annotateMutations: %s, ends in "%s"', async (annotateMutations, remark) => {
    const custom = [sidecar, labeller('a'), images];
    const { object } = await (await engineFor({ annotateMutations: true }, { custom })).mutate(create());
    const { denials } = await (await engineFor({ annotateMutations }, { custom })).validate(create(object));
    expect(denials).toEqual([`images: spec.containers[1].image: bad/proxy${remark}`]);
  });

  test('names it in check, for a generated name too', async () => {
    const { registry } = await engineFor({}, { custom: [sidecar, images] });
    const { results } = await checkInProcess(registry, pod({}, { generateName: 'web-' }));
    expect(results[0].reports.map(({ message }) => message)).toEqual(['bad/proxy (added by the mutator sidecar)']);
  });
});

describe('a second run', () => {
  const careless = onPods('careless', {
    failurePolicy: 'Ignore',
    mutate: ({ object }) => void object.spec.containers.push({ name: 'proxy', image: 'p' }),
  });
  const message =
    'a second run changed /spec/containers/2; the API server may call a mutator twice, so skip what is already done';

  test('that changes the object fails runHandler and check', async () => {
    await expect(runHandler(careless, pod({ automountServiceAccountToken: false }))).rejects.toThrow(
      `careless: ${message}`,
    );
    const { results } = await checkInProcess((await engineFor({}, { custom: [careless] })).registry, pod());
    expect(results[0].reports).toEqual([{ handler: 'careless', message, cause: 'failure', effect: 'deny' }]);
  });

  test("may restate a container without its defaults, or edit another mutator's container", async () => {
    const restating = onPods('restating', {
      mutate: ({ object }) => void (object.spec.initContainers = [{ name: 'i', image: 'i' }]),
    });
    const each = onPods('each', {
      mutate({ object }) {
        for (const container of object.spec.containers) container.workingDir = '/';
      },
    });
    const { results } = await checkInProcess(
      (await engineFor({}, { custom: [restating, each, sidecar] })).registry,
      pod(),
    );
    expect(results[0].reports).toEqual([]);
  });
});
