// What `usher check` found. Each output format is a function of `CheckResults`.
import { stepsOfField } from '../admission/field-path.js';
import type { Mutation } from '../admission/mutations.js';
import { levelOf, type Level, type Report } from '../admission/report.js';
import { formatPath } from '../base/schema.js';
import { getOrCreate } from '../base/maps.js';
import type { Path } from '../base/yaml.js';
import { originIn } from '../config/origin.js';
import type { Explanation } from '../simulate/explain.js';
import type { Edit } from './edits.js';
import type { Unrendered } from './sources.js';

/** Something that the author should know, such as what was assumed. It changes neither verdict nor exit code. */
export interface Note {
  /** The field that it is about. Absent if it is about the whole object. */
  path?: Path;
  message: string;
}

/** One input, and all that was found about it. */
export interface CheckedObject {
  file: string;
  /** The line in the file of a path in the object. The empty path gives the line on which the object starts. */
  lineOf: (path: Path) => number;
  textOfLine?: (line: number) => string;
  apiVersion: string;
  kind: string;
  name: string;
  namespace?: string;
  operation: string;
  reports: Report[];
  notes: Note[];
  /** What the mutators do to the manifest as it is written. Empty if it is refused. */
  edits: Edit[];
  /** The same for the Pod that a workload would create. */
  podEdits: Edit[];
  /** Which mutator made which of those edits. */
  mutations: Mutation[];
  podMutations: Mutation[];
  explanations?: Explanation[];
}

/** All that one run of the command found. */
export interface CheckResults {
  results: CheckedObject[];
  /** What could not be read. */
  errors: string[];
  /** The files in folders that hold no Kubernetes objects. */
  skipped: string[];
  unrendered: Unrendered[];
  /** Whether an unknown verdict counts as allowed. */
  allowUnknown: boolean;
}

/** What a cluster would do with an object. `failed`: a handler broke, which refuses the object. */
export type Verdict = 'allowed' | 'denied' | 'failed' | 'unknown';

function hasLevel(reports: Report[], level: Level): boolean {
  return reports.some((report) => levelOf(report) === level);
}

export function verdictOf(reports: Report[]): Verdict {
  const gravestFirst = ['denied', 'failed', 'unknown'] as const;
  return gravestFirst.find((level) => hasLevel(reports, level)) ?? 'allowed';
}

/** `Deployment shop/web` */
export function titleOf({ kind, namespace, name }: CheckedObject): string {
  return namespace ? `${kind} ${namespace}/${name}` : `${kind} ${name}`;
}

/** A report's message, with the line at which its handler threw and a remark if it is about a workload's Pod. */
export function fullMessageOf(report: Report): string {
  const origin = originIn(report.stack);
  const message = origin ? `${report.message} (at ${origin})` : report.message;
  if (!report.pod) return message;
  return levelOf(report) === 'denied' ? `${message} (its Pod would be denied)` : `${message} (for its Pod)`;
}

/** `metadata.labels.app: is written twice` */
export function describeNote({ path = [], message }: Note): string {
  return path.length > 0 ? `${formatPath(path)}: ${message}` : message;
}

/** The line of a report's field. Handlers write fields freely, and one that leads nowhere gives the nearest line. */
export function lineOfReport({ lineOf }: CheckedObject, { field = '' }: Report): number {
  return lineOf(Array.from(stepsOfField(field), ({ key }) => key));
}

type Summary = Record<Verdict | 'objects' | 'warnings' | 'errors' | 'skipped', number>;

export function summaryOf({ results, errors, skipped }: CheckResults): Summary {
  const verdicts = { allowed: 0, denied: 0, failed: 0, unknown: 0 };
  for (const { reports } of results) verdicts[verdictOf(reports)]++;
  const warnings = results.flatMap(({ reports }) => reports).filter((report) => levelOf(report) === 'warning').length;
  return { objects: results.length, ...verdicts, warnings, errors: errors.length, skipped: skipped.length };
}

/** How many findings of each level each handler has. Those that are excused do not count. */
export function countsByHandler({ results }: CheckResults): Map<string, Partial<Record<Level, number>>> {
  const byHandler = new Map<string, Partial<Record<Level, number>>>();
  for (const report of results.flatMap(({ reports }) => reports)) {
    const level = levelOf(report);
    if (level === 'excused') continue;
    const counts = getOrCreate(byHandler, report.handler, () => ({}));
    counts[level] = (counts[level] ?? 0) + (report.standsFor ?? 1);
  }
  return byHandler;
}

/** A field without the positions and keys in its brackets, so that it is the same for every container. */
export function shapeOf(field: string = ''): string {
  return field.replace(/\[[^\]]*\]/g, '[]');
}

export function describeUnrendered({ path, command }: Unrendered): string {
  return `${path}: not rendered, so its output is not judged; run: ${command}`;
}

/** 2 if the check is incomplete, else 1 if something is denied. */
export function exitCodeOf({ results, errors, allowUnknown }: CheckResults, failOn: 'denial' | 'warning'): 0 | 1 | 2 {
  const any = (level: Level): boolean => results.some(({ reports }) => hasLevel(reports, level));
  if (errors.length > 0 || any('failed') || (any('unknown') && !allowUnknown)) return 2;
  return any('denied') || (failOn === 'warning' && any('warning')) ? 1 : 0;
}
