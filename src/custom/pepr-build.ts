// What esbuild needs in order to compile a file that imports Pepr as Pepr's own build would.
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, extname, join } from 'node:path';
import type { BuildOptions, Loader, Plugin } from 'esbuild';
import type { SourceFiles } from '../config/source-files.js';
import { PACKED_ENDING } from './packed.js';
import { packageIn, unlinkedPackages } from './workspaces.js';

const VARIABLES = 'usher:pepr-variables';

/** `entry` is the path of the handler's file. */
export async function peprOptions(entry: string, sourceFiles?: SourceFiles): Promise<BuildOptions> {
  // A packed module has its variables, and neither types nor imports of packages are left in it.
  if (entry.endsWith(PACKED_ENDING)) return { keepNames: true };
  const packageFile = nearest('package.json', entry);
  if (packageFile) sourceFiles?.add(packageFile);
  const { uuid, env } = (packageFile && (await packageIn(dirname(packageFile))).pepr) || {};
  return {
    // Modules read the names of their classes.
    keepNames: true,
    tsconfigRaw: JSON.stringify({
      extends: nearest('tsconfig.json', entry),
      // Drop each import that is used only as a type. These settings would keep it, and Pepr's types are not here.
      compilerOptions: { verbatimModuleSyntax: false, preserveValueImports: false, importsNotUsedAsValues: 'remove' },
    }),
    // Modules import packages that Pepr brings, such as undici. Where those are not installed, usher's own are taken.
    nodePaths: createRequire(import.meta.url).resolve.paths('ramda') ?? [],
    alias: await unlinkedPackages(dirname(entry)),
    inject: env ? [VARIABLES] : [],
    plugins: [variablesFirst({ uuid, env }), checkMembers],
  };
}

/** The file of this name in the folder of `path`, or in the closest folder above it. */
function nearest(name: string, path: string): string | undefined {
  const folder = dirname(path);
  if (existsSync(join(folder, name))) return join(folder, name);
  return folder === dirname(folder) ? undefined : nearest(name, folder);
}

/** Sets the variables of `pepr.env` before any other code runs. `new PeprModule` comes too late for top-level code. */
function variablesFirst(settings: object): Plugin {
  return {
    name: 'pepr-variables',
    setup(build) {
      build.onResolve({ filter: new RegExp(`^${VARIABLES}$`) }, () => ({ path: 'variables', namespace: 'pepr' }));
      build.onLoad({ filter: /.*/, namespace: 'pepr' }, () => ({
        contents: `import { setVariables } from 'pepr/usher/variables'; setVariables(${JSON.stringify(settings)});`,
      }));
    },
  };
}

/** An import of names from Pepr or its client, at the start of a line. */
const NAMED_IMPORT =
  /^[^\S\n]*import\s*\{[^}]*\}\s*from\s*['"](?:pepr|kube-usher\/pepr|kubernetes-fluent-client)['"];?/gm;
/** One name of such an import that holds other names, with its alias. */
const HOLDER = /(?<=[{,]\s*)(a|kind|models|sdk|PeprUtils|R)(?:\s+as\s+([\w$]+))?\s*(?:,|(?=\}))/g;

const COMMENT = /\/\/.*|\/\*[^]*?\*\//g;

const lineBreaksOf = (text: string): string => text.replace(/[^\n]/g, '');

/** A declaration that takes names out of another, as in `const { writeEvent } = sdk`. */
const DESTRUCTURING = /\b((?:const|let|var)\s*\{([^{}]*)\}\s*=\s*)([\w$]+)\b(?!\s*[.[(?$])/gm;

/** Writes out each name that is destructured from one of `holders`, as `(sdk.writeEvent, sdk)`, so that it is checked. */
function withMembersNamed(source: string, holders: string[]): string {
  return source.replace(DESTRUCTURING, (text, start: string, list: string, holder: string) => {
    if (!holders.includes(holder)) return text;
    // A name with a default may be missing.
    const names = list.replace(COMMENT, '').match(/(?<=(?:^|,)\s*)[A-Za-z_$][\w$]*(?=\s*(?::|,|$))/g) ?? [];
    return `${start}(${[...names.map((name) => `${holder}.${name}`), holder].join()})`;
  });
}

/**
 * Has esbuild check a name such as `kind.Pod` or `sdk.writeEvent`, so that a missing one stops the load. It checks only
 * the members of an `import * as`, so each such name is imported that way. The lines of the file stay as they are.
 */
const checkMembers: Plugin = {
  name: 'pepr-members',
  setup(build) {
    build.onLoad({ filter: /\.m?[jt]s$/, namespace: 'file' }, async ({ path }) => {
      if (path.includes('node_modules')) return undefined;
      const source = await readFile(path, 'utf8');
      const holders: string[] = [];
      const imported = source.replace(NAMED_IMPORT, (statement) => {
        let added = '';
        const rest = statement
          .replace(COMMENT, lineBreaksOf)
          .replace(HOLDER, (text, name: string, alias: string = name) => {
            holders.push(alias);
            added += `import * as ${alias} from 'pepr/usher/${name}';`;
            return lineBreaksOf(text);
          });
        return added + rest;
      });
      const contents = withMembersNamed(imported, holders);
      return contents === source ? undefined : { contents, loader: extname(path).slice(-2) as Loader };
    });
  },
};
