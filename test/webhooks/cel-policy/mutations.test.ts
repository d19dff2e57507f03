// What the API server cannot judge: Kyverno's format, usher's own settings, and the faults that are not copied.
// test/e2e/mutating-policies.test.ts compares the rest with it.
import { describe, expect, test } from 'vitest';
import { kinds } from '../../../src/index.js';
import { engineOn, podRequest } from '../../support/cel-engine.js';
import { named, resourceRule } from '../../support/cel-policies.js';
import { checkInProcess } from '../../support/check-in-process.js';
import { customKind } from '../../support/custom-resources.js';
import { annotate, boundMutator, inSpec, kyvernoMutator, patchOf } from '../../support/mutating-policies.js';
import { podWith, requestFor } from '../../support/requests.js';

const SET_HOSTNAME = inSpec("hostname: 'h'");
const APPEND = patchOf("add /spec/containers/- {'name': 'x', 'image': 'x'}");
const BROKEN = annotate('a', 'object.spec.missing');
const on = (resource, rest) => ({ matchConstraints: { resourceRules: [resourceRule(resource, rest)] } });

const run = async (objects, request = podRequest(), settings = {}) =>
  (await engineOn(objects, settings)).mutate(request);
const kubernetes = (mutations, request, spec) => run(boundMutator('p', { mutations, ...spec }), request);
const kyverno = (mutations, request, spec) => run([kyvernoMutator('p', { mutations, ...spec })], request);
const errorOf = ({ denials }) => /resulted in error: (.*) \(policy/.exec(denials[0])?.[1];

describe('MutatingAdmissionPolicy', () => {
  test.each(['v1alpha1', 'v1beta1', 'v1'])('runs as %s', async (version) => {
    const apiVersion = `admissionregistration.k8s.io/${version}`;
    const objects = boundMutator('p', { mutations: SET_HOSTNAME }).map((object) => ({ ...object, apiVersion }));
    expect((await run(objects)).patch).toEqual([{ op: 'add', path: '/spec/hostname', value: 'h' }]);
  });

  test.each([
    [{ reinvocationPolicy: undefined }, 'reinvocationPolicy'],
    [on('pods', { operations: ['CREATE', 'DELETE'] }), 'a DELETE cannot be mutated'],
    [{ variables: named({ a: 'true' }), matchConditions: named({ b: 'variables.a' }) }, 'matchConditions[0]'],
    [{ variables: named({ a: 'Object{}' }) }, 'only a mutation can build Object'],
    [{ mutations: "{'spec': {}}" }, 'it must give Object'],
    [{ mutations: { patchType: 'JSONPatch', jsonPatch: { expression: '[]' } } }, 'it must give list(JSONPatch)'],
    [{ mutations: "JSONPatch{op: 'remove', path: '/a'}" }, 'it must give list(JSONPatch)'],
    [{ mutations: "[JSONPatch{opp: 'add'}]" }, 'JSONPatch has no field opp'],
    [{ mutations: { patchType: 'JSONPatch' } }, 'its patchType is JSONPatch; give it jsonPatch and nothing else'],
    [{ mutations: [] }, 'spec.mutations'],
  ])('refuses %j at load', async (spec, message) => {
    await expect(engineOn(boundMutator('p', { mutations: SET_HOSTNAME, ...spec }))).rejects.toThrow(message);
  });

  test('an error refuses with code 403, and names the policy', async () => {
    expect(await kubernetes(BROKEN)).toMatchObject({
      code: 403,
      denials: [`cel-policy: expression '${BROKEN}' resulted in error: no such key: missing (policy p, binding p)`],
    });
  });

  test('an object may repeat a key, and the patch then leaves one item of it', async () => {
    const env = ['A', 'B', 'A', 'B'].map((name, value) => ({ name, value: `${value}` }));
    const patch = inSpec("containers: [{'name': dyn('a'), 'env': dyn([{'name': 'B', 'value': 'new'}])}]");
    const { object } = await kubernetes(patch, podRequest({ containers: [{ name: 'a', env }] }));
    expect(object.spec.containers[0].env.map(({ name, value }) => name + value)).toEqual(['A0', 'Bnew', 'A2']);
  });

  test('a JSONPatch value may be a list of literals', async () => {
    const { object } = await kubernetes(patchOf("add /spec/tolerations [Object.spec.tolerations{key: 'a'}]"));
    expect(object.spec.tolerations).toEqual([{ key: 'a' }]);
  });

  test('a field of a newer cluster is kept, and may be passed through', async () => {
    const request = podRequest({ containers: [{ name: 'a', newer: { list: [1] } }] });
    const { object } = await kubernetes([inSpec('containers: object.spec.containers'), APPEND], request);
    expect(object.spec.containers).toMatchObject([{ name: 'a', newer: { list: [1] } }, { name: 'x' }]);
  });

  test('an update may hold an integer beyond 2^53', async () => {
    const request = podRequest({ activeDeadlineSeconds: 2n ** 60n });
    expect((await kubernetes(SET_HOSTNAME, request)).patch).toEqual([
      { op: 'add', path: '/spec/hostname', value: 'h' },
    ]);
  });
});

describe.each([
  ['Kubernetes', kubernetes],
  ['Kyverno', kyverno],
])('hostile input to a policy of %s', (_name, mutate) => {
  test.each([
    annotate('__proto__', "'a'"),
    patchOf('add /metadata/annotations {}', "add /metadata/annotations/__proto__ 'a'"),
    patchOf("add /metadata/annotations {'__proto__': 'a'}"),
  ])('__proto__ is a key like any other in %s', async (mutation) => {
    const { object } = await mutate(mutation);
    expect(Object.entries(object.metadata.annotations)).toEqual([['__proto__', 'a']]);
  });

  test.each(['/__proto__/polluted', '/constructor/prototype/polluted', '/spec/containers/length'])(
    'the path %s leads nowhere',
    async (path) => {
      expect(errorOf(await mutate(patchOf(`add ${path} 0`)))).toMatch(/is missing; add it first|has no index length/);
      expect({}.polluted).toBeUndefined();
    },
  );

  test('copies cannot double the object without end', async () => {
    const copies = Array.from({ length: 40 }, () => 'copy /spec/containers/- /spec/containers');
    expect(errorOf(await mutate(patchOf(...copies)))).toContain('actual cost limit exceeded');
  });

  test('a list of 20,000 items is merged', async () => {
    const env = Array.from({ length: 20_000 }, (_, index) => ({ name: `V${index}` }));
    const each = "object.spec.containers[0].env.map(e, Object.spec.containers.env{name: e.name, value: 'a'})";
    const patch = inSpec(`containers: [Object.spec.containers{name: 'a', env: ${each}}]`);
    const { object } = await mutate(patch, podRequest({ containers: [{ name: 'a', env }] }));
    expect(object.spec.containers[0].env.filter(({ value }) => value === 'a')).toHaveLength(env.length);
  });

  test('a merge into a far longer list ends at the budget', async () => {
    const finalizers = Array.from({ length: 60_000 }, (_, index) => `f${index}`);
    const denied = await mutate("Object{metadata: Object.metadata{finalizers: ['a']}}", podRequest({}, { finalizers }));
    expect(errorOf(denied)).toContain('actual cost limit exceeded');
  });

  test.each([
    "[JSONPatch{op: 'remove', path: '/a/' + object.data.key}]",
    "[JSONPatch{op: object.data.key, path: '/a'}]",
    "Object{metadata: {object.data.key: 'a'}}",
  ])("an error of %s does not quote a Secret's data", async (mutation) => {
    const object = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'a' }, data: { key: 'aHVudGVyMg' } };
    const { denials } = await mutate(mutation, requestFor(kinds.Secret, { object }), on('secrets'));
    expect(denials).toEqual([expect.not.stringContaining('aHVudGVyMg')]);
  });
});

