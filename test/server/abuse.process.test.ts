import { once } from 'node:events';
import { Agent, createServer } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import { createStandaloneCredentials } from '../../src/registration/certificates.js';
import { afterFile, rawPost, serve } from '../support/cli.js';
import { configMap, creating } from '../support/handlers.js';
import { reviewOf } from '../support/requests.js';

const HANDLER = `
import { defineHandler, kinds } from 'kube-usher';
export default defineHandler({
  name: 'rule',
  match: kinds.ConfigMap,
  async validate({ object: { data }, cluster }) {
    if (data.hang) await new Promise(() => {});
    if (data.look) await cluster.get(kinds.Node, 'a');
    if (data.deny) return Array.from({ length: 20 }, (_, index) => ({ message: index + data.deny }));
  },
});`;
const setup = { config: { handlers: { './rule.js': {} } }, files: { 'rule.js': HANDLER } };
const MIB = 2 ** 20;

let server;
let path;
beforeAll(async () => {
  server = await serve(setup);
  path = `/validate/${server.token}`;
});

const post = (data, query = '') => server.http(path + query, { body: reviewOf(creating(configMap(data))) });
const verdictOn = async (data, query) => JSON.parse((await post(data, query)).text).response;
/** The code of a denial, or 200. */
const codeFor = async (data, query) => (await verdictOn(data, query)).status?.code ?? 200;
const statusForLarge = () => codeFor({ page: 'x'.repeat(10 * MIB) }, '?timeout=30s');
/** Promises the largest body, and sends enough of it to be given the room. */
const stall = () => rawPost(server, path, `content-length: ${20 * MIB}`, ' '.repeat(100_000));

test('while the room for large reviews is taken, they are told to retry, and the rest is answered', async () => {
  const sockets = [await stall(), await stall()];
  await expect
    .poll(() => verdictOn({ page: 'x'.repeat(10 * MIB) }, '?timeout=2s'))
    .toMatchObject({ allowed: false, status: { code: 429, details: { retryAfterSeconds: 1 } } });
  expect(await Promise.all([codeFor({}), codeFor({ page: 'x'.repeat(MIB) })])).toEqual([200, 200]);
  expect((await server.http('/readyz')).status).toBe(200);

  for (const socket of sockets) socket.destroy();
  await expect.poll(statusForLarge).toBe(200);
});

test('the rest of a refused body is read, so that its connection serves the next review', async () => {
  const sockets = [await stall(), await stall()];
  const agent = new Agent({ ca: server.ca, keepAlive: true, maxSockets: 1 });
  const used = new Set();
  agent.on('free', (socket) => used.add(socket));
  const codeOnThatConnection = async (data) => {
    const { text } = await server.http(`${path}?timeout=1s`, { body: reviewOf(creating(configMap(data))), agent });
    return JSON.parse(text).response.status?.code ?? 200;
  };
  await expect.poll(() => codeOnThatConnection({ page: 'x'.repeat(15 * MIB) })).toBe(429);
  expect(await codeOnThatConnection({})).toBe(200);
  expect(used.size).toBe(1);

  agent.destroy();
  for (const socket of sockets) socket.destroy();
  await expect.poll(statusForLarge).toBe(200);
});

test('a large body that stops coming is cut off, and its room is given back', async () => {
  const socket = await stall();
  expect((await once(socket, 'data'))[0]).toMatch(/^HTTP\/1.1 408 /);
  await once(socket, 'close');
  expect(await statusForLarge()).toBe(200);
});

test('small bodies that are half sent, or cut off, hold nobody up', async () => {
  const sockets = await Promise.all(
    Array.from({ length: 100 }, () => rawPost(server, path, 'content-length: 100', '{')),
  );
  expect([(await post({})).status, await statusForLarge()]).toEqual([200, 200]);
  for (const socket of sockets) socket.destroy();
  expect((await post({})).status).toBe(200);
});

test('a handler that never settles gives its room back at the deadline', async () => {
  for (let count = 0; count < 3; count++) {
    const { text } = await post({ hang: 'yes', page: 'x'.repeat(15 * MIB) }, '?timeout=1s');
    expect(JSON.parse(text).response.status.code).toBe(500);
  }
});

