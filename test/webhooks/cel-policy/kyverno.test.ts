import { describe, expect, test } from 'vitest';
import { checkInfoOf } from '../../../src/admission/registry.js';
import { kinds } from '../../../src/index.js';
import { engineOn, podRequest } from '../../support/cel-engine.js';
import { named } from '../../support/cel-policies.js';
import {
  clusterPolicy,
  findingsOn,
  ON_PODS,
  validatingPolicy,
  workloadWith,
} from '../../support/published-policies.js';
import { podWith, requestFor } from '../../support/requests.js';

const HOST_PID = { hostPID: true };
const effectsOf = async (objects, request, world) =>
  (await (await engineOn(objects, world)).validate(request)).reports.map(({ effect }) => effect);
const namespace = (name, labels) => ({ kind: 'Namespace', metadata: { name, labels } });
const WORKLOADS = ['DaemonSet', 'Deployment', 'ReplicaSet', 'StatefulSet', 'Job', 'CronJob'];

describe('a ValidatingPolicy', () => {
  test.each(['v1', 'v1beta1', 'v1alpha1'])('of %s denies by default, with its name as the check', async (version) => {
    const { validate } = await engineOn([{ ...validatingPolicy(), apiVersion: `policies.kyverno.io/${version}` }]);
    const { reports, denials } = await validate(podRequest(HOST_PID));
    expect([reports[0].check, denials]).toEqual(['p', ['cel-policy: no host PID (policy p)']]);
    expect((await validate(podRequest())).reports).toEqual([]);
  });

  test.each([
    [{ validationActions: ['Audit'] }, 'enforce', 'record'],
    [{ validationActions: ['Audit', 'Warn'] }, 'enforce', 'warn'],
    [{ validationActions: ['Deny'] }, 'warn', 'warn'],
    [{ validationActions: ['Warn'] }, 'audit', 'record'],
    [{ evaluation: { admission: { enabled: false } } }, 'enforce', 'record'],
    [
      { validationActions: ['Audit'], auditAnnotations: [{ key: 'a', valueExpression: 'object.a' }], validations: [] },
      'enforce',
      'record',
    ],
  ])('with %j in mode %s: %s', async (spec, mode, effect) => {
    expect(await effectsOf([validatingPolicy(spec)], podRequest(HOST_PID), { entry: { mode } })).toEqual([effect]);
  });

  test('shows variables, the Namespace and empty exceptions to its conditions', async () => {
    const policy = validatingPolicy({
      variables: named({ tier: 'namespaceObject.metadata.labels.tier' }),
      matchConditions: named({ a: "variables.tier == 'prod' && !('a' in exceptions.allowedValues)" }),
    });
    const inTier = (tier) => effectsOf([policy], podRequest(HOST_PID), { objects: [namespace('shop', { tier })] });
    expect([await inTier('prod'), await inTier('dev')]).toEqual([['deny'], []]);
  });

  test("lets a Deployment scale down its old ReplicaSet, but not change that one's template", async () => {
    const [oldObject, changed] = [HOST_PID, { ...HOST_PID, hostIPC: true }].map((spec) =>
      workloadWith('ReplicaSet', spec),
    );
    oldObject.metadata.ownerReferences = [{ kind: 'Deployment', controller: true }];
    const effectsOn = (object) => effectsOf([validatingPolicy()], requestFor(kinds.ReplicaSet, { object, oldObject }));
    expect(await effectsOn({ ...oldObject, spec: { ...oldObject.spec, replicas: 0 } })).toEqual([]);
    expect(await effectsOn(changed)).toEqual(['deny']);
  });

  test('that is namespaced sees only what is in its namespace', async () => {
    const resourceRules = [{ ...ON_PODS, resources: ['pods', 'nodes', 'namespaces'] }];
    const spec = { matchConstraints: { resourceRules }, validations: [{ expression: 'false' }] };
    const policy = validatingPolicy(spec, { namespace: 'shop' }, 'NamespacedValidatingPolicy');
    const object = { metadata: { name: 'shop' } };
    const others = [
      podRequest({}, { namespace: 'bank' }),
      ...[kinds.Node, kinds.Namespace].map((kind) => requestFor(kind, { object })),
    ];
    expect(await effectsOf([policy], podRequest())).toEqual(['deny']);
    for (const request of others) expect(await effectsOf([policy], request)).toEqual([]);
  });

  test('gets the RBAC for its lookups, and their answers', async () => {
    const expression = "resource.Get('v1', 'configmaps', 'default', 'gate').data.open == 'yes'";
    const objects = [{ kind: 'ConfigMap', metadata: { name: 'gate', namespace: 'default' }, data: { open: 'no' } }];
    const { registry, validate } = await engineOn(
      [validatingPolicy({ validations: [{ expression, message: 'shut' }] })],
      { objects },
    );
    expect(registry.permissions).toContainEqual(
      expect.objectContaining({ resources: ['configmaps'], resourceNames: ['gate'] }),
    );
    expect((await validate(podRequest())).denials).toEqual(['cel-policy: shut (policy p)']);
  });

  test('does not put a Secret that it looked up into a message', async () => {
    const key = "resource.Get('v1', 'secrets', 'shop', 'db').data.key";
    const policy = validatingPolicy({
      validations: [
        { expression: 'false', message: 'no', messageExpression: key },
        { expression: `object[${key}] == 1` },
      ],
      auditAnnotations: [{ key: 'a', valueExpression: key }],
    });
    const objects = [
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'db', namespace: 'shop' }, data: { key: 'hunter2' } },
    ];
    const { reports } = await (await engineOn([policy], { objects })).validate(podRequest());
    expect(reports).toHaveLength(3);
    expect(JSON.stringify(reports)).not.toContain('hunter2');
  });
});