describe('a custom kind without its definition', () => {
  const { kind } = customKind('Widget');
  const spec = { parts: [{ name: 'a' }], map: { a: 1 } };
  const object = { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'a', finalizers: ['a'] }, spec };
  const mutate = (mutation) => kubernetes(mutation, requestFor(kind, { object }), on('widgets'));

  test('merges its metadata, its maps, and a list that loses nothing', async () => {
    const fields = "map: {'b': 2}, parts: object.spec.parts + [{'name': 'b'}], more: [1]";
    expect((await mutate([inSpec(fields), "Object{metadata: Object.metadata{finalizers: ['b']}}"])).object).toEqual({
      ...object,
      metadata: { name: 'a', finalizers: ['a', 'b'] },
      spec: { parts: [{ name: 'a' }, { name: 'b' }], map: { a: 1, b: 2 }, more: [1] },
    });
  });

  test('does not guess how any other list merges', async () => {
    expect(errorOf(await mutate(inSpec("parts: [{'name': 'b'}]")))).toBe(
      'it is not known how a list merges; add its CustomResourceDefinition to the files, or use a JSONPatch: .spec.parts',
    );
  });
});

describe("usher's settings", () => {
  const policies = [
    kyvernoMutator('host', { mutations: SET_HOSTNAME }),
    ...boundMutator('append', { mutations: APPEND }),
  ];

  test('in warn mode a policy says what it would change', async () => {
    const { patch, warnings } = await run(policies, podRequest(), { entry: { mode: 'warn' } });
    expect(patch).toEqual([]);
    expect(warnings).toEqual([
      'cel-policy: host would change /spec/hostname',
      'cel-policy: append would change /spec/containers/1',
    ]);
  });

  test('an exception names a policy as its check', async () => {
    const exceptions = [{ handler: 'cel-policy', namespaces: ['shop'], checks: ['append'], reason: 'test' }];
    expect((await run(policies, podRequest(), { exceptions })).patch).toEqual([
      { op: 'add', path: '/spec/hostname', value: 'h' },
    ]);
  });

  test('`check` names each policy as a mutator, and applies one that appends only once', async () => {
    const later = boundMutator('later', { mutations: annotate('a', "'b'"), reinvocationPolicy: 'IfNeeded' });
    const { registry } = await engineOn([...later, ...policies]);
    const [result] = (await checkInProcess(registry, podWith('web'))).results;
    expect(result.mutations).toEqual([
      { handler: 'cel-policy', check: 'host', paths: ['/spec/hostname'] },
      { handler: 'cel-policy', check: 'append', paths: ['/spec/containers/1'] },
      { handler: 'cel-policy', check: 'later', paths: ['/metadata/annotations'] },
    ]);
  });

  const label = (key) => `Object{metadata: Object.metadata{labels: {${key}: 'yes'}}}`;
  const without = (key) => ({
    matchResources: { objectSelector: { matchExpressions: [{ key, operator: 'DoesNotExist' }] } },
  });
  const mutatorsOf = async (objects) => {
    const [{ mutations }] = (await checkInProcess((await engineOn(objects)).registry, podWith('web'))).results;
    return mutations.map(({ check }) => check);
  };

  test.each([
    ["'a.io/one'", {}],
    ["'a.io/' + 'o' + 'ne'", { failurePolicy: 'Ignore' }],
    ["'a.io/one'", { reinvocationPolicy: 'IfNeeded' }],
  ])('a policy that sets the label %s does not sway the selector of one with %j', async (key, spec) => {
    const selecting = boundMutator('b', { mutations: SET_HOSTNAME, ...spec }, without('a.io/one'));
    expect(await mutatorsOf([...boundMutator('a', { mutations: label(key) }), ...selecting])).toEqual(['b', 'a']);
  });

  test('nor do policies that both select and set labels', async () => {
    const chain = [
      ...boundMutator('a', { mutations: label("'first'") }),
      ...boundMutator('b', { mutations: label("'second'") }, without('first')),
      ...boundMutator('c', { mutations: label("'third'") }, without('second')),
    ];
    expect(await mutatorsOf(chain)).toEqual(['c', 'b', 'a']);
  });
});

