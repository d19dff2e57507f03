import { deferFieldSet, deferredTextOf, FIELD_SET_KEY } from './field-sets.js';
import { isPlainObject, MAX_DEPTH, setOwn, TooDeepError } from './json.js';

/** An editable deep copy. Drops `undefined` fields, and throws on anything else that JSON cannot hold. */
export function copyJson<T>(value: T): T {
  return copy(value, 1) as T;
}

function copy(value: unknown, depth: number): unknown {
  if (typeof value === 'string' || typeof value === 'boolean' || typeof value === 'bigint') return value;
  if (value === null || Number.isFinite(value)) return value;
  if (depth > MAX_DEPTH) throw new TooDeepError(MAX_DEPTH);
  if (Array.isArray(value)) {
    const items: unknown[] = [];
    for (let index = 0; index < value.length; index++) items.push(copy(value[index], depth + 1));
    return items;
  }
  if (!isPlainObject(value)) {
    const type = typeof value === 'number' ? value : Object.prototype.toString.call(value).slice(8, -1);
    throw new TypeError(`${type} is not a JSON value`);
  }
  const fieldSet = deferredTextOf(value);
  if (fieldSet !== undefined) return copyDeferring(value, fieldSet, depth);
  const result: Record<string, unknown> = {};
  for (const key in value) {
    const item = value[key];
    if (item !== undefined) setOwn(result, key, typeof item === 'string' ? item : copy(item, depth + 1));
  }
  return result;
}

/** Copies an entry of `managedFields` without reading its field set. */
function copyDeferring(entry: Record<string, unknown>, fieldSet: string, depth: number): unknown {
  const result: Record<string, unknown> = {};
  for (const key in entry) {
    if (key === FIELD_SET_KEY) deferFieldSet(result, fieldSet);
    else if (entry[key] !== undefined) setOwn(result, key, copy(entry[key], depth + 1));
  }
  return result;
}
