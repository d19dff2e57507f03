import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { parseJson } from '../../src/base/json-text.js';
import { MISTAKES, VARIABLES } from '../fixtures/cel/mistakes.js';
import { NAMESPACES, PARAMETERS, POLICIES, STORED, WRITES } from '../fixtures/cel/policies.js';
import { generatePolicies } from '../fixtures/cel/random-policies.js';
import { generateExpressions } from '../support/cel-expressions.js';
import { expectSameVerdict, judgeInBoth } from '../support/cel-oracle.js';
import { bindingOf, celProject, named, policyOf, resourceRule } from '../support/cel-policies.js';
import { project, usher as runUsher } from '../support/cli.js';
import { startCluster } from '../support/cluster.js';
import { customKind } from '../support/custom-resources.js';
import { dryRunner, inParallel } from '../support/dry-run.js';
import { generatePods } from '../support/pods.js';
import { clusterPolicy, validatingPolicy, workloadWith } from '../support/published-policies.js';

const fixture = (name) => readFileSync(join(import.meta.dirname, '../fixtures/cel', name), 'utf8');
const ON_WIDGETS = { resourceRules: [resourceRule('widgets')] };
const widget = (name, spec) => ({
  path: '/apis/example.com/v1/namespaces/shop/widgets',
  body: { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name }, spec },
});

const SEED = Number(process.env.SEED ?? 1);
const PODS = '/api/v1/namespaces/default/pods';
const generatedPolicies = generatePolicies(40, SEED);
const generatedPods = generatePods(3 * generatedPolicies.length, SEED).map((pod, index) => ({
  ...pod,
  metadata: { ...pod.metadata, labels: { case: `case-${index % generatedPolicies.length}` } },
}));

let cluster;
let storedPods;
beforeAll(async () => {
  cluster = await startCluster();
  await cluster.kubectl('create -f -', customKind('Widget').crd);
  await cluster.untilCrdsAreServed();
  await cluster.kubectl('create -f -', {
    apiVersion: 'v1',
    kind: 'List',
    items: [...NAMESPACES, ...PARAMETERS, ...STORED],
  });
  storedPods = await inParallel(generatedPods, (body) => cluster.client.request({ method: 'POST', path: PODS, body }));
});

