// The one YAML loader. Its parts are in ./yaml.

import { InputError, messageOf } from './errors.js';
import { ExpansionLimit, MAX_STORED_BYTES } from './yaml/expansion.js';
import { kubectlRoots } from './yaml/kubectl.js';
import { Lines } from './yaml/lines.js';
import { parseNodes, YamlMistake, type YamlNode } from './yaml/nodes.js';
import { parsePortable } from './yaml/portable.js';
import { ValueBuilder, type Path } from './yaml/values.js';

export type { Path };
export { writeYaml } from './yaml/write.js';

/**
 * How many documents a text may always have. Beyond that they must average `BYTES_PER_DOCUMENT`, since even an empty
 * one takes much memory.
 */
const FREE_DOCUMENTS = 10_000;
const BYTES_PER_DOCUMENT = 32;
/**
 * How many bytes of the size limit allow one key to be copied by `<<`. Nested merges copy each key once for every
 * level.
 */
const BYTES_PER_MERGED_KEY = 8;

export type Dialect = 'kubectl' | 'standard' | 'portable';

export interface YamlOptions {
  /** Lets the last of two equal keys win, as kubectl does, and lists them in `duplicates`. By default they are an error. */
  allowDuplicates?: boolean;
  /** Ignores unknown tags, as kubectl does. By default they are an error, since `password: !hunter2` would be empty. */
  allowUnknownTags?: boolean;
  /** How large a text with aliases may be once they are expanded. By default 1.5 MiB, the most that a cluster stores. */
  maxExpandedBytes?: number;
}

export interface YamlDocument {
  value: unknown;
  /** The line of the value at `path`, or of its nearest ancestor that the text holds. */
  lineOf(path: Path): number;
  /** Each key that replaced an earlier one of its map. */
  duplicates: { path: Path; line: number }[];
  /** In the portable dialect, the line of a leading `---`. */
  startMarkerLine?: number;
  /** In the portable dialect, the column of the dashes if the value is a block list. */
  blockListIndent?: number;
}

/**
 * Reads the documents of a YAML or JSON text, leaving out empty ones. A mistake is an `InputError` that starts with
 * `source:line:` and never quotes the text. The defaults are safe for a tenant's text.
 *
 * - `kubectl` is for Kubernetes objects, and reads what kubectl reads: `no` is false, and JSON objects may
 *   follow one another.
 * - `standard` is YAML 1.2 with merge keys: `mode: off` is the word.
 * - `portable` is for text that another program reads with go-yaml. It accepts only what go-yaml and YAML 1.2 read to
 *   the same value, and gives at most one document. It refuses anchors, aliases, tags, `<<`, directives, `...`, and any
 *   `---` but a leading one.
 *
 * Portable texts with the same `blockListIndent` can be joined, and the result is exactly their entries in order. End
 * each with a newline, and drop the byte order mark and the line `startMarkerLine` of all but the first.
 */
export function readYaml(
  text: string,
  source: string,
  dialect: Dialect = 'kubectl',
  options: YamlOptions = {},
): YamlDocument[] {
  const content = text.replace(/^\uFEFF/, '');
  const lines = new Lines(content);
  try {
    if (dialect === 'standard') requireDecoded(content);
    if (dialect !== 'portable') {
      const roots = dialect === 'kubectl' ? kubectlRoots(content) : parseNodes(content, 0, content.length);
      return documentsOf(roots, content, lines, dialect, options);
    }
    const { root, startMarker, blockListIndent } = parsePortable(content);
    const startMarkerLine = startMarker === undefined ? undefined : lines.at(startMarker);
    const documents = documentsOf(root ? [root] : [], content, lines, dialect, options);
    return documents.map((document) => ({ ...document, startMarkerLine, blockListIndent }));
  } catch (error) {
    if (!(error instanceof YamlMistake)) throw new InputError(`${source}: ${messageOf(error)}`);
    const line = lines.at(error.offset);
    const cause = likelyCause(content, line);
    throw new InputError(`${source}:${line}: not valid YAML: ${error.message}${cause ? `; ${cause}` : ''}`);
  }
}

/** A byte that is not UTF-8 is decoded as U+FFFD. kubectl goes on with that, but a setting must not change unseen. */
function requireDecoded(text: string): void {
  const offset = text.indexOf('\uFFFD');
  if (offset >= 0) throw new YamlMistake(offset, 'a character could not be decoded; save the file as UTF-8');
}

function documentsOf(
  roots: Iterable<YamlNode>,
  text: string,
  lines: Lines,
  dialect: Dialect,
  { allowDuplicates = false, allowUnknownTags = false, maxExpandedBytes = MAX_STORED_BYTES }: YamlOptions,
): YamlDocument[] {
  // Every alias starts with an asterisk.
  const limit = text.includes('*') ? new ExpansionLimit(text, maxExpandedBytes) : undefined;
  const builder = new ValueBuilder(text, {
    asKubectl: dialect !== 'standard',
    allowDuplicates,
    allowUnknownTags,
    maxMergedKeys: maxExpandedBytes / BYTES_PER_MERGED_KEY,
  });
  const maxDocuments = Math.max(FREE_DOCUMENTS, text.length / BYTES_PER_DOCUMENT);
  const documents: YamlDocument[] = [];
  for (const root of roots) {
    if (documents.length >= maxDocuments) throw new YamlMistake(root.from, 'there are too many documents; split them');
    limit?.add(root);
    const value = builder.valueOf(root);
    if (value === null) continue;
    documents.push({
      value,
      lineOf: (path) => lines.of(root, path, (key) => builder.nameOf(key)),
      duplicates: builder.takeDuplicates().map(({ path, offset }) => ({ path, line: lines.at(offset) })),
    });
  }
  return documents;
}

/** Slips that the parser describes only by their effect. */
const SLIPS: [RegExp, string][] = [
  [/^```/m, 'remove the Markdown fence'],
  [/\r[^\n]/, 'end the lines with LF or CRLF, not with CR alone'],
  [/\u00a0/, 'replace the no-break space with a plain one'],
  [/^[ \t]*\/\//m, 'a comment starts with #, not //'],
  [/(^|[:-] ) *\{\{/m, 'render the template first, or put the braces in quotes'],
];

function likelyCause(text: string, line: number): string | undefined {
  // Look at the last three lines, since the parser may notice a slip only a little further on.
  const nearby = text.split('\n', line).slice(-3).join('\n');
  return SLIPS.find(([pattern]) => pattern.test(nearby))?.[1];
}
