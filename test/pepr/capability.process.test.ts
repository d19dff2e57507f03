import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { kinds } from '../../src/index.js';
import { a, Capability } from '../../src/pepr/index.js';
import { httpsClient, launch, project } from '../support/cli.js';
import { engineFor } from '../support/engine.js';
import { podWith, requestFor, reviewOf } from '../support/requests.js';

function engineWith(define, entry = {}) {
  const capability = new Capability({ name: 'My Demo' });
  define(capability.When);
  return engineFor({ handlers: { 'my-demo': entry } }, { custom: [capability] });
}

const creating = (kind, body) =>
  requestFor(kind, { object: { metadata: { name: 'web', namespace: 'shop' }, ...body } });

test('a capability with no action is refused, since it would allow everything', async () => {
  await expect(engineWith(() => {})).rejects.toThrow('it has no action; import the files that call its When');
});

test('modes apply as to any handler', async () => {
  const { admit } = await engineWith(
    (When) =>
      When(a.Pod)
        .IsCreated()
        .Validate((request) => request.Deny('no')),
    { mode: 'warn' },
  );
  expect(await admit(creating(kinds.Pod))).toMatchObject({ allowed: true, warnings: ['my-demo: no'] });
});

test('a Mutate that throws denies, and leaves no edit', async () => {
  const { mutate } = await engineWith((When) =>
    When(a.Pod)
      .IsCreated()
      .Mutate((request) => {
        request.SetLabel('half', 'done');
        throw new Error('broken');
      }),
  );
  expect(await mutate(creating(kinds.Pod))).toMatchObject({ code: 500, patch: [] });
});

test('a label with an empty value can be removed, and inherited names are no labels', async () => {
  const { mutate } = await engineWith((When) =>
    When(a.Pod)
      .IsCreated()
      .Mutate((request) => request.RemoveLabel('blank').SetLabel('has', `${request.HasLabel('constructor')}`)),
  );
  const { object } = await mutate(creating(kinds.Pod, { metadata: { labels: { blank: '' } } }));
  expect(object.metadata.labels).toEqual({ has: 'false' });
});

test('what is merged is copied, so one request cannot leak into the next', async () => {
  const defaults = { metadata: { labels: { owner: 'nobody' } } };
  const { mutate } = await engineWith((When) =>
    When(a.Pod)
      .IsCreated()
      .Mutate((request) => {
        request.Merge(defaults);
        request.SetLabel('owner', 'alice');
      }),
  );
  expect((await mutate(creating(kinds.Pod))).object.metadata.labels).toEqual({ owner: 'alice' });
  expect(defaults.metadata.labels).toEqual({ owner: 'nobody' });
});

test.each([
  [{ data: { text: 'aGk=', unpadded: 'aGk', wrapped: 'aGVs\nbG8=', binary: 'AP+A', ['__proto__']: 'aGk=' } }],
  [{ data: {} }],
  [{ generation: 2n ** 62n + 1n }],
])('an untouched Secret stays byte for byte: %#', async (body) => {
  const { mutate } = await engineWith((When) =>
    When(a.Secret)
      .IsCreated()
      .Mutate(() => {}),
  );
  expect(await mutate(creating(kinds.Secret, body))).toMatchObject({ allowed: true, patch: [] });
});

test("serve takes Pepr's variables, and at debug level logs every review", async () => {
  const cwd = await project({ handlers: { 'ephemeral-storage': {} } });
  const token = 'a-token-that-pepr-would-have-made-0123456789';
  const { readyLine, logs } = await launch(
    ['serve', '--host=127.0.0.1', '--port=0', '--metrics-port=0', '--log-level=debug'],
    /"msg":"listening"/,
    { cwd, env: { PEPR_API_TOKEN: token, SSL_CERT_PATH: 'certs/tls.crt', SSL_KEY_PATH: 'certs/tls.key' } },
  );
  const http = httpsClient(JSON.parse(readyLine).port, readFileSync(join(cwd, 'certs/ca.crt')));
  const body = reviewOf(requestFor(kinds.Pod, { object: podWith('nginx') }));

  expect((await http(`/validate/${token}`, { body })).status).toBe(200);
  expect((await http(`/validate/${readFileSync(join(cwd, 'certs/token'), 'utf8').trim()}`, { body })).status).toBe(401);
  await expect.poll(logs).toContainEqual(expect.objectContaining({ level: 'debug', msg: 'allowed', name: 'web' }));
});
