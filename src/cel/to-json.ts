// The way back from a value to JSON, for what a mutation writes into an object.
import { recordOf } from '../base/json.js';
import { fail, spend, spendOnText } from './budget.js';
import { formatTime } from './functions/time.js';
import { contentOf, numberOf, Opaque, Optional, typeOf, type CelMap, type Value } from './values.js';

/** Gives what to write for an integer beyond 2^53. */
export type WriteLarge = (integer: bigint) => unknown;

const refuse = (number: bigint | number): never => fail(`the number ${number} cannot be written as JSON`);

/**
 * A new JSON value that shares nothing with `value`. Throws a `CelError` for what JSON cannot hold. Call it inside
 * `budget.run`: a short expression can give a list that holds one large object many times.
 */
export function toJson(value: Value, writeLarge: WriteLarge = refuse): unknown {
  spend(1);
  if (value === null || typeof value === 'boolean') return value;
  if (typeof value === 'string') {
    spendOnText(value.length);
    return value;
  }
  if (Array.isArray(value)) return value.map((item) => toJson(item, writeLarge));
  if (value instanceof Map) return objectOf(value, writeLarge);
  if (value instanceof Optional) return toJson(contentOf(value), writeLarge);
  if (value instanceof Uint8Array) return toJson(Buffer.from(value).toString('base64'));
  if (value instanceof Opaque) {
    const isTime = value.type === 'timestamp' || value.type === 'duration';
    return isTime ? formatTime(value as never) : fail(`a value of type ${value.type} cannot be written as JSON`);
  }
  if (typeof value === 'number') return Number.isFinite(value) ? value : refuse(value);
  const integer = numberOf(value) as bigint;
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : writeLarge(integer);
}

function objectOf(map: CelMap, writeLarge: WriteLarge): Record<string, unknown> {
  const entries = [...map].map(([key, item]): [string, unknown] => {
    if (typeof key !== 'string') fail(`a map key of type ${typeOf(key)} cannot be written as JSON`);
    spendOnText(key.length);
    return [key, toJson(item, writeLarge)];
  });
  return recordOf(entries);
}
