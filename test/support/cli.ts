import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { Agent, request } from 'node:https';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { connect } from 'node:tls';
import { serve as embed } from '../../src/embed.js';
import { createStandaloneCredentials } from '../../src/registration/certificates.js';
import { afterFile } from './clean-ups.js';
import { reviewOf } from './requests.js';

export { afterFile };

export const ROOT = join(import.meta.dirname, '../..');
export const USHER = join(ROOT, 'dist/src/cli/main.js');

/** A temporary folder with these files. A value that is not text is written as JSON, which is YAML too. */
export function folderWith(files = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'usher-test-'));
  afterFile(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    const isRaw = typeof content === 'string' || Buffer.isBuffer(content);
    writeFileSync(join(folder, name), isRaw ? content : JSON.stringify(content));
  }
  return folder;
}

// Only what a program needs, so that no variable of the machine reaches a test.
const environment = (env) => {
  const { PATH, HOME, KUBEBUILDER_ASSETS } = process.env;
  return { PATH, HOME, KUBEBUILDER_ASSETS, ...env };
};

/** Runs a program to its end. It does not throw on a non-zero `code`. */
export function run(program, args, { cwd, env, input = '', timeout = 150_000 } = {}) {
  return new Promise((resolve) => {
    const options = { cwd, env: environment(env), maxBuffer: 256 * 1024 * 1024, timeout };
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr });
    });
    child.stdin.on('error', () => {}).end(input);
  });
}

export const usher = (args, options) => run(process.execPath, [USHER, ...args], options);

/** Starts a long-running usher command, and resolves once it has printed a line that matches `ready`. */
export async function launch(args, ready, { cwd, env, program = USHER } = {}) {
  const child = spawn(process.execPath, [program, ...args], { cwd, env: environment(env) });
  const exited = once(child, 'close').then(([code]) => code);
  const stop = (signal = 'SIGINT') => (child.kill(signal), exited);
  afterFile(stop);
  const lines = [];
  let stderr = '';
  child.stderr.on('data', (chunk) => (stderr += chunk));
  const readyLine = await new Promise((resolve, reject) => {
    createInterface(child.stdout).on('line', (line) => lines.push(line) && ready.test(line) && resolve(line));
    exited.then((code) => reject(new Error(`usher exited with ${code}: ${stderr}${lines.join('\n')}`)));
  });
  const logs = () => lines.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
  return { child, readyLine, lines, logs, exited, stop, stderr: () => stderr };
}

/** A folder with `usher.yaml`, the other `files`, and `certs/` as `usher certs` makes it. */
export async function project(config, files = {}) {
  const { ca, cert, key, token } = await createStandaloneCredentials(['127.0.0.1'], 1);
  return folderWith({
    ...(config && { 'usher.yaml': typeof config === 'string' ? config : { version: 1, ...config } }),
    'certs/ca.crt': ca,
    'certs/tls.crt': cert,
    'certs/tls.key': key,
    'certs/token': token,
    ...files,
  });
}

/** `usher serve` on free loopback ports, in `cwd` or a new project. */
export async function serve({ config, files, cwd, args = [], env } = {}) {
  cwd ??= await project(config, files);
  const flags = ['--host=127.0.0.1', '--port=0', '--metrics-port=0', '--cert-dir=certs'];
  const process = await launch(['serve', ...flags, ...args], /"msg":"listening"/, { cwd, env });
  return { ...process, ...clientOf(cwd, JSON.parse(process.readyLine)) };
}

/** The same server in the test's own process, as `npm test` requires. It takes the options of the package's `serve`. */
export async function serveInProcess(options) {
  const cwd = await project();
  const logs = [];
  const record = (level) => (fields, msg) => logs.push({ ...fields, level, msg });
  const log = { debug: record('debug'), info: record('info'), warn: record('warn'), error: record('error') };
  const address = { host: '127.0.0.1', port: 0, metricsPort: 0 };
  const server = await embed({ ...address, certDir: join(cwd, 'certs'), log, ...options });
  afterFile(() => server.close());
  return { logs: () => logs, ...clientOf(cwd, server) };
}

/** The ways to call a server whose credentials are in `cwd`. */
function clientOf(cwd, { port, metricsPort }) {
  const ca = readFileSync(join(cwd, 'certs/ca.crt'), 'utf8');
  const token = readFileSync(join(cwd, 'certs/token'), 'utf8').trim();
  const client = httpsClient(port, ca);

  /** Posts a request (see `requests.ts`) and gives the `response` of the answer. */
  const review = async (route, admissionRequest, suffix = '') => {
    const { status, text } = await client(`/${route}/${token}${suffix}`, { body: reviewOf(admissionRequest) });
    if (status !== 200) throw new Error(`HTTP ${status}: ${text}`);
    return JSON.parse(text).response;
  };
  const metrics = async () => (await fetch(`http://127.0.0.1:${metricsPort}/metrics`)).text();
  return { cwd, port, metricsPort, ca, token, http: client, review, metrics };
}

export function httpsClient(port, ca) {
  const agent = new Agent({ ca, keepAlive: true });
  afterFile(() => agent.destroy());
  return (path, { body, headers, ...options } = {}) =>
    new Promise((resolve, reject) => {
      const method = body === undefined ? 'GET' : 'POST';
      const all = { 'content-type': 'application/json', ...headers };
      request({ host: '127.0.0.1', port, path, agent, method, headers: all, ...options }, (response) => {
        let text = '';
        response.setEncoding('utf8').on('data', (chunk) => (text += chunk));
        response.on('end', () => resolve({ status: response.statusCode, headers: response.headers, text }));
      })
        .on('error', reject)
        .end(typeof body === 'object' ? JSON.stringify(body) : body);
    });
}

/** Sends the head of a POST and `body`, whatever length the head promises. Resolves to the socket. */
export async function rawPost({ port, ca }, path, headers, body = '') {
  const socket = connect({ host: '127.0.0.1', port, ca }).setEncoding('utf8');
  await once(socket, 'secureConnect');
  socket.write(`POST ${path} HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\n${headers}\r\n\r\n${body}`);
  return socket;
}
