import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { beforeAll, expect, test } from 'vitest';
import { httpsClient, launch, project, ROOT, run, serve } from '../support/cli.js';
import { configMap, creating } from '../support/handlers.js';
import { reviewOf } from '../support/requests.js';

const setup = {
  config: { handlers: { './broken.js': {} } },
  files: { 'broken.js': readFileSync(join(ROOT, 'test/fixtures/broken-handlers.js'), 'utf8') },
};
const STOPPED = 'could not decide: it was stopped after computing for over half a second without a pause';
// On a busy machine a loop takes longer to use up its share, so the reviews beside it get the longest timeout.
const PATIENT = '?timeout=30s';

let server;
beforeAll(async () => {
  server = await serve(setup);
});
const ask = (data, route = 'validate', to = server) => to.review(route, creating(configMap(data)), PATIENT);
const logged = (from, start) => from.logs().filter(({ msg }) => msg.startsWith(start));

test.each(['loop', 'backtrack', 'loop of awaits', 'loop after a lookup', 'loop after a fetch', 'endless findings'])(
  '%s: the handler is stopped, and the reviews around it get their own verdicts',
  async (act) => {
    const [waiting, before, broken, after] = await Promise.all([
      ask({ wait: '200', deny: 'waited' }),
      ask({ deny: 'before' }),
      ask({ who: 'closed', do: act }),
      ask({}),
    ]);
    expect(broken.status).toMatchObject({ code: 500, message: `closed: ${STOPPED}` });
    expect([waiting.status.message, before.status.message]).toEqual(['bystander: waited', 'bystander: before']);
    expect(after.allowed).toBe(true);
  },
);

test('a stopped mutator fails its review, and the log and a metric name it', async () => {
  expect((await ask({ who: 'mutator', do: 'loop' }, 'mutate')).status.message).toBe(`mutator: ${STOPPED}`);
  await expect.poll(() => logged(server, 'stopped a handler').at(-1)?.handler).toBe('mutator');
  const metrics = await server.metrics();
  expect(metrics).toContain('usher_handler_stops_total{handler="mutator"} 1');
  expect(metrics).toContain('usher_handler_failures_total{handler="mutator"} 1');
  expect(metrics).toContain('usher_handler_stops_total{handler="bystander"} 0');
});

test("under Ignore a loop only warns, and the other rules' verdicts on that review stand", async () => {
  expect(await ask({ who: 'open', do: 'loop' })).toMatchObject({ allowed: true, warnings: [`open: ${STOPPED}`] });
  expect((await ask({ who: 'open', do: 'loop', wait: '10', deny: 'no' })).status.message).toBe('bystander: no');
});

test('a rule that is stopped on a large object denies it even under Ignore, and the room comes back', async () => {
  // Two of these take more room than there is.
  const page = 'x'.repeat(15 * 2 ** 20);
  expect((await ask({ who: 'open', do: 'loop', page })).status).toMatchObject({
    code: 413,
    message: expect.stringMatching(/^open: not judged: it was stopped/),
  });
  expect((await ask({ page })).allowed).toBe(true);
});

test("one tenant's loops do not keep another's review waiting behind them all", async () => {
  const order = [];
  const send = async (namespace, data) => {
    await server.review('validate', creating(configMap(data, { namespace })), PATIENT);
    order.push(namespace);
  };
  const loops = Array.from({ length: 4 }, () => send('noisy', { who: 'closed', do: 'loop' }));
  await Promise.race(loops);
  await Promise.all([send('quiet', { padding: 'x'.repeat(1000) }), ...loops]);
  expect(order.at(-1)).toBe('noisy');
});

test.each(['compute for 200 ms', 'block for 1.5 s'])('%s: that is no loop', async (act) => {
  expect(await ask({ who: 'closed', do: act })).toMatchObject({ allowed: true });
});

