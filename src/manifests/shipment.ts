import { createHash } from 'node:crypto';
import { basename, parse, resolve } from 'node:path';
import { isUtf8 } from 'node:buffer';
import { own } from '../base/json.js';
import { copyJson } from '../base/json-copy.js';
import type { Manifest } from '../contract/site.js';
import type { Unstructured } from '../kube/objects.js';
import { packHandler } from '../custom/bundle.js';
import { PACKED_ENDING } from '../custom/packed.js';
import type { ConfigSource, MergedConfig } from '../config/config.js';
import { specifierOf, type Catalog } from '../config/listing.js';
import { optionsFrom, replacePaths, type PathFormat } from '../config/option-paths.js';
import { loadCustomHandlers } from '../custom/load.js';
import { InputError, messageOf } from '../base/errors.js';
import { getOrCreate } from '../base/maps.js';
import { formatPath } from '../base/schema.js';
import { writeYaml, type Path } from '../base/yaml.js';
import { LABELS, NAME } from '../config/names.js';
import { filesAt, manifestsAt, SHIPMENT_MIB } from './option-files.js';

/** A configuration that needs nothing outside its own folder: contents by relative path. */
export type Shipment = Map<string, Buffer>;

export const CONFIG_FILE = 'usher.yaml';

export const IMAGE_ADVICE = 'put them in an image with --image-context';

/** A file or folder that an option names. */
interface Wanted {
  source: string;
  format: PathFormat;
  /** Its path in the install. */
  place: string;
  /** The key under `handlers` of the first handler that names it. */
  key: string;
}

/** The objects that the handlers of an entry use of their files. `undefined` stands for all. */
export type UsedManifests = (key: string) => Promise<Manifest[] | undefined>;

/** Compiles the custom handlers, gathers the files that options name, and points the configuration at the copies. */
export async function ship(source: ConfigSource, catalog: Catalog, usedBy?: UsedManifests): Promise<Shipment> {
  const { config, locate } = source;
  const shipment: Shipment = new Map();
  const wanted: Wanted[] = [];
  const handlers: MergedConfig['handlers'] = {};
  for (const [key, entry] of Object.entries(copyJson(config.handlers))) {
    const { specifier, directory } = specifierOf(key, source);
    const builtIn = own(catalog, specifier);
    let shippedKey = key;
    if (!builtIn) {
      const file = `handlers/${Object.keys(handlers).length + 1}-${plain(parse(specifier).name)}${PACKED_ENDING}`;
      for (const [path, content] of await packHandler(specifier, directory, file)) shipment.set(path, content);
      if (entry?.use) entry.use = `./${file}`;
      else shippedKey = `./${file}`;
    }
    if (entry?.options) {
      const listed = builtIn ? [await builtIn()] : await loadCustomHandlers(specifier, directory);
      const schemas = listed.map(({ options }) => options);
      const replace = (path: string, format: PathFormat, at: Path): string => {
        if (!path.includes('\n')) return placeFor({ source: resolve(directory, path), format, key }, wanted);
        // The error about a missing file would quote this text, which may be a pasted key.
        const place = ['handlers', key, 'options', ...at];
        throw new InputError(`${locate(place)}: ${formatPath(place)}: has several lines; give the path of a file`);
      };
      entry.options = replacePaths(optionsFrom(directory, source, key, schemas), schemas, replace) as Record<
        string,
        unknown
      >;
    }
    handlers[shippedKey] = entry;
  }
  shipment.set(CONFIG_FILE, Buffer.from(writeYaml([{ ...config, handlers }])));

  const manifestFiles = new Map<string, Set<string>>();
  for (const one of wanted) {
    const used = one.format === 'manifests' ? await usedBy?.(one.key) : undefined;
    try {
      await gather(
        one,
        shipment,
        getOrCreate(manifestFiles, one.key, () => new Set()),
        used,
      );
    } catch (error) {
      throw new InputError(`${locate(['handlers'])}: cannot put ${one.source} into the install: ${messageOf(error)}`);
    }
  }
  return shipment;
}

