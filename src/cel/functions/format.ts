// `'%s has %d'.format([a, b])`, as cel-go's string extension writes it.
import { fail, INTL_STEPS, spend, spendOnText } from '../budget.js';
import { CompileError } from '../errors.js';
import { formatDouble, textOf } from './numbers.js';
import { quote } from './strings.js';
import { compare, numberOf, Opaque, typeOf, type Functions, type Value } from '../values.js';
import { formatTime } from './time.js';

const CLAUSE = /%(?:\.(\d+))?(.?)/gs;
/** The most decimals that `Intl` gives on Node 20. */
const MAX_PRECISION = 20;
const RADIXES: Record<string, number> = { b: 2, o: 8, d: 10, x: 16, X: 16 };

/** Throws at load for a clause that usher cannot format. */
export function checkFormat(template: string): void {
  for (const [clause, precision, verb = ''] of template.matchAll(CLAUSE)) {
    if (Number(precision) > MAX_PRECISION) throw new CompileError(`format() supports at most %.${MAX_PRECISION}f`);
    if (!/^[%sfbodxX]$/.test(verb))
      throw new CompileError(`format() does not support ${clause}; use %s, %d, %f, %x, %o or %b`);
  }
}

function fixed(value: number, digits: number, useGrouping: boolean): string {
  if (!Number.isFinite(value)) fail(`usher cannot format ${formatDouble(value)}`);
  spend(INTL_STEPS);
  const fraction = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  const format = new Intl.NumberFormat('en', { ...fraction, useGrouping, roundingMode: 'halfEven' });
  // Round the number's exact digits, as Go does. Given a number, `Intl` would round its shortest spelling.
  return format.format(value.toPrecision(100) as `${number}`);
}

/** A value as `%s` writes it. A member of a list or a map is written as a literal, so a string gets quotes. */
function show(value: Value, isMember: boolean): string {
  spendOnText(typeof value === 'string' ? value.length : 10);
  if (typeof value === 'string') return isMember ? quote(value) : value;
  if (value instanceof Uint8Array) return (isMember ? 'b' : '') + show(textOf(value), isMember);
  if (typeof value === 'number') return isMember ? fixed(value, 6, false) : formatDouble(value);
  if (value === null || typeof value !== 'object') return String(value);
  if (Array.isArray(value)) return `[${value.map((item) => show(item, true)).join(', ')}]`;
  if (value instanceof Map) {
    const entries = [...value].map(([key, item]) => [show(key, true), show(item, true)] as const);
    return `{${entries
      .sort(([a], [b]) => compare(a, b))
      .map((entry) => entry.join(':'))
      .join(', ')}}`;
  }
  if (value instanceof Opaque && /^(timestamp|duration)$/.test(value.type)) {
    return isMember ? `${value.type}("${formatTime(value as never)}")` : formatTime(value as never);
  }
  return String(numberOf(value) ?? fail(`usher cannot format a value of type ${typeOf(value)}`));
}

function formatClause(verb: string, precision: number, value: Value): string {
  if (verb === 's') return show(value, false);
  const number = verb === 'b' && typeof value === 'boolean' ? BigInt(value) : numberOf(value);
  let text: string | undefined;
  if (verb === 'f') text = typeof value === 'number' ? fixed(value, precision, true) : undefined;
  else if (typeof number === 'bigint') text = number.toString(RADIXES[verb]);
  else if (RADIXES[verb] === 16 && (typeof value === 'string' || value instanceof Uint8Array)) {
    spendOnText(value.length);
    text = Buffer.from(value).toString('hex');
  }
  text ??= fail(`error during formatting: %${verb} cannot format a value of type ${typeOf(value)}`);
  return verb === 'X' ? text.toUpperCase() : text;
}

export const FORMAT: Functions = {
  'string.format(list): string': (template: string, values: Value[]) => {
    let next = 0;
    return template.replace(CLAUSE, (_clause, precision: string | undefined, verb: string) => {
      if (verb === '%') return '%';
      if (next >= values.length) fail(`index ${next} out of range`);
      return formatClause(verb, Number(precision ?? 6), values[next++]!);
    });
  },
};