test('a body of millions of values is refused unparsed, but commas in a text do not count', async () => {
  expect(await server.http(path, { body: '['.repeat(10 * MIB) })).toMatchObject({
    status: 400,
    text: 'the body holds more than 1500000 values\n',
  });
  expect(await codeFor({ page: '\\",'.repeat(3_000_000) })).toBe(200);
});

test('a long numeric key counts once, however many colons follow it', async () => {
  // With five values for each later colon, this is under the limit, so it reaches the parser.
  const body = `{"${'1'.repeat(MIB)}"${':'.repeat(100_000)}`;
  expect(await server.http(path, { body })).toMatchObject({ status: 400, text: 'the body is not valid JSON\n' });
});

test('a large body that arrives slowly is judged, though another review holds some room', async () => {
  const holder = post({ hang: 'yes', page: 'x'.repeat(100_000) }, '?timeout=4s');
  const body = JSON.stringify(reviewOf(creating(configMap({ page: 'x'.repeat(200_000) }))));
  const socket = await rawPost(server, `${path}?timeout=3s`, `content-length: ${body.length}`, body.slice(0, -1));
  // With this timeout, a review waits for room for 0.9 s.
  await sleep(1000);
  socket.write(body.slice(-1));
  expect(String((await once(socket, 'data'))[0])).toContain('"allowed":true');
  socket.destroy();
  await holder;
});

test('a key counts as five values, and a map as three', async () => {
  expect(await codeFor({ maps: Array(167_000).fill({ a: 0 }) })).toBe(413);
  expect(await codeFor({ maps: Array(166_000).fill({ a: 0 }) })).toBe(200);
});

test('large reviews share one allowance of values, which comes back', async () => {
  const dense = (data, query) => codeFor({ ...data, zeros: Array(1_000_000).fill(0) }, query);
  // The first holds its values until its deadline, which is twice as long as the second waits.
  const both = await Promise.all([dense({ hang: 'yes' }, '?timeout=5s'), dense({ hang: 'yes' }, '?timeout=5s')]);
  expect(both.sort()).toEqual([429, 500]);
  expect(await dense({})).toBe(200);
});

test('with standard output blocked, reviews are still answered and SIGTERM still ends it', async () => {
  const blocked = await serve({ ...setup, args: ['--drain-seconds=0'] });
  blocked.child.stdout.pause();
  const request = creating(configMap({ deny: 'x'.repeat(1000) }));
  // More log than the pipe and the server's own buffer can hold: each review logs over 20 KB, and all over 6 MB.
  for (let batch = 0; batch < 20; batch++) {
    const answers = await Promise.all(Array.from({ length: 16 }, () => blocked.review('validate', request)));
    expect(answers.map(({ status }) => status.code)).toEqual(Array(16).fill(403));
  }
  blocked.child.kill('SIGTERM');
  await expect.poll(() => blocked.child.exitCode).toBe(0);
  blocked.child.stdout.resume();
});

test('an API server that is silent or away fails the lookups in time, and no other review', async () => {
  const { ca, cert, key } = await createStandaloneCredentials(['127.0.0.1'], 1);
  const silent = createServer({ cert, key }, () => {}).listen(0, '127.0.0.1');
  afterFile(() => silent.close().closeAllConnections());
  await once(silent, 'listening');
  const kubeconfig = {
    clusters: [
      {
        name: 'a',
        cluster: { server: `https://127.0.0.1:${silent.address().port}`, 'certificate-authority-data': btoa(ca) },
      },
    ],
    users: [{ name: 'a', user: { token: 'a' } }],
    contexts: [{ name: 'a', context: { cluster: 'a', user: 'a' } }],
    'current-context': 'a',
  };
  const attached = await serve({ ...setup, files: { ...setup.files, kubeconfig }, args: ['--kubeconfig=kubeconfig'] });
  const look = async (query) =>
    (await attached.review('validate', creating(configMap({ look: 'yes' })), query)).status.message;

  expect(await look('?timeout=1s')).toBe('rule: could not decide: no answer within 500 ms');
  silent.close().closeAllConnections();
  expect(await look()).toBe('rule: could not decide: no answer from the API server: ECONNREFUSED');
  expect((await attached.review('validate', creating())).allowed).toBe(true);
});
