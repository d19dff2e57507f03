// What usher takes of Kyverno's ClusterPolicy and Policy, and what it refuses.
import { isRecord, own, type LabelSelector } from '../../../src/sdk.js';
import { mapAt } from '../fields.js';
import * as schema from '../schema.js';
import type { Named, ParamKind, ParamRef, Validations } from '../schema.js';
import type { Path, Source } from '../source.js';
import { filter, type Filter } from './kyverno-match.js';
import { timeoutSeconds } from './kyverno.js';

/** `Enforce` or `Audit`. Older policies write them in lower case. */
type FailureAction = string;

export interface Override {
  action: FailureAction;
  namespaces?: string[];
  namespaceSelector?: LabelSelector;
}

export interface RuleSpec {
  name: string;
  match: Filter;
  exclude?: Filter;
  celPreconditions?: Named[];
  validate: {
    message?: string;
    failureAction?: FailureAction;
    failureActionOverrides?: Override[];
    cel: {
      expressions?: Validations['validations'];
      auditAnnotations?: Validations['auditAnnotations'];
      variables?: Named[];
      paramKind?: ParamKind;
      paramRef?: ParamRef;
    };
  };
}

interface WebhookSettings {
  failurePolicy?: 'Fail' | 'Ignore';
  timeoutSeconds?: number;
  matchConditions?: Named[];
}

export interface ClusterPolicySpec {
  rules: RuleSpec[];
  validationFailureAction?: FailureAction;
  validationFailureActionOverrides?: Override[];
  admission?: boolean;
  background?: boolean;
  emitWarning?: boolean;
  applyRules?: 'All' | 'One';
  failurePolicy?: 'Fail' | 'Ignore';
  webhookTimeoutSeconds?: number;
  webhookConfiguration?: WebhookSettings;
}

const { record, listOf, filled, text, wildcardSelector, objectWith } = schema;
const { matchConditions, variables, failurePolicy, validations, auditAnnotations } = schema;
const { paramKind, paramRefFields, parameterNotFoundAction } = schema;
const flag = { type: 'boolean' };
const action = { enum: ['Enforce', 'Audit', 'enforce', 'audit'] };
const overrides = listOf(record({ action }, { namespaces: listOf(text), namespaceSelector: wildcardSelector }));
const anything = (...keys: string[]): Record<string, object> => Object.fromEntries(keys.map((key) => [key, {}]));

/** The kinds of rule that cannot run, and the parts of a rule, each with what to do about it. */
const REFUSED_IN_RULE: Record<string, string> = {
  mutate: "usher does not run Kyverno's patches; write a MutatingPolicy",
  generate: 'usher does not generate objects; leave this policy to Kyverno',
  verifyImages: 'usher does not run verifyImages; use the handler verify-image',
  preconditions: 'usher does not run JMESPath; write celPreconditions',
  context: 'usher does not run JMESPath; write a ValidatingPolicy, which has resource.Get',
};
const USE_CEL = "usher does not run Kyverno's patterns and JMESPath; use the policy's CEL twin, or write validate.cel";
const REFUSED_IN_VALIDATE: Record<string, string> = {
  pattern: USE_CEL,
  anyPattern: USE_CEL,
  deny: USE_CEL,
  foreach: USE_CEL,
  assert: USE_CEL,
  podSecurity: 'usher does not run podSecurity rules; use the handler pod-security',
  manifests: 'usher does not verify the signatures of manifests; leave this policy to Kyverno',
};

const cel = record(
  {},
  {
    expressions: validations,
    auditAnnotations,
    variables,
    paramKind,
    paramRef: record({}, { ...paramRefFields, parameterNotFoundAction }),
    // This has Kyverno hand the rule to the API server, which changes no verdict.
    generate: flag,
  },
);
const validate = record(
  { cel },
  {
    message: text,
    failureAction: action,
    failureActionOverrides: overrides,
    // Kyverno defaults this to true, but does not apply it to CEL. To apply it would admit updates that Kyverno denies.
    allowExistingViolations: flag,
  },
);
const rule = record(
  { name: filled, match: filter, validate },
  {
    exclude: filter,
    celPreconditions: matchConditions,
    ...anything('skipBackgroundRequests', 'reportProperties', 'imageExtractors', ...Object.keys(REFUSED_IN_RULE)),
  },
);

export const CLUSTER_POLICY_SCHEMA = objectWith(
  ['kyverno.io/v1', 'kyverno.io/v2beta1'],
  record(
    { rules: listOf(rule, 1) },
    {
      validationFailureAction: action,
      validationFailureActionOverrides: overrides,
      admission: flag,
      background: flag,
      emitWarning: flag,
      applyRules: { enum: ['All', 'One'] },
      failurePolicy,
      webhookTimeoutSeconds: timeoutSeconds,
      webhookConfiguration: record({}, { failurePolicy, timeoutSeconds, matchConditions }),
      // These concern only the kinds of rule that are refused.
      ...anything('schemaValidation', 'useServerSideApply', 'mutateExistingOnPolicyUpdate'),
      ...anything('generateExisting', 'generateExistingOnPolicyUpdate'),
    },
  ),
);

/** Whether a value holds nothing. Older releases of Kyverno store `mutate: {}` in a rule that has no mutation. */
const isHollow = (value: unknown): boolean =>
  value == null || (typeof value === 'object' && Object.values(value).every(isHollow));

/**
 * Whether an unknown key is inside a filter or a list of expressions. Kyverno drops it there, so the verdicts are the
 * same. Anywhere else it may be a kind of rule or a setting that usher does not know.
 */
function isHarmless(path: Path): boolean {
  return (
    path[0] !== 'spec' ||
    path.slice(0, -1).some((key) => ['match', 'exclude', 'celPreconditions', 'cel'].includes(String(key)))
  );
}

/** Whether all of a policy can run. If not, it complains of each construct that cannot. */
export function isRunnable(source: Source): source is Source<ClusterPolicySpec> {
  const { rules, applyRules } = mapAt(source.spec);
  const listed: unknown[] = Array.isArray(rules) ? rules : [];
  for (const [index, one] of listed.entries()) {
    for (const [key, value] of Object.entries(isRecord(one) ? one : {})) {
      const advice = own(REFUSED_IN_RULE, key);
      if (advice && !isHollow(value)) source.complain(['spec', 'rules', index, key], advice);
    }
    for (const key of Object.keys(mapAt(one, 'validate'))) {
      const advice = own(REFUSED_IN_VALIDATE, key);
      if (advice) source.complain(['spec', 'rules', index, 'validate', key], advice);
    }
  }
  if (applyRules === 'One' && listed.length > 1) {
    source.complain(['spec', 'applyRules'], 'usher applies all rules; make them exclude each other, and remove this');
  }
  return source.complaints.length === 0 && source.fits(CLUSTER_POLICY_SCHEMA, isHarmless);
}
