// Folders as they are published: with policies that cannot run, and with tests and fixtures.
import { expect, test } from 'vitest';
import { webhooksOf } from '../../../src/admission/registry.js';
import { shipConfiguration } from '../../../src/cli/ship.js';
import { readYaml } from '../../../src/base/yaml.js';
import { checkAll } from '../../../src/check/check.js';
import { readInputs } from '../../../src/simulate/inputs.js';
import { kinds } from '../../../src/index.js';
import { bound, engineOn, podRequest } from '../../support/cel-engine.js';
import { folderWith } from '../../support/cli.js';
import {
  clusterPolicy,
  constraint,
  loadFolder,
  ON_PODS,
  template,
  validatingPolicy,
} from '../../support/published-policies.js';
import { podWith, requestFor } from '../../support/requests.js';

const other = (apiVersion, kind, rest = { spec: { a: 1 } }) => ({ apiVersion, kind, metadata: { name: 'p' }, ...rest });
const checksOf = ({ handlers }) => Object.keys(handlers[0].behaviour.checks);
const GOOD = validatingPolicy({}, { name: 'good' });
const patterned = clusterPolicy();
patterned.spec.rules.push({ name: 'old', match: { resources: { kinds: ['Pod'] } }, validate: { pattern: {} } });

const UNSUPPORTED = [
  [patterned, "spec.rules[1].validate.pattern: usher does not run Kyverno's patterns"],
  [clusterPolicy({ generate: { kind: 'Secret' } }), 'spec.rules[0].generate: usher does not generate'],
  [clusterPolicy({ mutate: { patchStrategicMerge: { a: 1 } } }), 'spec.rules[0].mutate: '],
  [clusterPolicy({ preconditions: { all: [{ key: 'a' }] } }), 'spec.rules[0].preconditions: '],
  [clusterPolicy({ match: { resources: { names: ['a'] } } }), 'spec.rules[0].match: a block names no kinds'],
  [clusterPolicy({ exlude: {} }), 'spec.rules[0].exlude: unknown key; did you mean "exclude"?'],
  [clusterPolicy({}, {}, { namespace: 'kube-system' }, 'Policy'), 'spec: selects only kube-system, which usher skips'],
  [
    validatingPolicy({ matchConstraints: { resourceRules: [ON_PODS], objectSelector: { matchLabels: { a: 'b*' } } } }),
    'objectSelector.matchLabels.a: is "b*"; it must be a label value',
  ],
  [validatingPolicy({ newSetting: true }), 'spec.newSetting: unknown key'],
  [validatingPolicy({ evaluation: { mode: 'JSON' } }), 'spec.evaluation.mode: is JSON'],
  [validatingPolicy({ validations: [{ expression: "http.Get('a').ok" }] }), "does not support Kyverno's http.Get()"],
  [
    validatingPolicy({ validations: [{ expression: "'a' in exceptions.allowedValue" }] }),
    'did you mean "allowedValues"?',
  ],
  [
    validatingPolicy({ validations: [{ expression: "parseServiceAccount(request.userInfo.username).name == 'a'" }] }),
    'has no field name; did you mean "Name"?',
  ],
  [{ ...validatingPolicy(), apiVersion: 'policy.kyverno.io/v1' }, 'apiVersion: usher knows no ValidatingPolicy'],
  [other('kyverno.io/v2', 'PolicyException'), 'write it under exceptions in usher.yaml'],
  [other('policies.kyverno.io/v1', 'GeneratingPolicy'), 'kind: usher does not run this kind'],
  [other('config.gatekeeper.sh/v1alpha1', 'Config'), 'excludeNamespaces'],
  [other('mutations.gatekeeper.sh/v1', 'Assign'), 'MutatingAdmissionPolicy'],
  [template(undefined, {}, { code: undefined, rego: 'package a' }), 'spec.targets[0]: usher does not run Rego'],
  [constraint({}), 'its template cannot run'],
  [{ ...constraint({}), kind: 'Orphan' }, 'no file holds its ConstraintTemplate'],
];
const LIBRARY = {
  'good.yaml': GOOD,
  ...Object.fromEntries(UNSUPPORTED.map(([object], index) => [`${index}.yaml`, object])),
};

function expectEachListed(lines) {
  for (const [index, [{ kind, metadata }, why]] of UNSUPPORTED.entries()) {
    const line = lines.find((one) => one.includes(`/${index}.yaml:`));
    expect.soft(line).toContain(`: ${kind} ${metadata.name}: `);
    expect.soft(line).toContain(why);
  }
}

