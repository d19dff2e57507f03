// Finds Secrets wherever they are, so that no output shows their values.
import { FIELD_SET_KEY } from '../base/field-sets.js';
import { isRecord } from '../base/json.js';
import { apiSchema } from './api-schema.js';
import type { AdmissionRequest } from './request.js';

const KIND_IN_TEXT = /\bkind["']?\s*:\s*["']?Secret\b/;
const DATA_IN_TEXT = /\b(data|stringData)["']?\s*:/;

/**
 * Whether a value is a Secret or wraps one at any depth, as an object or as the YAML or JSON text of one. Custom
 * resources that create other objects do that. A mere reference, such as `{ kind: Secret, name: tls }`, does not count.
 */
export function holdsSecret(value: unknown): boolean {
  if (typeof value === 'string') return KIND_IN_TEXT.test(value) && DATA_IN_TEXT.test(value);
  if (Array.isArray(value)) return value.some(holdsSecret);
  if (!isRecord(value)) return false;
  if (value.kind === 'Secret' && ['metadata', 'data', 'stringData'].some((key) => key in value)) return true;
  for (const key in value) {
    // Skip the field sets of `managedFields`. They hold no values, and reading one would parse it.
    if (key !== FIELD_SET_KEY && holdsSecret(value[key])) return true;
  }
  return false;
}

/** Answers by request, so that a large object is walked once however many rules fail on it. */
const answers = new WeakMap<AdmissionRequest, boolean>();

/** Whether the old or the new object of a request is a Secret or wraps one. */
export function carriesSecret(request: AdmissionRequest): boolean {
  let answer = answers.get(request);
  if (answer === undefined) {
    answer = request.resource.resource === 'secrets' || holdsSecret(request.object) || holdsSecret(request.oldObject);
    answers.set(request, answer);
  }
  return answer;
}

let fieldNames: Set<string> | undefined;

/**
 * What to show of a step in a path that may be made from a Secret's data. An index and the name of a field of
 * Kubernetes are kept. Any other key becomes `*`.
 */
export function withheldKey(step: string | number): string | number {
  fieldNames ??= new Set(Object.values(apiSchema().types).flatMap(({ fields }) => Object.keys(fields)));
  return typeof step === 'number' || fieldNames.has(step) ? step : '*';
}
