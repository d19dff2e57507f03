import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { defineHandler, kinds } from '../../src/sdk.js';
import { folderWith } from '../support/cli.js';
import { engineFor } from '../support/engine.js';
import { BAD_CONDITIONS, GOOD_CONDITIONS } from '../support/match-conditions.js';

const load = (rule, config = {}) =>
  engineFor(config, { custom: [defineHandler({ name: 'mine', match: kinds.Pod, validate() {}, ...rule })] });
const refusalOf = (loading) =>
  loading.then(
    () => 'loaded',
    ({ message }) => message.replace('usher.yaml: handlers.mine: ', '').replace('rule 1 of mine: ', ''),
  );

describe('a match', () => {
  const nearest = (group, resource) => `the nearest is { group: "${group}", resource: "${resource}" }`;

  test.each([
    [{ group: '', resource: 'service' }, `the group "" has no resource "service"; ${nearest('', 'services')}`],
    [
      { group: 'apps', resource: 'statefullsets' },
      `the group "apps" has no resource "statefullsets"; ${nearest('apps', 'statefulsets')}`,
    ],
    [{ group: '', resource: 'jobs' }, `the group "" has no resource "jobs"; ${nearest('batch', 'jobs')}`],
    [{ group: 'core', resource: 'pods' }, `there is no group "core"; ${nearest('', 'pods')}`],
    [{ ...kinds.CronJob, version: 'v1beta1' }, 'cronjobs.batch is not served in version v1beta1; use v1'],
    [{ ...kinds.Pod, scope: 'Cluster' }, 'pods does not have the scope Cluster; remove the scope'],
    [
      { group: 'networking.k8s.io', resource: 'networkpolicys' },
      'the group "networking.k8s.io" has no resource "networkpolicys"; did you mean "networkpolicies"?',
    ],
    [
      kinds.MutatingWebhookConfiguration,
      'Kubernetes never sends mutatingwebhookconfigurations to a webhook; remove the match, and guard them with RBAC',
    ],
    [
      { ...kinds.Pod, subresource: 'exec' },
      'pods/exec arrives only as the operation CONNECT; add that to the operations',
    ],
  ])('of %j is refused', async (match, message) => {
    expect(await refusalOf(load({ match }))).toBe(`match: ${message}`);
  });

  test.each([
    [{ group: 'serving.knative.dev', resource: 'services' }],
    [{ group: 'networking.k8s.io', resource: 'ipaddresses' }],
    [{ group: '*', resource: 'widgets' }],
    [{ group: 'apps', resource: '*' }],
    [['', 'apps', 'extensions'].flatMap((group) => ['pods', 'deployments'].map((resource) => ({ group, resource })))],
  ])('of %j loads', async (match) => {
    expect(await refusalOf(load({ match }))).toBe('loaded');
  });

  test('of every built-in kind that webhooks are sent loads', async () => {
    const match = Object.values(kinds).filter(({ group }) => group !== 'admissionregistration.k8s.io');
    expect(await refusalOf(load({ match }))).toBe('loaded');
  });
});

describe('a namespace selector', () => {
  const only = (...values) => ({ matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values }] });

  test('that selects only skipped namespaces is refused', async () => {
    const loading = load({ namespaceSelector: only('kube-system', 'ci') }, { excludeNamespaces: ['ci'] });
    expect(await refusalOf(loading)).toBe(
      "its rule on pods selects only kube-system, ci, which usher skips; list it under this handler's " +
        'includeNamespaces, or select another',
    );
    expect(await refusalOf(load({}, { handlers: { mine: { namespaceSelector: only('usher-system') } } }))).toBe(
      'its rule on pods selects only usher-system, which usher skips; that is where usher runs, so select another',
    );
  });

  test.each([
    { namespaceSelector: only('kube-system', 'shop') },
    { namespaceSelector: only('kube-system'), includeNamespaces: ['kube-system'] },
    { namespaceSelector: only('kube-system'), match: kinds.Node },
  ])('that leaves something loads: %j', async (rule) => {
    expect(await refusalOf(load(rule))).toBe('loaded');
  });

  test("of a CEL policy's binding counts too", async () => {
    const resourceRules = [{ apiGroups: [''], apiVersions: ['v1'], resources: ['secrets'], operations: ['DELETE'] }];
    const matchResources = { namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'kube-system' } } };
    const files = Object.entries({
      ValidatingAdmissionPolicy: { matchConstraints: { resourceRules }, validations: [{ expression: 'false' }] },
      ValidatingAdmissionPolicyBinding: { policyName: 'keep', validationActions: ['Deny'], matchResources },
    }).map(([kind, spec]) => [
      `policies/${kind}.yaml`,
      { apiVersion: 'admissionregistration.k8s.io/v1', kind, metadata: { name: 'keep' }, spec },
    ]);
    const options = { paths: [join(folderWith(Object.fromEntries(files)), 'policies')] };
    const loadWith = (entry) => refusalOf(engineFor({ handlers: { 'cel-policy': { options, ...entry } } }));
    expect(await loadWith({})).toContain('Policy keep: spec: selects only kube-system');
    expect(await loadWith({ includeNamespaces: ['kube-system'] })).toBe('loaded');
  });
});

describe('a match condition', () => {
  const loadWith = (...matchConditions) => refusalOf(load({ matchConditions }));

  test.each(GOOD_CONDITIONS)('%s loads', async (expression) => {
    expect(await loadWith({ name: 'example.com/a', expression })).toBe('loaded');
  });

  test.each(BAD_CONDITIONS)('%s is refused', async (expression, message) => {
    expect(await loadWith({ name: 'a', expression })).toContain(`matchConditions[0].expression: ${message}`);
  });

  test('needs a usable name of its own', async () => {
    const named = (...names) => loadWith(...names.map((name) => ({ name, expression: 'true' })));
    expect(await named('not admins')).toBe(
      'matchConditions[0].name: is "not admins"; use up to 63 letters, digits, dashes and dots, with a letter or ' +
        'digit at each end',
    );
    expect(await named('a', 'a')).toBe('matchConditions[1].name: a is taken; rename it');
    expect(await named('usher/not-the-api-server')).toContain('is taken');
  });
});
