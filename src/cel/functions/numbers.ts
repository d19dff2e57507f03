// Arithmetic, and conversions between the basic types.
import { isUtf8 } from 'node:buffer';
import { fail } from '../budget.js';
import { toInt, toUint, type Functions, type UnsignedInt } from '../values.js';

const INTEGER_OPERATORS: Record<string, (a: bigint, b: bigint) => bigint> = {
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '/': (a, b) => (b === 0n ? fail('division by zero') : a / b),
  '%': remainder,
};

function remainder(a: bigint, b: bigint): bigint {
  if (b === 0n) fail('modulus by zero');
  return a === -(2n ** 63n) && b === -1n ? fail('integer overflow') : a % b;
}

export function cannotConvert(from: string, to: string): never {
  return fail(`type conversion error from '${from}' to '${to}'`);
}

function parseInteger(text: string, type: 'int' | 'uint'): bigint {
  const isInt = type === 'int';
  const digits = (isInt ? /^([+-]?)0*(\d{1,20})$/ : /^()0*(\d{1,20})$/).exec(text);
  const value = digits ? BigInt(digits[1]! + digits[2]!) : cannotConvert('string', type);
  return value === (isInt ? BigInt.asIntN(64, value) : BigInt.asUintN(64, value))
    ? value
    : cannotConvert('string', type);
}

function parseDouble(text: string): number {
  if (/^nan$/i.test(text)) return NaN;
  if (/^[+-]?inf(inity)?$/i.test(text)) return text.startsWith('-') ? -Infinity : Infinity;
  if (/^[+-]?0x/i.test(text)) fail('usher does not read a double in hexadecimal');
  const plain = text.replace(/(?<=\d)_(?=\d)/g, '');
  const value = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(plain) ? Number(plain) : NaN;
  return Number.isFinite(value) ? value : cannotConvert('string', 'double');
}

export function textOf(bytes: Uint8Array): string {
  return isUtf8(bytes) ? Buffer.from(bytes).toString() : fail('invalid UTF-8 in bytes, cannot convert to string');
}

/** Writes a double as Go's `%g` does. */
export function formatDouble(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'NaN' : value > 0 ? '+Inf' : '-Inf';
  if (value === 0) return Object.is(value, -0) ? '-0' : '0';
  const size = Math.abs(value);
  return size >= 1e-4 && size < 1e6 ? String(value) : value.toExponential().replace(/e([+-])(\d)$/, 'e$10$2');
}

export const NUMBERS: Functions = {
  ...Object.fromEntries(
    Object.entries(INTEGER_OPERATORS).flatMap(([name, apply]) =>
      Object.entries({
        [`${name}(int, int): int`]: (a: bigint, b: bigint) => toInt(apply(a, b)),
        [`${name}(uint, uint): uint`]: (a: UnsignedInt, b: UnsignedInt) => toUint(apply(a.value, b.value)),
      }),
    ),
  ),
  '+(double, double): double': (a: number, b: number) => a + b,
  '-(double, double): double': (a: number, b: number) => a - b,
  '*(double, double): double': (a: number, b: number) => a * b,
  '/(double, double): double': (a: number, b: number) => a / b,
  '-_(int): int': (value: bigint) => toInt(-value),
  '-_(double): double': (value: number) => -value,

  'int(int): int': (value: bigint) => value,
  'int(uint): int': ({ value }: UnsignedInt) => toInt(value),
  'int(double): int': (value: number) =>
    Math.abs(value) < 2 ** 63 ? BigInt(Math.trunc(value)) : fail('integer overflow'),
  'int(string): int': (text: string) => parseInteger(text, 'int'),
  'uint(uint): uint': (value: UnsignedInt) => value,
  'uint(int): uint': toUint,
  'uint(double): uint': (value: number) => toUint(value >= 0 && value < Infinity ? BigInt(Math.trunc(value)) : -1n),
  'uint(string): uint': (text: string) => toUint(parseInteger(text, 'uint')),
  'double(double): double': (value: number) => value,
  'double(int): double': (value: bigint) => Number(value),
  'double(uint): double': ({ value }: UnsignedInt) => Number(value),
  'double(string): double': parseDouble,
  'bool(bool): bool': (value: boolean) => value,
  'bool(string): bool': (text: string) =>
    /^(1|t|T|true|True|TRUE)$/.test(text) ||
    (/^(0|f|F|false|False|FALSE)$/.test(text) ? false : cannotConvert('string', 'bool')),
  'string(string): string': (text: string) => text,
  'string(bool): string': (value: boolean) => String(value),
  'string(int): string': (value: bigint) => String(value),
  'string(uint): string': ({ value }: UnsignedInt) => String(value),
  'string(double): string': formatDouble,
  'string(bytes): string': textOf,
  'bytes(bytes): bytes': (bytes: Uint8Array) => bytes,
  'bytes(string): bytes': (text: string) => Buffer.from(text),
};
