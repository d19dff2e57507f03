// Reading fields, items and optionals. These are not charged for the size of their operands.
import { fail, spend, spendOnKey } from './budget.js';
import { NO_OVERLOAD } from './errors.js';
import { FIRST_TIME } from './functions/time.js';
import {
  ORDERED_TYPES,
  orderOf,
  contentOf,
  equals,
  numberOf,
  Opaque,
  Optional,
  typeOf,
  type CelMap,
  type Functions,
  type Value,
} from './values.js';

/** `1`, `1u` and `1.0` are the same key. */
function keyOf(key: Value): Value {
  spendOnKey(key);
  const number = numberOf(key);
  return number !== undefined && (typeof number === 'bigint' || Number.isInteger(number)) ? BigInt(number) : key;
}

/** The field or item, if it is there. */
export function find(container: Value | undefined, key: Value): Value | undefined {
  if (container instanceof Optional) return container.hasValue() ? find(container.content, key) : undefined;
  if (typeof key === 'object' && numberOf(key) === undefined) fail(`invalid qualifier type: ${typeOf(key)}`);
  if (container instanceof Map) return container.get(keyOf(key));
  if (!Array.isArray(container)) return undefined;
  const index = keyOf(key);
  if (typeof index === 'bigint') return container[Number(index)];
  return fail(
    typeof key === 'number'
      ? `unsupported index value in list: ${key}`
      : `unsupported index type '${typeOf(key)}' in list`,
  );
}

/** The field or item, or else an error. */
export function get(container: Value, key: Value): Value {
  const found = find(container, key);
  // After one `.?`, the rest of a path is optional too.
  if (container instanceof Optional) return Optional.of(found);
  if (found !== undefined) return found;
  const name = numberOf(key) ?? (key as string);
  return fail(`${Array.isArray(container) ? 'index out of bounds' : 'no such key'}: ${name}`);
}

const ZERO_TIMES = new Map([
  ['duration', 0n],
  ['timestamp', FIRST_TIME],
]);

function isZero(value: Value): boolean {
  if (value instanceof Map) return value.size === 0;
  if (Array.isArray(value) || value instanceof Uint8Array) return value.length === 0;
  if (value instanceof Opaque) return value.identity === ZERO_TIMES.get(value.type);
  return !Number.isNaN(value) && !(numberOf(value) ?? value);
}

const isNone = (value: Value): boolean => value instanceof Optional && !value.hasValue();
const present = (list: Value[]): Value[] => {
  spend(list.length);
  return list.flatMap((item) => (isNone(item) ? [] : [item instanceof Optional ? contentOf(item) : fail(NO_OVERLOAD)]));
};

function compareFor(operator: string, a: Value, b: Value): number {
  return orderOf(a, b) ?? fail(ORDERED_TYPES.includes(typeOf(a)) ? NO_OVERLOAD : `${NO_OVERLOAD}: _${operator}_`);
}

export const ACCESS: Functions = {
  '<(dyn, dyn): bool': (a: Value, b: Value) => compareFor('<', a, b) < 0,
  '<=(dyn, dyn): bool': (a: Value, b: Value) => compareFor('<=', a, b) <= 0,
  '>(dyn, dyn): bool': (a: Value, b: Value) => compareFor('>', a, b) > 0,
  '>=(dyn, dyn): bool': (a: Value, b: Value) => compareFor('>=', a, b) >= 0,
  'in(dyn, list): bool': (wanted: Value, list: Value[]) => list.some((item) => equals(wanted, item)),
  'in(dyn, map): bool': (key: Value, map: CelMap) => map.has(keyOf(key)),

  'size(list): int': (list: Value[]) => BigInt(list.length),
  'list.size(): int': (list: Value[]) => BigInt(list.length),
  'size(map): int': (map: CelMap) => BigInt(map.size),
  'map.size(): int': (map: CelMap) => BigInt(map.size),
  'dyn(dyn): dyn': (value: Value) => value,
  'type(dyn): dyn': (value: Value) => new Opaque('type', typeOf(value), undefined),

  'optional::of(dyn): dyn': (value: Value) => Optional.of(value),
  'optional::ofNonZeroValue(dyn): dyn': (value: Value) => Optional.of(isZero(value) ? undefined : value),
  'optional::none(): dyn': () => Optional.none(),
  'optional::unwrap(list): list': present,
  'list.unwrapOpt(): list': present,
  'list.first(): dyn': (list: Value[]) => Optional.of(list[0]),
  'list.last(): dyn': (list: Value[]) => Optional.of(list.at(-1)),
  'optional_type.hasValue(): bool': (optional: Optional) => optional.hasValue(),
  'optional_type.value(): dyn': contentOf,
};
