import { execSync, fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { createStandaloneCredentials } from '../../dist/src/registration/certificates.js';
import { freePorts } from '../../dist/src/sandbox/programs.js';
import { setTimeout as sleep } from 'node:timers/promises';
import { runH2load } from './load.js';
import { requireTool } from './tools.js';

export const ROOT = join(import.meta.dirname, '../..');
export const MIB = 2 ** 20;
const PEERS = join(ROOT, 'bench/peers');

/** The two policies that the peers implement too. */
export const POLICIES = {
  'image-prefix': { options: { prefixes: ['ghcr.io/cybozu/', 'quay.io/cybozu/'] } },
  'ephemeral-storage': {},
};

/** The variables that the Dockerfile sets, so that usher runs here as it does in its image. */
const IMAGE_ENV = Object.fromEntries(
  [...readFileSync(join(ROOT, 'Dockerfile'), 'utf8').matchAll(/^ENV (\w+)=(.*)$/gm)].map((match) => match.slice(1)),
);

export const podReview = () => JSON.parse(readFileSync(join(ROOT, 'test/fixtures/reviews/pod-create.json'), 'utf8'));

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

/** Runs `work` with servers on loopback that share one certificate and token, and ends them afterwards. */
export async function withLab(work) {
  const folder = mkdtempSync(join(tmpdir(), 'usher-bench-'));
  const credentials = await createStandaloneCredentials(['127.0.0.1'], 1);
  const lab = new Lab(folder, credentials);
  try {
    return await work(lab);
  } finally {
    lab.close();
  }
}

class Lab {
  #children = [];

  constructor(folder, { ca, cert, key, token }) {
    Object.assign(this, { folder, ca, token });
    this.write('tls.crt', cert);
    this.write('tls.key', key);
    this.write('token', token);
  }

  write(name, content) {
    writeFileSync(join(this.folder, name), typeof content === 'string' ? content : JSON.stringify(content));
    return join(this.folder, name);
  }

  /** Starts `usher serve` from the built package, with its default log level and metrics and the image's variables. */
  async usher(handlers, flags = [], env = {}) {
    const [port, metricsPort] = await freePorts(2);
    const config = this.write(`usher-${port}.yaml`, { version: 1, handlers });
    const args = [`--config=${config}`, `--cert-dir=${this.folder}`, `--port=${port}`, `--metrics-port=${metricsPort}`];
    const allEnv = { ...IMAGE_ENV, ...env, NODE_OPTIONS: `${IMAGE_ENV.NODE_OPTIONS} ${env.NODE_OPTIONS ?? ''}` };
    const server = await this.#start(join(ROOT, 'dist/src/cli/main.js'), ['serve', ...args, ...flags], allEnv, port);
    return { ...server, config, metrics: async () => (await fetch(`http://127.0.0.1:${metricsPort}/metrics`)).text() };
  }

  /** Starts a server to compare with: `floor` or `pepr`. */
  async peer(name) {
    installPeers();
    return this.program(join(PEERS, `${name}.js`));
  }

  /** Starts a server that takes its port, certificate and token from Pepr's variables. */
  async program(path, moreEnv = {}) {
    const [port] = await freePorts(1);
    const [SSL_CERT_PATH, SSL_KEY_PATH] = ['tls.crt', 'tls.key'].map((file) => join(this.folder, file));
    const env = { PORT: port, SSL_CERT_PATH, SSL_KEY_PATH, PEPR_API_PATH: this.token, LOG_LEVEL: 'warn' };
    return this.#start(path, [], { ...env, ...moreEnv, TMPDIR: this.folder }, port);
  }

  /** Starts Open Policy Agent with the validating rule. */
  async opa() {
    const [port] = await freePorts(1);
    const args = [
      ...['run', '--server', '--skip-version-check', '--log-level=error', `--addr=127.0.0.1:${port}`],
      `--tls-cert-file=${join(this.folder, 'tls.crt')}`,
      `--tls-private-key-file=${join(this.folder, 'tls.key')}`,
      join(PEERS, 'images.rego'),
    ];
    const child = spawn(requireTool('opa'), args, { stdio: ['ignore', 'ignore', 'inherit'], env: {} });
    const server = await this.#connect(child, port, '/health', () => '/');
    return { ...server, usage: () => usageOfProcess(child.pid) };
  }

  /** Sends `body` `amount` times with h2load. Gives the server's CPU per review and its memory with h2load's figures. */
  async load(server, route, body, amount, connections = 16) {
    const { text: answer } = await server.post(route, body);
    const url = `https://127.0.0.1:${server.port}${server.pathOf(route)}`;
    const before = await server.usage();
    const result = await runH2load({ url, body, answer, amount, connections, folder: this.folder });
    const after = await server.usage();
    return { ...result, cpu: (after.cpu - before.cpu) / amount, rss: after.rss };
  }

  close() {
    for (const child of this.#children) child.kill('SIGKILL');
    rmSync(this.folder, { recursive: true, force: true });
  }

  async #start(program, args, env, port) {
    const child = fork(program, args, {
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
      execArgv: ['--expose-gc', `--import=${import.meta.resolve('./usage.js')}`],
      env: { PATH: process.env.PATH, ...env },
    });
    const server = await this.#connect(child, port, '/healthz', (route) => `/${route}/${this.token}?timeout=10s`);
    return {
      ...server,
      /** Gives the server's CPU in microseconds and memory in bytes. With `collect`, it first collects its garbage. */
      usage: (message = 'report') => ask(child, message),
    };
  }

  /** Waits until a server is healthy, and gives the means to call it. `pathOf` gives the path of a route. */
  async #connect(child, port, healthPath, pathOf) {
    this.#children.push(child);
    const call = async (path, body, options) => {
      const [method, headers] = [body === undefined ? 'GET' : 'POST', { 'content-type': 'application/json' }];
      const sent = request({ host: '127.0.0.1', port, path, method, headers, ca: this.ca, ...options });
      sent.on('error', () => {});
      // Send a large body in pieces, or this process would stall while it encrypts bodies that are never read.
      if (Buffer.isBuffer(body)) Readable.from(piecesOf(body)).pipe(sent.setHeader('content-length', body.length));
      else sent.end(body);
      const [response] = await once(sent, 'response');
      const answer = { status: response.statusCode, headers: response.headers, text: await text(response) };
      // Like Go's client, stop sending a body once it is answered.
      if (!sent.writableFinished) sent.destroy();
      return answer;
    };
    for (let tries = 0; (await call(healthPath).catch(() => {}))?.status !== 200; tries++) {
      if (child.exitCode !== null || tries > 600) throw new Error(`${child.spawnargs.join(' ')} did not start`);
      await sleep(100);
    }
    return { port, ca: this.ca, call, pathOf, post: (route, body, options) => call(pathOf(route), body, options) };
  }
}

function* piecesOf(buffer) {
  for (let start = 0; start < buffer.length; start += MIB / 16) yield buffer.subarray(start, start + MIB / 16);
}

/** The usage of a program that cannot report its own, from Linux's /proc. That counts CPU in ticks of 10 ms. */
function usageOfProcess(pid) {
  const [userTicks, systemTicks] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ').slice(13, 15).map(Number);
  const [, kibibytes] = /^VmRSS:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'));
  return { cpu: (userTicks + systemTicks) * 10_000, rss: kibibytes * 1024 };
}

export function installPeers() {
  if (existsSync(join(PEERS, 'node_modules'))) return;
  execSync('npm ci --ignore-scripts --legacy-peer-deps', { cwd: PEERS, stdio: ['ignore', 2, 2] });
}

function ask(child, message) {
  return new Promise((resolve, reject) => {
    const fail = () => reject(new Error(`${child.spawnargs.join(' ')} stopped`));
    child.once('exit', fail).once('message', (answer) => {
      child.off('exit', fail);
      resolve(answer);
    });
    child.send(message);
  });
}
