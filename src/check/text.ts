import { nameOfMutator, type Mutation } from '../admission/mutations.js';
import {
  describePaths,
  excuseOf,
  helpLinesOf,
  LEVEL_STYLES,
  levelOf,
  LEVELS,
  type Level,
} from '../admission/report.js';
import { painter, type Paint, type Style } from '../base/colour.js';
import { isRecord } from '../base/json.js';
import { stringifyJson } from '../base/json-text.js';
import { formatPath } from '../base/schema.js';
import { plural, printable } from '../base/text.js';
import type { Path } from '../base/yaml.js';
import type { Explanation } from '../simulate/explain.js';
import type { Edit } from './edits.js';
import { fold, type Fold, type Foldable } from './fold.js';
import { countsByHandler, describeNote, describeUnrendered, fullMessageOf, lineOfReport } from './results.js';
import { shapeOf, summaryOf, titleOf, verdictOf } from './results.js';
import type { CheckedObject, CheckResults, Verdict } from './results.js';

export interface TextOptions {
  diff: boolean;
  colour: boolean;
}

const STYLES = { ...LEVEL_STYLES, allowed: 'green', mutated: 'cyan', note: 'dim' } satisfies Record<string, Style>;

/** A finding or a note: one line of the report, unless it is folded into another. */
interface Entry extends Foldable {
  object: CheckedObject;
  level: Level | 'note';
  /** The line in the object's file. It is looked for only if the entry is listed. */
  line: () => number;
}

/** One line for each finding, as compilers print them, then the counts. An object with nothing to say gets none. */
export function asText(check: CheckResults, { diff, colour }: TextOptions): string {
  const paint = painter(colour);
  const entries = check.results.map(entriesOf);
  const isExplained = check.results.some(({ explanations }) => explanations);
  const folds = isExplained ? undefined : fold(entries.flat());

  const lines = check.results.flatMap((object, index) => [
    ...entries[index]!.filter((entry) => !folds || folds.has(entry)).flatMap((entry) => [
      `${headingOf(object, entry.level, entry.line(), paint)}: ${printable(entry.message)}`,
      ...foldLines(folds?.get(entry), paint),
    ]),
    ...detailsOf(object, diff, paint),
  ]);
  if (folds && folds.size < entries.flat().length)
    lines.push(paint('dim', 'repeats are folded; --output json lists all'));
  lines.push(...helpLinesOf(check.results.flatMap(({ reports }) => reports)));
  for (const one of check.unrendered) lines.push(printable(describeUnrendered(one)));
  if (lines.length > 0) lines.push('');
  lines.push(...handlerLines(check, paint), summaryLine(check, paint));
  return `${lines.join('\n')}\n`;
}

function entriesOf(object: CheckedObject): Entry[] {
  const entries: Entry[] = [];
  for (const report of object.reports) {
    const excuse = excuseOf(report);
    if (excuse && !object.explanations) continue;
    const level = levelOf(report);
    const text = [report.handler, report.field, fullMessageOf(report)].filter(Boolean).join(': ');
    entries.push({
      object,
      level,
      line: () => lineOfReport(object, report),
      sort: [level, report.handler, report.check, shapeOf(report.field)].join(' '),
      message: excuse ? `${text} (excused: ${excuse})` : text,
    });
  }
  for (const note of object.notes) {
    const line = (): number => object.lineOf(note.path ?? []);
    entries.push({ object, level: 'note', line, sort: 'note', message: describeNote(note) });
  }
  return entries;
}

/** `shop.yaml:20: denied Deployment shop/web` */
function headingOf(object: CheckedObject, word: keyof typeof STYLES, line: number, paint: Paint): string {
  return `${paint('bold', printable(`${object.file}:${line}:`))} ${paint(STYLES[word], word)} ${printable(titleOf(object))}`;
}

/** How many of the entries that are folded into one line have their place named. */
const NAMED_PLACES = 3;

function foldLines(folded: Fold<Entry> | undefined, paint: Paint): string[] {
  const lineFor = (entries: Entry[] = [], what: string): string[] => {
    if (entries.length === 0) return [];
    const places = entries.slice(0, NAMED_PLACES).map(({ object, line }) => `${object.file}:${line()}`);
    if (entries.length > NAMED_PLACES) places.push('…');
    return [paint('dim', printable(`  and ${entries.length} more ${what}, at ${places.join(', ')}`))];
  };
  return [...lineFor(folded?.repeats, 'with this message'), ...lineFor(folded?.others, 'of this sort')];
}

