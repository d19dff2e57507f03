// A real registry and the real cosign, both on loopback. It is plain JavaScript, so that a benchmark can use it too.
import { execFile, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';

export const MANIFEST = 'application/vnd.oci.image.manifest.v1+json';
export const INDEX = 'application/vnd.oci.image.index.v1+json';

const PATH = [process.env.KUBEBUILDER_ASSETS, process.env.PATH].filter(Boolean).join(delimiter);
const missing = (program) => new Error(`${program} is not on the PATH; CONTRIBUTING.md says how to install it`);

export const digestOf = (bytes) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;

/** Serves `answer` on a free loopback port. */
export async function listen(answer) {
  const server = createServer(answer);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const host = `127.0.0.1:${server.address().port}`;
  return { server, host, url: `http://${host}`, stop: () => server.close().closeAllConnections() };
}

/** Starts crane's registry: plain HTTP, no login, no Referrers API. A `name` is a repository, without the host. */
export async function startRegistry() {
  const child = spawn('crane', ['registry', 'serve', '--address=127.0.0.1:0'], {
    env: { PATH },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const port = await new Promise((resolve, reject) => {
    child.on('error', () => reject(missing('crane'))).on('exit', () => reject(new Error('the registry ended')));
    createInterface(child.stderr).on('line', (line) => {
      const found = /serving on port (\d+)/.exec(line);
      if (found) resolve(found[1]);
    });
  });
  const host = `127.0.0.1:${port}`;

  async function call(path, options) {
    const response = await fetch(`http://${host}/v2/${path}`, options);
    if (!response.ok) throw new Error(`${path}: HTTP ${response.status}: ${await response.text()}`);
    return Buffer.from(await response.arrayBuffer());
  }
  /** Each `put` gives the descriptor of what it stored. */
  async function putBlob(name, body, mediaType) {
    await call(`${name}/blobs/uploads/?digest=${digestOf(body)}`, { method: 'POST', body });
    return { mediaType, digest: digestOf(body), size: Buffer.byteLength(body) };
  }
  async function putBytes(name, tag, body) {
    const { mediaType = MANIFEST } = JSON.parse(body);
    const digest = digestOf(body);
    await call(`${name}/manifests/${tag ?? digest}`, { method: 'PUT', headers: { 'content-type': mediaType }, body });
    return { mediaType, digest, size: Buffer.byteLength(body) };
  }
  const putManifest = (name, tag, manifest) => putBytes(name, tag, JSON.stringify({ schemaVersion: 2, ...manifest }));

  return {
    host,
    putBlob,
    putManifest,
    blob: (name, digest) => call(`${name}/blobs/${digest}`),
    manifest: async (name, reference) => JSON.parse(await call(`${name}/manifests/${reference}`)),

    /** Pushes an image without layers, whose digest follows from `content`. Gives its descriptor and its names. */
    async push(name, { tag = 'v1', content = name } = {}) {
      const settings = JSON.stringify({ architecture: 'amd64', os: 'linux', author: content });
      const config = await putBlob(name, settings, 'application/vnd.oci.image.config.v1+json');
      const descriptor = await putManifest(name, tag, { mediaType: MANIFEST, config, layers: [] });
      const { digest } = descriptor;
      return { name, digest, descriptor, tagged: `${host}/${name}:${tag}`, pinned: `${host}/${name}@${digest}` };
    },

    /** Copies a manifest, and those that it lists. This registry shares blobs among its repositories. */
    async copy(name, reference, toName, toTag) {
      const body = await call(`${name}/manifests/${reference}`);
      for (const { digest } of JSON.parse(body).manifests ?? []) await this.copy(name, digest, toName);
      await putBytes(toName, toTag, body);
    },

    async stop() {
      if (child.kill()) await once(child, 'exit');
    },
  };
}

/**
 * cosign, in a folder of its own and with none of the user's logins. Every method passes the flags that keep it from
 * Sigstore's public services. Should it try one all the same, a proxy refuses, and the method throws.
 */
export async function startCosign() {
  const folder = mkdtempSync(join(tmpdir(), 'usher-cosign-'));
  const attempts = [];
  const proxy = await listen((request, response) => {
    attempts.push(request.url);
    response.writeHead(403).end();
  });
  proxy.server.on('connect', (request, socket) => {
    attempts.push(request.url);
    socket.on('error', () => {}).end('HTTP/1.1 403 Forbidden\r\n\r\n');
  });
  const env = { PATH, HOME: folder, COSIGN_PASSWORD: '', HTTPS_PROXY: proxy.url, HTTP_PROXY: proxy.url };

  function write(name, content) {
    writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
    return join(folder, name);
  }
  const emptyRoot = write('empty-root.json', {
    mediaType: 'application/vnd.dev.sigstore.trustedroot+json;version=0.1',
  });

  async function attempt(args) {
    const { error, stderr } = await new Promise((resolve) => {
      execFile('cosign', args, { cwd: folder, env }, (error, _, stderr) => resolve({ error, stderr }));
    });
    if (error?.code === 'ENOENT') throw missing('cosign');
    if (attempts.length > 0) throw new Error(`cosign ${args.join(' ')} tried to reach ${attempts.splice(0)}`);
    return { ok: !error, stderr };
  }
  async function run(args) {
    const { ok, stderr } = await attempt(args);
    if (!ok) throw new Error(`cosign ${args.join(' ')} failed: ${stderr}`);
  }

  /** A signer is the name of a key, or what `identity` of `sigstore-mock.js` gives. */
  function signingFlags(signer, format) {
    const isBundle = format === 'bundle';
    const common = ['--yes', `--new-bundle-format=${isBundle}`];
    if (typeof signer !== 'string') return [...common, ...signer.signingFlags(isBundle)];
    return [...common, '--use-signing-config=false', '--tlog-upload=false', `--key=${signer}.key`];
  }
  function verifyingFlags(signer) {
    if (typeof signer !== 'string') return signer.verifyingFlags;
    return ['--insecure-ignore-tlog', `--trusted-root=${emptyRoot}`, `--key=${signer}.pub`];
  }

  let predicates = 0;
  return {
    folder,
    write,

    /** Makes a key, or imports a private one in PEM. Gives the path of the public half. */
    async key(name, pem) {
      const command = pem ? ['import-key-pair', `--key=${write(`${name}.pem`, pem)}`] : ['generate-key-pair'];
      await run([...command, `--output-key-prefix=${name}`]);
      return join(folder, `${name}.pub`);
    },
    /** `format` is `legacy` or `bundle`. */
    sign: (image, signer, format, flags = []) => run(['sign', ...signingFlags(signer, format), ...flags, image]),
    attest(image, signer, format, type, predicate) {
      const file = write(`predicate-${predicates++}.json`, predicate);
      return run(['attest', ...signingFlags(signer, format), `--type=${type}`, `--predicate=${file}`, image]);
    },
    /** cosign's own verdict: on the signature, or with `type` on an attestation. */
    async accepts(image, signer, { type, flags = [] } = {}) {
      const command = type ? ['verify-attestation', `--type=${type}`] : ['verify'];
      return (await attempt([...command, ...verifyingFlags(signer), ...flags, image])).ok;
    },

    stop() {
      proxy.stop();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
