// Bundles the little that usher uses of some libraries. Each bundle replaces the file in dist/ that re-exports it.
import { readFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { build } from 'esbuild';

const CLIENT_NODE = '@kubernetes/client-node';

/** What `KubeConfig` imports but few kubeconfigs need. Each is loaded from the installed package when first used. */
const DEFERRED = {
  './gen/index.js': ['createConfiguration', 'ServerConfiguration'],
  hpagent: ['HttpProxyAgent', 'HttpsProxyAgent'],
  'jsonpath-plus': ['JSONPath'],
  'node-fetch': ['Headers'],
  'openid-client': ['discovery', 'refreshTokenGrant'],
  rfc4648: ['base64url'],
  'socks-proxy-agent': ['SocksProxyAgent'],
};

/** The source of `defer`, which stands in for a function, class or object until that is called, constructed or read. */
const DEFER = `
import { createRequire } from 'node:module';
export function defer(specifier, name) {
  const load = () => createRequire(createRequire(import.meta.url).resolve('${CLIENT_NODE}'))(specifier)[name];
  return new Proxy(function () {}, {
    apply: (_, self, args) => load().apply(self, args),
    construct: (_, args) => new (load())(...args),
    get: (_, key) => load()[key],
  });
}`;

function standInsFor(specifier) {
  const lines = DEFERRED[specifier].map((name) => `export const ${name} = defer('${specifier}', '${name}');`);
  return [`import { defer } from 'defer';`, ...lines].join('\n');
}

const deferImports = {
  name: 'defer-imports',
  setup(bundler) {
    bundler.onResolve({ filter: /.*/ }, ({ path, importer }) => {
      if (path === CLIENT_NODE) return { path: resolve('node_modules', CLIENT_NODE, 'dist/config.js') };
      // usher depends on the same js-yaml, and has loaded it by then.
      if (path === 'js-yaml') return { path, external: true };
      if (path === 'defer' || Object.hasOwn(DEFERRED, path)) return { path, namespace: 'deferred' };
      if (/^(\.|node:)/.test(path)) return undefined;
      return { errors: [{ text: `${relative('.', importer)} now imports ${path}; add it to DEFERRED` }] };
    });
    bundler.onLoad({ filter: /.*/, namespace: 'deferred' }, ({ path }) => ({
      contents: path === 'defer' ? DEFER : standInsFor(path),
    }));
  },
};

const manifestOf = (name) => JSON.parse(readFileSync(join('node_modules', name, 'package.json'), 'utf8'));

function noticeOf(name) {
  const licence = readFileSync(join('node_modules', name, 'LICENSE'), 'utf8');
  return `/* Bundled from parts of ${name} ${manifestOf(name).version}, under this licence:\n\n${licence}*/`;
}

/** Sigstore's packages all have the same licence. They are CommonJS, so need `require`. */
function sigstoreBanner() {
  const others = ['verify', 'bundle', 'core'].map((name) => `@sigstore/${name}`);
  return [
    noticeOf('@sigstore/protobuf-specs'),
    `/* And, under the same licence, from ${others.map((name) => `${name} ${manifestOf(name).version}`).join(', ')}.`,
    '   Copyright The Sigstore Authors. */',
    "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);",
  ].join('\n');
}

async function bundle(file, banner, options = {}) {
  await build({
    entryPoints: [`./${file}.ts`],
    outfile: `dist/${file}.js`,
    bundle: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    banner: { js: banner },
    ...options,
  });
}

/** The files that become bundles, without their extension. */
const [DECODER, KUBE_CONFIG] = ['src/base/decoder', 'src/cluster/kube-config'];
const SIGSTORE = 'webhooks/verify-image/signatures/sigstore';
const ED25519PH = 'webhooks/verify-image/signatures/ed25519ph';
export const LIBRARY_FILES = [DECODER, KUBE_CONFIG, SIGSTORE, ED25519PH];

export async function bundleLibraries() {
  await bundle(DECODER, noticeOf('@exodus/bytes'));
  await bundle(SIGSTORE, sigstoreBanner());
  await bundle(
    ED25519PH,
    `${noticeOf('@noble/curves')}\n/* And from @noble/hashes, of the same author and licence. */`,
  );
  // Imported from the package, `KubeConfig` brings the generated client of every Kubernetes API: 70 MiB and 0.6 s.
  await bundle(KUBE_CONFIG, noticeOf(CLIENT_NODE), {
    plugins: [deferImports],
    // Fail the build if a later client-node uses a name that DEFERRED lacks.
    logOverride: { 'import-is-undefined': 'error' },
  });
}
