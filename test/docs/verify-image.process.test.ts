// Follows the page of verify-image as a reader would, with the real cosign and crane.
import { spawn } from 'node:child_process';
import { delimiter } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { freePorts } from '../../src/sandbox/programs.js';
import { folderWith, run, USHER } from '../support/cli.js';
import { blocksOf } from '../support/markdown.js';
import { startWebServer } from '../support/web.js';

test('the page leads from a key to a denial', async () => {
  const [port] = await freePorts(1);
  const onFreePort = (text) => text.replaceAll(':5055', `:${port}`);
  const [serving, signing, config, pods, checking] = blocksOf('reference/handlers/verify-image.md');
  const cwd = folderWith({ [config.file]: onFreePort(config.content), [pods.file]: onFreePort(pods.content) });
  // Whatever cosign or crane would send to another host than loopback comes here instead, and is counted.
  const proxy = await startWebServer({}, { secure: false });
  const PATH = [process.env.KUBEBUILDER_ASSETS, process.env.PATH].filter(Boolean).join(delimiter);
  const env = { PATH, HOME: cwd, HTTP_PROXY: proxy.url, HTTPS_PROXY: proxy.url };
  const shell = (script) => run('sh', ['-ec', `usher() { node ${USHER} "$@"; }\n${onFreePort(script)}`], { cwd, env });

  const registry = spawn('sh', ['-c', `exec ${onFreePort(serving.code)}`], { env, stdio: 'ignore' });
  onTestFinished(() => void registry.kill());
  await expect.poll(async () => (await fetch(`http://127.0.0.1:${port}/v2/`)).status).toBe(200);
  const signed = await shell(signing.code);
  expect(signed.code, signed.stderr).toBe(0);

  const [command, ...shown] = checking.code.slice('$ '.length).split('\n');
  const { code, stdout } = await shell(command);
  // The page wraps long lines, and writes … for what it leaves out.
  const plain = (text) => text.replace(/\s+/g, ' ').trim();
  for (const piece of onFreePort(shown.join('\n')).split('…')) expect(plain(stdout)).toContain(plain(piece));
  expect(code).toBe(1);

  const offline = await shell(command.replace(' --online', ''));
  expect(offline).toMatchObject({ code: 2, stdout: expect.stringContaining('2 unknown') });
  expect(proxy.connections()).toBe(0);
});