describe('MutatingPolicy', () => {
  test.each([
    [
      { evaluation: { mutateExisting: { enabled: true } } },
      'evaluation.mutateExisting: usher does not change existing',
    ],
    [{ targetMatchConstraints: { resourceRules: [] } }, 'targetMatchConstraints: usher does not change existing'],
    [{ evaluation: { admission: { enabled: false } } }, 'evaluation.admission: usher does not change existing'],
    [on('pods', { operations: ['DELETE'] }), 'matchConstraints: a DELETE cannot be mutated'],
    [{ variables: named({ a: 'a => b' }), mutations: annotate('a', 'variables.a') }, 'variables[0].expression: syntax'],
  ])('refuses %j at load', async (spec, message) => {
    await expect(kyverno(SET_HOSTNAME, undefined, spec)).rejects.toThrow(`MutatingPolicy p: spec.${message}`);
  });

  test('a broken variable that nothing reads does no harm', async () => {
    expect((await kyverno(SET_HOSTNAME, undefined, { variables: named({ a: 'a => b' }) })).patch).toHaveLength(1);
  });

  test('replaces what is atomic, takes any name for a literal, and adds no defaults', async () => {
    const patch = inSpec("tolerations: [Object.other{key: 'b'}], containers: [Object.spec.containers{name: 'x'}]");
    const { object } = await kyverno(patch, podRequest({ tolerations: [{ key: 'a' }] }));
    expect(object.spec).toEqual({
      tolerations: [{ key: 'b' }],
      containers: [{ name: 'c0', image: 'web' }, { name: 'x' }],
    });
  });

  test('may add an item that the object already has, as on an update', async () => {
    const containers = "containers: object.spec.containers + [Object.spec.containers{name: 'c0', tty: true}]";
    expect((await kyverno(inSpec(containers))).object.spec.containers).toEqual([
      { name: 'c0', image: 'web', tty: true },
    ]);
  });

  test('a list that is passed through keeps its repeated keys', async () => {
    const ports = [80, 8080].map((hostPort) => ({ containerPort: 80, hostPort }));
    const request = podRequest({ containers: [{ name: 'a', ports }] });
    const { object } = await kyverno(inSpec("containers: object.spec.containers + [{'name': 'x'}]"), request);
    expect(object.spec.containers).toEqual([{ name: 'a', ports }, { name: 'x' }]);
  });

  test('a variable may hold a literal, is read by conditions, and keeps its first value', async () => {
    const variables = named({ count: 'size(object.spec.containers)', patch: APPEND });
    const appendByVariable = { patchType: 'JSONPatch', jsonPatch: { expression: 'variables.patch' } };
    const mutations = [
      appendByVariable,
      annotate('a', 'string(variables.count) + string(size(object.spec.containers))'),
    ];
    const { object } = await kyverno(mutations, undefined, {
      variables,
      matchConditions: named({ a: 'variables.count == 1' }),
    });
    expect(object.metadata.annotations).toEqual({ a: '12' });
  });

  test('an ignored error drops the whole policy', async () => {
    const result = await kyverno([SET_HOSTNAME, BROKEN], undefined, { failurePolicy: 'Ignore' });
    expect(result).toMatchObject({ allowed: true, patch: [], reports: [{ effect: 'record', check: 'p' }] });
  });

  test('a lookup in a later mutation does not repeat an earlier one', async () => {
    const policy = kyvernoMutator('p', {
      mutations: [APPEND, annotate('a', "resource.Get('v1', 'configmaps', 'shop', 'a').data.a")],
    });
    const objects = [
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a', namespace: 'shop' }, data: { a: 'b' } },
    ];
    const { object } = await run([policy], podRequest(), { objects });
    expect([object.spec.containers.length, object.metadata.annotations]).toEqual([2, { a: 'b' }]);
  });

  test('`check` does not show what a policy copies from a Secret', async () => {
    const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'a' }, data: { a: 'aHVudGVyMg==' } };
    const copy = "Object{metadata: {'labels': resource.Get('v1', 'secrets', 'shop', 'a').data}}";
    const { registry } = await engineOn([
      kyvernoMutator('copy', { mutations: copy, matchConditions: named({ a: "object.metadata.name == 'web'" }) }),
      kyvernoMutator('host', { mutations: SET_HOSTNAME }),
    ]);
    const check = await checkInProcess(registry, secret, podWith('web'), podWith('web', { name: 'other' }));
    expect(JSON.stringify(check)).not.toContain(secret.data.a);
    expect(check.results.map(({ edits }) => edits.map(({ isWithheld }) => isWithheld))).toEqual([
      [],
      [true, true],
      [false],
    ]);
  });

  test("the namespaced twin sees only its namespace's objects", async () => {
    const inNamespace = (namespace) =>
      run([
        kyvernoMutator(
          'p',
          { mutations: APPEND },
          { kind: 'NamespacedMutatingPolicy', metadata: { name: 'p', namespace } },
        ),
      ]);
    expect([(await inNamespace('shop')).patch.length, (await inNamespace('other')).patch.length]).toEqual([1, 0]);
  });

  test("on a Pod's update, only the edits that the API server allows stand", async () => {
    const request = requestFor(kinds.Pod, {
      object: podWith('web', { labels: { a: 'b' } }),
      oldObject: podWith('web'),
    });
    const { patch } = await kyverno([SET_HOSTNAME, APPEND, annotate('a', "'b'")], request);
    expect(patch).toEqual([{ op: 'add', path: '/metadata/annotations', value: { a: 'b' } }]);
  });
});

