import { expect, test } from 'vitest';
import { checkInfoOf } from '../../../src/admission/registry.js';
import { kinds } from '../../../src/index.js';
import { engineOn, podRequest } from '../../support/cel-engine.js';
import { named } from '../../support/cel-policies.js';
import { constraint, loadFolder, template } from '../../support/published-policies.js';
import { podWith, requestFor } from '../../support/requests.js';

const ON_PODS = { kinds: [{ apiGroups: [''], kinds: ['Pod'] }] };
const SCHEMA = {
  type: 'object',
  properties: {
    most: { type: 'integer', default: 1 },
    images: { type: 'array', items: { type: 'object', properties: { tag: { type: 'string', default: 'v1' } } } },
  },
};
const showing = (messageExpression, target) =>
  template({ validations: [{ expression: 'false', messageExpression }] }, SCHEMA, target);

test.each([
  [undefined, 'string(variables.params == null && !has(variables.params.most))', 'true'],
  [{}, 'string(variables.params.most)', '1'],
  [{ most: 3 }, 'string(variables.params.most)', '3'],
  [{ most: null, images: [{}] }, 'variables.params.images[0].tag + string(variables.params.most)', 'v11'],
])('the parameters %j have the defaults of the template', async (parameters, expression, message) => {
  const { validate } = await engineOn([showing(expression), constraint({ match: ON_PODS, parameters })]);
  expect((await validate(podRequest())).denials).toEqual([`cel-policy: ${message} (constraint c, template limit)`]);
});

test('a parameter of the wrong type is refused, and an unknown one draws a warning', async () => {
  const load = (parameters) => loadFolder({ 't.yaml': showing("''"), 'c.yaml': constraint({ parameters }) });
  expect((await load({ images: 'a' })).refusal).toContain('Limit c: spec.parameters.images: its template wants a list');
  expect((await load({ mots: 1 })).warnings).toEqual([expect.stringContaining('spec.parameters.mots: is not in its')]);
});

const loadWithout = (expression, source, parameters = { limits: {} }) => {
  const variables = named({ max: 'variables.params.max', twice: 'variables.max * 2' });
  const limit = template({ variables, validations: [{ expression }], ...source });
  return loadFolder({ 't.yaml': limit, 'c.yaml': constraint({ parameters }) });
};

test.each([
  ['object.spec.replicas <= variables.params.max', 'max', null],
  ['object.spec.replicas <= variables.twice', 'max'],
  ['!object.kind.startsWith(variables.params.limits.kind)', 'limits.kind'],
  ['variables.params.names.exists(name, name == object.kind)', 'names'],
  ['has(variables.params.range.max) ? true : false', 'range'],
  ['variables.max > 1 && variables.max < 9', 'max'],
])('a constraint is refused if it lacks what %s reads', async (expression, name, parameters) => {
  expect((await loadWithout(expression, {}, parameters)).refusal).toContain(
    `Limit c: spec.parameters: variables.params.${name} is not set, so every request would fail; add it here`,
  );
});

test.each([
  ['size(variables.params.limits) == 0'],
  ['!has(variables.params.max) || variables.max > 1'],
  ['variables.max > 1 || object.kind == "Pod"'],
  ['has(variables.params.max) ? variables.twice > 1 : true'],
  ['variables.params.?max.orValue(1) > 0'],
  ['object.?spec.replicas.orValue(variables.max) > 0'],
  ['object.spec.containers.map(c, false, variables.max) == []'],
  ['variables.max > 1', { matchConditions: named({ isSet: 'has(variables.params.max)' }) }],
  ['true', { validations: [{ expression: 'false', messageExpression: 'string(variables.max)' }] }],
])('a constraint may lack a parameter under %s, %j', async (expression, source = {}) => {
  const { refusal, warnings } = await loadWithout(expression, source);
  expect([refusal, warnings]).toEqual([undefined, []]);
});

test.each([
  ['object.spec.containers.all(c, size(c.name) < variables.max)', {}, 'a loop'],
  ['variables.max > 1', { failurePolicy: 'Ignore' }, 'every request'],
])('a missing parameter draws only a warning under %s, %j', async (expression, source, what) => {
  const { warnings } = await loadWithout(expression, source);
  expect(warnings).toEqual([expect.stringContaining(`variables.params.max is not set, so ${what} would fail`)]);
});

test('a delete is seen only if the template asks, and anyObject is then the stored object', async () => {
  const deletion = requestFor(kinds.Pod, { oldObject: podWith('a') });
  const denialsWith = async (target) => {
    const { validate } = await engineOn([
      showing('variables.anyObject.metadata.name', target),
      constraint({ match: ON_PODS }),
    ]);
    return (await validate(deletion)).denials;
  };
  expect(await denialsWith({})).toEqual([]);
  expect(await denialsWith({ operations: ['*'] })).toEqual(['cel-policy: web (constraint c, template limit)']);
});

