// Replaces the program's entry and its larger commands with bundles. People run `usher check` on every save, and Node
// takes longer to load a hundred modules one by one than the check itself takes.
import { isBuiltin } from 'node:module';
import { dirname, relative, resolve, sep } from 'node:path';
import { build } from 'esbuild';
import { prepareChunks } from './bundle-chunks.js';
import { bundleLibraries, LIBRARY_FILES } from './bundle-libraries.js';

/** No bundle gets its own copy of these: `InputError` is recognised by its class, and the rest are bundles already. */
const SHARED = ['src/base/errors', ...LIBRARY_FILES].map((file) => resolve(`${file}.js`));

/**
 * The commands that get a bundle, besides `check`. `serve` cannot: programs that embed usher run its file with handlers
 * made from the unbundled API, whose classes must be the ones that the server knows.
 */
const BUNDLED_COMMANDS = ['audit', 'manifests', 'handlers', 'status'];

/** Every bundled command reads YAML, and this package is one file when imported but many when required. */
const IMPORTED_PACKAGE = 'js-yaml';

/** Functions that most runs never call, by their module. Each loads that module when it is first called. */
const SELDOM_CALLED = { 'fastest-levenshtein': ['closest', 'distance'] };

function exportsOnCall(path) {
  const exportOf = (name) => `export const ${name} = (...args) => require('${path}').${name}(...args);`;
  return SELDOM_CALLED[path].map(exportOf).join('\n');
}

/** A relative import of `file`, for the bundle that replaces `entry`. */
function importPath(entry, file) {
  return `./${relative(dirname(entry), file).replaceAll(sep, '/')}`;
}

/** Exports each name by itself, and the bundle keeps those in use. Otherwise esbuild copies them all for each import. */
async function exportsOfNodeModule(path) {
  const names = Object.keys(await import(path)).filter((name) => name !== 'default');
  return [
    `const nodeModule = require('${path}');`,
    'export default nodeModule;',
    ...names.map((name) => `const $${name} = /* @__PURE__ */ Reflect.get(nodeModule, '${name}');`),
    ...names.map((name) => `export { $${name} as ${name} };`),
  ].join('\n');
}

/** Keeps packages and the shared modules out of a bundle, and with `leavesOutCommands` every dynamic import too. */
function leaveOut(entry, leavesOutCommands) {
  return {
    name: 'leave-out',
    setup(bundler) {
      bundler.onResolve({ filter: /^\./ }, ({ path, resolveDir, kind }) => {
        const file = resolve(resolveDir, path);
        const isLeftOut = SHARED.includes(file) || (leavesOutCommands && kind === 'dynamic-import');
        return isLeftOut ? { path: importPath(entry, file), external: true } : undefined;
      });
      // Turn each import of a package into a `require`. An import would rise to the top of the bundle, and load the
      // package even if no configured handler needs it.
      bundler.onResolve({ filter: /^[^./]/ }, ({ path, kind }) => {
        const isOnDemand = kind === 'import-statement' && path !== IMPORTED_PACKAGE;
        return isOnDemand ? { path, namespace: 'on-demand' } : { path, external: true };
      });
      bundler.onLoad({ filter: /.*/, namespace: 'on-demand' }, async ({ path }) => {
        if (Object.hasOwn(SELDOM_CALLED, path)) return { contents: exportsOnCall(path) };
        return { contents: isBuiltin(path) ? await exportsOfNodeModule(path) : `module.exports = require('${path}');` };
      });
    },
  };
}

async function bundle(entry, { leavesOutCommands = false, hasChunks = false } = {}) {
  // Bundled modules find files from their own URL, and all that do sit one folder below src/. So they get such a URL.
  const moduleUrl = `new URL('${importPath(entry, 'src/cli/main.js')}', import.meta.url).href`;
  const banner = [
    "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);",
    `const bundledModuleUrl = ${moduleUrl};`,
  ];
  const { plugins = [], ...chunkOptions } = hasChunks ? prepareChunks(entry) : {};
  await build({
    ...chunkOptions,
    entryPoints: [`./${entry}`],
    outdir: `dist/${dirname(entry)}`,
    bundle: true,
    format: 'esm',
    // Less text is parsed sooner. Names stay, so that a stack can still be read.
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 200,
    platform: 'node',
    target: 'node20.19',
    banner: { js: banner.join('\n') },
    define: { 'import.meta.url': 'bundledModuleUrl' },
    plugins: [leaveOut(entry, leavesOutCommands), ...plugins],
  });
}

await Promise.all([
  bundleLibraries(),
  bundle('src/cli/main.ts', { leavesOutCommands: true }),
  bundle('src/cli/commands/check.ts', { hasChunks: true }),
  ...BUNDLED_COMMANDS.map((name) => bundle(`src/cli/commands/${name}.ts`)),
]);
