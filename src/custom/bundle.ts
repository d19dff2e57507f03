import { createRequire, isBuiltin } from 'node:module';
import { dirname, relative, resolve, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { BuildFailure, BuildOptions, BuildResult, Message, OutputFile, Plugin } from 'esbuild';
import { InputError } from '../base/errors.js';
import { suggest } from '../base/schema.js';
import { isPath } from '../config/names.js';
import type { SourceFiles } from '../config/source-files.js';
import { compress, mapFileOf, packedModules } from './packed.js';

const OWN_MODULES = ['kube-usher', 'kube-usher/pepr'];

/** The imports that usher answers with its Pepr layer. */
const PEPR_IMPORT = /^(pepr|kubernetes-fluent-client)(\/|$)|^kube-usher\/pepr$/;

/** The modules of usher that a bundle imports, by specifier. */
export type Provided = Map<string, object>;

/**
 * Compiles a custom handler and its imports into the text of a function, `async (require) => exports`, whose errors map
 * to the source. `sourceFiles` is told of each file that is read.
 */
export async function bundleHandler(
  specifier: string,
  directory: string,
  sourceFiles?: SourceFiles,
): Promise<{ code: string; provided: Provided }> {
  const options = asFunction(specifier, directory);
  const { outputs, provided } = await build({ options, specifier, directory, ships: false, sourceFiles });
  return { code: outputs[0]!.text, provided };
}

/** Compiles a custom handler for an install, where it is to be `file`. Gives that and its source map, by path. */
export async function packHandler(specifier: string, directory: string, file: string): Promise<Map<string, Buffer>> {
  const { outputs } = await build({ options: asModule(specifier, file), specifier, directory, ships: true });
  const packed = (isMap: boolean): Buffer =>
    compress(outputs.find(({ path }) => path.endsWith('.map') === isMap)!.text);
  return new Map([
    [file, packed(false)],
    [mapFileOf(file), packed(true)],
  ]);
}

export function importsPepr(provided: Provided): boolean {
  return [...provided.keys()].some((path) => PEPR_IMPORT.test(path));
}

interface Job {
  options: BuildOptions;
  specifier: string;
  directory: string;
  /** Whether the result is for an install. */
  ships: boolean;
  sourceFiles?: SourceFiles;
}

async function build(job: Job): Promise<{ outputs: OutputFile[]; provided: Provided }> {
  const { options, specifier, directory, ships, sourceFiles } = job;
  // esbuild is loaded with `require`, because `import` would first scan all of its CommonJS for export names.
  const esbuild = createRequire(import.meta.url)('esbuild') as typeof import('esbuild');
  const provided: Provided = new Map();
  const compile = ({ plugins = [], ...more }: BuildOptions): Promise<BuildResult<{ write: false }>> =>
    esbuild.build({
      ...options,
      ...more,
      absWorkingDir: directory,
      bundle: true,
      write: false,
      format: 'esm',
      platform: 'node',
      target: 'node20',
      logLevel: 'silent',
      plugins: [
        ...(sourceFiles ? [noteFiles(sourceFiles)] : []),
        ...plugins,
        providedModules(provided, ships),
        packedModules,
      ],
    });
  try {
    const plain = compile({});
    await Promise.allSettled([plain]);
    if (!importsPepr(provided)) return { outputs: (await plain).outputFiles, provided };

    // Only compiling shows whether a file imports Pepr. If it does, it is compiled again with the options for that.
    const { peprOptions } = await import('./pepr-build.js');
    const { outputFiles, warnings } = await compile(await peprOptions(resolve(directory, specifier), sourceFiles));
    const missing = warnings.filter(({ id, text }) => id === 'import-is-undefined' && text.includes('"provided:'));
    if (missing.length > 0) throw new InputError(missing.map((message) => describe(message, directory)).join('; '));
    return { outputs: outputFiles, provided };
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    if (!errors) throw error;
    for (const folder of errors.flatMap((message) => foldersSearched(message, directory))) sourceFiles?.add(folder);
    throw new InputError(errors.map((message) => describe(message, directory)).join('; '));
  } finally {
    // End esbuild's child process, which would otherwise stay for as long as the server runs.
    await esbuild.stop();
  }
}

/** esbuild's name for the entry that `asFunction` gives it as text. */
const ENTRY = '<stdin>';

/**
 * Has esbuild write a function for `eval`. A module would not do: the image has no writable folder to import one from,
 * and Node does not map the errors of a module in a data URL to their source.
 */
function asFunction(specifier: string, directory: string): BuildOptions {
  const file = resolve(directory, specifier);
  const entry = JSON.stringify(isPath(specifier) ? file : specifier);
  return {
    stdin: { contents: `import * as all from ${entry}; usherExports = all;`, resolveDir: directory },
    banner: { js: "(async (require) => { 'use strict'; let usherExports;" },
    footer: { js: 'return { ...usherExports }; })' },
    define: {
      'import.meta': JSON.stringify({ url: pathToFileURL(file).href }),
      __dirname: JSON.stringify(dirname(file)),
      __filename: JSON.stringify(file),
    },
    sourcemap: 'inline',
    sourcesContent: false,
    sourceRoot: `${pathToFileURL(directory).href}/`,
  };
}

/** Has esbuild write a module that is the same on every machine. */
function asModule(specifier: string, file: string): BuildOptions {
  // The module defines `require`, because bundled CommonJS packages call it for Node's own modules.
  const js = "const require = process.getBuiltinModule('node:module').createRequire(process.execPath);";
  return {
    entryPoints: [specifier],
    outfile: file,
    banner: { js },
    // Names are not shortened: stacks show them, some libraries read them, and they compress well.
    minifyWhitespace: true,
    minifySyntax: true,
    sourcemap: 'external',
    sourcesContent: false,
  };
}

/** The running copy of a module of usher's, even if another is installed. The Pepr layer is loaded only if it is used. */
async function ownModule(path: string): Promise<object> {
  return path === 'kube-usher' ? import('../sdk.js') : (await import('../pepr/provided.js')).providedAs(path);
}

/**
 * Keeps usher, Pepr and Node's modules out of the bundle, and adds those of the first two to `provided`. Their exports
 * are listed, so a wrong import gets its line.
 */
function providedModules(provided: Provided, ships: boolean): Plugin {
  const namespace = 'provided';
  return {
    name: 'usher',
    setup(build) {
      build.onResolve({ filter: /^[^./]/ }, async ({ path, kind, namespace: from }) => {
        if (from === namespace) return { path, external: true };
        if (isBuiltin(path)) return ships ? undefined : { path, namespace };
        if (path !== 'kube-usher' && !PEPR_IMPORT.test(path)) {
          if (!path.startsWith('kube-usher/')) return undefined;
          return { errors: [{ text: `a handler cannot import "${path}"; ${suggest(path, OWN_MODULES)}` }] };
        }
        provided.set(path, await ownModule(path));
        // A shipped module's `require` reaches only Node's own modules, so a `require` of usher becomes an import.
        const staysAsItIs = ships && path === 'kube-usher' && kind !== 'require-call';
        return staysAsItIs ? { path, external: true } : { path, namespace };
      });
      build.onLoad({ filter: /.*/, namespace }, ({ path }) => {
        const from = JSON.stringify(path);
        const exports = provided.get(path);
        if (!exports) return { contents: `module.exports = require(${from});` };
        const names = Object.keys(exports);
        if (ships) return { contents: `export { ${names.join()} } from ${from};` };
        if (names.includes('default')) return { contents: `export default require(${from}).default;` };
        return { contents: `export const { ${names.join()} } = require(${from});` };
      });
    },
  };
}

/** Notes each file that esbuild is about to read, except those of installed packages, which nobody edits. */
function noteFiles(sourceFiles: SourceFiles): Plugin {
  return {
    name: 'note-files',
    setup(build) {
      build.onLoad({ filter: /.*/, namespace: 'file' }, ({ path }) => {
        if (!path.split(sep).includes('node_modules')) sourceFiles.addCode(path);
        return undefined;
      });
    },
  };
}

/** For an error about an import that was not found: the folders in which a new file could mend it. */
function foldersSearched({ text, location }: Message, directory: string): string[] {
  const [, specifier] = /^Could not resolve "(.*)"/.exec(text) ?? [];
  if (specifier === undefined) return [];
  if (!isPath(specifier)) return [resolve(directory, 'node_modules')];
  const importer = resolve(directory, location?.file ?? ENTRY);
  const missing = resolve(dirname(importer), specifier);
  // The specifier may name a file, or a folder that has an index file.
  return [dirname(missing), missing];
}

function describe({ text, location, notes }: Message, directory: string): string {
  if (!location || location.file === ENTRY) {
    return `${text.replace(directory, '.')}; paths start at the folder of the configuration file`;
  }
  const problem = text
    .replace(/^No matching export in "provided:(.*)" for import/, '$1 does not export')
    .replace(/^Import (".*") will always be undefined .* "provided:(.*)"$/, '$2 does not export $1')
    .replace(/^pepr\/usher\/(\w+) does not export/, "Pepr's $1 has no");
  const isPackageMissing = /^Could not resolve "[^./]/.test(text);
  const guess = notes.find((note) => note.text.startsWith('Did you mean'))?.text;
  const hint = isPackageMissing ? 'Is it installed?' : guess;
  return `${relative('.', resolve(directory, location.file))}:${location.line}: ${problem}${hint ? `. ${hint}` : ''}`;
}