describe.each([
  ['ValidatingPolicy', (validations, metadata) => validatingPolicy(validations && { validations }, metadata)],
  ['ClusterPolicy', (expressions, metadata) => clusterPolicy(expressions && { cel: { expressions } }, {}, metadata)],
])('a %s on Pods', (_kind, policyWith) => {
  test.each(WORKLOADS)('denies a %s for its template, and usher check says so once', async (kind) => {
    for (const entry of [{}, { workloads: 'deny' }, { workloads: 'ignore' }]) {
      const findings = await findingsOn([policyWith()], workloadWith(kind, HOST_PID), entry);
      expect(findings).toEqual([expect.stringMatching(/^denied: no host PID/)]);
    }
    expect(await findingsOn([policyWith()], workloadWith(kind))).toEqual([]);
  });

  test("sees the template's labels with the workload's name and namespace, in the old object too", async () => {
    const messageExpression =
      "[object.metadata.labels.app, oldObject.metadata.labels.app, object.metadata.name, object.metadata.namespace, object.kind].join(' ')";
    const [object, oldObject] = ['new', 'old'].map((app) => workloadWith('CronJob', {}, { labels: { app } }));
    const { validate } = await engineOn([policyWith([{ expression: 'false', messageExpression }])]);
    expect((await validate(requestFor(kinds.CronJob, { object, oldObject }))).denials[0]).toContain(
      'new old web shop CronJob',
    );
  });

  test('still reports a Pod that fails where its template passes', async () => {
    const policy = policyWith([{ expression: '!has(object.metadata.ownerReferences)', message: 'owned' }]);
    expect(await findingsOn([policy], workloadWith('Job'))).toEqual([expect.stringMatching(/^denied Pod: owned/)]);
  });

  test('gives its title, description and severity to its check', async () => {
    const annotations = Object.fromEntries(
      Object.entries({ title: 'Host PID ', description: 'Why.', severity: 'High' }).map(([key, value]) => [
        `policies.kyverno.io/${key}`,
        value,
      ]),
    );
    const { registry } = await engineOn([policyWith(undefined, { annotations })]);
    expect(checkInfoOf(registry, { handler: 'cel-policy', check: 'p' })).toEqual({
      title: 'Host PID',
      description: 'Why.',
      impact: 'high',
    });
  });
});

