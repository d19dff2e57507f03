// A module's settings and hooks, and Pepr's small exports.
import { describe, expect, test } from 'vitest';
import { a, Capability, fetch, fetchStatus, K8s, PeprModule, PeprUtils, sdk } from '../../src/pepr/index.js';
import { webhookConfiguration } from '../../src/registration/webhook-configurations.js';
import { runHandler } from '../../src/testing.js';
import { engineFor } from '../support/engine.js';
import { configMap, creating, updating } from '../support/handlers.js';

/** The engine for a module. Each function gets the chain of a capability on new ConfigMaps. */
function engineOf(chains, { settings, hooks, entry = {} } = {}) {
  const capabilities = Object.entries(chains).map(([name, define]) => {
    const capability = new Capability({ name });
    define(capability.When(a.ConfigMap).IsCreated());
    return capability;
  });
  const { handlers } = new PeprModule({ pepr: { uuid: 'test', onError: 'reject', ...settings } }, capabilities, hooks);
  return engineFor({ handlers: Object.fromEntries(handlers.map(({ name }) => [name, entry])) }, { custom: handlers });
}

const appending = (text) => (chain) => chain.Mutate(({ Raw }) => (Raw.data.order = (Raw.data.order ?? '') + text));
const approving = (chain) => chain.Validate((request) => request.Approve());
const broken = (request) => {
  request.SetLabel?.('half', 'done');
  throw new Error('broken');
};

test('capabilities run in order, under usable names, and leave their annotation where it is a valid one', async () => {
  const { registry, mutate } = await engineOf({ Zed: appending('1'), '2 fast!': appending('2'), zed: appending('3') });
  expect(registry.handlers.map(({ handler }) => handler.name)).toEqual(['zed', 'pepr-2-fast', 'zed-3']);
  const { object } = await mutate(creating());
  expect(object.data.order).toBe('123');
  expect(object.metadata.annotations).toEqual({ 'test.pepr.dev/Zed': 'succeeded', 'test.pepr.dev/zed': 'succeeded' });
});

test('as in Pepr, the API server calls the mutators of a module only once', async () => {
  const { registry } = await engineOf({ demo: appending('x') });
  const { webhooks } = webhookConfiguration(registry, 'mutate', { address: { url: 'https://a' }, ca: '', token: 't' });
  expect(webhooks.map(({ reinvocationPolicy }) => reinvocationPolicy)).toEqual(['Never']);
});

describe('the entries', () => {
  const settings = {
    onError: 'ignore',
    webhookTimeout: 15,
    alwaysIgnore: { namespaces: [] },
    admission: { alwaysIgnore: { namespaces: ['lab'] } },
    additionalWebhooks: [{ namespace: 'bank', failurePolicy: 'Fail' }],
  };
  async function entriesWith(entry) {
    const { registry } = await engineOf({ demo: approving }, { settings, entry });
    const { webhooks } = webhookConfiguration(registry, 'validate', {
      address: { url: 'https://a' },
      ca: '',
      token: 't',
    });
    return webhooks.map(({ failurePolicy, timeoutSeconds, sideEffects, namespaceSelector }) => {
      const { operator, values } = namespaceSelector.matchExpressions.at(-1);
      return `${failurePolicy} ${timeoutSeconds} ${sideEffects} ${operator} ${values}`;
    });
  }

  test('follow package.json', async () => {
    expect(await entriesWith({})).toEqual([
      'Ignore 15 NoneOnDryRun NotIn pepr-system,lab,bank',
      'Fail 15 NoneOnDryRun In bank',
    ]);
  });

  test('follow usher.yaml first', async () => {
    expect(await entriesWith({ failurePolicy: 'Fail', timeoutSeconds: 3, includeNamespaces: ['lab'] })).toEqual([
      'Fail 3 NoneOnDryRun NotIn pepr-system,bank',
      'Fail 3 NoneOnDryRun In bank',
    ]);
  });
});

describe('with onError: ignore', () => {
  const settings = { onError: 'ignore' };

  test('a Mutate that throws warns, and keeps its edits', async () => {
    const { mutate } = await engineOf({ demo: (chain) => chain.Mutate(broken) }, { settings });
    expect(await mutate(creating())).toMatchObject({
      allowed: true,
      warnings: ['demo: could not decide: broken'],
      object: { metadata: { labels: { half: 'done' }, annotations: { 'test.pepr.dev/demo': 'warning' } } },
    });
  });

  test.each([
    [{}, false],
    [{ failurePolicy: 'Ignore' }, true],
  ])('a Validate that throws denies, unless usher.yaml says otherwise: %j', async (entry, allowed) => {
    const { validate } = await engineOf({ demo: (chain) => chain.Validate(broken) }, { settings, entry });
    expect((await validate(creating())).allowed).toBe(allowed);
  });
});

