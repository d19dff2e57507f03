// cel-go's math extension, and Kyverno's `math.round` to a number of decimals.
import { fail } from '../../budget.js';
import { NO_OVERLOAD } from '../../errors.js';
import { compare, numberOf, toInt, typeOf, UnsignedInt, type Functions, type Value } from '../../values.js';

/** How many numbers `math.greatest` and `math.least` take, unless those are in a list. */
const MAX_ARGUMENTS = 16;

/** The greatest of the numbers if `sign` is 1, and the least if it is -1. Of equal ones, the first. */
function extreme(name: string, sign: number, args: Value[]): Value {
  const numbers = args.length === 1 && Array.isArray(args[0]) ? args[0] : args;
  if (numbers.length === 0) fail(`math.${name}(list) argument must not be empty`);
  const other = numbers.find((item) => numberOf(item) === undefined);
  if (other !== undefined) fail(`${NO_OVERLOAD}: math.${name}(${typeOf(other)})`);
  return numbers.reduce((best, item) => (compare(item, best) * sign > 0 ? item : best));
}

const EXTREMES: Functions = {};
for (let count = 1; count <= MAX_ARGUMENTS; count++) {
  const parameters = new Array<string>(count).fill('dyn').join(', ');
  EXTREMES[`math::greatest(${parameters}): dyn`] = (...args: Value[]) => extreme('greatest', 1, args);
  EXTREMES[`math::least(${parameters}): dyn`] = (...args: Value[]) => extreme('least', -1, args);
}

/** Rounds a half away from zero, as Go does. `Math.round` rounds it up. */
const round = (value: number): number => Math.sign(value) * Math.round(Math.abs(value));

const asInt = (bits: bigint): bigint => BigInt.asIntN(64, bits);
const asUint = (bits: bigint): UnsignedInt => new UnsignedInt(BigInt.asUintN(64, bits));

/** Any longer shift gives the same as one by 64 bits, and would only make a huge number first. */
function shiftOf(name: string, offset: bigint): bigint {
  if (offset < 0) fail(`math.${name}() negative offset: ${offset}`);
  return offset > 64 ? 64n : offset;
}

const shiftLeft = (bits: bigint, offset: bigint): bigint => bits << shiftOf('bitShiftLeft', offset);
/** Fills with zeros, also for a negative int. */
const shiftRight = (bits: bigint, offset: bigint): bigint =>
  BigInt.asUintN(64, bits) >> shiftOf('bitShiftRight', offset);

export const MATH: Functions = {
  ...EXTREMES,
  'math::ceil(double): double': Math.ceil,
  'math::floor(double): double': Math.floor,
  'math::trunc(double): double': Math.trunc,
  'math::round(double): double': round,
  'math::round(double, int): double': (value: number, decimals: bigint) => {
    const scale = Number(`1e${decimals}`);
    return round(value * scale) / scale;
  },
  'math::isInf(double): bool': (value: number) => Math.abs(value) === Infinity,
  'math::isNaN(double): bool': Number.isNaN,
  'math::isFinite(double): bool': Number.isFinite,
  'math::abs(double): double': Math.abs,
  'math::abs(int): int': (value: bigint) => toInt(value < 0 ? -value : value),
  'math::abs(uint): uint': (value: UnsignedInt) => value,
  'math::sign(double): double': (value: number) => (value === 0 ? 0 : Math.sign(value)),
  'math::sign(int): int': (value: bigint) => BigInt(Math.sign(Number(value))),
  'math::sign(uint): uint': ({ value }: UnsignedInt) => asUint(value > 0 ? 1n : 0n),
  'math::sqrt(double): double': Math.sqrt,
  'math::sqrt(int): double': (value: bigint) => Math.sqrt(Number(value)),
  'math::sqrt(uint): double': ({ value }: UnsignedInt) => Math.sqrt(Number(value)),

  'math::bitAnd(int, int): int': (a: bigint, b: bigint) => a & b,
  'math::bitAnd(uint, uint): uint': (a: UnsignedInt, b: UnsignedInt) => asUint(a.value & b.value),
  'math::bitOr(int, int): int': (a: bigint, b: bigint) => a | b,
  'math::bitOr(uint, uint): uint': (a: UnsignedInt, b: UnsignedInt) => asUint(a.value | b.value),
  'math::bitXor(int, int): int': (a: bigint, b: bigint) => a ^ b,
  'math::bitXor(uint, uint): uint': (a: UnsignedInt, b: UnsignedInt) => asUint(a.value ^ b.value),
  'math::bitNot(int): int': (bits: bigint) => ~bits,
  'math::bitNot(uint): uint': ({ value }: UnsignedInt) => asUint(~value),
  'math::bitShiftLeft(int, int): int': (bits: bigint, offset: bigint) => asInt(shiftLeft(bits, offset)),
  'math::bitShiftLeft(uint, int): uint': ({ value }: UnsignedInt, offset: bigint) => asUint(shiftLeft(value, offset)),
  'math::bitShiftRight(int, int): int': (bits: bigint, offset: bigint) => asInt(shiftRight(bits, offset)),
  'math::bitShiftRight(uint, int): uint': ({ value }: UnsignedInt, offset: bigint) => asUint(shiftRight(value, offset)),
};