test('a process that is frozen in the middle of a rule is not taken for a loop', async () => {
  const marker = join(server.cwd, 'frozen');
  const answer = ask({ who: 'closed', do: 'freeze', marker });
  await expect.poll(() => existsSync(marker)).toBe(true);
  // Stay frozen for longer than a loop may run.
  await sleep(1200);
  server.child.kill('SIGCONT');
  expect(await answer).toMatchObject({ allowed: true });
});

test.each(['exit', 'exit after its own timer'])('%s: the same as a throw', async (act) => {
  const { status } = await ask({ who: 'closed', do: act });
  expect(status).toMatchObject({ code: 500, message: 'closed: could not decide: it called process.exit' });
  expect((await ask({ who: 'open', do: act })).allowed).toBe(true);
});

test('an error thrown from a timer is counted and logged without its text, and the replica goes on', async () => {
  await ask({ who: 'closed', do: 'throw from a timer', password: 'hunter2' });
  await expect.poll(() => logged(server, 'an error was thrown')[0]?.stack).toContain('broken.js');
  expect(server.lines.join() + server.stderr()).not.toContain('hunter2');
  expect(await server.metrics()).toContain('usher_stray_exceptions_total 1');
  expect((await ask({})).allowed).toBe(true);
});

test('after all those stops, a signal still ends the replica cleanly', async () => {
  expect([await server.stop(), server.stderr()]).toEqual([0, '']);
});

test('a loop that cannot be stopped ends the replica, which names the handler', async () => {
  const doomed = await serve(setup);
  await expect(ask({ who: 'open', do: 'loop after its own timer' }, 'validate', doomed)).rejects.toThrow();
  expect(await doomed.exited).toBe(70);
  expect(logged(doomed, 'a handler is looping')).toMatchObject([{ handler: 'open' }]);
});

const HOST = `
import { defineHandler, kinds, serve } from '${pathToFileURL(join(ROOT, 'dist/src/index.js'))}';
const given = defineHandler({
  name: 'given',
  match: kinds.ConfigMap,
  async validate({ object: { data } }) {
    while (data.loop);
    await new Promise((resolve) => setTimeout(resolve, data.wait ?? 0));
    if (data.exit) process.exit(0);
    while (data.loopLater);
  },
});
const { port } = await serve({ handlers: [given], certDir: 'certs', port: 0, metricsPort: 0 });
if (process.argv[2] === 'throw') throw new Error('the host failed');
if (process.argv[2] === 'exit') process.exit(3);
process.on('SIGUSR2', () => {
  const used = () => process.cpuUsage().user + process.cpuUsage().system;
  for (const end = used() + 1_200_000; used() < end; );
  console.log('computed');
});
console.log('port', port);`;

test("handlers given to serve() are guarded too, but the host's own slow code is left alone", async () => {
  const cwd = await project(undefined, { 'host.mjs': HOST });
  const host = await launch([], /^port /, { cwd, program: 'host.mjs' });
  const read = (name) => readFileSync(join(cwd, 'certs', name), 'utf8').trim();
  const http = httpsClient(Number(host.readyLine.slice(5)), read('ca.crt'));
  const post = async (data) => {
    const { text } = await http(`/validate/${read('token')}${PATIENT}`, { body: reviewOf(creating(configMap(data))) });
    return JSON.parse(text).response;
  };

  expect((await post({ loop: 'yes' })).status.message).toBe(`given: ${STOPPED}`);
  expect((await post({ exit: 'yes' })).status.message).toBe('given: could not decide: it called process.exit');
  const waiting = post({ wait: 500 });
  host.child.kill('SIGUSR2');
  await expect.poll(() => host.lines).toContain('computed');
  expect((await waiting).allowed).toBe(true);

  await expect(post({ loopLater: 'yes' })).rejects.toThrow();
  expect(await host.exited).toBe(70);
  expect(logged(host, 'a handler is looping')).toMatchObject([{ handler: 'given' }]);
});

test.each([
  ['exit', 3],
  ['throw', 1],
])('a host can still end its own process: %s', async (how, code) => {
  const cwd = await project(undefined, { 'host.mjs': HOST });
  expect((await run(process.execPath, ['host.mjs', how], { cwd })).code).toBe(code);
});
