// kubectl as the oracle for YAML: it parses with go-yaml, and with --local it needs no cluster.

import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseJson } from '../../src/base/json-text.js';

/** Stands for the name of an object in the files given to `objectsByKubectl`. */
export const NAME = 'name-000000';

/** The start of a manifest. Any keys may follow it. */
export const HEADER = `apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: ${NAME}}\n`;

/**
 * The objects that kubectl reads in each file, or undefined where it reports an error. One run reads all files.
 * Every object must be named `NAME`, which tells whose it is. `encode` turns a file's text into its bytes.
 */
export function objectsByKubectl(texts, encode = (text) => Buffer.from(text)) {
  const folder = mkdtempSync(join(tmpdir(), 'usher-yaml-'));
  try {
    const names = texts.map((_, index) => `name-${String(index).padStart(6, '0')}`);
    texts.forEach((text, index) => {
      writeFileSync(join(folder, `${names[index]}.yaml`), encode(text.replaceAll(NAME, names[index]), index));
    });
    const kubectl = join(process.env.KUBEBUILDER_ASSETS ?? '', 'kubectl');
    const args = ['annotate', '--local', '--filename', folder, 'oracle=kubectl', '--output', 'json'];
    const { stdout, stderr, error } = spawnSync(kubectl, args, { encoding: 'utf8', maxBuffer: 2 ** 29 });
    if (error) throw error;

    const objects = new Map(names.map((name) => [name, []]));
    for (const json of stdout.split(/(?<=\n\}\n)/).filter(Boolean)) {
      const object = withFloats(parseJson(json));
      objects.get(object.metadata?.name)?.push(object);
      delete object.metadata.annotations.oracle;
      if (Object.keys(object.metadata.annotations).length === 0) delete object.metadata.annotations;
      object.metadata.name = NAME;
    }
    for (const [, name] of stderr.matchAll(/(name-\d{6})\.yaml/g)) objects.delete(name);
    return names.map((name) => objects.get(name));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** A copy in which digits beyond 64 bits are a float, as they were in kubectl. */
function withFloats(value) {
  if (typeof value === 'bigint') return BigInt.asIntN(64, value) === value ? value : Number(value);
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(withFloats);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withFloats(item)]));
}

/**
 * What go-yaml reads in each text, as `{ value }`, or undefined where it cannot read it. kubectl reads only objects, so
 * each text becomes the value of a key: a block list as it is, and anything else indented.
 */
export function valuesByKubectl(texts) {
  const manifests = texts.map((text) => {
    const body = text.replace(/^\uFEFF/, '').replace(/^((?: *(?:#.*)?\r?\n)*)---(?![^ \r\n])/, '$1');
    const isBlockList = /^(?: *(?:#.*)?\r?\n)* *-(?![^ \r\n])/.test(body);
    return `${HEADER}value:\n${isBlockList ? body : body.replace(/(?<![^\n])(?!$)/g, ' ')}`;
  });
  return objectsByKubectl(manifests).map((objects) =>
    objects?.length === 1 ? { value: objects[0].value } : undefined,
  );
}