const controllers = (list) => validatingPolicy({ autogen: { podControllers: { controllers: list } } });
const annotated = (value) =>
  clusterPolicy({}, {}, { annotations: { 'pod-policies.kyverno.io/autogen-controllers': value } });
const withResources = (resources, rest) =>
  clusterPolicy({ match: { resources: { kinds: ['Pod'], ...resources } }, ...rest });
const constrained = (rest) => validatingPolicy({ matchConstraints: { resourceRules: [ON_PODS], ...rest } });

test.each([
  ['a list of controllers', controllers(['jobs']), ['Job']],
  ['an empty list', controllers([]), []],
  ['an object selector', constrained({ objectSelector: { matchLabels: { app: 'web' } } }), []],
  ['a second rule', constrained({ resourceRules: [ON_PODS, { ...ON_PODS, resources: ['pods/resize'] }] }), []],
  [
    'a namespace selector',
    constrained({ namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'shop' } } }),
    WORKLOADS,
  ],
  ['a ClusterPolicy', clusterPolicy(), [...WORKLOADS, 'ReplicationController']],
  ['the annotation', annotated('Job,CronJob'), ['Job', 'CronJob']],
  ['the annotation none', annotated('none'), []],
  ['names', withResources({ names: ['*'] }), []],
  ['Pods beside another kind', withResources({ kinds: ['Pod', 'Service'] }), []],
  ['an excluded namespace', withResources({}, { exclude: { resources: { kinds: ['Pod'], namespaces: ['sh*'] } } }), []],
])('autogen with %s', async (_what, policy, expected) => {
  const { validate } = await engineOn([policy]);
  const denied = [];
  for (const kind of [...WORKLOADS, 'ReplicationController']) {
    const { allowed } = await validate(requestFor(kinds[kind], { object: workloadWith(kind, HOST_PID) }));
    if (!allowed) denied.push(kind);
  }
  expect(denied).toEqual(expected);
});

const audited = (policy) => ({ ...policy, spec: { ...policy.spec, validationActions: ['Audit'] } });

test.each([
  ['an empty list', controllers([]), ['warning Pod']],
  ['a list without it', controllers(['jobs']), ['warning Pod']],
  ['a list with it', controllers(['deployments']), ['denied']],
  ['the annotation none', annotated('none'), ['warning Pod']],
  ['an annotation without it', annotated('Job'), ['warning Pod']],
  ['the annotation all', annotated('all'), ['denied']],
  ['an empty list, in a policy that refuses nothing', audited(controllers([])), []],
  ['no word on autogen', constrained({ objectSelector: { matchLabels: { app: 'web' } } }), ['denied Pod']],
])('usher check on a Deployment whose Pod violates a policy with %s', async (_what, policy, levels) => {
  const findings = await findingsOn([policy], workloadWith('Deployment', HOST_PID));
  expect(findings.map((finding) => finding.split(':')[0])).toEqual(levels);
});

