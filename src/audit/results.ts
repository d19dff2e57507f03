// What `usher audit` found. Each output format is a function of `AuditResults`.
import type { Mode } from '../admission/binding.js';
import { excuseOf, levelOf, LEVELS, type Level, type Report } from '../admission/report.js';
import { own } from '../base/json.js';
import { groupBy } from '../base/maps.js';
import type { CheckInfo } from '../contract/finding.js';
import type { Owner } from './owners.js';
import type { Skipped } from './scope.js';
import type { UnusedException } from './unused.js';

/** The levels that an audit can give, gravest first. It has a cluster, so no verdict is unknown. */
export const AUDIT_LEVELS: Level[] = LEVELS.filter((level) => level !== 'unknown');

export interface AuditReport extends Report {
  /** Set if the finding would go once the mutators enforce. It names those that would have edited the object. */
  mendedBy?: string[];
}

/** A handler that has an audited rule. */
export interface AuditedHandler {
  name: string;
  /** The mode that it is in today. */
  mode: Mode;
  help?: string;
  checks?: Record<string, CheckInfo>;
  /** How many objects it ran on. */
  judged: number;
  /** How many objects of the kinds that it matches it did not run on, by reason. */
  passedOver: { reason: string; objects: number }[];
  /** Why it judged nothing, unless there was nothing to judge. */
  notJudged?: string;
}

/** A stored object about which a handler has something to say. */
export interface AuditedObject {
  apiVersion: string;
  kind: string;
  namespace?: string;
  name: string;
  uid?: string;
  /** The object at the top of its chain of controllers. Absent if it has no controller. */
  owner?: Owner;
  /** The path of its Pod template, if it has one. */
  template?: string;
  reports: AuditReport[];
}

/** All that one audit found. */
export interface AuditResults {
  cluster: string;
  /** Absent if the whole cluster was audited. */
  namespace?: string;
  startedAt: Date;
  handlers: AuditedHandler[];
  /** How many objects were read. */
  objects: number;
  /** How many of those a handler ran on. Selectors leave out the rest. */
  judged: number;
  /** By namespace (`''` for none), how often a handler had nothing to say about an object. */
  passes: Map<string, number>;
  results: AuditedObject[];
  unusedExceptions: UnusedException[];
  skipped: Skipped[];
  notes: string[];
  /** What could not be read or written. */
  errors: string[];
}

/** A report with its object: one line of a table. */
export interface Row {
  object: AuditedObject;
  report: AuditReport;
  level: Level;
}

/** All rows: by handler in the order of the configuration, then by namespace, kind and name. */
export function rowsOf({ handlers, results }: AuditResults): Row[] {
  const rows = results.flatMap((object) =>
    object.reports.map((report) => ({ object, report, level: levelOf(report) })),
  );
  const byHandler = groupBy(rows, ({ report }) => report.handler);
  return handlers.flatMap(({ name }) => byHandler.get(name) ?? []);
}

/** How many objects have a report of each level: from one handler, or from any. */
export function countLevels(results: AuditedObject[], handler?: string): Record<Level, number> {
  const counts = Object.fromEntries(AUDIT_LEVELS.map((level) => [level, 0])) as Record<Level, number>;
  for (const { reports } of results) {
    const counted = reports.filter((report) => handler === undefined || report.handler === handler);
    for (const level of new Set(counted.map(levelOf))) counts[level]++;
  }
  return counts;
}

/** What a handler has declared about one of its checks. */
export function infoOf(handler: AuditedHandler | undefined, check: string | undefined): CheckInfo | undefined {
  return check === undefined ? undefined : own(handler?.checks, check);
}

/** A report as one line, without its handler. */
export function describeFinding(report: AuditReport): string {
  const { field, message, pod, mendedBy } = report;
  const excuse = excuseOf(report);
  const parts = [field ? `${field}: ${message}` : message];
  if (pod) parts.push('(for its Pod)');
  if (mendedBy) parts.push(`(unless ${mendedBy.join(' and ')} ${mendedBy.length > 1 ? 'enforce' : 'enforces'})`);
  if (excuse) parts.push(`(excused: ${excuse})`);
  return parts.join(' ');
}

const RESOURCES_SHOWN = 5;

/** A line for each skipped rule. It says "part of" if the handler has other rules that were audited. */
export function describeSkipped({ skipped, handlers }: AuditResults): string[] {
  return skipped.map(({ handler, resources, reason }) => {
    const part = handlers.some(({ name }) => name === handler) ? 'part of ' : '';
    const shown = resources.length > 0 ? ` on ${resources.slice(0, RESOURCES_SHOWN).join(', ')}` : '';
    const more = resources.length > RESOURCES_SHOWN ? ` and ${resources.length - RESOURCES_SHOWN} more` : '';
    return `${part}${handler}${shown}${more}: ${reason}`;
  });
}

export function describeScope({ namespace }: AuditResults): string {
  return namespace === undefined ? 'all namespaces' : `namespace ${namespace}`;
}

export function isComplete({ errors, results }: Pick<AuditResults, 'errors' | 'results'>): boolean {
  return errors.length === 0 && countLevels(results).failed === 0;
}

export function summaryOf({ objects, judged, results }: AuditResults): Record<Level | 'objects' | 'judged', number> {
  return { objects, judged, ...countLevels(results) };
}

/** 2 if the audit is incomplete, else 1 if something would be denied. */
export function exitCodeOf(report: AuditResults, failOn: 'denial' | 'warning'): 0 | 1 | 2 {
  if (!isComplete(report)) return 2;
  const { denied, warning } = countLevels(report.results);
  return denied > 0 || (failOn === 'warning' && warning > 0) ? 1 : 0;
}
