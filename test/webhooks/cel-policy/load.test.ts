import { expect, test } from 'vitest';
import { bound, engineOn, engineOnFiles, podRequest } from '../../support/cel-engine.js';
import { bindingOf, named, policyOf, resourceRule } from '../../support/cel-policies.js';

const refusalOf = (starting) =>
  starting.then(
    () => 'it started',
    (error) => error.message,
  );

const withParams = (kind, ref, spec) =>
  bound(
    { ...TRUE, paramKind: { apiVersion: 'v1', kind }, ...spec },
    { paramRef: { name: 'limits', parameterNotFoundAction: 'Deny', ...ref } },
  );

test.each([
  ["object.a.format([1]) == ''", 'needs a literal template'],
  ["'%e'.format([1.0]) == ''", 'does not support %e'],
  ["'%.21f'.format([1.0]) == ''", 'at most %.20f'],
  ["object.a.matches('(?=a)')", 'use RE2 syntax'],
  ["has(object['a'])", 'has() takes one field'],
  ['params.a == 1', 'params needs a spec.paramKind'],
  ['variables.a', 'variables.a is not defined'],
  ["request.user == 'a'", 'request has no field user'],
  ["1 + 'a' == 2", '+ cannot be applied to int, string'],
  ['1 || true', 'condition cannot be applied to int'],
  ['size(object.a)', 'gives int; it must give bool'],
  ['object.a ==', 'syntax error at its end'],
])('refuses %s', async (expression, why) => {
  const message = await refusalOf(engineOn(bound({ validations: ['true', expression] })));
  expect(message).toContain('policies.yaml:1: ValidatingAdmissionPolicy p: spec.validations[1].expression: ');
  expect(message).toContain(why);
  expect(message).toContain(`(in: ${expression})`);
});

test.each([
  ['parentheses', `${'('.repeat(5000)}true${')'.repeat(5000)}`],
  ['fields', `object${'.a'.repeat(5000)} == 1`],
  ['operators', `${'1 + '.repeat(20_000)}1 == 1`],
])('refuses an expression with thousands of nested %s', async (_what, expression) => {
  expect(await refusalOf(engineOn(bound({ validations: [expression] })))).toContain('spec.validations[0].expression: ');
});

test.each([`${'1 + '.repeat(245)}1 == 246`, `${'object.?a.hasValue() || '.repeat(245)}true`])(
  'runs a chain just within the limit (%#)',
  async (expression) => {
    const { validate } = await engineOn(bound({ validations: [expression] }));
    expect((await validate(podRequest())).allowed).toBe(true);
  },
);

const TRUE = { validations: ['true'] };
const on = (resource) => ({ ...TRUE, matchConstraints: { resourceRules: [resourceRule(resource)] } });
const limits = (namespace, rest) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'limits', namespace },
  ...rest,
});

test.each([
  ['a mistyped key', bound({ ...TRUE, matchCondition: named({ a: 'true' }) }), 'spec.matchCondition'],
  ['a kind for a resource', bound(on('Pod')), 'a lower-case plural'],
  ['a resource that no webhook sees', bound(on('validatingwebhookconfigurations')), 'no webhook is called for'],
  ['reason Unauthorized', bound({ validations: [{ expression: 'true', reason: 'Unauthorized' }] }), '[0].reason'],
  ['a policy that checks nothing', bound({}), 'checks nothing'],
  [
    'a variable used before it is defined',
    bound({ ...TRUE, variables: named({ a: 'variables.b', b: '1' }) }),
    'must come earlier',
  ],
  ['Deny with Warn', bound(TRUE, { validationActions: ['Deny', 'Warn'] }), 'do not go together'],
  ['a binding without its policy', [bindingOf('absent')], 'no file holds the policy absent'],
  ['files without a binding', [policyOf('p', TRUE)], 'a policy does nothing without one'],
  ['two policies of one name', [...bound(TRUE), policyOf('p', TRUE)], 'is also defined at'],
  [
    'the same, one with a namespace',
    [...bound(TRUE), { ...policyOf('p', TRUE), metadata: { name: 'p', namespace: 'shop' } }],
    'is also defined at',
  ],
  [
    'a parameter in default, twice',
    [
      ...bound(
        { ...TRUE, paramKind: { apiVersion: 'v1', kind: 'ConfigMap' } },
        { paramRef: { name: 'limits', parameterNotFoundAction: 'Deny' } },
      ),
      limits(),
      limits('default'),
    ],
    'is also defined at',
  ],
  [
    'a kind that is no policy',
    [...bound(TRUE), { ...policyOf('m', TRUE), kind: 'ValidatingWebhookConfiguration' }],
    'usher does not run this kind',
  ],
  [
    'a paramRef that selects nothing',
    bound(
      { ...TRUE, paramKind: { apiVersion: 'v1', kind: 'ConfigMap' } },
      { paramRef: { parameterNotFoundAction: 'Deny' } },
    ),
    'give either a name or a selector',
  ],
  [
    'a binding whose parameters no file holds',
    [...withParams('ConfigMap', { namespace: 'lab' }), limits('shop')],
    'p: spec.paramRef: no file holds its ConfigMap in the namespace lab, so every request would fail; add that to the files',
  ],
  [
    'a namespace for parameters that have none',
    withParams('Namespace', { namespace: 'lab' }),
    'p: spec.paramRef.namespace: a Namespace has no namespace; remove this',
  ],
  [
    'parameters in the namespace of objects that have none',
    [
      ...withParams(
        'ConfigMap',
        {},
        { matchConstraints: { resourceRules: [resourceRule('nodes', { apiGroups: [''] })] } },
      ),
      limits(),
    ],
    "p: spec.paramRef: the policy's objects have no namespace in which to find a ConfigMap; give a namespace here",
  ],
  [
    'a binding that gives no parameters to a policy that needs them',
    bound({ paramKind: { apiVersion: 'v1', kind: 'ConfigMap' }, validations: ["params.data.on == 'yes'"] }),
    'p: spec: params.data.on is not set, so every request would fail; add a paramRef',
  ],
])('refuses %s', async (_what, objects, why) => {
  expect(await refusalOf(engineOn(objects))).toContain(why);
});