test('one run lists all that cannot run, by file, policy and construct', async () => {
  const { refusal } = await loadFolder(LIBRARY);
  expectEachListed(refusal.split('\n'));
  expect(refusal).toContain(
    `${UNSUPPORTED.length} objects cannot run; to run the rest, set the option skipUnsupported`,
  );
});

test('skipUnsupported leaves each of them out whole, with a warning', async () => {
  const { registry, warnings } = await loadFolder(LIBRARY, { skipUnsupported: true });
  expect(checksOf(registry)).toEqual(['good']);
  expect(warnings).toHaveLength(UNSUPPORTED.length);
  expectEachListed(warnings);
});

test('a file that cannot be read is refused, or else skipped with a warning', async () => {
  const files = { 'good.yaml': GOOD, 'a.yaml': 'apiVersion: kyverno.io/v1\nspec: [' };
  expect((await loadFolder(files)).refusal).toContain('a.yaml:');
  const { registry, warnings } = await loadFolder(files, { skipUnsupported: true });
  expect([checksOf(registry), warnings]).toEqual([['good'], [expect.stringMatching(/^skipped .*a\.yaml:/)]]);
});

test.each([
  ['a path that is not there', { 'good.yaml': GOOD }, ['.', 'absent'], 'absent'],
  ['every policy', { 'a.yaml': patterned }, ['.'], 'no file holds a policy that can run'],
])('skipUnsupported does not skip %s', async (_what, files, paths, why) => {
  expect((await loadFolder(files, { paths, skipUnsupported: true })).refusal).toContain(why);
});

const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'a' }, spec: { containers: [{ name: 'a' }] } };
const PUBLISHED = {
  'kustomization.yaml': { apiVersion: 'kustomize.config.k8s.io/v1beta1', kind: 'Kustomization', resources: ['a'] },
  'a/a.yaml': validatingPolicy(),
  'a/artifacthub-pkg.yml': 'displayName: a ValidatingPolicy: not YAML\n',
  'a/.kyverno-test/exceptions.yaml': other('policies.kyverno.io/v1', 'PolicyException'),
  'a/.chainsaw-test/a.yaml': validatingPolicy({}, { name: 'for-a-test' }),
  'a/tests/kyverno-test.yaml': other('cli.kyverno.io/v1alpha1', 'Test', { policies: ['../a.yaml'] }),
  'a/tests/chainsaw-test.yaml': 'apiVersion: chainsaw.kyverno.io/v1alpha1\nkind: Test\nspec: { kind: ClusterPolicy }\n',
  'a/tests/policy-ready.yaml': other('policies.kyverno.io/v1', 'ValidatingPolicy', { status: { ready: true } }),
  'a/tests/removed-api.yaml': other('batch/v1beta1', 'CronJob'),
  'a/tests/repeated-key.yaml': 'apiVersion: v1\nkind: Pod\nkind: Pod\nmetadata: {}\n',
  'a/tests/good.yaml': pod,
  'a/tests/good-too.yaml': pod,
  'a-cel/a.yaml': clusterPolicy({ mutate: {}, generate: { clone: {} }, exclude: { resources: {} } }),
  'limit/template.yaml': template(),
  'limit/suite.yaml': other('test.gatekeeper.sh/v1alpha1', 'Suite', { tests: [] }),
  'limit/samples/a/constraint.yaml': constraint({}),
  'limit/samples/b/constraint.yaml': constraint({}),
  'limit/samples/b/update.yaml': { apiVersion: 'admission.k8s.io/v1beta1', kind: 'AdmissionReview', request: {} },
};

test('tests, fixtures, stubs, copies and twins in other formats load without a word', async () => {
  const { registry, warnings, refusal } = await loadFolder(PUBLISHED);
  expect([refusal, warnings]).toEqual([undefined, []]);
  expect(checksOf(registry)).toEqual(['p', 'c']);
  expect(registry.handlers[0].behaviour.rules).toHaveLength(3);
});

test.each([
  ['a ValidatingPolicy', [validatingPolicy()], { validationActions: ['Audit'] }],
  ['a ClusterPolicy', [clusterPolicy()], { validationFailureAction: 'Audit' }],
  ['a constraint', [constraint({ match: { scope: 'Cluster' } }), template()], { enforcementAction: 'warn' }],
])("a kustomization's patch of %s is left out with a warning", async (_what, objects, spec) => {
  const files = Object.fromEntries(objects.map((one, index) => [`base/${index}.yaml`, one]));
  const { registry, warnings } = await loadFolder({ 'a-patch.yaml': { ...objects[0], spec }, ...files });
  expect(warnings).toEqual([expect.stringMatching(/a-patch\.yaml:.* looks like a patch of .*0\.yaml:1; /)]);
  expect(registry.handlers[0].behaviour.rules).toHaveLength(1);
});