describe('hooks', () => {
  test('beforeHook runs once in each phase, and afterHook once for the mutators and for each validator', async () => {
    const seen = [];
    const hooks = {
      beforeHook: () => seen.push('before'),
      afterHook: (response) => seen.push(Object.keys(response).sort().join()),
    };
    const both = (chain) => appending('x')(chain).Validate((request) => request.Approve());
    await (await engineOf({ one: both, two: both }, { hooks })).admit(creating());
    expect(seen).toEqual(['before', 'allowed,patch,patchType,uid', 'before', 'allowed,uid', 'allowed,uid']);
  });

  test("filters and actions see beforeHook's edits, which are not stored", async () => {
    const beforeHook = ({ object }) => (object.metadata.labels = { hooked: 'yes' });
    const copying = (chain) =>
      chain.WithLabel('hooked').Mutate((request) => request.SetLabel('copy', request.Raw.metadata.labels.hooked));
    const { mutate } = await engineOf({ demo: copying }, { hooks: { beforeHook } });
    expect((await mutate(creating())).object.metadata.labels).toEqual({ copy: 'yes' });
  });

  test('afterHook may change the patch, the warnings and the verdict', async () => {
    function afterHook(response) {
      if (!response.patch) return Object.assign(response, { allowed: false, status: { message: 'overruled' } });
      response.patch = btoa(JSON.stringify([{ op: 'add', path: '/data/only', value: 'this' }]));
      response.warnings = ['rewritten'];
    }
    const { mutate, validate } = await engineOf({ one: appending('x'), two: approving }, { hooks: { afterHook } });
    const { object, warnings } = await mutate(creating());
    expect([object, warnings]).toEqual([configMap({ only: 'this' }), ['one: rewritten']]);
    expect((await validate(creating())).denials).toEqual(['two: overruled']);
  });
});

test('the run on the stored object for allowExisting is a dry run', async () => {
  const capability = new Capability({ name: 'demo' });
  const dryRuns = [];
  capability
    .When(a.ConfigMap)
    .IsUpdated()
    .Validate((request) => (dryRuns.push(request.IsDryRun), request.Deny('no')));
  const { validate } = await engineFor({ handlers: { demo: { allowExisting: true } } }, { custom: [capability] });
  await validate(updating(configMap(), configMap({ a: '1' })));
  expect(dryRuns).toEqual([false, true]);
});

test("a test's stub for fetch gets a POST, and nothing in a dry run", async () => {
  const capability = new Capability({ name: 'demo' });
  const posting = () => fetch('https://example.com/', { method: 'POST' });
  capability.When(a.ConfigMap).IsCreated().Mutate(posting);
  async function methodsSent(dryRun) {
    const methods = [];
    const stub = (url, { method }) => String(methods.push(method));
    await runHandler(capability, configMap(), { fetch: stub, request: { dryRun } });
    return [...new Set(methods)];
  }
  expect([await methodsSent(false), await methodsSent(true)]).toEqual([['POST'], []]);
});

test('a failure of K8s that an action lets through has a message', async () => {
  const reading = (chain) => chain.Validate(() => K8s(a.ConfigMap).InNamespace('shop').Get('absent'));
  const { validate } = await engineOf({ demo: reading });
  expect((await validate(creating())).denials).toEqual(['demo: could not decide: configmaps "absent" not found']);
});

test.each([
  [() => K8s(a.Pod).InNamespace('shop').Delete(undefined), 'Delete was given no name'],
  [() => K8s(a.Pod).Delete({ metadata: { namespace: 'shop' } }), 'Delete was given no name'],
  [() => K8s(a.Pod).InNamespace('shop').Get('../secrets/a'), '"../secrets/a" cannot be a name in Kubernetes'],
  [() => K8s(a.Pod).InNamespace('shop').Delete('web'), 'usher cannot tell whether this write belongs to a dry run'],
])('K8s refuses a call that could do harm: %#', async (call, message) => {
  await expect(call()).rejects.toThrow(message);
});

test('the helpers give what those of Pepr give', () => {
  expect(['--My App_v1.2-', `${'a'.repeat(62)}.b`].map(sdk.sanitizeResourceName)).toEqual([
    'my-app-v1-2',
    'a'.repeat(62),
  ]);
  expect(sdk.getOwnerRefFrom(configMap({}, { name: 'a', uid: '1' }), undefined, true)).toStrictEqual([
    { apiVersion: 'v1', kind: 'ConfigMap', name: 'a', uid: '1', controller: true },
  ]);
  const secret = { data: { text: 'aGk=', binary: 'AP+A' } };
  const skipped = PeprUtils.convertFromBase64Map(secret);
  expect([secret.data, skipped]).toEqual([{ text: 'hi', binary: 'AP+A' }, ['binary']]);
  PeprUtils.convertToBase64Map(secret, skipped);
  expect(secret.data).toEqual({ text: 'aGk=', binary: 'AP+A' });
  expect([fetchStatus.NOT_FOUND, fetchStatus[404]]).toEqual([404, 'NOT_FOUND']);
});