/** What `--diff` and `--explain` add. */
function detailsOf(object: CheckedObject, diff: boolean, paint: Paint): string[] {
  const { reports, edits, podEdits, explanations } = object;
  const heading = (word: keyof typeof STYLES): string => headingOf(object, word, object.lineOf([]), paint);
  const blocks: (string | string[])[] = [];
  if (diff && edits.length > 0)
    blocks.push(`${heading('mutated')}:`, diffLines(edits, paint), mutatorLines(object.mutations));
  if (diff && podEdits.length > 0)
    blocks.push(`${heading('mutated')}, in its Pod:`, diffLines(podEdits, paint), mutatorLines(object.podMutations));
  if (explanations) {
    const verdict = verdictOf(reports);
    blocks.push(`${heading(verdict)} on ${object.operation}:`);
    for (const explanation of explanations) blocks.push(explanationLine(explanation, paint));
  }
  return blocks.flat();
}

function explanationLine({ handler, ran, message, pod }: Explanation, paint: Paint): string {
  const where = pod ? ' on its Pod' : '';
  if (ran) return printable(`  ${handler} ran${where} ${message}`);
  return paint('dim', `  ${handler} did not run${where}: ${message}`);
}

function mutatorLines(mutations: Mutation[]): string[] {
  return mutations.map(({ handler, check, paths }) =>
    printable(`  by ${nameOfMutator(handler, check)}: ${describePaths(paths)}`),
  );
}

/** A line for each value that goes (`-`) or comes (`+`). */
function diffLines(edits: Edit[], paint: Paint): string[] {
  return edits.flatMap(({ path, old, value, isWithheld }) => {
    const show = (sign: string, style: Style, tree: unknown): string[] => {
      if (tree === undefined) return [];
      return leavesOf(tree, path).map(([at, leaf]) => {
        const text = isWithheld ? '(withheld)' : stringifyJson(leaf);
        return paint(style, `  ${sign} ${formatPath(at)}: ${text}`);
      });
    };
    return [...show('-', 'red', old), ...show('+', 'green', value)];
  });
}

/** Each value in a tree that has nothing below it, with its path. */
function leavesOf(value: unknown, path: Path): [Path, unknown][] {
  let children: [string | number, unknown][] = [];
  if (Array.isArray(value)) children = [...value.entries()];
  if (isRecord(value)) children = Object.entries(value);
  if (children.length === 0) return [[path, value]];
  return children.flatMap(([key, child]) => leavesOf(child, [...path, key]));
}

/** `image-prefix: 2 denied, 1 warning`, for each handler that has findings. */
function handlerLines(check: CheckResults, paint: Paint): string[] {
  return [...countsByHandler(check)].map(([handler, counts]) => {
    const shares = LEVELS.flatMap((level) => {
      const count = counts[level];
      if (!count) return [];
      return paint(STYLES[level], level === 'warning' ? plural(count, level) : `${count} ${level}`);
    });
    return `${handler}: ${shares.join(', ')}`;
  });
}

/** `3 objects: 2 allowed, 1 denied; 1 mutated` */
function summaryLine(check: CheckResults, paint: Paint): string {
  const { objects, warnings, errors, skipped, ...verdicts } = summaryOf(check);
  const mutated = check.results.filter(({ edits, podEdits }) => edits.length + podEdits.length > 0).length;
  const shares = Object.entries(verdicts)
    .filter(([, count]) => count > 0)
    .map(([verdict, count]) => paint(STYLES[verdict as Verdict], `${count} ${verdict}`));

  const total = plural(objects, 'object');
  const parts = [shares.length > 0 ? `${total}: ${shares.join(', ')}` : total];
  if (mutated > 0) parts.push(`${mutated} mutated`);
  if (warnings > 0) parts.push(paint('yellow', plural(warnings, 'warning')));
  if (errors > 0) parts.push(paint('red', plural(errors, 'error')));
  if (skipped > 0) parts.push(`${plural(skipped, 'file')} skipped`);
  return parts.join('; ');
}
