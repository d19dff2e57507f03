import { fail } from './budget.js';
import { NO_OVERLOAD } from './errors.js';
import { duration } from './time.js';
import {
  compare,
  equals,
  Opaque,
  orderOf,
  toInt,
  toUint,
  typeOf,
  UnsignedInt,
  type Functions,
  type Value,
} from './values.js';

function sum(list: Value[]): Value {
  const [first = 0n] = list;
  if (list.some((item) => typeOf(item) !== typeOf(first))) fail(NO_OVERLOAD);
  const total = (integers: bigint[]): bigint => integers.reduce((a, b) => a + b, 0n);
  if (typeof first === 'number') return (list as number[]).reduce((a, b) => a + b);
  if (typeof first === 'bigint') return toInt(total(list as bigint[]));
  if (first instanceof UnsignedInt) return toUint(total((list as UnsignedInt[]).map(({ value }) => value)));
  if (typeOf(first) !== 'duration') fail(NO_OVERLOAD);
  return duration(total((list as Opaque<bigint>[]).map(({ identity }) => identity)));
}

/** Like Kubernetes, takes values of two types for equal, provided that each type has an order. */
function rank(a: Value, b: Value): number {
  return orderOf(a, b) ?? compare(a, a) + compare(b, b);
}

function extreme(name: string, sign: number, list: Value[]): Value {
  if (list.length === 0) fail(`${name} called on empty list`);
  return list.reduce((best, item) => (rank(item, best) * sign > 0 ? item : best), list[0]!);
}

const includes = (list: Value[], wanted: Value): boolean => list.some((item) => equals(wanted, item));
const containsAll = (list: Value[], wanted: Value[]): boolean => wanted.every((item) => includes(list, item));

export const LISTS: Functions = {
  '+(list, list): list': (a: Value[], b: Value[]) => a.concat(b),
  'list.sum(): dyn': sum,
  'list.min(): dyn': extreme.bind(undefined, 'min', -1),
  'list.max(): dyn': extreme.bind(undefined, 'max', 1),
  'list.isSorted(): bool': (list: Value[]) => list.every((item, i) => rank(list[Math.max(i - 1, 0)]!, item) <= 0),
  'list.indexOf(dyn): int': (list: Value[], wanted: Value) => BigInt(list.findIndex((item) => equals(item, wanted))),
  'list.lastIndexOf(dyn): int': (list: Value[], wanted: Value) =>
    BigInt(list.findLastIndex((item) => equals(item, wanted))),
  'sets::contains(list, list): bool': containsAll,
  'sets::equivalent(list, list): bool': (a: Value[], b: Value[]) => containsAll(a, b) && containsAll(b, a),
  'sets::intersects(list, list): bool': (a: Value[], b: Value[]) => a.some((item) => includes(b, item)),
};