const validating = (expression) => validatingPolicy({ validations: [{ expression }] });
const onUpdates = { resourceRules: [{ ...ON_PODS, operations: ['UPDATE'] }] };

test.each([
  ['a ValidatingPolicy', true, [validatingPolicy()]],
  ['a ClusterPolicy', true, [clusterPolicy()]],
  [
    'a constraint',
    true,
    [template({ validations: [{ expression: '!variables.anyObject.spec.hostPID' }] }), constraint({})],
  ],
  ["Kubernetes' own policy", false, bound({ validations: ['!object.spec.hostPID'] })],
  ['a policy on finalizers', false, [validating('has(object.metadata.finalizers)')]],
  ['a policy on changes', false, [validating('oldObject == null || object.metadata == oldObject.metadata')]],
  ['a policy on callers', false, [validating("request.userInfo.username == 'root'")]],
  ['a policy on the operation', false, [validating("request.operation == 'CREATE'")]],
  ['a policy only on updates', false, [validatingPolicy({ matchConstraints: onUpdates })]],
])('%s lets a violator lose its finalizer: %s', async (_what, isAllowed, objects) => {
  const { validate } = await engineOn(objects);
  const updateTo = async (metadata) => {
    const [object, oldObject] = [metadata, { finalizers: ['a'] }].map((one) => podWith('web', one, { hostPID: true }));
    return (await validate(requestFor(kinds.Pod, { object, oldObject }))).allowed;
  };
  expect(await updateTo({})).toBe(isAllowed);
  expect(await updateTo({ labels: { a: 'b' } })).toBe(false);
});

test('an install holds only what runs', async () => {
  const options = { paths: ['policies'], skipUnsupported: true };
  const files = Object.entries({ ...PUBLISHED, 'old.yaml': patterned }).map(([path, content]) => [
    `policies/${path}`,
    content,
  ]);
  const folder = folderWith({
    ...Object.fromEntries(files),
    'usher.yaml': { version: 1, handlers: { 'cel-policy': { options } } },
  });
  const { shipment, registry } = await shipConfiguration({ config: `${folder}/usher.yaml`, namespace: 'usher' }, {});
  const shipped = readYaml(shipment.get('files/1/policies.yaml').toString(), 'shipped').map(({ value }) => value.kind);
  expect(shipped).toEqual(['ValidatingPolicy', 'ClusterPolicy', 'Limit', 'ConstraintTemplate']);
  expect(registry.handlers[0].behaviour.rules).toHaveLength(3);
});

const onResources = (rest) =>
  validatingPolicy({ matchConstraints: { resourceRules: [ON_PODS, { ...ON_PODS, ...rest }] } });

test.each([
  [[validatingPolicy({ generation: {} })], 'spec.generation: is ignored'],
  [[onResources({ namespaces: ['a'] })], 'resourceRules[1].namespaces: is ignored'],
  [
    [onResources({ apiGroups: ['policy'], apiVersions: undefined, resources: ['podsecuritypolicies'] })],
    'matches nothing',
  ],
  [[clusterPolicy({ match: { resources: { kinds: ['Pod', 'policy/*/PodSecurityPolicy'] } } })], 'matches nothing'],
  [[validatingPolicy(), validatingPolicy({ failurePolicy: 'Ignore' })], 'both run'],
  [[validatingPolicy(), template()], 'no file holds a Limit, so it does nothing'],
])('what changes no verdict draws a warning, and the policy runs (%#)', async (objects, warning) => {
  const { warnings } = await loadFolder({ ...Object.fromEntries(objects.map((one, index) => [`${index}.yaml`, one])) });
  expect(warnings).toEqual([expect.stringContaining(warning)]);
  expect((await (await engineOn(objects)).validate(podRequest({ hostPID: true }))).allowed).toBe(false);
});

test('250 policies share a few webhook entries, and each keeps its own scope', async () => {
  const objects = Array.from({ length: 250 }, (_, index) => {
    const metadata = { name: `p${index}`, namespace: `team-${index}` };
    if (index % 2)
      return clusterPolicy({}, { validationFailureAction: index % 3 ? 'Audit' : 'Enforce' }, { name: metadata.name });
    return validatingPolicy({}, metadata, 'NamespacedValidatingPolicy');
  });
  const { registry, validate } = await engineOn(objects);
  expect(webhooksOf(registry, 'validate').length).toBeLessThanOrEqual(20);
  const { reports } = await validate(podRequest({ hostPID: true }, { namespace: 'team-248' }));
  expect(reports.map(({ check }) => check).filter((check) => check.slice(1) % 2 === 0)).toEqual(['p248']);
  expect(reports).toHaveLength(126);
});

