// Reads the files of a configuration, and those that they include.
import { readdir, realpath, stat } from 'node:fs/promises';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { InputError } from '../base/errors.js';
import { cannotRead, readText } from '../base/files.js';
import { readYaml, type Path } from '../base/yaml.js';
import { checkFile, describeProblem, refuseProblems, sourceOf } from './config.js';
import type { Config, ConfigFile, ConfigSource } from './config.js';
import type { SourceFiles } from './source-files.js';

/** The paths of a configuration's files or, for programs that embed usher, its content. */
export type ConfigInput = string | string[] | Config;

const ROLE = 'the configuration';

/** The names that count in an included folder. */
const CONFIG_FILE_NAME = /\.(ya?ml|json)$/i;

/** A file on the way from the command line to the one that is being read. */
interface Includer {
  name: string;
  realPath: string;
}

/** Reads and merges a configuration. `sourceFiles` is told of each file and folder that it depends on. */
export async function readConfig(input: ConfigInput, sourceFiles?: SourceFiles): Promise<ConfigSource> {
  const reader = new Reader(sourceFiles);
  if (typeof input === 'string' || Array.isArray(input)) {
    const names = [input].flat();
    for (const name of names) await reader.readFile(name, [], names.length === 1);
    if (reader.files.length === 0) throw emptyError(names.join(', '));
  } else {
    await reader.add(
      checkFile(structuredClone(input), process.cwd(), () => 'config', true),
      '.',
      [{ name: 'config', realPath: '' }],
    );
  }
  const last = reader.files.at(-1)!;
  if (!reader.files.some(({ content }) => content.version)) {
    refuseProblems([{ path: ['version'], message: 'is missing; add "version: 1"' }], last.locate);
  }
  return sourceOf(reader.files);
}

function emptyError(name: string): InputError {
  return new InputError(`${name}: is empty; start with "version: 1" and list some "handlers"`);
}

class Reader {
  /** The files that were read, in the order in which they are merged. */
  readonly files: ConfigFile[] = [];
  /** The real paths of the files read. Each counts once, or a base that two files include would undo the first. */
  readonly #seen = new Set<string>();
  readonly #sourceFiles: SourceFiles | undefined;

  constructor(sourceFiles: SourceFiles | undefined) {
    this.#sourceFiles = sourceFiles;
  }

  async readFile(name: string, includers: Includer[], isAlone: boolean): Promise<void> {
    this.#sourceFiles?.add(resolve(name));
    const text = await readText(name, ROLE);
    const realPath = await realPathOf(name);
    if (this.#seen.has(realPath)) return;
    this.#seen.add(realPath);

    const [document, second] = readYaml(text, name, 'standard');
    // An included file may be empty, as a team's is once its last exception has gone.
    if (!document && includers.length > 0) return;
    if (!document) throw emptyError(name);
    if (second) {
      throw new InputError(`${name}:${second.lineOf([])}: a second YAML document starts here; merge it into the first`);
    }
    const locate = (path: Path): string => `${name}:${document.lineOf(path)}`;
    const file = checkFile(document.value, dirname(resolve(name)), locate, isAlone);
    await this.add(file, dirname(name), [...includers, { name, realPath }]);
  }

  /** Adds what a file includes, and then the file. `folder` is its folder as the user would write it. */
  async add(file: ConfigFile, folder: string, includers: Includer[]): Promise<void> {
    for (const [index, path] of (file.content.include ?? []).entries()) {
      const refuse = (message: string): never => {
        throw new InputError(describeProblem({ path: ['include', index], message }, file.locate));
      };
      const target = isAbsolute(path) ? path : join(folder, path);
      const names = await this.#filesAt(target, []).catch((error: unknown) => {
        const { path: unreadable = target } = error as NodeJS.ErrnoException;
        return refuse(cannotRead(unreadable, ROLE, error).message);
      });
      for (const name of names) {
        const realPath = await realPathOf(name);
        const start = includers.findIndex((includer) => includer.realPath === realPath);
        if (start >= 0) {
          const circle = [...includers.slice(start).map((includer) => includer.name), name];
          refuse(`the includes form a circle: ${circle.join(' -> ')}; remove one of them`);
        }
        await this.readFile(name, includers, false);
      }
    }
    this.files.push(file);
  }

  /** A file itself, or those in a folder and below it, by name. */
  async #filesAt(path: string, ancestors: string[]): Promise<string[]> {
    this.#sourceFiles?.add(resolve(path));
    if (!(await stat(path)).isDirectory()) return ancestors.length === 0 || CONFIG_FILE_NAME.test(path) ? [path] : [];
    const real = await realpath(path);
    // A link can lead back to a folder above it.
    if (ancestors.includes(real)) return [];
    const names = (await readdir(path)).filter((name) => !name.startsWith('.') && name !== 'node_modules');
    const files: string[] = [];
    for (const name of names.sort()) files.push(...(await this.#filesAt(join(path, name), [...ancestors, real])));
    return files;
  }
}

/** A pipe, such as the shell's `<(…)`, has no real path, and so stands for itself. */
function realPathOf(name: string): Promise<string> {
  return realpath(name).catch(() => resolve(name));
}
