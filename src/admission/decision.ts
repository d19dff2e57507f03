import type { PatchOperation } from '../base/patch.js';
import type { Unstructured } from '../kube/objects.js';
import type { Binding, Phase } from './binding.js';
import type { Report } from './report.js';

/** What one function of one handler did. */
export interface Run {
  handler: string;
  /** `template` is a Pod rule that previewed a workload's Pod. */
  phase: Phase | 'template';
  outcome: 'allowed' | 'patched' | 'denied' | 'warned' | 'audited' | 'excused' | 'failed';
  /** The time in the handler's function, with its lookups and without the wait for a turn. */
  seconds: number;
  reports: Report[];
  /** A mutator's edits and their result. Absent if it made none, or if they were dropped. */
  change?: MutatorChange;
}

/** The edits of one mutator. */
export interface MutatorChange {
  binding: Binding;
  /** The object that it was given. */
  before: Unstructured;
  /** The object as the mutator left it. */
  draft: Unstructured;
  /** The object that the next mutator gets. It is the draft, unless edits were taken back or usher has annotated it. */
  object: Unstructured;
  /** Its edits, less any that were taken back. */
  patch: PatchOperation[];
  /** Whether the mutator may have seen a Secret, and so have made a key from its data. */
  maySeeSecret: boolean;
}

/** The engine's answer to one request. */
export interface Decision {
  allowed: boolean;
  /** The reports of all runs, in the order of the configuration. */
  reports: Report[];
  /** Empty when nothing changed or the request is denied. */
  patch: PatchOperation[];
  /** The request's object with the patch applied. */
  object: Unstructured | undefined;
  runs: Run[];
}

/** One word for a run, for metrics and `--explain`: the gravest thing that came of it. */
export function outcomeOf(reports: Report[], patched: boolean): Run['outcome'] {
  const has = (effect: Report['effect']): boolean => reports.some((report) => report.effect === effect);
  if (reports.some(({ cause }) => cause === 'failure')) return 'failed';
  if (has('deny')) return 'denied';
  if (patched) return 'patched';
  if (has('warn')) return 'warned';
  if (has('record')) return 'audited';
  return has('excuse') ? 'excused' : 'allowed';
}

/** The reports of some runs, in order. It is a loop because `flatMap` is several times slower. */
export function reportsIn(runs: Run[]): Report[] {
  const reports: Report[] = [];
  for (const run of runs) {
    for (const report of run.reports) reports.push(report);
  }
  return reports;
}

/** The decision that follows from some runs, with no patch. One denial refuses the request. */
export function decide(runs: Run[], object: Unstructured | undefined): Decision {
  const reports = reportsIn(runs);
  return { allowed: !reports.some(({ effect }) => effect === 'deny'), reports, patch: [], object, runs };
}