test('each constraint is a check with the title of its template, whose conditions see its parameters', async () => {
  const source = { matchConditions: named({ a: 'variables.params.most < 2' }), validations: [{ expression: 'false' }] };
  const constraints = [1, 2].map((most) => constraint({ match: ON_PODS, parameters: { most } }, `c${most}`));
  const { validate, registry } = await engineOn([template(source, SCHEMA), ...constraints]);
  const { reports } = await validate(podRequest());
  expect(reports.map(({ check }) => check)).toEqual(['c1']);
  expect(checkInfoOf(registry, reports[0])).toEqual({ title: 'Limit', description: 'Sets a limit.' });
});

const REQUESTS = {
  pod: podRequest({}, { labels: { app: 'web' } }),
  debug: requestFor(
    { ...kinds.Pod, subresource: 'ephemeralcontainers' },
    { object: podWith('b'), oldObject: podWith('a') },
  ),
  job: requestFor(kinds.Job, { object: { metadata: { name: 'sum', namespace: 'bank' } } }),
  node: requestFor(kinds.Node, { object: { metadata: { name: 'node-1' } } }),
  namespace: requestFor(kinds.Namespace, { object: { metadata: { name: 'shop' } } }),
  scale: requestFor({ ...kinds.Deployment, kind: 'Scale', subresource: 'scale' }, { object: {}, oldObject: {} }),
};
const NAMESPACES = Object.entries({ shop: { tier: 'prod' }, bank: {} }).map(([name, labels]) => ({
  kind: 'Namespace',
  metadata: { name, labels },
}));

test.each([
  [undefined, ['pod', 'debug', 'job', 'node', 'namespace']],
  [ON_PODS, ['pod', 'debug']],
  [{ kinds: [{ apiGroups: ['', 'batch'], kinds: ['Job', 'Node'] }] }, ['job', 'node']],
  [{ kinds: [{ apiGroups: ['batch'], kinds: ['*'] }] }, ['job']],
  [{ kinds: [{ apiGroups: ['autoscaling'], kinds: ['Scale'] }] }, ['scale']],
  [{ scope: 'Cluster' }, ['node', 'namespace']],
  [{ scope: 'Namespaced' }, ['pod', 'debug', 'job']],
  [{ namespaces: ['bank'] }, ['job', 'node']],
  [{ namespaces: ['*op'] }, ['pod', 'debug', 'node', 'namespace']],
  [{ excludedNamespaces: ['sh*', 'bank'] }, ['node']],
  [{ name: 'node-*' }, ['node']],
  [{ labelSelector: { matchLabels: { app: 'web' } } }, ['pod']],
  [{ namespaceSelector: { matchLabels: { tier: 'prod' } } }, ['pod', 'debug', 'node']],
])('the match %j covers %j', async (match, expected) => {
  const { validate } = await engineOn([template(), constraint(match && { match })], { objects: NAMESPACES });
  const denied = [];
  for (const [name, request] of Object.entries(REQUESTS)) if (!(await validate(request)).allowed) denied.push(name);
  expect(denied).toEqual(expected);
});

const scoped = (actions) => ({
  enforcementAction: 'scoped',
  scopedEnforcementActions: Object.entries(actions).map(([name, action]) => ({
    action,
    enforcementPoints: [{ name }],
  })),
});

test.each([
  [{}, 'deny', true],
  [{ enforcementAction: 'warn' }, 'warn', true],
  [{ enforcementAction: 'dryrun' }, 'record', true],
  [scoped({ '*': 'warn' }), 'warn', true],
  [scoped({ 'validation.gatekeeper.sh': 'warn', 'vap.k8s.io': 'deny' }), 'deny', false],
  [scoped({ 'audit.gatekeeper.sh': 'deny' }), 'record', true],
])('%j: %s, and audited: %s', async (spec, effect, isAudited) => {
  const { validate, registry } = await engineOn([template(), constraint({ match: ON_PODS, ...spec })]);
  expect((await validate(podRequest())).reports).toMatchObject([{ effect }]);
  expect(!registry.handlers[0].behaviour.rules[0].admissionOnly).toBe(isAudited);
});

test('of several releases of a template, skipUnsupported keeps the newest', async () => {
  const release = (version) => {
    const { metadata, ...rest } = template();
    const annotations = { 'metadata.gatekeeper.sh/version': version, 'metadata.gatekeeper.sh/title': version };
    return [`${version}.yaml`, { ...rest, metadata: { ...metadata, annotations } }];
  };
  const files = { ...Object.fromEntries(['1.1.0', '1.10.0', '1.9.0'].map(release)), 'c.yaml': constraint({}) };
  const { registry, warnings } = await loadFolder(files, { skipUnsupported: true });
  expect([registry.handlers[0].behaviour.checks.c.title, warnings.length]).toEqual(['1.10.0', 2]);
});
