// The pieces that the schemas of `usher.yaml` and of a handler's behaviour share.
// Errors print a `description` that stands beside a `pattern` after the words "must be", so write it to fit.
import { API_SERVER, GARBAGE_COLLECTORS } from '../kube/callers.js';

export const text = { type: 'string', minLength: 1 };
export const listOf = (items: object): object => ({ type: 'array', minItems: 1, items });
export const record = (properties: object, required: string[] = []): object => ({
  type: 'object',
  additionalProperties: false,
  required,
  properties,
});

export const namespace = {
  type: 'string',
  pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$',
  description: 'the exact name of a namespace',
};
export const plural = { type: 'string', pattern: '^[a-z0-9-]+$', description: 'a lower-case plural, such as pods' };
export const apiGroup = {
  type: 'string',
  pattern: '^[a-z0-9.-]*$',
  description: 'one API group, or "" for the core group',
};
const labelKey = {
  type: 'string',
  pattern: '^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-\\w.]{0,61}[A-Za-z0-9])?$',
  description: 'a label key, such as example.com/team',
};
const labelValue = {
  type: 'string',
  pattern: '^([A-Za-z0-9]([-\\w.]{0,61}[A-Za-z0-9])?)?$',
  description: 'a label value: up to 63 letters, digits, dashes, dots and underscores',
};
export const labels = { type: 'object', propertyNames: labelKey, additionalProperties: labelValue };

export const selector = record({
  matchLabels: labels,
  matchExpressions: {
    type: 'array',
    items: {
      ...record(
        {
          key: labelKey,
          operator: { enum: ['In', 'NotIn', 'Exists', 'DoesNotExist'] },
          values: { type: 'array', items: labelValue },
        },
        ['key', 'operator'],
      ),
      if: { properties: { operator: { enum: ['Exists', 'DoesNotExist'] } } },
      then: { properties: { values: { maxItems: 0 } } },
      else: { required: ['values'], properties: { values: { minItems: 1 } } },
    },
  },
});

export const includeUsers = {
  ...listOf({ enum: [API_SERVER, ...GARBAGE_COLLECTORS] }),
  description: 'Users of Kubernetes whose upkeep to see although it is skipped by default.',
};

export const registration = {
  failurePolicy: { enum: ['Fail', 'Ignore'], description: 'What a failure means for the write.' },
  timeoutSeconds: { type: 'integer', minimum: 1, maximum: 30 },
  namespaceSelector: selector,
  objectSelector: selector,
};
