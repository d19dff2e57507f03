import { jsonOfReport } from '../admission/report.js';
import { withFields } from '../base/json.js';
import { printableJson } from '../base/text.js';
import { isComplete, summaryOf, type AuditReport, type AuditResults } from './results.js';

const jsonOf = (report: AuditReport): object => withFields(jsonOfReport(report), { mendedBy: report.mendedBy });

/** The output of `--output json`. docs/guides/audit.md lists its fields, and they must stay. */
export function asJson(report: AuditResults): string {
  const { cluster, namespace, startedAt, unusedExceptions, skipped, notes, errors } = report;
  const handlers = report.handlers.map((handler) => ({ ...handler, checks: undefined }));
  const results = report.results.map(({ reports, ...identity }) =>
    withFields(identity, {
      template: undefined,
      allowed: !reports.some(({ effect }) => effect === 'deny'),
      findings: reports.filter(({ effect }) => effect !== 'excuse').map(jsonOf),
      excused: reports.filter(({ effect }) => effect === 'excuse').map(jsonOf),
    }),
  );
  const head = { cluster, namespace, startedAt, complete: isComplete(report), summary: summaryOf(report) };
  return `${printableJson(JSON.stringify({ ...head, handlers, results, unusedExceptions, skipped, notes, errors }, undefined, 2))}\n`;
}
