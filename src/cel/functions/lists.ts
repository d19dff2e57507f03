// Lists: Kubernetes' own functions, and cel-go's extensions for lists and sets.
import { fail, spend, spendOnText } from '../budget.js';
import { NO_OVERLOAD } from '../errors.js';
import { duration } from './time.js';
import {
  compare,
  equals,
  Opaque,
  ORDERED_TYPES,
  orderOf,
  toInt,
  toUint,
  typeOf,
  UnsignedInt,
  type Functions,
  type Value,
} from '../values.js';

function sum(list: Value[]): Value {
  const [first = 0n] = list;
  if (list.some((item) => typeOf(item) !== typeOf(first))) fail(NO_OVERLOAD);
  const total = (integers: bigint[]): bigint => integers.reduce((a, b) => a + b, 0n);
  if (typeof first === 'number') return (list as number[]).reduce((a, b) => a + b);
  if (typeof first === 'bigint') return (list as bigint[]).reduce((a, b) => toInt(a + b), 0n);
  if (first instanceof UnsignedInt) return toUint(total((list as UnsignedInt[]).map(({ value }) => value)));
  if (typeOf(first) !== 'duration') fail(NO_OVERLOAD);
  return duration(total((list as Opaque<bigint>[]).map(({ identity }) => identity)));
}

/** The order of two items. As in Kubernetes, items of two types count as equal, unless one type has no order. */
function rank(a: Value, b: Value): number {
  return orderOf(a, b) ?? compare(a, a) + compare(b, b);
}

/** The greatest item if `sign` is 1, and the least if it is -1. */
function extreme(name: string, sign: number, list: Value[]): Value {
  if (list.length === 0) fail(`${name} called on empty list`);
  return list.reduce((best, item) => (rank(item, best) * sign > 0 ? item : best), list[0]!);
}

const includes = (list: Value[], wanted: Value): boolean => list.some((item) => equals(wanted, item));
const containsAll = (list: Value[], wanted: Value[]): boolean => wanted.every((item) => includes(list, item));

function slice(list: Value[], start: bigint, end: bigint): Value[] {
  const cannot = `cannot slice(${start}, ${end})`;
  if (start < 0 || end < 0) fail(`${cannot}, negative indexes not supported`);
  if (start > end) fail(`${cannot}, start index must be less than or equal to end index`);
  if (end > list.length) fail(`${cannot}, list is length ${list.length}`);
  return list.slice(Number(start), Number(end));
}

function flatten(list: Value[], depth: bigint = 1n): Value[] {
  if (depth < 0) fail('level must be non-negative');
  let flat = list;
  for (let level = 0; level < depth && flat.some(Array.isArray); level++) {
    // Charge before each level is made: a short list can hold one long list many times.
    for (const item of flat) spend(Array.isArray(item) ? 1 + item.length : 1);
    flat = flat.flatMap((item) => item);
  }
  return flat;
}

function distinct(list: Value[]): Value[] {
  // A string equals only the same string, so those need no search.
  const strings = new Set<string>();
  const others: Value[] = [];
  return list.filter((item) => {
    if (typeof item === 'string') {
      spendOnText(item.length);
      if (strings.has(item)) return false;
      strings.add(item);
    } else {
      if (includes(others, item)) return false;
      others.push(item);
    }
    return true;
  });
}

/** The items in the order of their keys, which must all have one type. */
export function sortedBy<Item>(items: Item[], keyOf: (item: Item) => Value): Item[] {
  const types = items.map((item) => typeOf(keyOf(item)));
  if (types[0] && !ORDERED_TYPES.includes(types[0])) fail('list elements must be comparable');
  if (types.some((type) => type !== types[0])) fail('list elements must have the same type');
  spend(items.length * Math.log2(items.length + 1));
  return items.toSorted((a, b) => compare(keyOf(a), keyOf(b)));
}

function range(length: bigint): Value[] {
  const count = Math.max(Number(length), 0);
  spend(count);
  return Array.from({ length: count }, (_item, index) => BigInt(index));
}

export const LISTS: Functions = {
  '+(list, list): list': (a: Value[], b: Value[]) => a.concat(b),
  'list.sum(): dyn': sum,
  'list.min(): dyn': extreme.bind(undefined, 'min', -1),
  'list.max(): dyn': extreme.bind(undefined, 'max', 1),
  'list.isSorted(): bool': (list: Value[]) => list.every((item, i) => rank(list[Math.max(i - 1, 0)]!, item) <= 0),
  'list.indexOf(dyn): int': (list: Value[], wanted: Value) => BigInt(list.findIndex((item) => equals(item, wanted))),
  'list.lastIndexOf(dyn): int': (list: Value[], wanted: Value) =>
    BigInt(list.findLastIndex((item) => equals(item, wanted))),
  'list.slice(int, int): list': slice,
  'list.flatten(): list': flatten,
  'list.flatten(int): list': flatten,
  'list.distinct(): list': distinct,
  'list.reverse(): list': (list: Value[]) => list.toReversed(),
  'list.sort(): list': (list: Value[]) => sortedBy(list, (item) => item),
  'lists::range(int): list': range,
  'sets::contains(list, list): bool': containsAll,
  'sets::equivalent(list, list): bool': (a: Value[], b: Value[]) => containsAll(a, b) && containsAll(b, a),
  'sets::intersects(list, list): bool': (a: Value[], b: Value[]) => a.some((item) => includes(b, item)),
};
