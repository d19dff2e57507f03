// Gathers the files that handlers' options name. They end up in a ConfigMap, so no Secret may be among them.
import { readdir, readFile, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { writeYaml } from '../base/yaml.js';
import type { Manifest } from '../contract/site.js';
import type { Unstructured } from '../kube/objects.js';
import { holdsSecret } from '../kube/secrets.js';
import { readOptionFiles } from '../simulate/read-manifests.js';

/** The most that an install ships, even in an image. All of it is held in memory. */
export const SHIPMENT_MIB = 64;

/** The start of a private key in PEM form, encrypted or not. Text that only quotes the first line is no key. */
const PRIVATE_KEY = /-----BEGIN [A-Z ]{0,40}PRIVATE KEY-----(\s|\\[rn]){1,200}(Proc-Type:|[A-Za-z0-9+/]{40})/;

/**
 * For `format: 'path'`: yields a file, or each file in a folder, byte for byte. `place` is the path to give it in the
 * install. Hidden files and `node_modules` are left out.
 */
export async function* filesAt(
  source: string,
  place: string,
  ancestors: string[] = [],
): AsyncGenerator<[string, Buffer]> {
  const stats = await stat(source);
  if (stats.isDirectory()) {
    const real = await realpath(source);
    // A link can lead back to a folder above it.
    if (ancestors.includes(real)) return;
    const names = (await readdir(source)).filter((name) => !name.startsWith('.') && name !== 'node_modules');
    for (const name of names.sort()) yield* filesAt(join(source, name), `${place}/${name}`, [...ancestors, real]);
    return;
  }
  if (!stats.isFile() || stats.size > SHIPMENT_MIB * 1024 * 1024) {
    throw new Error(`${source} is not a file of at most ${SHIPMENT_MIB} MiB`);
  }
  const content = await readFile(source);
  const text = content.toString();
  if (holdsSecret(text)) throw secretError(source);
  if (PRIVATE_KEY.test(text)) throw secretError(source, 'a private key');
  yield [place, content];
}

/**
 * For `format: 'manifests'`: the objects in a file or folder as one YAML text. All else is left out: other files,
 * comments and Secrets. So are the files in `shipped`, which an overlapping path gave already; it adds its own to them.
 * With `used`, only those objects are kept.
 */
export async function manifestsAt(source: string, shipped: Set<string>, used?: Manifest[]): Promise<Buffer> {
  const { inputs, errors } = await readOptionFiles([source]);
  // A handler that says what it uses has read the files itself, and has refused the errors that matter to it.
  if (errors[0] && !used) throw errors[0];
  const wanted = used && new Set(await Promise.all(used.map(identityOf)));

  const earlier = new Set(shipped);
  const objects: Unstructured[] = [];
  for (const { manifest, file, lineOf } of inputs) {
    const real = await realpath(file);
    shipped.add(real);
    if (!manifest || earlier.has(real) || (manifest.apiVersion === 'v1' && manifest.kind === 'Secret')) continue;
    if (wanted && !wanted.has(await identityOf({ object: manifest, file, lineOf }))) continue;
    // An object that wraps a Secret is refused, not dropped: the handler may need the rest of it.
    if (holdsSecret(manifest)) throw secretError(`${file}:${lineOf([])}`);
    objects.push(manifest);
  }
  return Buffer.from(writeYaml(objects));
}

/** What tells an object from all others in the files, whichever path led to it. One line can hold several. */
async function identityOf({ object, file, lineOf }: Manifest): Promise<string> {
  return JSON.stringify([await realpath(file), lineOf([]), object.kind, object.metadata?.name]);
}

function secretError(where: string, what: string = 'a Secret'): Error {
  return new Error(`${where} holds ${what}, which a ConfigMap would expose; move it elsewhere`);
}