const inMessage = { expression: 'false', messageExpression: 'params.data.why' };

test.each([
  ['selects none', withParams('ConfigMap', { name: undefined, namespace: 'lab', selector: {} }), false],
  ['finds none in any namespace', withParams('ConfigMap', {}), false],
  ['ignores that they are missing', withParams('ConfigMap', { namespace: 'lab' }, { failurePolicy: 'Ignore' }), true],
  [
    'needs them only for a message',
    bound({ paramKind: { apiVersion: 'v1', kind: 'ConfigMap' }, validations: [inMessage] }),
    false,
  ],
])('a binding with no parameters runs if it %s', async (_what, objects, isAllowed) => {
  const { validate } = await engineOn(objects);
  expect((await validate(podRequest())).allowed).toBe(isAllowed);
});

const LIMIT_DEFINITION = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'limits.example.com' },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind: 'Limit', plural: 'limits' },
    versions: [{ name: 'v1', schema: { openAPIV3Schema: { properties: { most: { default: 'two' } } } } }],
  },
};

test.each([
  [{ apiVersion: 'example.com/v1', kind: 'Limit' }, {}, 'params.most', 'two'],
  [{ apiVersion: 'v1', kind: 'Secret' }, { stringData: { most: 'two' } }, 'params.data.most', btoa('two')],
])('parameters of %j get their defaults', async (paramKind, fields, messageExpression, message) => {
  const paramRef = { name: 'limits', namespace: 'shop', parameterNotFoundAction: 'Deny' };
  const objects = bound({ paramKind, validations: [{ expression: 'false', messageExpression }] }, { paramRef });
  const params = { ...paramKind, metadata: { name: 'limits', namespace: 'shop' }, ...fields };
  const { validate } = await engineOn([...objects, LIMIT_DEFINITION, params]);
  expect((await validate(podRequest())).denials).toEqual([`cel-policy: ${message} (policy p, binding p)`]);
});

test('reports the mistakes of all policies together', async () => {
  const message = await refusalOf(
    engineOn([...bound({ validations: ['a', 'b'] }), policyOf('q', { validations: ['c'] })]),
  );
  expect(message.match(/\w(?= is not defined)/g)).toEqual(['a', 'b', 'c']);
});

const SAVED = `# As kubectl prints it, then edited.
---
apiVersion: v1
kind: List
items:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: &name p, uid: a, generation: 1 }
    spec:
      variables:
      matchConstraints:
        namespaceSelector: {}
        resourceRules: [{ apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: '*' }]
      validations:
        - message: no host PID
          expression: |
            // It shows the node's processes.
            !has(object.spec.hostPID)
    status: { typeChecking: {} }
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: { name: b }
    spec: { policyName: *name, validationActions: [Deny] }
---
`;

test.each([
  ['as it is', SAVED],
  ['with CRLF and a BOM', `\ufeff${SAVED.replaceAll('\n', '\r\n')}`],
])('reads an exported list in a subfolder, %s', async (_how, text) => {
  const { validate } = await engineOnFiles({ 'team/policies.yml': text, 'README.md': '# Policies' });
  expect((await validate(podRequest({ hostPID: true }))).denials).toEqual([
    'cel-policy: no host PID (policy p, binding b)',
  ]);
  expect((await validate(podRequest())).allowed).toBe(true);
});

test('names the line of an expression', async () => {
  expect(await refusalOf(engineOnFiles({ 'p.yaml': SAVED.replace('!has', '!had') }))).toContain('p.yaml:16: ');
});
