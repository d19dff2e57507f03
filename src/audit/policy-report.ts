// Follows the PolicyReport API of the Kubernetes Policy Working Group.
import { writeYaml } from '../base/yaml.js';
import { describeFinding, infoOf, rowsOf, type AuditedHandler, type AuditResults, type Row } from './results.js';
import { AUDIT_NAME } from '../config/names.js';
import type { Unstructured } from '../kube/objects.js';
import { apiVersionOf, type Kind } from '../kube/resource.js';
import type { Level } from '../admission/report.js';
import { groupBy } from '../base/maps.js';

type PolicyResult = 'fail' | 'warn' | 'error' | 'skip';

interface PolicyReportEntry {
  policy: string;
  result: PolicyResult;
  message: string;
}

const POLICY_RESULTS: Record<Level, PolicyResult> = {
  denied: 'fail',
  failed: 'error',
  unknown: 'error',
  changed: 'warn',
  warning: 'warn',
  audit: 'warn',
  excused: 'skip',
};

/** The largest PolicyReport. `kubectl apply` copies it into an annotation, and annotations may hold 256 KiB. */
const MAX_REPORT_BYTES = 200 * 1024;

const API = { group: 'wgpolicyk8s.io', version: 'v1alpha2' };
export const POLICY_REPORT: Kind = { ...API, kind: 'PolicyReport', resource: 'policyreports', scope: 'Namespaced' };
export const CLUSTER_POLICY_REPORT: Kind = {
  ...API,
  kind: 'ClusterPolicyReport',
  resource: 'clusterpolicyreports',
  scope: 'Cluster',
};
export const REPORT_LABELS = { 'app.kubernetes.io/managed-by': AUDIT_NAME };

export function asPolicyReports(report: AuditResults): string {
  return writeYaml(policyReportsOf(report));
}

/** A PolicyReport for each namespace that was judged. A clean one gets one too, so that it replaces its last report. */
export function policyReportsOf(report: AuditResults): Unstructured[] {
  const stamp = { source: 'usher', timestamp: { seconds: Math.floor(report.startedAt.getTime() / 1000), nanos: 0 } };
  const rows = groupBy(rowsOf(report), ({ object }) => object.namespace ?? '');
  const home = report.namespace ?? '';
  const errors = report.errors.map((message): PolicyReportEntry => ({ policy: AUDIT_NAME, result: 'error', message }));
  const unjudged = report.handlers.flatMap(({ name, notJudged }): PolicyReportEntry[] =>
    notJudged ? [{ policy: name, result: 'skip', message: `not judged: ${notJudged}` }] : [],
  );

  return [...new Set([home, ...report.passes.keys()])].sort().flatMap((namespace) => {
    const kind = namespace ? POLICY_REPORT : CLUSTER_POLICY_REPORT;
    // Every report gets the errors, since any namespace may hold what could not be read.
    const entries = [
      ...errors,
      ...(namespace === home ? unjudged : []),
      ...entriesOf(rows.get(namespace) ?? [], report.handlers),
    ];
    return inParts(entries.map((entry) => ({ ...entry, ...stamp }))).map((results, part) => {
      const summary = {
        pass: part === 0 ? (report.passes.get(namespace) ?? 0) : 0,
        fail: 0,
        warn: 0,
        error: 0,
        skip: 0,
      };
      for (const { result } of results) summary[result]++;
      return {
        apiVersion: apiVersionOf(kind),
        kind: kind.kind,
        metadata: {
          name: part === 0 ? AUDIT_NAME : `${AUDIT_NAME}-${part + 1}`,
          namespace: namespace || undefined,
          labels: { ...REPORT_LABELS },
        },
        summary,
        results,
      };
    });
  });
}

/** A handler's help goes with the first of its findings. */
function entriesOf(rows: Row[], handlers: AuditedHandler[]): PolicyReportEntry[] {
  const helped = new Set<string>();
  const described = new Set<string>();
  return rows.map((row) => {
    const { handler, check, help } = row.report;
    const entry = entryOf(row, helped.has(handler) ? undefined : help);
    if (help) helped.add(handler);
    const author = handlers.find(({ name }) => name === handler);
    const { title, description, impact } = infoOf(author, check) ?? {};
    // A description can be long, so only a check's first finding has it.
    const id = `${handler}/${check}`;
    const properties = { ...entry.properties, title, description: described.has(id) ? undefined : description };
    described.add(id);
    return { ...entry, severity: impact, properties };
  });
}

function entryOf(
  { object, report, level }: Row,
  help: string | undefined,
): PolicyReportEntry & { properties: object } & Record<string, unknown> {
  const { handler, check, field, container } = report;
  const { apiVersion, kind, namespace, name, uid } = object;
  return {
    policy: handler,
    rule: check ?? handler,
    result: POLICY_RESULTS[level],
    message: describeFinding(report),
    resources: [{ apiVersion, kind, namespace, name, uid }],
    properties: { level, field, container, help },
  };
}

/** Splits entries into lists that each fit one PolicyReport. There is always at least one. */
function inParts(entries: PolicyReportEntry[]): PolicyReportEntry[][] {
  const parts: PolicyReportEntry[][] = [[]];
  let bytes = 0;
  for (const entry of entries) {
    // Count each of <, > and & as six bytes, since kubectl escapes them.
    const size = Buffer.byteLength(JSON.stringify(entry).replace(/[<>&]/g, '\\u0000'));
    if (bytes > 0 && bytes + size > MAX_REPORT_BYTES) {
      parts.push([]);
      bytes = 0;
    }
    parts.at(-1)!.push(entry);
    bytes += size;
  }
  return parts;
}
