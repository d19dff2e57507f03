// Builds the answer to an AdmissionReview from a decision, within the room that the API server has for it.
import { describePaths, describeReport, excuseOf, helpLinesOf, type Report } from './report.js';
import type { Decision } from './decision.js';
import { excerptOf, SHORTEST_LINE } from './excerpt.js';
import { mutationsOf } from './mutations.js';
import { REASONS } from '../contract/finding.js';
import { stringifyJson } from '../base/json-text.js';
import { getOrCreate } from '../base/maps.js';
import { plural, printable, shorten } from '../base/text.js';
import type { Review } from './review.js';

interface AdmissionResponse {
  uid: string;
  allowed: boolean;
  status?: { code: number; reason: string; message: string; details?: { retryAfterSeconds: number } };
  patchType?: 'JSONPatch';
  patch?: string;
  warnings?: string[];
  auditAnnotations?: Record<string, string>;
}

/**
 * The JSON answer to a review. All answers are built here, because a malformed one counts as a failed call, which under
 * `failurePolicy: Ignore` turns a denial into an allow.
 *
 * `countEntries` gives how many webhook entries the API server may call for this write. They share its room for warnings.
 */
export function answerReview(
  { apiVersion, request }: Review,
  { allowed, reports, patch, runs }: Decision,
  countEntries: () => number = () => 1,
): string {
  const response: AdmissionResponse = { uid: request.uid, allowed };
  if (!allowed) response.status = statusOf(reports.filter(({ effect }) => effect === 'deny'));
  if (reports.length > 0) {
    response.warnings = warningsOf(reports, countEntries);
    response.auditAnnotations = auditAnnotationsOf(reports);
  }
  if (patch.length > 0) {
    response.patchType = 'JSONPatch';
    response.patch = Buffer.from(stringifyJson(patch)).toString('base64');
    response.auditAnnotations ??= {};
    for (const { handler, check, paths } of mutationsOf(runs)) {
      const key = `${handler}.mutated`;
      const changed = check ? `${check}: ${describePaths(paths)}` : describePaths(paths);
      const earlier = response.auditAnnotations[key];
      response.auditAnnotations[key] = shorten(earlier ? `${earlier}; ${changed}` : changed, MAX_ANNOTATION_LENGTH);
    }
  }
  return JSON.stringify({ apiVersion, kind: 'AdmissionReview', response });
}

/** How long a denial may be. The API server repeats it in its own log, and a controller in an Event. */
const DENIAL_ROOM = 8000;

/** Gives `at least ` to put before a count of findings, if the counting stopped early. */
function atLeast(reports: Report[]): string {
  return reports.some(({ isCountPartial }) => isCountPartial) ? 'at least ' : '';
}

function statusOf(denials: Report[]): AdmissionResponse['status'] {
  const { lines, leftOut } = excerptOf(denials, DENIAL_ROOM, (report) => printable(describeReport(report)));
  if (leftOut > 0) lines.push(`and ${atLeast(denials)}${plural(leftOut, 'more violation')}`);
  const message = [...lines, ...helpLinesOf(denials)].join('\n');
  const has = (cause: Report['cause']): boolean => denials.some((report) => report.cause === cause);
  if (has('malformed')) return { code: 400, reason: 'BadRequest', message };
  if (has('violation') || has('limit')) {
    const violation = denials.find(({ cause }) => cause === 'violation');
    const reason = violation ? (violation.reason ?? 'Forbidden') : 'RequestEntityTooLarge';
    return { code: REASONS[reason], reason, message };
  }
  // 429 and 500 come last. They invite a retry, which would be pointless if there were also a violation.
  if (has('load')) return { code: 429, reason: 'TooManyRequests', message, details: { retryAfterSeconds: 1 } };
  return { code: 500, reason: 'InternalError', message };
}

/** The API server passes on 4,096 characters of warnings for one write. The rest of that is left for its own. */
const WARNING_ROOM = 3800;
/** The API server cuts warnings to this length when there are many. */
const MAX_WARNING_LENGTH = 256;
/**
 * An answer whose warnings take no more than this is never cut. An entry cannot know what the others say, and most say
 * nothing, so a strict share among many entries would drop a short warning while the room stays empty.
 */