test('however many selectors there are, no policy is skipped and none fails closed beyond its own', async () => {
  const objects = Array.from({ length: 60 }, (_, index) => {
    const matchConstraints = { resourceRules: [ON_PODS], objectSelector: { matchLabels: { team: `t${index}` } } };
    return validatingPolicy(
      { matchConstraints, validationActions: [index % 2 ? 'Audit' : 'Deny'] },
      { name: `p${index}` },
    );
  });
  const { registry, validate } = await engineOn(objects);
  const { rules } = registry.handlers[0].behaviour;
  const closed = rules.filter(({ failurePolicy }) => failurePolicy === 'Fail');
  expect(closed.map(({ objectSelector }) => objectSelector)).toEqual(
    objects.filter((_, index) => index % 2 === 0).map(({ spec }) => spec.matchConstraints.objectSelector),
  );
  expect(rules.filter(({ objectSelector }) => objectSelector)).toHaveLength(30 + 16);
  for (const index of objects.keys()) {
    const { reports } = await validate(podRequest({ hostPID: true }, { labels: { team: `t${index}` } }));
    expect(reports.map(({ check }) => check)).toEqual([`p${index}`]);
  }
});

test('namespaced policies share an entry only if they are for the same writes', async () => {
  const inNamespace = (namespace, resources) =>
    validatingPolicy(
      { matchConstraints: { resourceRules: [{ ...ON_PODS, resources }] } },
      { namespace },
      'NamespacedValidatingPolicy',
    );
  const { registry } = await engineOn([
    inNamespace('a', ['pods']),
    inNamespace('b', ['secrets']),
    inNamespace('c', ['pods']),
  ]);
  const names = registry.handlers[0].behaviour.rules.map(
    ({ namespaceSelector }) => namespaceSelector.matchExpressions[0].values,
  );
  expect(names).toEqual([['a', 'c'], ['b'], ['a', 'c']]);
});

test('a policy for kube-system runs once the handler includes that', async () => {
  const policy = clusterPolicy({}, {}, { namespace: 'kube-system' }, 'Policy');
  const { validate } = await engineOn([policy], { entry: { includeNamespaces: ['kube-system'] } });
  expect((await validate(podRequest({ hostPID: true }, { namespace: 'kube-system' }))).allowed).toBe(false);
});

test('an answer names each policy, although its warnings and its audit annotation are cut', async () => {
  const names = Array.from({ length: 60 }, (_, index) => `policy-number-${index}`);
  const validations = [{ expression: 'false', message: 'long '.repeat(60) }];
  const policyOf = (name, index) =>
    validatingPolicy({ validations, validationActions: [index ? 'Audit' : 'Warn'] }, { name });
  const { response } = await (await engineOn(names.map(policyOf))).validate(podRequest());
  expect(response.warnings).toEqual([expect.stringMatching(/^.{237}… \(policy-number-0\)$/)]);
  const annotation = response.auditAnnotations['cel-policy'];
  expect(annotation).toHaveLength(4096);
  expect(annotation.split('all checks with findings: ')[1].split(', ').sort()).toEqual(names.sort());
});

test("usher check reads Gatekeeper's fixtures: short reviews, and a Pod with only ephemeral containers", async () => {
  const debugged = { ...pod, spec: { ephemeralContainers: [{ name: 'a', image: 'a' }] } };
  const review = {
    apiVersion: 'admission.k8s.io/v1beta1',
    kind: 'AdmissionReview',
    request: { operation: 'UPDATE', object: pod },
  };
  const type = { group: '', version: 'v1' };
  const target = {
    kind: { ...type, kind: 'Pod' },
    resource: { ...type, resource: 'pods' },
    subResource: 'ephemeralcontainers',
  };
  const debugging = { ...review, request: { ...review.request, ...target, oldObject: pod } };
  const { inputs, errors } = await readInputs([
    folderWith({ 'a.yaml': debugged, 'b.yaml': review, 'c.yaml': debugging }),
  ]);
  const messageExpression = "request.operation + ' ' + string(size(object.spec.containers))";
  const { registry } = await engineOn([
    template({ validations: [{ expression: 'false', messageExpression }] }),
    constraint({}),
  ]);
  const results = await checkAll(registry, inputs, { stored: [], namespace: 'shop', userInfo: {} });
  const messages = results.map(({ reports }) => reports.map(({ message }) => message.split(' (')[0]));
  expect([errors, messages]).toEqual([[], [['CREATE 0'], ['UPDATE 1'], ['UPDATE 1']]]);
});
