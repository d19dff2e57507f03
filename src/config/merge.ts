// Merges the files of a configuration, and remembers which file gave which value.
import { isAbsolute, relative, resolve } from 'node:path';
import { isRecord, own, recordOf, setOwn } from '../base/json.js';
import type { Path } from '../base/yaml.js';
import { isPath } from './names.js';

type Fields = Record<string, unknown>;

/** One of the files that are merged. */
export interface Layer<Content extends object = object> {
  content: Content;
  /** The folder that its relative paths start at. */
  directory: string;
  /** Says where a key stands, such as `usher.yaml:12`. */
  locate: (path: Path) => string;
}

/** A file that holds a value of the merged configuration, and the value's path in that file. */
export interface Holder extends Omit<Layer, 'content'> {
  path: Path;
}

/** A file, and where its parts went in the merged configuration. */
interface Placed extends Layer<Fields> {
  /** Its own spelling of each key under `handlers`, by the merged key. */
  keys: Map<string, string>;
  /** For each list in `ADDING_UP`, how many entries the earlier files gave. */
  offsets: Map<string, number>;
}

/** The lists to which each file appends. Any other list is replaced by a later file's. */
const ADDING_UP = ['exceptions', 'excludeNamespaces', 'workloadKinds'];

/** Merges files in order: maps key by key, while lists and single values are replaced. */
export function mergeFiles(files: Layer[]): { content: Fields; holdersOf: (path: Path) => Holder[] } {
  const merged: Fields = {};
  const placed: Placed[] = [];
  for (const file of files) {
    const content = file.content as Fields;
    const keys = mergedKeysOf(file, Object.keys(merged.handlers ?? {}), files.at(-1)!.directory);
    const offsets = new Map(ADDING_UP.map((name) => [name, listOf(merged[name]).length]));
    placed.push({ ...file, content, keys, offsets });

    for (const [name, value] of Object.entries(content)) {
      // A key with nothing after it says nothing, and so does not erase what an earlier file said.
      if (name === 'include' || value == null) continue;
      if (ADDING_UP.includes(name)) merged[name] = [...listOf(merged[name]), ...listOf(value)];
      else merged[name] = mergeValues(merged[name], name === 'handlers' ? entriesOf(value as Fields, keys) : value);
    }
  }
  return { content: merged, holdersOf: (path) => holdersOf(path, merged, placed) };
}

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

function mergeValues(earlier: unknown, later: unknown): unknown {
  if (!isRecord(earlier) || !isRecord(later)) return later;
  const merged = recordOf(Object.entries(earlier));
  for (const [key, value] of Object.entries(later)) setOwn(merged, key, mergeValues(own(earlier, key), value));
  return merged;
}

/** A file's entries under their merged keys, without the keys that are empty. */
function entriesOf(handlers: Fields, keys: Placed['keys']): Fields {
  const stated = (entry: unknown): Fields => recordOf(Object.entries(entry ?? {}).filter(([, value]) => value != null));
  return recordOf([...keys].map(([mergedKey, key]) => [mergedKey, stated(handlers[key])]));
}

/**
 * Gives each key under a file's `handlers` its merged key. A path is made to start at `directory`, and it takes the key
 * of an earlier file's entry for the same file, however each spells it.
 */
function mergedKeysOf(file: Layer, earlier: string[], directory: string): Placed['keys'] {
  const keys: Placed['keys'] = new Map();
  for (const key of Object.keys((file.content as Fields).handlers ?? {})) {
    const moved = movedSpecifier(key, file.directory, directory);
    const isSameFile = (other: string): boolean =>
      isPath(key) && isPath(other) && resolve(directory, other) === resolve(directory, moved);
    keys.set(earlier.find(isSameFile) ?? moved, key);
  }
  return keys;
}

/** A path that starts at the folder `from`, written so that it starts at `to`. */
export function movedPath(path: string, from: string, to: string): string {
  return from === to || isAbsolute(path) ? path : relative(to, resolve(from, path)) || '.';
}

/** The same for what names a handler. The name of a built-in or of a package stays as it is. */
export function movedSpecifier(specifier: string, from: string, to: string): string {
  if (!isPath(specifier) || from === to) return specifier;
  const moved = movedPath(specifier, from, to);
  return isAbsolute(moved) || moved.startsWith('../') ? moved : `./${moved}`;
}

function holdersOf(path: Path, merged: Fields, files: Placed[]): Holder[] {
  // A value that is missing is sought where its nearest ancestor stands.
  const depth = depthOf(merged, path);
  const holders = files.flatMap((file): Holder[] => {
    const inFile = pathIn(file, path);
    if (!inFile || depthOf(file.content, inFile) < depth) return [];
    return [{ directory: file.directory, locate: file.locate, path: inFile }];
  });
  // Fall back on the last file for a value that no file holds, because a flag or a program added it.
  const { directory, locate } = files.at(-1)!;
  return holders.length > 0 ? holders : [{ directory, locate, path }];
}

/** A path of the merged configuration as a file would have it. `undefined` if it leads to an entry of another file. */
function pathIn({ keys, offsets }: Placed, path: Path): Path | undefined {
  const [name = '', key, ...rest] = path;
  if (key === undefined) return path;
  if (name === 'handlers') {
    const ownKey = keys.get(String(key));
    return ownKey === undefined ? undefined : [name, ownKey, ...rest];
  }
  const offset = offsets.get(String(name));
  return offset === undefined ? path : [name, Number(key) - offset, ...rest];
}

/** How many steps of a path can be followed in a value. */
function depthOf(root: unknown, path: Path): number {
  let value = root;
  for (const [depth, key] of path.entries()) {
    value = typeof value === 'object' ? own(value as Fields | null, String(key)) : undefined;
    if (value === undefined) return depth;
  }
  return path.length;
}