const BRIEF_WARNINGS_LENGTH = 400;
const PODS_REFUSED = 'its Pods will be refused: ';
const MIN_WARNING_ROOM = 120;
const MAX_SUMMARY_LENGTH = 120;
const MAX_ANNOTATION_LENGTH = 4096;

/** Each warning as one short line. The API server drops any that has a control character. */
function warningsOf(reports: Report[], countEntries: () => number): string[] | undefined {
  const warnings = reports.filter(({ effect }) => effect === 'warn');
  if (warnings.length === 0) return undefined;
  const gravestFirst = warnings.toSorted((a, b) => Number(b.deniesPods ?? false) - Number(a.deniesPods ?? false));
  const share = WARNING_ROOM / Math.max(countEntries(), 1);
  const whole = [...new Set(gravestFirst.map(warningLineOf)), ...helpWithin(Infinity, reports)];
  if (whole.join('').length <= Math.max(share, BRIEF_WARNINGS_LENGTH)) return whole;

  // However small the share, each handler of this entry gets the start of one line.
  const forFirstLines = new Set(warnings.map(({ handler }) => handler)).size * SHORTEST_LINE;
  const wanted = Math.max(share - MAX_SUMMARY_LENGTH, forFirstLines, MIN_WARNING_ROOM);
  const room = Math.min(wanted, WARNING_ROOM - MAX_SUMMARY_LENGTH);
  const help = helpWithin(Math.min(room / 2, room - forFirstLines), reports);
  const { lines, leftOut, handlers } = excerptOf(gravestFirst, room - help.join('').length, warningLineOf);
  if (leftOut === 0) return [...lines, ...help];
  const summary = `${atLeast(warnings)}${plural(leftOut, 'more warning')} left out, from ${handlers.join(', ')}`;
  return [...lines, ...help, shorten(summary, MAX_SUMMARY_LENGTH)];
}

function warningLineOf(report: Report): string {
  const text = (report.deniesPods ? PODS_REFUSED : '') + describeReport(report);
  // A message may name its check at its end, as a policy's does. That name must outlast the cut.
  const { check } = report;
  const losesCheck = check && text.includes(check) && !shorten(text, MAX_WARNING_LENGTH).includes(check);
  const ending = losesCheck ? ` (${shorten(check, MAX_WARNING_LENGTH / 2)})` : '';
  return printable(shorten(text, MAX_WARNING_LENGTH - ending.length) + ending);
}

/** As many of the warnings' help lines as fit into `room`. A handler that also denies has its help in the denial. */
function helpWithin(room: number, reports: Report[]): string[] {
  const inDenial = helpLinesOf(reports.filter(({ effect }) => effect === 'deny'));
  const lines: string[] = [];
  let left = room;
  for (const line of helpLinesOf(reports.filter(({ effect }) => effect === 'warn'))) {
    // A line that does not fit is dropped whole, since half of a URL is of no use.
    if (inDenial.includes(line) || line.length > left) continue;
    lines.push(line);
    left -= line.length;
  }
  return lines;
}

/** What the audit log gets of the reports that do not deny. A key is a handler's name, alone or with `.excused`. */
function auditAnnotationsOf(reports: Report[]): Record<string, string> | undefined {
  const notes = new Map<string, { lines: Set<string>; checks: Set<string> }>();
  for (const report of reports) {
    if (report.effect === 'deny') continue;
    const excuse = excuseOf(report);
    const key = excuse ? `${report.handler}.excused` : report.handler;
    const { lines, checks } = getOrCreate(notes, key, () => ({ lines: new Set<string>(), checks: new Set<string>() }));
    lines.add(excuse ?? describeReport(report));
    if (report.check) checks.add(report.check);
  }
  if (notes.size === 0) return undefined;
  return Object.fromEntries([...notes].map(([key, { lines, checks }]) => [key, annotationOf([...lines], [...checks])]));
}

/** Lines as one annotation. If it must be cut, it ends with all the checks that had something to say. */
function annotationOf(lines: string[], checks: string[]): string {
  const text = lines.join('\n');
  if (text.length <= MAX_ANNOTATION_LENGTH || checks.length === 0) return shorten(text, MAX_ANNOTATION_LENGTH);
  const ending = shorten(`\nall checks with findings: ${checks.join(', ')}`, MAX_ANNOTATION_LENGTH * 0.75);
  return shorten(text, MAX_ANNOTATION_LENGTH - ending.length) + ending;
}
