import { describe, expect, test } from 'vitest';
import { checkAll } from '../../../src/check/check.js';
import { verdictOf } from '../../../src/check/results.js';
import { kinds } from '../../../src/sdk.js';
import { callerOf } from '../../../src/simulate/request.js';
import { bound, engineOn, podRequest } from '../../support/cel-engine.js';
import { kyvernoPolicyOf, named, resourceRule } from '../../support/cel-policies.js';
import { podWith, requestFor } from '../../support/requests.js';

const stored = (kind, namespace, name, data = {}) => ({ apiVersion: 'v1', kind, metadata: { name, namespace }, data });
const OBJECTS = [
  stored('ConfigMap', 'shop', 'limits', { pods: '3', next: 'more' }),
  stored('ConfigMap', 'shop', 'more', { pods: '4' }),
  stored('ConfigMap', 'bank', 'limits', { pods: '9' }),
  stored('Secret', 'shop', 'token', { key: 'hunter2' }),
  { ...stored('Service', 'shop', 'wrapper'), spec: { template: stored('Secret', 'shop', 'a', { key: 'hunter2' }) } },
];
const LIMITS = "resource.Get('v1', 'configmaps', 'shop', 'limits')";
const TOKEN = "resource.Get('v1', 'secrets', 'shop', 'token').data.key";

async function judged(spec, { namespace, request = podRequest(), ...world } = {}) {
  const engine = await engineOn([kyvernoPolicyOf('p', spec, namespace)], { objects: OBJECTS, ...world });
  return { ...(await engine.validate(request)), lookedUp: engine.lookedUp };
}

test.each([
  [`${LIMITS}.data.pods == '3' && ${LIMITS}.kind == 'ConfigMap'`, 1],
  [`resource.get('v1', 'configmaps', object.metadata.namespace, ${LIMITS}.data.next).data.pods == '4'`, 2],
  ["resource.List('v1', 'configmaps', '').items.map(one, one.data.pods) == ['9', '3', '4']", 1],
  ["resource.list('v1', 'configmaps', 'empty').items == []", 1],
  ["resource.Get('v1', 'configmaps', 'shop', 'absent').data.orValue('none') == 'none'", 1],
  [`object.kind == 'Pod' || ${LIMITS}.kind == ''`, 0],
  [`!(${LIMITS}.data.pods == '3' || true) == false && ${LIMITS}.data.orValue({}).size() == 2`, 1],
])('%s holds, after %i lookups', async (expression, count) => {
  const { denials, lookedUp } = await judged({ validations: [expression] });
  expect([denials, lookedUp.length]).toEqual([[], count]);
});

test('conditions, variables and messages share their answers, and each remark is made once', async () => {
  const { denials, lookedUp } = await judged({
    variables: named({ limits: LIMITS }),
    matchConditions: named({ limited: `has(${LIMITS}.data.pods)` }),
    validations: [
      { expression: 'false', message: 'first' },
      { expression: `${TOKEN} == ''`, messageExpression: "'at most ' + variables.limits.data.pods", message: 'hidden' },
    ],
  });
  expect(denials).toEqual(['cel-policy: first (policy p)', 'cel-policy: hidden (policy p)']);
  expect(lookedUp).toEqual(['configmaps', 'secrets']);
});

test.each(['..', '.', '', 'limits/status', '../../bank/configmaps/limits', 'a%2Fb'])(
  'the name %j from an object is not sent',
  async (name) => {
    const validations = ["resource.Get('v1', 'configmaps', 'shop', object.spec.name) != null"];
    const { denials, lookedUp } = await judged({ validations }, { request: podRequest({ name }) });
    expect([denials, lookedUp]).toEqual([[expect.stringContaining('resource.Get found no such object')], []]);
  },
);

