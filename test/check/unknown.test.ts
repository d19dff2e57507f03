import { describe, expect, test } from 'vitest';
import { checkAll } from '../../src/check/check.js';
import { verdictOf } from '../../src/check/results.js';
import { annotationOf, kinds, labelOf } from '../../src/index.js';
import { callerOf } from '../../src/simulate/request.js';
import { bound, engineOn } from '../support/cel-engine.js';
import { engineFor } from '../support/engine.js';
import { configMap, engineOf, handler, objector } from '../support/handlers.js';
import { object, pod } from '../support/manifests.js';

async function check(engine, manifest, given = {}) {
  const options = { stored: [], namespace: 'shop', userInfo: callerOf(), ...given };
  const [result] = await checkAll((await engine).registry, [{ file: 'a', lineOf: () => 1, manifest }], options);
  const explained = result.explanations?.map(({ message }) => message);
  return { verdict: verdictOf(result.reports), messages: result.reports.map(({ message }) => message), explained };
}

const shop = (labels) => object('v1', 'Namespace', { name: 'shop', labels });
const may = (verb, resource, rest) => [{ apiGroups: [''], resources: [resource], verbs: [verb], ...rest }];
const PROD = { matchLabels: { env: 'prod' } };

describe('a Namespace that was not supplied', () => {
  const reading = (read) =>
    engineOf(
      handler('reader', {
        match: kinds.Pod,
        permissions: may('get', 'namespaces'),
        validate: async ({ cluster, namespace }) =>
          read(await cluster.get(kinds.Namespace, namespace)) ? { message: 'no' } : [],
      }),
    );

  test.each([
    ['a selector', () => engineOf(objector('a', { match: kinds.Pod, namespaceSelector: PROD }))],
    ['a label', () => reading((namespace) => labelOf(namespace, 'env'))],
    ['all labels', () => reading(({ metadata }) => Object.keys(metadata.labels).length > 1)],
    ['an annotation', () => reading((namespace) => annotationOf(namespace, 'owner'))],
    [
      'a CEL binding',
      () => engineOn(bound({ validations: ['false'] }, { matchResources: { namespaceSelector: PROD } })),
    ],
    ['a CEL expression', () => engineOn(bound({ validations: ["!('env' in namespaceObject.metadata.labels)"] }))],
    [
      'pod-security',
      () => engineFor({ handlers: { 'pod-security': { options: { level: 'privileged', namespaceLabels: true } } } }),
    ],
  ])('leaves the verdict unknown for %s, until a flag settles it', async (_name, engine) => {
    const unknown = {
      verdict: 'unknown',
      messages: [expect.stringContaining('the labels of Namespace shop; supply it with --objects')],
    };
    expect(await check(engine(), pod('a'))).toMatchObject(unknown);
    expect(await check(engine(), pod('a'), { stored: [object('v1', 'Namespace', 'other')] })).toMatchObject(unknown);
    expect((await check(engine(), pod('a'), { assumeAbsent: true })).verdict).toBe('allowed');
    const labelled = shop({ env: 'prod', 'pod-security.kubernetes.io/enforce': 'restricted' });
    labelled.metadata.annotations = { owner: 'ann' };
    expect((await check(engine(), pod('a'), { stored: [labelled] })).verdict).toBe('denied');
  });

  test.each([
    ['its name label', () => reading((namespace) => labelOf(namespace, 'kubernetes.io/metadata.name') === 'shop')],
    ['whether it is being deleted', () => reading(({ metadata }) => !metadata.deletionTimestamp)],
    ['its name, in CEL', () => engineOn(bound({ validations: ["namespaceObject.metadata.name != 'shop'"] }))],
  ])('does not hide a verdict that needs only %s', async (_name, engine) => {
    expect((await check(engine(), pod('a'))).verdict).toBe('denied');
  });

  test('does not matter to an object that the rule would not see anyway', async () => {
    const engine = engineOf(objector('a', { namespaceSelector: PROD, objectSelector: PROD }));
    for (const manifest of [
      pod('a'),
      configMap(),
      configMap({}, { namespace: 'kube-system', labels: { env: 'prod' } }),
    ]) {
      expect((await check(engine, manifest)).verdict).toBe('allowed');
    }
  });
});

