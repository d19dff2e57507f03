import { isRecord } from '../base/json.js';
import { groupBy } from '../base/maps.js';
import type { Unstructured } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';
import { readReview, UnreadableReviewError } from '../admission/review.js';
import { cannotRead, readStandardInput, readText } from '../base/files.js';
import { InputError } from '../base/errors.js';
import { formatPath, type Problem } from '../base/schema.js';
import { readYaml, type Path, type YamlDocument } from '../base/yaml.js';
import { findFiles, ROLE, STANDARD_INPUT, type FoundFile } from './find-files.js';
import { withImpliedContainers, withImpliedFields } from './fixtures.js';
import { looksLikeManifest, problemOf } from './manifest-problems.js';

/** The file that an input is in. */
interface Origin {
  file: string;
  textOfLine?: (line: number) => string;
}

/** A manifest or a recorded request, where it is written, and the keys that are written twice in it. */
export type Input = Origin & { lineOf: (path: Path) => number; duplicates?: Path[] } & (
    { manifest: Unstructured; request?: undefined } | { request: AdmissionRequest; manifest?: undefined }
  );

export interface Inputs {
  inputs: Input[];
  /** What could not be read. */
  errors: InputError[];
  /** The files in folders that hold no Kubernetes objects. */
  skipped: string[];
}

export interface ReadOptions {
  /** Lets the last of two equal keys win, as kubectl does. Only a caller that can tell the user should set it. */
  allowDuplicates?: boolean;
  /** Whether to read a file that was found in a folder, given its text. By default all are read. */
  isWanted?: (text: string) => boolean;
}

/** What aliases may add to a file. It can hold many objects, so the limit for one object does not fit. */
const MAX_ALIAS_BYTES = 8 * 1024 * 1024;

/** Reads files, folders and `-`. Nothing that is wrong with one keeps the others from being read. */
export function readInputs(paths: string[]): Promise<Inputs> {
  return readFiles(findFiles(paths));
}

export async function readFiles(files: FoundFile[], options: ReadOptions = {}): Promise<Inputs> {
  const found: Inputs = { inputs: [], errors: [], skipped: [] };
  for (const { path, isNamed, isSkipped, error } of files) {
    try {
      if (error) throw error;
      if (isSkipped) {
        found.skipped.push(path);
      } else {
        const text = await (path === STANDARD_INPUT ? readStandardInput(ROLE) : readText(path, ROLE));
        if (isNamed || (options.isWanted?.(text) ?? true)) addText(found, text, path, isNamed, options);
        else found.skipped.push(path);
      }
    } catch (error) {
      found.errors.push(error instanceof InputError ? error : cannotRead(path, ROLE, error));
    }
  }
  return found;
}

/** The manifests among some inputs. Recorded requests are left out: they say nothing of what a cluster holds. */
export function manifestsIn(inputs: Input[]): Unstructured[] {
  return inputs.map(({ manifest }) => manifest).filter((manifest) => manifest !== undefined);
}

function addText(found: Inputs, text: string, file: string, isNamed: boolean, { allowDuplicates }: ReadOptions): void {
  // Skip other tools' settings that are not YAML, such as tsconfig.json with its comments or a helmfile with its
  // template. They would be reported as broken manifests.
  const foreignSyntax = file.endsWith('.json') ? /\/[/*]/ : /\{[{%]/;
  const isSettings = !isNamed && !text.includes('apiVersion') && foreignSyntax.test(text);
  const options = { allowDuplicates, allowUnknownTags: true, maxExpandedBytes: text.length + MAX_ALIAS_BYTES };
  const documents = isSettings ? [] : readYaml(text, file, 'kubectl', options);
  if (isNamed || documents.some(({ value }) => looksLikeManifest(value))) {
    let lines: string[] | undefined;
    const textOfLine = (line: number): string => (lines ??= text.split(/\r\n?|\n/))[line - 1] ?? '';
    for (const document of documents) {
      const duplicates = document.duplicates.map(({ path }) => path);
      addValue(found, { file, textOfLine }, document, { value: document.value, at: [], duplicates });
    }
  } else {
    found.skipped.push(file);
  }
}

/** A value in a document, with its path there. The paths of its duplicate keys start from the value. */
interface Part {
  value: unknown;
  at: Path;
  duplicates: Path[];
}

/** Adds a manifest, a recorded review, or a list of those. */
function addValue(found: Inputs, origin: Origin, document: YamlDocument, { value, at, duplicates }: Part): void {
  const linesUnder = (root: Path) => (path: Path) => document.lineOf([...root, ...path]);
  const refuse = ({ path, message }: Problem): void => {
    const parts = [`${origin.file}:${linesUnder(at)(path)}`, formatPath([...at, ...path]), message];
    found.errors.push(new InputError(parts.filter(Boolean).join(': ')));
  };

  if (isList(value)) {
    // The items of a list that an API server wrote, such as a PodList, do not repeat their type.
    const type = value.kind === 'List' ? {} : { apiVersion: value.apiVersion, kind: value.kind.slice(0, -4) };
    // A duplicate key of the list itself goes with its first item.
    const isInItem = (path: Path): boolean => path[0] === 'items' && path.length > 2;
    const byItem = groupBy(duplicates, (path) => (isInItem(path) ? path[1] : 0));
    value.items?.forEach((item, index) =>
      addValue(found, origin, document, {
        value: isRecord(item) ? { ...type, ...item } : item,
        at: [...at, 'items', index],
        duplicates: (byItem.get(index) ?? []).map((path) => (isInItem(path) ? path.slice(2) : path)),
      }),
    );
  } else if (isRecord(value) && value.kind === 'AdmissionReview') {
    try {
      const { request } = readReview(withImpliedFields(value));
      const subject = request.operation === 'DELETE' ? 'oldObject' : 'object';
      found.inputs.push({ ...origin, request, duplicates, lineOf: linesUnder([...at, 'request', subject]) });
    } catch (error) {
      if (!(error instanceof UnreadableReviewError)) throw error;
      refuse({ path: [], message: error.message });
    }
  } else {
    const manifest = withImpliedContainers(value) as Unstructured;
    const problem = problemOf(manifest);
    if (problem) refuse(problem);
    else found.inputs.push({ manifest, duplicates, lineOf: linesUnder(at), ...origin });
  }
}

function isList(value: unknown): value is { apiVersion: unknown; kind: string; items: unknown[] | null } {
  if (!isRecord(value) || typeof value.kind !== 'string' || !value.kind.endsWith('List')) return false;
  return Array.isArray(value.items) || value.items === null;
}