/** Evaluates expressions in both. A section is its name and its lines. Gives each line with its two lists of results. */
async function evaluateInBoth(sections) {
  const spec = parseJson(fixture('widget.json'));
  const [objects, writes] = [[], []];
  for (const [name, ...lines] of sections) {
    // Each validation fails for one Widget, with its expression's value as the message.
    const validations = lines.map((line, index) => {
      const expression = line.replace(/^~ /, '').replace(/(?<![\w'%.])s\b(?!')/g, 'object.spec');
      writes.push({ ...widget(`${name}-${index}`, spec), line });
      return {
        expression: `request.name != '${name}-${index}' || [dyn(${expression})].size() == 0`,
        messageExpression: `'is %s'.format([dyn(${expression})])`,
      };
    });
    const matchConditions = named({ own: `request.name.startsWith('${name}-')` });
    objects.push(policyOf(name, { matchConstraints: ON_WIDGETS, matchConditions, validations }), bindingOf(name));
  }

  const resultsOf = ({ denials }) =>
    denials.map((denial) => denial.replace(/^.*?: (expression .* resulted in )?/s, ''));
  const judged = await judgeInBoth(cluster, objects, writes);
  return judged.map(({ line, apiServer, usher }) => ({
    line,
    expected: resultsOf(apiServer)[0],
    results: resultsOf(usher),
  }));
}

test('each expression has the same value, or fails the same way', async () => {
  const sections = fixture('expressions.txt').split('\n## ').slice(1);
  for (const { line, expected, results } of await evaluateInBoth(sections.map((text) => text.trim().split('\n')))) {
    expect.soft(expected, line).toMatch(line.startsWith('~') ? /^error: / : /^(is |error: )/);
    expect.soft(results, line).toEqual([line.startsWith('~') ? expect.stringMatching(/^error: /) : expected]);
  }
});

test('generated expressions have the same value, or fail the same way', async () => {
  const sections = Array.from({ length: 5 }, (_, seed) => [`seed${seed}`, ...generateExpressions(30, seed)]);
  const compared = await evaluateInBoth(sections);
  for (const { line, expected, results } of compared) {
    expect.soft(results, line).toEqual([expected]);
  }
  const values = compared.filter(({ expected }) => expected.startsWith('is '));
  expect(values.length).toBeGreaterThan(compared.length / 3);
});

test('the API server too refuses what usher calls a mistake', async () => {
  const dryRun = await dryRunner(cluster);
  const isAccepted = async (expression) => {
    const policy = policyOf('mistake', { variables: named(VARIABLES), validations: [expression] });
    return (await dryRun('POST', `/apis/${policy.apiVersion}/validatingadmissionpolicies`, policy)).allowed;
  };
  expect(await isAccepted('variables.count > 0')).toBe(true);
  for (const [expression] of MISTAKES) expect.soft(await isAccepted(expression), expression).toBe(false);
});

test('each policy gives the same verdict, code, message and warnings', async () => {
  expect(POLICIES.length / 2).toBeGreaterThanOrEqual(40);
  for (const result of await judgeInBoth(cluster, [...POLICIES, ...PARAMETERS], WRITES)) {
    const { denials, warnings } = result.apiServer;
    expect
      .soft(denials.length > 0 ? 'deny' : warnings.length > 0 ? 'warn' : 'allow', result.name)
      .toBe(result.expected);
    expectSameVerdict(result, result.name);
  }
});

test('generated policies agree on generated Pods, on create and update, in every format', async () => {
  const writes = generatedPods.flatMap((pod, index) => {
    const { name, labels } = pod.metadata;
    const containers = storedPods[index].spec.containers.map((container) => ({ ...container, image: 'other' }));
    const edit = index % 2 ? { spec: { containers } } : { metadata: { labels: { edited: 'yes' } } };
    const about = `${name} under ${labels.case} with SEED=${SEED}`;
    const ignoresErrors = generatedPolicies.some(
      ({ Kubernetes: [{ metadata, spec }] }) => metadata.name === labels.case && spec.failurePolicy === 'Ignore',
    );
    return [
      {
        about,
        ignoresErrors,
        method: 'POST',
        path: PODS,
        body: { ...pod, metadata: { ...pod.metadata, name: `new-${name}` } },
      },
      { about, ignoresErrors, method: 'PATCH', path: `${PODS}/${name}`, body: edit },
    ];
  });
  const objectsIn = (format) => generatedPolicies.flatMap((policy) => policy[format]);
  const results = await judgeInBoth(cluster, objectsIn('Kubernetes'), writes);
  for (const result of results) expectSameVerdict(result, `${result.method} ${result.about}`);

  const outcomeOf = (code, warnings) => (code >= 400 ? 'deny' : warnings.length > 0 ? 'warn' : 'allow');
  const expected = results.map(({ method, apiServer }) => `${method} ${outcomeOf(apiServer.code, apiServer.warnings)}`);
  // Each of the three outcomes occurs on create and on update, or agreeing would say little.
  expect(new Set(expected).size).toBe(6);

  const dryRun = await dryRunner(cluster);
  for (const format of ['ValidatingPolicy', 'ClusterPolicy', 'Gatekeeper']) {
    await cluster.install(celProject(objectsIn(format)));
    // A ClusterPolicy cannot ignore an error in an expression, so it is no twin of a policy that does.
    const comparable = [...writes.entries()].filter(
      ([, { ignoresErrors }]) => format !== 'ClusterPolicy' || !ignoresErrors,
    );
    expect(comparable.length).toBeGreaterThan(writes.length / 4);
    await inParallel(comparable, async ([index, { about, method, path, body }]) => {
      const { code, warnings } = await dryRun(method, path, body);
      const ofUsher = warnings.filter((warning) => warning.includes('cel-policy'));
      expect.soft(`${method} ${outcomeOf(code, ofUsher)}`, `${format}: ${about}`).toBe(expected[index]);
    });
  }
});

test("Kyverno's policies see workloads, roles, and a custom kind with an odd plural", async () => {
  const onCacti = {
    match: { resources: { kinds: ['Cactus', 'absent.example.com/v1/Fern', 'policy/*/PodSecurityPolicy'] } },
    cel: { expressions: [{ expression: 'false', message: 'too sharp' }] },
  };
  const { crd } = customKind('Cactus');
  crd.metadata.name = 'cacti.example.com';
  crd.spec.names.plural = 'cacti';
  await cluster.kubectl('create -f -', crd);
  await cluster.untilCrdsAreServed();
  const cactus = (name) => ({ apiVersion: 'example.com/v1', kind: 'Cactus', metadata: { name, namespace: 'shop' } });
  await cluster.kubectl('create -f -', cactus('old'));

  // The audit finds the plural in the cluster.
  const { config, files } = celProject([clusterPolicy(onCacti, {}, { name: 'cacti' })]);
  const cwd = await project(config, files);
  const audit = await runUsher(['audit', '-n', 'shop', `--kubeconfig=${cluster.kubeconfig}`], { cwd });
  expect(audit.stdout, audit.stderr).toMatch(/Cactus\/old.*too sharp/s);

  // This registration is static, so it takes the plural from the files.
  const exclude = { clusterRoles: ['gardener'] };
  await cluster.install(celProject([validatingPolicy(), clusterPolicy({ ...onCacti, exclude }), crd]));
  const { stderr } = await cluster.attempt('create -f -', workloadWith('CronJob', { hostPID: true }));
  expect(stderr).toContain('cel-policy: no host PID (policy p)');
  const plant = () =>
    cluster.attempt('create --dry-run=server --as=gail --as-group=system:masters -f -', cactus('new'));
  expect((await plant()).stderr).toContain('too sharp (policy p, rule r)');
  await cluster.kubectl('create clusterrolebinding gardener --clusterrole=gardener --user=gail');
  await expect.poll(async () => (await plant()).code).toBe(0);
});

test("a Pod that is older than Kyverno's policy cannot be labelled, but can lose its finalizer and go", async () => {
  const metadata = { name: 'old', namespace: 'shop', finalizers: ['example.com/hold'] };
  const spec = { hostPID: true, containers: [{ name: 'web', image: 'web' }] };
  await cluster.install(celProject([validatingPolicy({ validationActions: ['Audit'] })]));
  await cluster.kubectl('create -f -', { apiVersion: 'v1', kind: 'Pod', metadata, spec });
  await cluster.install(celProject([validatingPolicy()]));
  expect((await cluster.attempt('label pod old -n shop a=b')).stderr).toContain('no host PID');
  await cluster.kubectl('delete pod old -n shop --wait=false');
  await cluster.kubectl('patch pod old -n shop --type=merge -p {"metadata":{"finalizers":null}}');
  expect((await cluster.attempt('get pod old -n shop')).stderr).toContain('NotFound');
});

test('both stop a loop that costs too much, and finish one that does not', async () => {
  const validations = ['object.spec.all(a, object.spec.all(b, a + b >= 0))'];
  const objects = [policyOf('pairs', { matchConstraints: ON_WIDGETS, validations }), bindingOf('pairs')];
  const writes = [300, 3000].map((length) =>
    widget(
      'a',
      Array.from({ length }, (_, index) => index),
    ),
  );
  const [small, huge] = await judgeInBoth(cluster, objects, writes);
  expect([small.apiServer.code, small.usher.code]).toEqual([201, 201]);
  expect(huge.apiServer.denials[0]).toContain('actual cost limit exceeded');
  expect(huge.usher.denials[0]).toContain(huge.apiServer.denials[0]);
});

test('both answer a pattern built to backtrack, and stop it on a huge text', async () => {
  const validations = [
    { expression: "object.spec.matches('^(a+)+(a|aa)+(a*)*(a+)+(a|aa)+(a*)*$')", message: 'no match' },
  ];
  const objects = [policyOf('pattern', { matchConstraints: ON_WIDGETS, validations }), bindingOf('pattern')];
  const writes = [100_000, 2_000_000].map((length) => widget('a', `${'a'.repeat(length)}!`));
  const [long, huge] = await judgeInBoth(cluster, objects, writes);
  expect(long.usher.denials).toEqual(['pattern/pattern: no match']);
  expectSameVerdict(long);
  expect(huge.apiServer.denials[0]).toContain('actual cost limit exceeded');
  expect(huge.usher.denials[0]).toContain(huge.apiServer.denials[0]);
});

test('kubectl shows the message of a denial whose reason is Invalid', async () => {
  const policy = policyOf('no-pods', { validations: [{ expression: 'false', message: 'use a Deployment' }] });
  await cluster.install(celProject([policy, bindingOf('no-pods')]));
  const { stderr } = await cluster.attempt('run web -n shop --image=web');
  expect(stderr).toContain('cel-policy: use a Deployment (policy no-pods, binding no-pods)');
});

// Not among the comparisons, since CONNECT has no dry run.
test('a policy on CONNECT sees the options of an exec', async () => {
  const matchConstraints = { resourceRules: [resourceRule('pods/exec', { operations: ['CONNECT'] })] };
  const validations = [{ expression: 'false', messageExpression: "'no ' + object.command[0] + ' in ' + request.name" }];
  await cluster.install(celProject([policyOf('exec', { matchConstraints, validations }), bindingOf('exec')]));
  const { stderr } = await cluster.attempt('exec -n shop ephemeral -- sh');
  expect(stderr).toContain('cel-policy: no sh in ephemeral');
});

test('both refuse a policy whose reason is Unauthorized, so that no denial has code 401', async () => {
  const policy = policyOf('log-in', { validations: [{ expression: 'false', reason: 'Unauthorized' }] });
  const { stderr } = await cluster.attempt('create -f -', policy);
  expect(stderr).toContain('Unsupported value: "Unauthorized"');
  await expect(cluster.install(celProject([policy, bindingOf('log-in')]))).rejects.toThrow('validations[0].reason');
});
