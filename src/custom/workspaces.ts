// Finds the packages of an npm workspace, so that they can be imported before `npm install` has linked them.
import { existsSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { readText } from '../base/files.js';

interface PackageJson {
  name?: string;
  workspaces?: string[] | { packages?: string[] };
  pepr?: { uuid?: string; env?: object };
}

/** The package.json in a folder. One that is not JSON counts as empty: esbuild reports it, with its line. */
export async function packageIn(folder: string): Promise<PackageJson> {
  try {
    return (JSON.parse(await readText(join(folder, 'package.json'), 'package.json')) as PackageJson | null) ?? {};
  } catch {
    return {};
  }
}

/** The folders of the packages that are not installed, by name, in the workspace that holds `folder`. */
export async function unlinkedPackages(folder: string): Promise<Record<string, string>> {
  const { workspaces } = await packageIn(folder);
  if (!workspaces) return folder === dirname(folder) ? {} : unlinkedPackages(dirname(folder));
  const patterns = Array.isArray(workspaces) ? workspaces : (workspaces.packages ?? []);
  const members = await Promise.all(patterns.map((pattern) => foldersOf(join(folder, pattern))));
  const packages: [string, string][] = [];
  for (const member of members.flat()) {
    const { name } = await packageIn(member);
    if (name && !existsSync(join(folder, 'node_modules', name))) packages.push([name, member]);
  }
  return Object.fromEntries(packages);
}

async function foldersOf(pattern: string): Promise<string[]> {
  if (!pattern.endsWith('*')) return [pattern];
  const parent = dirname(pattern);
  return (await readdir(parent).catch(() => [])).map((name) => join(parent, name));
}
