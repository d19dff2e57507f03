// The types and schemas that several formats share. The schemas refuse unknown keys, because a mistyped one would
// silently switch a rule off.
import type { Finding, LabelSelector, Operation } from '../../src/sdk.js';

export interface ResourceRule {
  apiGroups: string[];
  apiVersions: string[];
  resources: string[];
  operations: (Operation | '*')[];
  resourceNames?: string[];
  scope?: 'Namespaced' | 'Cluster' | '*';
}

export interface MatchResources {
  resourceRules?: ResourceRule[];
  excludeResourceRules?: ResourceRule[];
  namespaceSelector?: LabelSelector;
  objectSelector?: LabelSelector;
  matchPolicy?: 'Exact' | 'Equivalent';
}

export type MatchConstraints = MatchResources & { resourceRules: ResourceRule[] };

/** A match condition or a variable. */
export interface Named {
  name: string;
  expression: string;
}

export interface Validations {
  validations?: { expression: string; message?: string; messageExpression?: string; reason?: Finding['reason'] }[];
  auditAnnotations?: { key: string; valueExpression: string }[];
}

export interface ParamKind {
  apiVersion: string;
  kind: string;
}

export interface ParamRef {
  name?: string;
  namespace?: string;
  selector?: LabelSelector;
  /** Default `Deny`. */
  parameterNotFoundAction?: 'Allow' | 'Deny';
}

/** What the policies of Kubernetes and the newer ones of Kyverno all have in their spec. */
export interface CommonSpec {
  matchConstraints: MatchConstraints;
  matchConditions?: Named[];
  variables?: Named[];
  failurePolicy?: 'Fail' | 'Ignore';
}

export const text = { type: 'string' };
export const filled = { type: 'string', minLength: 1 };
export const listOf = (items: object, minItems: number = 0): object => ({ type: 'array', items, minItems });
export const record = (required: Record<string, object>, optional: Record<string, object> = {}): object => ({
  type: 'object',
  additionalProperties: false,
  required: Object.keys(required),
  properties: { ...required, ...optional },
});

const labelKey = {
  ...text,
  pattern: '^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-\\w.]{0,61}[A-Za-z0-9])?$',
  description: 'a label key, such as example.com/team',
};
const labelValue = {
  ...text,
  pattern: '^([A-Za-z0-9]([-\\w.]{0,61}[A-Za-z0-9])?)?$',
  description: 'a label value: up to 63 letters, digits, dashes, dots and underscores',
};

const matchExpressions = listOf({
  ...record(
    { key: labelKey, operator: { enum: ['In', 'NotIn', 'Exists', 'DoesNotExist'] } },
    { values: listOf(labelValue) },
  ),
  if: { properties: { operator: { enum: ['In', 'NotIn'] } } },
  then: { required: ['values'], properties: { values: { minItems: 1 } } },
});

export const selector = record(
  {},
  { matchLabels: { type: 'object', propertyNames: labelKey, additionalProperties: labelValue }, matchExpressions },
);
/** A selector of a ClusterPolicy, whose `matchLabels` may have wildcards. */
export const wildcardSelector = record(
  {},
  { matchLabels: { type: 'object', additionalProperties: text }, matchExpressions },
);

const resourceRuleWith = (versions: object): object =>
  record(
    {
      apiGroups: listOf(text, 1),
      apiVersions: { ...listOf(filled, 1), ...versions },
      operations: listOf({ enum: ['CREATE', 'UPDATE', 'DELETE', 'CONNECT', '*'] }, 1),
      resources: listOf(
        {
          ...text,
          pattern: '^([a-z0-9-]+|\\*)(/[^/]+)?$',
          description: 'a lower-case plural, such as pods or pods/exec',
        },
        1,
      ),
    },
    { resourceNames: listOf(filled), scope: { enum: ['Namespaced', 'Cluster', '*'] } },
  );

const resourceRule = resourceRuleWith({});

const filters = {
  excludeResourceRules: listOf(resourceRule),
  namespaceSelector: selector,
  objectSelector: selector,
  matchPolicy: { enum: ['Exact', 'Equivalent'] },
};

/** A whole object in one of these API versions. */
export const objectWith = (apiVersions: string[], spec: object): object =>
  record(
    {
      apiVersion: { enum: apiVersions },
      kind: text,
      metadata: { type: 'object', required: ['name'], properties: { name: filled } },
      spec,
    },
    { status: {} },
  );

const identifier = { ...text, pattern: '^[A-Za-z_]\\w*$', description: 'letters, digits and underscores' };
// Kubernetes' reference also lists Unauthorized, but its API server refuses a policy that uses it.
const reason = { enum: ['Forbidden', 'Invalid', 'RequestEntityTooLarge'] };

/** `versions` is added to the schema of a rule's `apiVersions`. */
export const matchConstraintsWith = (versions: object): object =>
  record({ resourceRules: listOf(resourceRuleWith(versions), 1) }, filters);
export const matchConstraints = matchConstraintsWith({});
export const matchResources = record({}, { resourceRules: listOf(resourceRule), ...filters });
export const matchConditions = listOf(record({ name: filled, expression: filled }));
export const variables = listOf(record({ name: identifier, expression: filled }));
export const failurePolicy = { enum: ['Fail', 'Ignore'] };
export const validations = listOf(record({ expression: filled }, { message: text, messageExpression: text, reason }));
export const auditAnnotations = listOf(record({ key: filled, valueExpression: filled }));
export const paramKind = record({ apiVersion: filled, kind: filled });

export const parameterNotFoundAction = { enum: ['Allow', 'Deny'], description: 'Allow or Deny' };
export const paramRefFields = { name: text, namespace: text, selector };
export const paramRef = record({ parameterNotFoundAction }, paramRefFields);
