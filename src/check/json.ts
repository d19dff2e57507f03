import { helpOf, jsonOfReport, type Report } from '../admission/report.js';
import { stringifyJson } from '../base/json-text.js';
import { printableJson } from '../base/text.js';
import type { Edit } from './edits.js';
import { countsByHandler, describeNote, fullMessageOf, lineOfReport, summaryOf, verdictOf } from './results.js';
import type { CheckedObject, CheckResults } from './results.js';

/** The output of `--output json`. docs/guides/check.md lists its fields, and they must stay. */
export function asJson(check: CheckResults): string {
  const { errors, skipped, unrendered, allowUnknown } = check;
  const results = check.results.map((object) => jsonOfObject(object, allowUnknown));
  const help = Object.fromEntries(helpOf(check.results.flatMap(({ reports }) => reports)));
  const handlers = Object.fromEntries(countsByHandler(check));
  const all = { results, help, errors, skipped, unrendered, handlers, summary: summaryOf(check) };
  return `${printableJson(stringifyJson(all, 2))}\n`;
}

function jsonOfObject(object: CheckedObject, allowUnknown: boolean): object {
  const { file, apiVersion, kind, name, namespace, operation, reports, notes, edits, podEdits, explanations } = object;
  const verdict = verdictOf(reports);
  const located = (report: Report): object => ({
    ...jsonOfReport(report),
    message: fullMessageOf(report),
    line: lineOfReport(object, report),
  });
  return {
    file,
    line: object.lineOf([]),
    apiVersion,
    kind,
    name,
    namespace,
    operation,
    allowed: verdict === 'allowed' || (verdict === 'unknown' && allowUnknown),
    verdict,
    findings: reports.filter(({ effect }) => effect !== 'excuse').map(located),
    excused: reports.filter(({ effect }) => effect === 'excuse').map(located),
    notes: notes.map(describeNote),
    patch: edits.map(jsonOfEdit),
    podPatch: podEdits.length > 0 ? podEdits.map(jsonOfEdit) : undefined,
    mutations: edits.length > 0 ? object.mutations : undefined,
    podMutations: podEdits.length > 0 ? object.podMutations : undefined,
    explanations,
  };
}

/** A JSON Patch operation. A withheld value is left out: a placeholder could be applied to the Secret by mistake. */
function jsonOfEdit({ op, pointer: path, value, isWithheld }: Edit): object {
  if (op === 'remove') return { op, path };
  return isWithheld ? { op, path, withheld: true } : { op, path, value };
}
