import type { Style } from '../base/colour.js';
import { printable } from '../base/text.js';
import type { Finding, Severity } from '../contract/finding.js';
import type { Exception } from './exceptions.js';

/**
 * A finding with the handler that made it and what follows from it. This one type goes from the engine to every
 * output: the answer, the log, and the formats of `check` and `audit`.
 */
export interface Report extends Omit<Finding, 'severity'> {
  handler: string;
  /**
   * The finding's severity, or a cause that comes from usher: a `failure` that was thrown, a mutator's `change`, an
   * `unknown` verdict, which only a cluster could give, an object that is past a `limit`, or too much `load` to judge
   * it. The last two count as violations, but are never excused because the stored object has them too.
   */
  cause: Severity | 'change' | 'unknown' | 'limit' | 'load';
  /** `apply` is for a change that stands. Only an audit reports those. */
  effect: 'deny' | 'warn' | 'record' | 'excuse' | 'apply';
  /** The exception that excused it. An excused report without one was excused by `allowExisting`. */
  exception?: Exception;
  /** The exceptions that together excused it, if each names only some Pods of a StatefulSet. */
  partners?: Exception[];
  /** The handler's `help`. An output shows it once, not with each report: see `helpOf`. */
  help?: string;
  /** Set if it stands for this many findings, which were too many to list. */
  standsFor?: number;
  /** Set if there may be more than `standsFor`, because the counting stopped there. */
  isCountPartial?: true;
  /** Where a failure was thrown. It is for the log, not for the user. */
  stack?: string;
  /** Set if it is about the Pod that a workload would create. `field` then points into the workload's template. */
  pod?: true;
  /** Set on a warning about a workload if this finding will deny its Pods. */
  deniesPods?: true;
}

/** The words that commands show for a report, gravest first. */
export const LEVELS = ['denied', 'failed', 'unknown', 'changed', 'warning', 'audit', 'excused'] as const;
export type Level = (typeof LEVELS)[number];

export function levelOf({ cause, effect }: Report): Level {
  if (effect === 'excuse') return 'excused';
  if (cause === 'unknown') return 'unknown';
  if (effect === 'deny') return cause === 'failure' ? 'failed' : 'denied';
  if (effect === 'apply') return 'changed';
  return effect === 'warn' ? 'warning' : 'audit';
}

/** Why a report is excused, or `undefined` if it is not. */
export function excuseOf({ effect, exception }: Report): string | undefined {
  if (effect !== 'excuse') return undefined;
  return exception?.reason ?? 'allowExisting';
}

/** `handler: field: what is wrong; how to fix it` */
export function describeReport({ handler, field, message }: Report): string {
  return field ? `${handler}: ${field}: ${message}` : `${handler}: ${message}`;
}

/** The help of each handler that has some, and has a report here that is not excused. */
export function helpOf(reports: Report[]): Map<string, string> {
  const helpByHandler = new Map<string, string>();
  for (const { handler, help, effect } of reports) {
    if (help && effect !== 'excuse') helpByHandler.set(handler, help);
  }
  return helpByHandler;
}

/** `handler: help: text`, once for each handler in `helpOf`. */
export function helpLinesOf(reports: Report[]): string[] {
  return [...helpOf(reports)].map(([handler, help]) => printable(`${handler}: help: ${help}`));
}

const MAX_NAMED_PATHS = 100;

/** `/spec/a, /spec/b and 3 more` */
export function describePaths(paths: string[]): string {
  const more = paths.length - MAX_NAMED_PATHS;
  return `${paths.slice(0, MAX_NAMED_PATHS).join(', ')}${more > 0 ? ` and ${more} more` : ''}`;
}

/** The fields of a report in the JSON of `check` and `audit`. Their docs promise these names. */
export function jsonOfReport(report: Report): object {
  const { handler, message, field, container, check, pod } = report;
  return { handler, level: levelOf(report), message, field, container, check, pod, reason: excuseOf(report) };
}

/** The colour of each level on a terminal. */
export const LEVEL_STYLES: Record<Level, Style> = {
  denied: 'red',
  failed: 'red',
  unknown: 'magenta',
  changed: 'blue',
  warning: 'yellow',
  audit: 'cyan',
  excused: 'dim',
};