test.each([
  ["'v1', 'configmaps', object.spec.text", 'shop/secrets', 'invalid namespace'],
  ["'v1', object.spec.text, ''", 'namespaces/bank/secrets', 'invalid resource'],
  ["'v1', object.spec.text, ''", 'watch', 'invalid resource'],
  ["object.spec.text, 'configmaps', ''", 'v1/namespaces/bank', 'invalid apiVersion'],
  ["'v1', 'configmaps', '', {'a': object.spec.text}", 'b,c!=d', 'invalid label'],
])('resource.List(%s) does not send %j', async (args, text, error) => {
  const entry = { permissions: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list'] }] };
  const validations = [`resource.List(${args}).items == []`];
  const { denials, lookedUp } = await judged({ validations }, { request: podRequest({ text }), entry });
  expect([denials, lookedUp]).toEqual([[expect.stringContaining(error)], []]);
});

test('an object cannot cause more than 32 lookups', async () => {
  const validations = ["object.spec.names.all(name, resource.Get('v1', 'configmaps', 'shop', name).orValue(1) == 1)"];
  const withNames = (length) => podRequest({ names: Array.from({ length }, (_item, index) => `n${index}`) });
  expect((await judged({ validations }, { request: withNames(32) })).denials).toEqual([]);
  const { denials, lookedUp } = await judged({ validations }, { request: withNames(500) });
  expect([denials, lookedUp.length]).toEqual([[expect.stringContaining('may make 32 lookups for one request')], 32]);
});

test('a mutation uses what it looks up, and is applied once', async () => {
  const expression = `[JSONPatch{op: 'add', path: '/spec/hostAliases/-', value: {'ip': ${LIMITS}.data.pods}}]`;
  const mutations = ["[JSONPatch{op: 'add', path: '/spec/hostAliases/-', value: {'ip': 'first'}}]", expression].map(
    (each) => ({
      patchType: 'JSONPatch',
      jsonPatch: { expression: each },
    }),
  );
  const matchConstraints = { resourceRules: [resourceRule('pods')] };
  const policy = { ...kyvernoPolicyOf('p', {}), kind: 'MutatingPolicy', spec: { matchConstraints, mutations } };
  const mutated = async (world) => (await engineOn([policy], world)).mutate(podRequest({ hostAliases: [] }));
  expect((await mutated({ objects: OBJECTS })).object.spec.hostAliases).toEqual([{ ip: 'first' }, { ip: '3' }]);
  expect((await mutated({ lookupError: 'no answer' })).denials).toEqual([
    'cel-policy: could not decide: no answer (policy p)',
  ]);
});

describe('a lookup that fails', () => {
  const lookupError = 'no answer';
  const FAILURE = 'cel-policy: could not decide: no answer (policy p)';

  test.each([
    `${LIMITS}.kind == '' || true`,
    `${LIMITS}.data.orValue({}) == {}`,
    `[1, 2].exists(n, n == 2 || ${LIMITS}.kind == '')`,
    'variables.limits.orValue(true)',
  ])('is not absorbed by %s', async (expression) => {
    const spec = { variables: named({ limits: LIMITS }), validations: [expression] };
    expect(await judged(spec, { lookupError })).toMatchObject({ denials: [FAILURE], code: 500 });
  });

  test('under Ignore is a warning, and leaves the other validations standing', async () => {
    const validations = [`${LIMITS}.kind == ''`, { expression: 'false', message: 'no' }, `${LIMITS}.kind == 'a'`];
    const { denials, warnings, lookedUp } = await judged({ failurePolicy: 'Ignore', validations }, { lookupError });
    expect([denials, [...new Set(warnings)]]).toEqual([['cel-policy: no (policy p)'], [FAILURE]]);
    expect(lookedUp).toHaveLength(1);
  });

  test('in a match condition follows the failure policy, unless another condition is false', async () => {
    const spec = (other) => ({ matchConditions: named({ a: `${LIMITS}.kind == ''`, other }), validations: ['true'] });
    expect((await judged(spec('true'), { lookupError })).denials).toEqual([FAILURE]);
    expect((await judged(spec('false'), { lookupError })).denials).toEqual([]);
  });

  test('denies nothing for a policy that only audits', async () => {
    const spec = { validationActions: ['Audit'], validations: [`${LIMITS}.kind == ''`] };
    expect((await judged(spec, { lookupError })).allowed).toBe(true);
  });
});

test.each([
  { validations: [{ expression: 'false', messageExpression: TOKEN }] },
  { variables: named({ key: TOKEN }), validations: [{ expression: 'false', messageExpression: 'variables.key' }] },
  {
    validations: [
      {
        expression: 'false',
        messageExpression: "resource.Get('v1', 'services', 'shop', 'wrapper').spec.template.data.key",
      },
    ],
  },
  { validations: [`object.spec[${TOKEN}] == 1`] },
  { validations: [`image(${TOKEN} + ' ').tag() == ''`] },
  { validations: [`resource.Get('v1', 'configmaps', 'shop', ${TOKEN}) != null`] },
  { validations: ["resource.List('v1', 'secrets', '').items.all(one, object[one.data.key])"] },
  { validations: ['false'], auditAnnotations: [{ key: 'key', valueExpression: TOKEN }] },
])('no report shows the data of a Secret that was looked up (%#)', async (spec) => {
  const { allowed, reports } = await judged(spec);
  expect(allowed).toBe(false);
  expect(reports.map(({ message }) => message).join()).not.toContain('hunter2');
});

test('the error of a lookup is withheld if its name may be the data of a Secret', async () => {
  const world = {
    request: requestFor(kinds.Secret, { object: OBJECTS[3] }),
    lookupError: 'configmaps "hunter2" is forbidden',
  };
  const withName = (name) => ({
    matchConstraints: { resourceRules: [resourceRule('secrets')] },
    validations: [`resource.Get('v1', 'configmaps', request.namespace, ${name}) != null`],
  });
  expect((await judged(withName('object.data.key'), world)).denials).toEqual([
    'cel-policy: could not decide: a lookup failed (the reason is withheld, since it may quote a Secret) (policy p)',
  ]);
  expect((await judged(withName("'limits'"), world)).denials).toEqual([expect.stringContaining('is forbidden')]);
});

describe('a namespaced policy', () => {
  test('reads its own namespace, and no other', async () => {
    const validations = [
      "resource.Get('v1', 'configmaps', 'limits').data.pods == '3'",
      "resource.List('v1', 'configmaps').items.all(one, one.metadata.namespace == 'shop')",
    ];
    expect((await judged({ validations }, { namespace: 'shop' })).denials).toEqual([]);
  });

  test('shares no result with its twin in another namespace', async () => {
    const validations = [
      { expression: 'false', messageExpression: "resource.Get('v1', 'configmaps', 'limits').data.pods" },
    ];
    const twins = ['shop', 'bank'].map((namespace) => kyvernoPolicyOf('p', { validations }, namespace));
    const { validate } = await engineOn(twins, { objects: OBJECTS });
    expect((await validate(podRequest())).denials).toEqual([expect.stringContaining(': 3 (')]);
    expect((await validate(podRequest({}, { namespace: 'bank' }))).denials).toEqual([expect.stringContaining(': 9 (')]);
  });

  test.each([
    ["resource.Get('v1', 'configmaps', 'bank', 'limits') != null", 'write resource.Get(apiVersion, plural, name)'],
    ["resource.List('v1', 'configmaps', 'bank') != null", 'resource.List cannot be applied to string, string, string'],
    ["resource.List('v1', 'nodes') != null", 'a namespaced policy cannot read nodes'],
    ["authorizer.path('/').check('get').allowed()", 'a namespaced policy has no authorizer'],
  ])('is refused for %s', async (expression, why) => {
    await expect(judged({ validations: [expression] }, { namespace: 'shop' })).rejects.toThrow(why);
  });

  test('cannot read a cluster-wide resource whose name it computes', async () => {
    const entry = { permissions: [{ apiGroups: [''], resources: ['nodes'], verbs: ['list'] }] };
    const validations = ["resource.List('v1', object.spec.plural) != null"];
    const request = podRequest({ plural: 'nodes' });
    const { denials, lookedUp } = await judged({ validations }, { namespace: 'shop', entry, request });
    expect([denials, lookedUp]).toEqual([[expect.stringContaining('a namespaced policy cannot read nodes')], []]);
  });
});

describe('RBAC', () => {
  const permissionsOf = async (objects, entry) =>
    (await engineOn(objects, { entry })).registry.handlers[0].behaviour.permissions;
  const policyWith = (call, namespace) => [kyvernoPolicyOf('p', { validations: [`${call} != null`] }, namespace)];
  const MAPS = { apiGroups: [''], resources: ['configmaps'] };

  test.each([
    [LIMITS, undefined, { ...MAPS, verbs: ['get'], namespace: 'shop', resourceNames: ['limits'] }],
    ["resource.Get('v1', 'configmaps', request.namespace, request.name)", undefined, { ...MAPS, verbs: ['get'] }],
    [
      "resource.List('apps/v1', 'deployments', '')",
      undefined,
      { apiGroups: ['apps'], resources: ['deployments'], verbs: ['list'] },
    ],
    ["resource.List('v1', 'configmaps')", 'bank', { ...MAPS, verbs: ['list'], namespace: 'bank' }],
  ])('is derived from %s', async (call, namespace, permission) => {
    expect(await permissionsOf(policyWith(call, namespace))).toEqual([permission]);
  });

  test('must be declared where the plural is computed', async () => {
    const policy = policyWith("resource.Get('v1', object.spec.plural, 'shop', 'a')");
    const advice = `add {"apiGroups":[""],"resources":["PLURAL"],"verbs":["get"]} to the handler's permissions in usher.yaml`;
    await expect(permissionsOf(policy)).rejects.toThrow(advice);
    await expect(permissionsOf(policy, { permissions: [{ ...MAPS, verbs: ['list'] }] })).rejects.toThrow(advice);
    const permissions = [{ ...MAPS, verbs: ['get'] }];
    expect(await permissionsOf(policy, { permissions })).toEqual(permissions);
  });

  test.each([
    ["resource.Get('v1', 'ConfigMap', 'a', 'b')", 'takes a plural in lower case, such as configmaps, not "ConfigMap"'],
    ["resource.Get('v1', 'configmaps', '', 'b')", 'resource.Get needs a namespace for configmaps'],
    ["resource.List('', 'pods', '')", 'takes an apiVersion such as apps/v1, not ""'],
  ])('%s is refused at load', async (call, why) => {
    await expect(permissionsOf(policyWith(call))).rejects.toThrow(why);
  });
});

describe('usher check', () => {
  async function verdictOn(objects, files = []) {
    const { registry } = await engineOn(objects);
    const inputs = [{ file: 'in.yaml', lineOf: () => 1, manifest: podWith('web') }];
    const options = { stored: files, namespace: 'shop', operation: 'CREATE', userInfo: callerOf() };
    return verdictOf((await checkAll(registry, inputs, options))[0].reports);
  }

  test.each(['Fail', 'Ignore'])('answers from the files, or does not know, under %s', async (failurePolicy) => {
    const policy = [kyvernoPolicyOf('p', { failurePolicy, validations: [`${LIMITS}.data.pods.orValue('') == '3'`] })];
    expect(await verdictOn(policy)).toBe('unknown');
    expect(await verdictOn(policy, OBJECTS)).toBe('allowed');
    expect(await verdictOn(policy, [OBJECTS[1]])).toBe('denied');
  });

  test('does not know the labels of a Namespace that the files lack', async () => {
    const validations = ["resource.Get('v1', 'namespaces', '', request.namespace).metadata.labels.a.orValue('') == ''"];
    expect(await verdictOn([kyvernoPolicyOf('p', { validations })])).toBe('unknown');
  });

  test('does not know what the authorizer would say', async () => {
    const validations = ["!authorizer.requestResource.check('delete').allowed() || true"];
    expect(await verdictOn(bound({ validations }))).toBe('unknown');
  });
});

test('the evaluations that wait for lookups share one budget', async () => {
  // Each turn costs some 28,000 steps, so one evaluation fits an expression's budget, and thirty do not fit a policy's.
  const spec = { turns: Array.from({ length: 30 }, (_, index) => `n${index}`), text: 'a'.repeat(280_000) };
  const turn = "!object.spec.text.contains('b') && resource.Get('v1', 'configmaps', 'shop', name).data.orValue(true)";
  const validations = [`object.spec.turns.all(name, ${turn})`];
  const { denials, lookedUp } = await judged({ validations }, { request: podRequest(spec) });
  expect(denials).toEqual([expect.stringContaining('a policy may take 10,000,000 steps')]);
  expect(lookedUp.length).toBeLessThan(30);
});

test('objects from files have a uid, by which a policy tells the reviewed one from others', async () => {
  const others = "resource.List('v1', 'configmaps', '').items.filter(one, one.metadata.uid != object.metadata.uid)";
  const { registry } = await engineOn([
    kyvernoPolicyOf('p', {
      matchConstraints: { resourceRules: [resourceRule('configmaps')] },
      validations: [{ expression: 'false', messageExpression: `${others}.map(one, one.data.pods).join(' ')` }],
    }),
  ]);
  const [limits, more, ofBank] = OBJECTS;
  const objects = [{ ...limits, metadata: { ...limits.metadata, uid: 'real' } }, more, ofBank];
  const inputs = [limits, more].map((manifest) => ({ manifest, file: 'a.yaml', lineOf: () => 1 }));
  const options = { stored: objects, operation: 'UPDATE', namespace: 'shop', userInfo: callerOf() };
  const results = await checkAll(registry, inputs, options);
  expect(results.map(({ reports }) => reports[0].message)).toEqual(['9 4 (policy p)', '9 3 (policy p)']);
});
