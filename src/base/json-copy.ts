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
  const result: Record<string, unknown> = {};
  for (const key in value) {
    // Copy a deferred field set as its text, since reading it would parse it.
    const fieldSet = key === FIELD_SET_KEY ? deferredTextOf(value) : undefined;
    if (fieldSet !== undefined) {
      deferFieldSet(result, fieldSet);
      continue;
    }
    const item = value[key];
    if (item !== undefined) setOwn(result, key, typeof item === 'string' ? item : copy(item, depth + 1));
  }
  return result;
}
