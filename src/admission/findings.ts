// Turns what a handler returned or threw into reports, and decides what follows from each.
import { isRecord } from '../base/json.js';
import { getOrCreate } from '../base/maps.js';
import { plural, shorten } from '../base/text.js';
import { LookupError } from '../contract/cluster.js';
import { REASONS, SEVERITIES, type Finding } from '../contract/finding.js';
import { DeadlineError } from './deadline.js';
import type { Fit } from './exceptions.js';
import { withAdviceToGrant } from './permissions.js';
import type { Binding } from './binding.js';
import type { Group } from './groups.js';
import type { Report } from './report.js';
import { ExitError, StoppedError } from './supervisor.js';

/**
 * Checks what a handler returned, one finding at a time, so that a generator's need not all be held. Anything but
 * findings throws: taking a `false` for "none" would be a hole.
 */
export function readFindings(result: unknown): Iterable<Finding> {
  if (Array.isArray(result)) return result.length === 0 ? [] : checkEach(result);
  return checkEach(isGenerator(result) ? result : [result]);
}

function isGenerator(value: unknown): value is Generator {
  return Object.prototype.toString.call(value) === '[object Generator]';
}

function* checkEach(items: Iterable<unknown>): Generator<Finding> {
  for (const item of items) {
    if (!isFinding(item)) {
      throw new TypeError("it returned something other than findings; return nothing, { message: '…' } or a list");
    }
    const { message, field, container, check, reason, severity, failsClosed, enforceOnly } = item;
    // Accept null for `field`, `container` and `check`, since handlers often copy them from the object.
    yield {
      message,
      field: field ?? undefined,
      container: container ?? undefined,
      check: check ?? undefined,
      reason,
      severity,
      ...(failsClosed && { failsClosed }),
      ...(enforceOnly && { enforceOnly }),
    };
  }
}

const isOptionalText = (value: unknown): boolean => value == null || typeof value === 'string';

function isFinding(value: unknown): value is Finding {
  return (
    isRecord(value) &&
    typeof value.message === 'string' &&
    isOptionalText(value.field) &&
    isOptionalText(value.container) &&
    isOptionalText(value.check) &&
    (value.reason === undefined || Object.keys(REASONS).some((reason) => reason === value.reason)) &&
    (value.severity === undefined || SEVERITIES.some((severity) => severity === value.severity))
  );
}

/**
 * What to tell the user and the log about an error that a handler threw. With `maySeeSecret` its message is withheld,
 * because errors quote their input, as those of `JSON.parse` do. usher's own errors quote none.
 */
export function describeFailure(error: unknown, maySeeSecret: boolean): Pick<Report, 'message' | 'stack'> {
  if (error instanceof LookupError || error instanceof DeadlineError || error instanceof StoppedError) {
    return { message: `could not decide: ${withAdviceToGrant(error.message)}` };
  }
  const text =
    maySeeSecret && !(error instanceof ExitError) ? 'an error, withheld since it may quote the Secret' : textOf(error);
  return { message: `could not decide: ${text}`, stack: framesOf(error) };
}

function textOf(thrown: unknown): string {
  if (thrown instanceof Error) return thrown.message;
  return typeof thrown === 'string' ? thrown : 'a non-error was thrown';
}

/** An error's stack without its message. */
export function framesOf(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  const frames = error.stack?.replace(error.message, '').split('\n');
  return frames?.filter((line) => line.startsWith('    at ')).join('\n');
}

/** What decides the effect of a finding. */
export interface Circumstances {
  binding: Binding;
  group: Group;
  /** The handler's exceptions that fit the request. */
  exceptions: Fit[];
}

/** Applies exceptions, failure policy and mode to a finding. */
export function reportOn(
  { severity = 'violation', ...finding }: Finding,
  circumstances: Circumstances,
  cause: Report['cause'] = severity,
): Report {
  const fit = fitFor(finding, circumstances, cause);
  const { handler, help } = circumstances.binding;
  if (fit) return { handler, ...finding, cause, effect: 'excuse', exception: fit.exception, partners: fit.partners };
  const expired = fitFor(finding, circumstances, cause, 'expired')?.exception;
  const message = expired
    ? `${finding.message} (an exception for this expired on ${expired.expires})`
    : finding.message;
  return { handler, ...finding, message, cause, effect: effectOf(finding, cause, circumstances), help };
}

