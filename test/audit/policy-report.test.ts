import { loadAll } from 'js-yaml';
import { expect, test } from 'vitest';
import { asPolicyReports } from '../../src/audit/policy-report.js';
import { auditedHandler, resultsOf } from '../support/audit-results.js';

const handlers = [
  auditedHandler('team', { checks: { label: { title: 'A label', description: 'Why.', impact: 'high' } } }),
];
const reportsOf = (rest) => loadAll(asPolicyReports(resultsOf({ handlers, passes: new Map([['shop', 7]]), ...rest })));

test('a clean namespace gets a report too, and what could not be read is an error in each', () => {
  expect(reportsOf({ errors: ['cannot list pods'] })).toMatchObject([
    { kind: 'ClusterPolicyReport', summary: { error: 1 }, results: [{ result: 'error', message: 'cannot list pods' }] },
    { kind: 'PolicyReport', metadata: { name: 'usher-audit', namespace: 'shop' }, summary: { pass: 7, error: 1 } },
  ]);
});

test("a check's impact is the severity, and a handler's help is given once", () => {
  const reports = ['label', 'other'].map((check) => ({
    handler: 'team',
    check,
    cause: 'violation',
    effect: 'deny',
    message: 'no',
    help: 'ask',
  }));
  const [{ results }] = reportsOf({ namespace: 'shop', results: [{ namespace: 'shop', name: 'web', reports }] });
  expect(results.map(({ severity, properties }) => [severity, properties.help])).toEqual([
    ['high', 'ask'],
    [undefined, undefined],
  ]);
});

test("each finding has its check's title, and the first also the description", () => {
  const reports = ['a', 'b'].map((message) => ({
    handler: 'team',
    check: 'label',
    cause: 'violation',
    effect: 'deny',
    message,
  }));
  const [{ results }] = reportsOf({ namespace: 'shop', results: [{ namespace: 'shop', name: 'web', reports }] });
  expect(results.map(({ properties }) => [properties.title, properties.description])).toEqual([
    ['A label', 'Why.'],
    ['A label', undefined],
  ]);
});

test('a report that kubectl could not apply is split', () => {
  const denials = [{ handler: 'team', cause: 'violation', effect: 'deny', message: 'é'.repeat(100) }];
  const results = Array.from({ length: 1000 }, (_, index) => ({
    namespace: 'shop',
    name: `web-${index}`,
    reports: denials,
  }));
  const reports = reportsOf({ namespace: 'shop', results });
  expect(reports.map(({ metadata }) => metadata.name)).toEqual(['usher-audit', 'usher-audit-2']);
  for (const report of reports) expect(Buffer.byteLength(JSON.stringify(report))).toBeLessThan(256 * 1024);
  expect(reports.flatMap((report) => report.results.map(({ resources }) => resources[0].name))).toEqual(
    results.map(({ name }) => name),
  );
});