describe('autogen', () => {
  const template = { metadata: { labels: { app: 'web' } }, spec: podWith('web').spec };
  const objectOf = ({ group, kind }, spec, metadata) => ({
    apiVersion: `${group}/v1`,
    kind,
    metadata: { name: 'a', ...metadata },
    spec,
  });
  const deployment = objectOf(kinds.Deployment, { template });
  const creating = requestFor(kinds.Deployment, { object: deployment });

  test('edits the template with either sort of mutation', async () => {
    const mutations = [annotate('a', 'object.metadata.labels.app'), patchOf("add /spec/containers/0/image 'new'")];
    expect((await kyverno(mutations, creating)).patch).toEqual([
      { op: 'add', path: '/spec/template/metadata/annotations', value: { a: 'web' } },
      { op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'new' },
    ]);
  });

  test("reaches a CronJob's template, which may lack metadata", async () => {
    const object = objectOf(kinds.CronJob, { jobTemplate: { spec: { template: { spec: template.spec } } } });
    expect((await kyverno(SET_HOSTNAME, requestFor(kinds.CronJob, { object }))).patch).toEqual([
      { op: 'add', path: '/spec/jobTemplate/spec/template/spec/hostname', value: 'h' },
    ]);
  });

  const owned = objectOf(
    kinds.ReplicaSet,
    { template },
    { ownerReferences: [{ kind: 'Deployment', controller: true }] },
  );
  const scaling = { object: { ...deployment, spec: { template, replicas: 2 } }, oldObject: deployment };
  test.each([
    ['it is turned off', SET_HOSTNAME, creating, { autogen: { podControllers: { controllers: [] } } }],
    ['the Pod would get the change again', APPEND, creating],
    ['the policy fails on it', BROKEN, creating],
    ['a controller wrote it', SET_HOSTNAME, requestFor(kinds.ReplicaSet, { object: owned })],
    ['an update leaves it alone', SET_HOSTNAME, requestFor(kinds.Deployment, scaling)],
  ])('does not edit the template if %s', async (_why, mutation, request, spec = {}) => {
    expect(await kyverno(mutation, request, spec)).toMatchObject({ allowed: true, patch: [] });
  });
});