function fitFor(
  finding: Finding,
  { exceptions }: Circumstances,
  cause: Report['cause'],
  wanted: Fit['state'] = 'inForce',
): Fit | undefined {
  if (cause === 'malformed') return undefined;
  return exceptions.find(({ state, covers }) => state === wanted && covers(finding));
}

/** What follows from a finding that no exception excuses. */
function effectOf(
  { failsClosed }: Finding,
  cause: Report['cause'],
  { binding: { mode }, group }: Circumstances,
): Report['effect'] {
  if (cause === 'malformed') return 'deny';
  if (cause === 'failure') {
    const isClosed = failsClosed === true || group.settings.failurePolicy === 'Fail';
    // Test the mode too: an override softens a rule but leaves it in its group, which may fail closed.
    return mode === 'enforce' && isClosed ? 'deny' : 'warn';
  }
  if (mode === 'audit' || cause === 'audit') return 'record';
  const isGrave = cause === 'violation' || cause === 'limit' || cause === 'load';
  return mode === 'enforce' && isGrave ? 'deny' : 'warn';
}

// How many findings of one bucket a call of a rule may have listed, and how much text they may hold together.
const MAX_LISTED_FINDINGS = 1000;
const MAX_LISTED_CHARACTERS = 500_000;

/**
 * How many violations past those are counted. No later finding can change the verdict, and to count a million would
 * take so long that the rule is stopped, and the user is not told what is wrong.
 */
const MAX_COUNTED_VIOLATIONS = 50_000;

/** The findings of one call that have one cause, and are either all excused or all not. */
interface Bucket {
  listed: number;
  characters: number;
  /** The first finding that there was no room for, and how many such there are. */
  rest?: { first: Finding; count: number; isCountPartial?: true };
}

/**
 * Makes reports of any number of findings in bounded memory. Each bucket has room of its own, so excused findings and
 * warnings cannot crowd out a violation. Those that do not fit become one report, which has their effect.
 */
export function boundedReportsOn(
  findings: Iterable<Finding>,
  circumstances: Circumstances,
  givenCause?: Report['cause'],
): Report[] {
  const reports: Report[] = [];
  const excused = new Map<Report['cause'], Bucket>();
  const standing = new Map<Report['cause'], Bucket>();
  for (const finding of findings) {
    if (finding.enforceOnly && circumstances.binding.mode !== 'enforce') continue;
    const cause = givenCause ?? finding.severity ?? 'violation';
    const bucket = getOrCreate(fitFor(finding, circumstances, cause) ? excused : standing, cause, emptyBucket);
    if (bucket.listed < MAX_LISTED_FINDINGS && bucket.characters < MAX_LISTED_CHARACTERS) {
      bucket.listed++;
      bucket.characters += finding.message.length + (finding.field?.length ?? 0) + (finding.container?.length ?? 0);
      reports.push(reportOn(finding, circumstances, cause));
    } else {
      bucket.rest ??= { first: finding, count: 0 };
      bucket.rest.count++;
      // The summary has the effect of this one finding, so a failure that denies must not hide behind one that warns.
      if (finding.failsClosed && !bucket.rest.first.failsClosed) bucket.rest.first = finding;
      if (bucket.rest.count === MAX_COUNTED_VIOLATIONS && bucket === standing.get('violation')) {
        bucket.rest.isCountPartial = true;
        break;
      }
    }
  }
  for (const [cause, { rest }] of [...standing, ...excused]) {
    if (!rest) continue;
    const { first, count, isCountPartial } = rest;
    const amount = `${isCountPartial ? 'at least ' : ''}${plural(count, 'finding')}`;
    const message = `${shorten(first.message, 1000)} (the first of ${amount} past the limit)`;
    // Give this summary the cause `limit`. `allowExisting` would excuse a `violation` if the stored object had the
    // same summary, although the findings behind the two may differ.
    const report = reportOn({ ...first, message }, circumstances, cause === 'violation' ? 'limit' : cause);
    reports.push({ ...report, standsFor: count, isCountPartial });
  }
  return reports;
}

const emptyBucket = (): Bucket => ({ listed: 0, characters: 0 });