describe('a ClusterPolicy', () => {
  const ALWAYS = { expressions: [{ expression: 'false' }] };
  const binding = (kind, role, subject, namespace) => ({
    kind,
    metadata: { name: role, namespace },
    roleRef: { kind: role === 'editor' ? 'Role' : 'ClusterRole', name: role },
    subjects: [subject],
  });
  const alice = { kind: 'User', name: 'alice' };
  const objects = [
    namespace('shop', { tier: 'prod' }),
    binding('ClusterRoleBinding', 'auditor', { kind: 'Group', name: 'system:authenticated' }),
    binding('ClusterRoleBinding', 'other', { kind: 'User', name: '*' }),
    binding('RoleBinding', 'editor', alice, 'shop'),
    binding('RoleBinding', 'admin', alice, 'shop'),
    binding('RoleBinding', 'cluster-admin', alice, 'her-own'),
  ];
  const request = podRequest({}, { labels: { app: 'web' }, annotations: { 'a.io/team': 'red' } });

  test.each([
    [{ resources: { names: ['db', 'w?b'] } }, true],
    [{ resources: { name: 'w?' } }, false],
    [{ resources: { namespaces: ['s*p'] } }, true],
    [{ resources: { namespaces: ['shop-*'] } }, false],
    [{ resources: { operations: ['UPDATE'] } }, false],
    [{ resources: { annotations: { '*/team': 'r*' } } }, true],
    [{ resources: { selector: { matchLabels: { app: '?*' } } } }, true],
    [{ resources: { selector: { matchExpressions: [{ key: 'app', operator: 'DoesNotExist' }] } } }, false],
    [{ resources: { namespaceSelector: { matchLabels: { tier: 'prod' } } } }, true],
    [{ resources: { namespaceSelector: { matchLabels: { tier: 'dev' } } } }, false],
    [{ subjects: [{ kind: 'User', name: 'al*' }] }, true],
    [{ subjects: [{ kind: 'ServiceAccount', name: 'alice', namespace: 'shop' }] }, false],
    [{ subjects: [{ kind: 'Group', name: 'system:authenticated' }], resources: { names: ['db'] } }, false],
    [{ roles: ['shop:editor'] }, true],
    [{ clusterRoles: ['auditor'] }, true],
    [{ clusterRoles: ['admin'] }, true],
    [{ clusterRoles: ['cluster-admin', 'other'] }, false],
  ])('a block with %j fits: %s', async (block, fits) => {
    const withKind = { ...block, resources: { kinds: ['Pod'], ...block.resources } };
    const pods = { resources: { kinds: ['Pod'] } };
    const denies = async (rule) =>
      (await effectsOf([clusterPolicy({ ...rule, cel: ALWAYS })], request, { objects })).length > 0;
    for (const match of [withKind, { any: [{ resources: { kinds: ['Node'] } }, withKind] }, { all: [pods, block] }]) {
      expect(await denies({ match })).toBe(fits);
    }
    for (const exclude of [block, { any: [{}, block] }, { all: [pods, block] }])
      expect(await denies({ exclude })).toBe(!fits);
  });

  const exec = { ...kinds.Pod, kind: 'PodExecOptions', subresource: 'exec' };
  const REQUESTS = {
    pod: request,
    debug: requestFor(
      { ...kinds.Pod, subresource: 'ephemeralcontainers' },
      { object: podWith('b'), oldObject: podWith('a') },
    ),
    exec: requestFor(exec, { object: { command: ['sh'] }, operation: 'CONNECT' }),
    scale: requestFor({ ...kinds.Deployment, kind: 'Scale', subresource: 'scale' }, { object: {}, oldObject: {} }),
    role: requestFor(kinds.ClusterRole, { object: {} }),
    gateway: requestFor({ group: 'a.io', version: 'v2', kind: 'Gateway', resource: 'gateways' }, { object: {} }),
  };

  test.each([
    ['Pod', ['pod', 'debug']],
    ['v1/Pod', ['pod', 'debug']],
    ['Pod/exec', ['exec']],
    ['v1/Pod.exec', ['exec']],
    ['Pod/*', ['pod', 'debug', 'exec']],
    ['apps/v1/Deployment/scale', ['scale']],
    ['*/scale', ['scale']],
    ['*Role', ['role']],
    ['a.io/*/Gateway', ['gateway']],
    ['*/Gateway', ['gateway']],
    ['a.io/v1/Gateway', []],
    ['*', ['pod', 'debug', 'role', 'gateway']],
  ])('the kind %s covers %j', async (kind, expected) => {
    const policy = clusterPolicy({ match: { resources: { kinds: [kind] } }, cel: ALWAYS });
    const { validate } = await engineOn([policy]);
    const denied = [];
    for (const [name, one] of Object.entries(REQUESTS)) if (!(await validate(one)).allowed) denied.push(name);
    expect(denied).toEqual(expected);
  });

  test("takes a custom kind's resource from its definition", async () => {
    const { registry } = await engineOn([clusterPolicy({ match: { resources: { kinds: ['Cactus'] } } })]);
    const { watch, rules } = registry.handlers[0].behaviour.liveRules;
    const definition = watch.trim({
      metadata: {},
      spec: { group: 'a.io', names: { kind: 'Cactus', plural: 'cacti' } },
    });
    expect(rules([definition])[0].match).toEqual([{ group: 'a.io', kind: 'Cactus', resource: 'cacti' }]);
  });

  test('without operations sees a delete, unless it could only fail on it', async () => {
    const deletion = requestFor(kinds.Pod, { oldObject: podWith('a') });
    expect(await effectsOf([clusterPolicy({ cel: ALWAYS })], deletion)).toEqual(['deny']);
    expect(await effectsOf([clusterPolicy()], deletion)).toEqual([]);
  });

  test('sees an update that takes off the label that it selects', async () => {
    const update = requestFor(kinds.Pod, {
      object: podWith('a', {}, HOST_PID),
      oldObject: podWith('a', { labels: { a: 'b' } }),
    });
    expect(await effectsOf([withResources({ selector: { matchLabels: { a: 'b' } } })], update)).toEqual(['deny']);
  });

  const inShop = (action) => [{ action, namespaces: ['sh*'] }];
  const inTier = (action, tier) => ({ action, namespaceSelector: { matchLabels: { tier } } });

  test.each([
    [{}, { validationFailureAction: undefined }, 'record'],
    [{}, { validationFailureAction: 'audit', emitWarning: true }, 'warn'],
    [{}, { admission: false }, 'record'],
    [{ failureAction: 'Enforce' }, { validationFailureAction: 'Audit' }, 'deny'],
    [{}, { validationFailureActionOverrides: inShop('Audit') }, 'record'],
    [{ failureAction: 'Enforce' }, { validationFailureActionOverrides: inShop('Audit') }, 'deny'],
    [{ failureAction: 'Audit', failureActionOverrides: [inTier('Enforce', 'prod'), ...inShop('Audit')] }, {}, 'deny'],
    [{ failureActionOverrides: [inTier('Audit', 'dev')] }, {}, 'deny'],
  ])('with %j and %j: %s', async (validate, spec, effect) => {
    expect(await effectsOf([clusterPolicy({ validate }, spec)], podRequest(HOST_PID), { objects })).toEqual([effect]);
  });

  test.each([
    [{}, {}, false],
    // Kyverno stores this in every rule, so an exported policy has it.
    [{ allowExistingViolations: true }, {}, false],
    [{}, { allowExisting: true }, true],
  ])('with %j and the settings %j, lets an update keep a violation: %s', async (validate, entry, allowed) => {
    const [object, oldObject] = ['b', 'a'].map((name) => podWith(name, {}, HOST_PID));
    const engine = await engineOn([clusterPolicy({ validate })], { entry });
    expect((await engine.validate(requestFor(kinds.Pod, { object, oldObject }))).allowed).toBe(allowed);
  });

  test("has preconditions, variables, parameters and the rule's message", async () => {
    const rule = {
      celPreconditions: named({ a: 'request.namespace != params.data.exempt' }),
      validate: { message: 'too many' },
      cel: {
        paramKind: { apiVersion: 'v1', kind: 'ConfigMap' },
        paramRef: { name: 'limits', namespace: 'default' },
        variables: named({ most: 'int(params.data.most)' }),
        expressions: [{ expression: 'size(object.spec.containers) <= variables.most' }],
      },
    };
    const limits = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'limits' },
      data: { most: '0', exempt: 'bank' },
    };
    const { validate } = await engineOn([clusterPolicy(rule), limits]);
    expect((await validate(podRequest())).denials).toEqual(['cel-policy: too many (policy p, rule r)']);
    expect((await validate(podRequest({}, { namespace: 'bank' }))).reports).toEqual([]);
    // Missing parameters deny only under Enforce.
    expect(await effectsOf([clusterPolicy(rule)], podRequest())).toEqual(['deny']);
    expect(await effectsOf([clusterPolicy(rule, { validationFailureAction: 'Audit' })], podRequest())).toEqual([
      'record',
    ]);
  });

  test('reads parameters from the cluster if no file holds them', async () => {
    const limits = (namespace, most) => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'limits', namespace, labels: { a: 'b' } },
      data: { most },
    });
    const objects = [limits('shop', '0'), limits('bank', '1')];
    const policyWith = (paramRef, paramKind = { apiVersion: 'v1', kind: 'ConfigMap' }) =>
      clusterPolicy({
        cel: { paramKind, paramRef, expressions: [{ expression: "params.data.most != '0'", message: 'full' }] },
      });
    const denialsOf = async (paramRef, world = { objects }) =>
      (await (await engineOn([policyWith(paramRef)], world)).validate(podRequest())).denials;

    expect(await denialsOf({ name: 'limits' })).toEqual(['cel-policy: full (policy p, rule r)']);
    expect(await denialsOf({ selector: { matchLabels: { a: 'b' } } })).toEqual(['cel-policy: full (policy p, rule r)']);
    expect(await denialsOf({ name: 'limits', namespace: 'bank' })).toEqual([]);
    expect(await denialsOf({ name: 'other' })).toEqual([expect.stringContaining('no params found')]);
    expect(await denialsOf({ name: 'limits', parameterNotFoundAction: 'Allow' }, { lookupError: 'no answer' })).toEqual(
      [expect.stringMatching(/could not read its parameters: .*no answer.*policy p/)],
    );

    const { registry } = await engineOn([policyWith({ name: 'limits', namespace: 'bank' })]);
    expect(registry.handlers[0].behaviour.watches).toMatchObject([
      { resource: 'configmaps', name: 'limits', namespace: 'bank' },
    ]);
    await expect(
      engineOn([policyWith({ name: 'a' }, { apiVersion: 'example.com/v1', kind: 'Limit' })]),
    ).rejects.toThrow('no file holds its Limit');
  });

  test('counts an error in an expression as a violation, even under failurePolicy Ignore', async () => {
    const policy = clusterPolicy(
      { cel: { expressions: [{ expression: 'object.spec.absent' }] } },
      { failurePolicy: 'Ignore' },
    );
    expect(await effectsOf([policy], podRequest())).toEqual(['deny']);
  });

  test("needs no lookup for its Namespace's name", async () => {
    const policy = clusterPolicy({
      cel: { expressions: [{ expression: "namespaceObject.metadata.name != 'shop'", message: 'no' }] },
    });
    const { registry, validate } = await engineOn([policy], { lookupError: 'no answer' });
    expect((await validate(podRequest())).denials).toEqual(['cel-policy: no (policy p, rule r)']);
    expect(registry.handlers[0].behaviour.watches).toEqual([]);
  });

  test('as a Policy sees only its namespace', async () => {
    const policy = clusterPolicy({}, {}, { namespace: 'shop' }, 'Policy');
    expect(await effectsOf([policy], podRequest(HOST_PID))).toEqual(['deny']);
    expect(await effectsOf([policy], podRequest(HOST_PID, { namespace: 'bank' }))).toEqual([]);
  });

  test.each([
    [clusterPolicy(), false],
    [clusterPolicy({}, { background: false }), true],
    [clusterPolicy({ exclude: { subjects: [alice] } }), true],
    [validatingPolicy({ evaluation: { background: { enabled: false } } }), true],
  ])('is kept from the audit if it is not for background scans or asks who calls (%#)', async (policy, isKept) => {
    const { registry } = await engineOn([policy]);
    expect(Boolean(registry.handlers[0].behaviour.rules[0].admissionOnly)).toBe(isKept);
  });
});