test.each([
  ['none', undefined, (cluster) => cluster.get(kinds.Secret, 'a', 'shop'), 'get secrets named a in shop'],
  ['another verb', may('get', 'secrets'), (cluster) => cluster.live.list(kinds.Secret), 'list secrets'],
  ['another namespace', may('list', 'pods', { namespace: 'a' }), (cluster) => cluster.list(kinds.Pod), 'list pods'],
  ['some names', may('list', 'pods', { resourceNames: ['a'] }), (cluster) => cluster.list(kinds.Pod), 'list pods'],
  ['none', undefined, (cluster) => cluster.list(kinds.CustomResourceDefinition), 'list customresourcedefinitions'],
])('a lookup with permissions for %s fails as in the cluster', async (_name, permissions, lookUp, refused) => {
  const engine = engineOf(handler('a', { permissions, validate: async ({ cluster }) => void (await lookUp(cluster)) }));
  expect(await check(engine, configMap(), { assumeAbsent: true })).toMatchObject({
    verdict: 'failed',
    messages: [expect.stringContaining(`a cluster would not let usher ${refused}`)],
  });
});

test.each(['violation', 'warning'])(
  'an open question that a handler returns as a %s is still unknown',
  async (severity) => {
    const validate = ({ fetch }) => fetch('https://127.0.0.1/').catch(({ message }) => ({ message, severity }));
    expect((await check(engineOf(handler('a', { validate })), configMap())).verdict).toBe('unknown');
  },
);

test.each([
  ['HTTPRoute', 'gateways', 'allowed'],
  ['GatewayClass', 'gateways', 'allowed'],
  ['Gateway', 'gatewayclasses', 'allowed'],
  ['Task', 'taskruns', 'allowed'],
  ['Widget', 'people', 'allowed'],
  ['Person', 'people', 'unknown'],
  ['Gateway', 'gatewaies', 'unknown'],
  ['Index', 'indices', 'unknown'],
  ['Shelf', 'shelves', 'unknown'],
  ['Redis', 'redis', 'unknown'],
  ['NetworkAttachmentDefinition', 'network-attachment-definitions', 'unknown'],
])('a %s under a rule for %s is %s', async (kind, resource, verdict) => {
  const engine = engineOf(objector('a', { match: { group: 'example.com', resource } }));
  expect((await check(engine, object('example.com/v1', kind, 'a'))).verdict).toBe(verdict);
});

test.each([
  ['Widget', 'widgets', 'denied'],
  ['Cactus', 'cacti', 'unknown'],
])('with a supplied %s that has no definition, a rule that lists %s is %s', async (kind, resource, verdict) => {
  const engine = engineOf(
    handler('reader', {
      match: kinds.Pod,
      permissions: may('list', resource, { apiGroups: ['example.com'] }),
      async validate({ cluster, namespace }) {
        const found = await cluster.list({ group: 'example.com', version: 'v1', resource }, { namespace });
        return found.map(() => ({ message: 'no' }));
      },
    }),
  );
  const stored = [object('example.com/v1', 'Other', 'a'), object('example.com/v1', kind, 'a')];
  expect((await check(engine, pod('web'), { stored })).verdict).toBe(verdict);
});

describe('--explain names what decided', () => {
  const requiring = (key, operator, values) => ({ matchExpressions: [{ key, operator, values }] });
  const exceptions = [{ handler: 'a', namespaces: ['shop'], reason: 'moving' }];

  test.each([
    [{ namespaceSelector: PROD }, {}, 'its namespaceSelector wants env=prod, and Namespace shop has env=dev'],
    [
      { namespaceSelector: requiring('env', 'DoesNotExist') },
      {},
      'its namespaceSelector wants !env, and Namespace shop has env=dev',
    ],
    [
      { objectSelector: requiring('tier', 'In', ['a', 'b']) },
      {},
      'its objectSelector wants tier in (a,b), and the object has no label tier',
    ],
    [{}, { excludeNamespaces: ['shop'] }, 'namespace shop is in excludeNamespaces'],
    [
      { namespaceSelector: requiring('env', 'NotIn', ['prod']) },
      {},
      'in enforce mode; selected by namespaceSelector env!=prod; validate: denied',
    ],
    [{ mode: 'warn' }, {}, 'in warn mode (usher.yaml); validate: warned'],
    [
      {},
      { exceptions },
      expect.stringMatching(/^in enforce mode; validate: excused; excused by the exception "moving"/),
    ],
  ])('%j %j', async (entry, config, message) => {
    const engine = engineOf(objector('a'), { handlers: { a: entry }, ...config });
    const { explained } = await check(engine, configMap(), { explain: true, stored: [shop({ env: 'dev' })] });
    expect(explained).toEqual([message]);
  });
});

test("one object's open question is not the next one's", async () => {
  const { registry } = await engineOf(objector('a', { namespaceSelector: PROD }));
  const inputs = [configMap(), pod('a')].map((manifest) => ({ file: 'a', lineOf: () => 1, manifest }));
  const results = await checkAll(registry, inputs, { stored: [], namespace: 'shop', userInfo: callerOf() });
  expect(results.map(({ reports }) => verdictOf(reports))).toEqual(['unknown', 'allowed']);
});
