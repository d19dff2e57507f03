import { beforeAll, expect, test, vi } from 'vitest';
import { kinds } from '../../src/index.js';
import { serve } from '../support/cli.js';
import { reviewOf, requestFor } from '../support/requests.js';

const HANDLERS = `
import { defineHandler, kinds } from 'kube-usher';
const on = (name, validate) =>
  defineHandler({ name, match: kinds.Secret, validate: (context) => (context.name === name ? validate(context) : []) });
export default [
  on('denies', () => [{ field: 'type', message: 'one' }, { message: 'two' }]),
  on('warns', () => ({ message: 'careful' })),
  on('fails', ({ object }) => JSON.parse(object.data.password)),
  defineHandler({ name: 'copies', match: kinds.Secret, mutate: ({ object }) => void (object.data.copy = object.data.password) }),
];`;
const PASSWORD = 'aHVudGVyMg==';
const secret = (name, namespace = 'shop') =>
  requestFor(kinds.Secret, { object: { metadata: { name, namespace }, data: { password: PASSWORD } } });

let server;
beforeAll(async () => {
  const exceptions = [{ handler: 'denies', namespaces: ['legacy'], reason: 'old', expires: '2100-01-01' }];
  server = await serve({
    config: { handlers: { './handlers.js': {} }, exceptions },
    files: { 'handlers.js': HANDLERS },
    env: { USHER_MODE_WARNS: 'warn' },
  });
  for (const name of ['fine', 'denies', 'warns', 'fails']) await server.review('validate', secret(name));
  await server.review('validate', secret('denies', 'legacy'));
  await server.review('mutate', secret('fine'));
  for (let count = 0; count < 20; count++) await server.http('/validate/wrong', { body: reviewOf(secret('fine')) });
  await server.http(`/validate/${server.token}`, { body: '' });
  await vi.waitUntil(() => server.logs().at(-1).status === 400, 20_000);
});

test("the start-up log gives each handler's mode and what set it", () => {
  expect(server.logs().slice(0, 2)).toMatchObject([
    { msg: 'handler configured', handler: 'denies', mode: 'enforce', setBy: 'default' },
    { msg: 'handler configured', handler: 'warns', mode: 'warn', setBy: 'USHER_MODE_WARNS' },
  ]);
});

test('a denial, a warning, a failure and a mutation are one line each, and the rest none', () => {
  const request = { route: 'validate', uid: 'test-uid', operation: 'CREATE', resource: 'secrets', user: 'alice' };
  const findings = [{ handler: 'denies', field: 'type', message: 'one', effect: 'deny' }, { message: 'two' }];
  expect(server.logs().filter(({ uid }) => uid)).toMatchObject([
    { ...request, level: 'warn', msg: 'denied', namespace: 'shop', name: 'denies', findings },
    { ...request, level: 'warn', msg: 'warned', allowed: true },
    {
      ...request,
      level: 'error',
      msg: 'failed',
      findings: [{ handler: 'fails', stack: expect.stringContaining('at ') }],
    },
    { level: 'info', msg: 'mutated', route: 'mutate', mutations: [{ handler: 'copies', paths: ['/data/*'] }] },
  ]);
});

test('a run of wrong tokens is one line', () => {
  expect(server.logs().filter(({ status }) => status === 401)).toHaveLength(1);
});

test.each([
  'usher_requests_total{route="validate",code="200"} 5',
  'usher_requests_total{route="validate",code="401"} 20',
  'usher_reviews_total{route="validate",decision="allowed"} 3',
  'usher_reviews_total{route="validate",decision="denied"} 1',
  'usher_reviews_total{route="validate",decision="failed"} 1',
  'usher_review_duration_seconds_count{route="mutate"} 1',
  'usher_handler_decisions_total{handler="denies",phase="validate",decision="denied"} 1',
  'usher_handler_decisions_total{handler="denies",phase="validate",decision="excused"} 1',
  'usher_handler_decisions_total{handler="warns",phase="validate",decision="warned"} 1',
  'usher_handler_decisions_total{handler="copies",phase="mutate",decision="patched"} 1',
  'usher_handler_failures_total{handler="fails"} 1',
  'usher_handler_failures_total{handler="denies"} 0',
  'usher_handler_duration_seconds_count{handler="denies",phase="validate"} 5',
  'usher_handler_mode{handler="warns",mode="warn"} 1',
  'usher_exception_uses_total{handler="denies",exception="0"} 1',
  'usher_exception_expiry_timestamp_seconds{handler="denies",exception="0"} 4102444800',
])('%s', async (line) => {
  expect((await server.metrics()).split('\n')).toContain(line);
});

test('requests cannot add metric series', async () => {
  const series = async () => (await server.metrics()).match(/^usher_\S+/gm);
  const before = await series();
  for (const name of ['a', 'b', 'c']) {
    const kind = { group: name, version: name, resource: name, kind: name };
    await server.review('validate', requestFor(kind, { object: {}, user: name }), `/${name}`);
    await server.review('validate', secret(name, name));
  }
  expect(await series()).toEqual(before);
});

test('at debug level every review is logged, and Secret data never', async () => {
  const verbose = await serve({ cwd: server.cwd, args: ['--log-level=debug'] });
  await verbose.review('validate', secret('fine'));
  await verbose.review('mutate', secret('fine'));
  await verbose.review('validate', secret('fails'));
  await expect
    .poll(() => verbose.logs().flatMap(({ uid, msg }) => (uid ? msg : [])))
    .toEqual(['allowed', 'mutated', 'failed']);
  expect([...server.lines, ...verbose.lines, await verbose.metrics()].join('')).not.toContain(PASSWORD.slice(0, 8));
});