/** The path in the install for a file or folder. It is added to `wanted` unless a copy there can be shared. */
function placeFor({ source, format, key }: Omit<Wanted, 'place'>, wanted: Wanted[]): string {
  // Handlers do not share manifests, because a copy leaves out what the handler's other paths have given already.
  const shared = wanted.find(
    (other) => other.source === source && other.format === format && (format === 'path' || other.key === key),
  );
  if (shared) return shared.place;

  const name = format === 'manifests' ? `${parse(source).name}.yaml` : basename(source);
  // Each gets a folder of its own, so that equal names cannot collide.
  const place = `files/${wanted.length + 1}/${name}`;
  wanted.push({ source, format, key, place });
  return place;
}

async function gather(
  { source, format, place }: Wanted,
  shipment: Shipment,
  manifestFiles: Set<string>,
  used: Manifest[] | undefined,
): Promise<void> {
  if (format === 'manifests') {
    shipment.set(place, await manifestsAt(source, manifestFiles, used));
    return;
  }
  for await (const [path, content] of filesAt(source, place)) {
    shipment.set(path, content);
    // Stop at the limit, since the folder may be huge.
    refuseExcess(shipment, SHIPMENT_MIB, 'an install ships', 'name fewer files');
  }
}

/**
 * The ConfigMap for a shipment, and the volume that mounts it. Its name ends in a hash of its content, so that a
 * changed configuration rolls the Deployment and a rollback finds the old one.
 */
export function configMapOf(
  shipment: Shipment,
  namespace: string,
): { object: Unstructured; volume: { name: string; items: { key: string; path: string }[] } } {
  refuseExcess(shipment, 1, 'a ConfigMap holds', IMAGE_ADVICE);
  const files = [...shipment].map(([path, content], index) => ({
    key: path === CONFIG_FILE ? path : `${index}-${plain(basename(path))}`,
    path,
    content,
  }));
  const section = (encoding: 'utf8' | 'base64'): object | undefined => {
    const chosen = files.filter(({ content }) => isUtf8(content) === (encoding === 'utf8'));
    if (chosen.length === 0) return undefined;
    return Object.fromEntries(chosen.map(({ key, content }) => [key, content.toString(encoding)]));
  };
  const content = { data: section('utf8'), binaryData: section('base64') };
  const name = nameOf(shipment);
  // This annotation has Argo CD delete an old ConfigMap only once the Pods that replace its own are ready.
  const annotations = { 'argocd.argoproj.io/sync-options': 'PruneLast=true' };
  const metadata = { name, namespace, labels: LABELS, annotations };
  return {
    object: { apiVersion: 'v1', kind: 'ConfigMap', metadata, immutable: true, ...content },
    volume: { name, items: files.map(({ key, path }) => ({ key, path })) },
  };
}

/** A name for a shipment that ends in a hash of its content. */
export function nameOf(shipment: Shipment): string {
  const hash = createHash('sha256');
  for (const [path, content] of shipment) hash.update(`${path}\0${content.length}\0`).update(content);
  return `${NAME}-${hash.digest('hex').slice(0, 10)}`;
}

/** As much of a file's name as a ConfigMap key may hold. */
function plain(name: string): string {
  return name.replace(/[^-.\w]/g, '_').slice(-200);
}

function sizeOf(shipment: Shipment): number {
  return [...shipment].reduce((sum, [path, content]) => sum + path.length + content.length, 0);
}

function refuseExcess(shipment: Shipment, mebibytes: number, holder: string, advice: string): void {
  if (sizeOf(shipment) <= mebibytes * 1024 * 1024) return;
  const largest = [...shipment].sort(([, a], [, b]) => b.length - a.length).slice(0, 3);
  throw new InputError(
    `the configuration, its handlers and its files are more than the ${mebibytes} MiB that ${holder}; the largest are ` +
      `${largest.map(([path, { length }]) => `${path} (${Math.ceil(length / 1024)} KiB)`).join(', ')}; ` +
      advice,
  );
}
