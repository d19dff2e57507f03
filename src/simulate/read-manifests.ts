import { basename } from 'node:path';
import type { Manifests } from '../contract/site.js';
import { withDefaults } from '../kube/defaults.js';
import { findFiles } from './find-files.js';
import { manifestsIn, readFiles, type Inputs } from './inputs.js';
import { KindTable } from './kind-table.js';

/** Finds a hidden folder of tests, such as `.kyverno-test`. Its policies and exceptions are not meant for a cluster. */
const TEST_FOLDER = /^\.(\w+-)?tests?(-[\w-]+)?$/;

/** Reads the files and folders that an option with `format: 'manifests'` names. */
export function readOptionFiles(paths: string[], isWanted?: (text: string) => boolean): Promise<Inputs> {
  const files = findFiles(paths, (path, root) => path !== root && TEST_FOLDER.test(basename(path)));
  return readFiles(files, { isWanted });
}

/**
 * The objects in files and folders as a cluster would store them, for `site.readManifests`. A custom resource gets
 * the defaults of its definition, if that is among them.
 */
export async function readManifests(paths: string[], isWanted?: (text: string) => boolean): Promise<Manifests> {
  const { inputs, errors } = await readOptionFiles(paths, isWanted);
  const table = new KindTable(undefined, manifestsIn(inputs));
  const found: Manifests = { manifests: [], errors: errors.map(({ message }) => message) };
  for (const { manifest, file, lineOf } of inputs) {
    if (!manifest) continue;
    const { kind } = table.resolve(manifest);
    found.manifests.push({ object: withDefaults(manifest, kind, table.schemaOf(kind)), file, lineOf });
  }
  return found;
}
