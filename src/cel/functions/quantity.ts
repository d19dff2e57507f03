// Quantities such as `500m` and `2Gi`.
import { parseQuantity } from '../../kube/quantity.js';
import { fail } from '../budget.js';
import { compareNumbers, Opaque, type Functions } from '../values.js';

/**
 * An amount in billionths. Its detail is the power of ten that Kubernetes stores it in, or `undefined` where Kubernetes
 * uses a big decimal. That decides `isInteger`: to Kubernetes, `1000m` and `1.5Gi` are no integers.
 */
type Quantity = Opaque<bigint, number | undefined>;

const POWERS: Record<string, number> = { n: -9, u: -6, m: -3, '': 0, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BILLION = 1_000_000_000n;
const MAX_INT = 2n ** 63n - 1n;
const SHAPE = '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$';

const unitsOf = (billionths: bigint, power: number): bigint => billionths / 10n ** BigInt(9 + power);
const fits = (value: bigint): boolean => BigInt.asIntN(64, value) === value;

function quantity(billionths: bigint, power: number | undefined): Quantity {
  const isSmall = power !== undefined && power >= -9 && fits(unitsOf(billionths, power));
  return new Opaque('Quantity', billionths, isSmall ? power : undefined);
}

function parse(text: string): Quantity | undefined {
  const [, sign, whole = '', fraction = '', suffix = ''] = /^([+-]?)0*(\d*)(?:\.(\d*))?(.*)$/s.exec(text)!;
  const digits = whole || '0';
  const billionths =
    text && !suffix.startsWith('.') ? parseQuantity(`${sign}${digits}.${fraction}${suffix}`) : undefined;
  if (billionths === undefined) return undefined;
  if (!suffix.endsWith('i')) {
    const power = (POWERS[suffix] ?? Number(suffix.slice(1))) - fraction.length;
    return quantity(billionths, digits.length + fraction.length <= 18 ? power : undefined);
  }
  const isShort = fraction === '' && digits.length + 3 * ('KMGTPE'.indexOf(suffix.charAt(0)) + 1) <= 14;
  const limit = MAX_INT * BILLION;
  return quantity(billionths > limit ? limit : billionths < -limit ? -limit : billionths, isShort ? 0 : undefined);
}

function add(a: Quantity, sign: bigint, b: Quantity): Quantity {
  const sum = a.identity + sign * b.identity;
  if (a.detail === undefined || b.detail === undefined) return quantity(sum, undefined);
  return quantity(sum, b.identity === 0n ? a.detail : a.identity === 0n ? b.detail : Math.min(a.detail, b.detail));
}

const isInteger = ({ identity, detail = -1 }: Quantity): boolean => detail >= 0 && fits(identity / BILLION);
const signOf = ({ identity }: Quantity): bigint => BigInt(compareNumbers(identity, 0n));

export const QUANTITY: Functions = {
  'quantity(string): dyn': (text: string) =>
    parse(text) ??
    fail(
      /^[+-]?\d*(\.\d*)?[eEinumkKMGTP]+[-+]?\d*$/.test(text.slice(0, 100))
        ? "unable to parse quantity's suffix"
        : `quantities must match the regular expression '${SHAPE}'`,
    ),
  'isQuantity(string): bool': (text: string) => parse(text) !== undefined,
  'sign(Quantity): int': signOf,
  'Quantity.sign(): int': signOf,
  'Quantity.isInteger(): bool': isInteger,
  'Quantity.asInteger(): int': (value: Quantity) =>
    isInteger(value) ? value.identity / BILLION : fail('cannot convert value to integer'),
  'Quantity.asApproximateFloat(): double': ({ identity, detail = -9 }: Quantity) =>
    Number(unitsOf(identity, detail)) * Number(`1e${detail}`),
  'Quantity.add(Quantity): dyn': (a: Quantity, b: Quantity) => add(a, 1n, b),
  'Quantity.sub(Quantity): dyn': (a: Quantity, b: Quantity) => add(a, -1n, b),
  'Quantity.add(int): dyn': (a: Quantity, b: bigint) => add(a, 1n, quantity(b * BILLION, 0)),
  'Quantity.sub(int): dyn': (a: Quantity, b: bigint) => add(a, -1n, quantity(b * BILLION, 0)),
  'Quantity.isGreaterThan(Quantity): bool': (a: Quantity, b: Quantity) => a.identity > b.identity,
  'Quantity.isLessThan(Quantity): bool': (a: Quantity, b: Quantity) => a.identity < b.identity,
  'Quantity.compareTo(Quantity): int': (a: Quantity, b: Quantity) => BigInt(compareNumbers(a.identity, b.identity)),
};
