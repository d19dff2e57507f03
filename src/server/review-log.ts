import type { Logger } from 'pino';
import type { Log } from '../contract/context.js';
import type { Decision, Run } from '../admission/decision.js';
import { mutationsOf } from '../admission/mutations.js';
import type { Phase } from '../admission/binding.js';
import { nameOf, namespaceOf, subjectOf, type AdmissionRequest } from '../kube/request.js';
import { resourceName } from '../kube/resource.js';
import { shorten } from '../base/text.js';

// The most findings in one log line. One object can have thousands, and log pipelines drop very long lines.
const MAX_FINDINGS = 20;
const MAX_MESSAGE_LENGTH = 1000;
const MAX_PATHS = 20;
const MAX_PATH_LENGTH = 400;

/** Kubernetes aims to answer 99% of all writes within this time, so a review that takes it is worth a warning. */
const SLOW_MILLISECONDS = 1000;

const cut = (text: string | undefined): string | undefined => text && shorten(text, MAX_MESSAGE_LENGTH);

/** Logs one line for a review, at debug level if it was simply allowed. Objects and values are never logged. */
export function logDecision(
  log: Log,
  phase: Phase,
  request: AdmissionRequest,
  decision: Decision,
  milliseconds: number,
): void {
  const { allowed, reports, patch, runs } = decision;
  const isSlow = milliseconds >= SLOW_MILLISECONDS;
  const [level, message] = headlineOf(decision, isSlow);
  if (level === 'debug' && !wantsDebug(log)) return;
  const { uid, operation, resource, subResource, userInfo, dryRun } = request;
  const findings = reports.slice(0, MAX_FINDINGS).map(({ exception, message, ...report }) => ({
    ...report,
    message: shorten(message, MAX_MESSAGE_LENGTH),
    field: cut(report.field),
    container: cut(report.container),
    reason: exception?.reason,
  }));
  log[level](
    {
      route: phase,
      uid,
      operation,
      resource: resourceName({ ...resource, subresource: subResource }),
      namespace: namespaceOf(request),
      name: cut(nameOf(request) ?? subjectOf(request)?.metadata?.generateName),
      user: userInfo.username,
      dryRun,
      allowed,
      milliseconds: rounded(milliseconds),
      slowest: isSlow ? slowestOf(runs) : undefined,
      mutations: patch.length > 0 ? loggedMutations(runs) : undefined,
      findings,
      findingCount: reports.reduce((sum, { standsFor = 1 }) => sum + standsFor, 0),
    },
    message,
  );
}

/** Whether a debug line is worth making. Most reviews have only that, and a pino log can say that it would drop it. */
function wantsDebug(log: Log & Partial<Pick<Logger, 'isLevelEnabled'>>): boolean {
  return log.isLevelEnabled?.('debug') ?? true;
}

const rounded = (milliseconds: number): number => Math.round(milliseconds * 10) / 10;

/** The handler whose functions took longest, all told. */
function slowestOf(runs: Run[]): { handler: string; milliseconds: number } | undefined {
  const totals = new Map<string, number>();
  for (const { handler, seconds } of runs) totals.set(handler, (totals.get(handler) ?? 0) + seconds * 1000);
  const [slowest] = [...totals].sort(([, a], [, b]) => b - a);
  return slowest && { handler: slowest[0], milliseconds: rounded(slowest[1]) };
}

function loggedMutations(runs: Run[]): object[] {
  return mutationsOf(runs).map(({ handler, check, paths }) => ({
    handler,
    check,
    paths: paths.slice(0, MAX_PATHS).map((path) => shorten(path, MAX_PATH_LENGTH)),
    pathCount: paths.length > MAX_PATHS ? paths.length : undefined,
  }));
}

function headlineOf({ allowed, reports, patch }: Decision, isSlow: boolean): [keyof Log, string] {
  if (reports.some(({ cause }) => cause === 'failure')) return ['error', 'failed'];
  if (!allowed) return ['warn', 'denied'];
  if (reports.some(({ effect }) => effect === 'warn')) return ['warn', 'warned'];
  const level = isSlow ? 'warn' : 'info';
  if (reports.some(({ effect }) => effect === 'record')) return [level, 'audited'];
  if (patch.length > 0) return [level, 'mutated'];
  if (isSlow) return [level, 'slow'];
  return ['debug', reports.length > 0 ? 'excused' : 'allowed'];
}

const REFUSAL_LOG_MILLISECONDS = 10_000;

/** Logs refused requests, but each status only now and then, since anyone who can reach the port can cause them. */
export function refusalLogger(log: Log): (route: Phase, status: number, reason: string) => void {
  const quietUntil = new Map<number, number>();
  return (route, status, reason) => {
    if (performance.now() < (quietUntil.get(status) ?? 0)) return;
    quietUntil.set(status, performance.now() + REFUSAL_LOG_MILLISECONDS);
    log.warn({ route, status, reason }, 'refused a request; repeats within 10 s are only counted');
  };
}
