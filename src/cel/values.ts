import { own } from '../base/json.js';
import { fail, spend, spendOnKey, spendOnText } from './budget.js';
import { NO_OVERLOAD } from './errors.js';

/** An `int` is a bigint and a `double` a number. */
export type Value =
  null | boolean | bigint | number | string | Uint8Array | UnsignedInt | Optional | Opaque | Value[] | CelMap;
export type CelMap = Map<Value, Value>;

/** A `uint`. `toUint` checks the range. */
export class UnsignedInt {
  constructor(readonly value: bigint) {}
}

export class Optional {
  static readonly #NONE = new Optional(undefined);

  private constructor(readonly content: Value | undefined) {}

  /** Is empty for `undefined`. */
  static of(content: Value | undefined): Optional {
    return content === undefined ? Optional.#NONE : new Optional(content);
  }

  static none(): Optional {
    return Optional.#NONE;
  }

  hasValue(): boolean {
    return this.content !== undefined;
  }
}

/** A value of any other type, such as a quantity. Two are equal if their type and `identity` are. */
export class Opaque<Identity extends string | bigint = string | bigint, Detail = unknown> {
  constructor(
    readonly type: string,
    readonly identity: Identity,
    readonly detail: Detail,
  ) {}
}

/**
 * The value of a literal such as `Object.spec{hostname: 'a'}` or `JSONPatch{op: 'remove', path: '/a'}`: the fields that
 * it sets, by name. `type` is the name before the braces.
 */
export class Struct extends Map<Value, Value> {
  constructor(readonly type: string) {
    super();
  }
}

/** Functions by signature: `size(list): int`, `string.trim(): string`, or with a namespace `sets::contains(…): bool`. */
export type Functions = Record<string, (...args: never[]) => Value>;

export function typeOf(value: Value): string {
  if (typeof value === 'string') return 'string';
  if (typeof value === 'bigint') return 'int';
  if (typeof value === 'boolean') return 'bool';
  if (typeof value === 'number') return 'double';
  if (value === null) return 'null_type';
  if (Array.isArray(value)) return 'list';
  if (value instanceof Map) return value instanceof Struct ? value.type : 'map';
  if (value instanceof Opaque) return value.type;
  if (value instanceof Optional) return 'optional_type';
  return value instanceof UnsignedInt ? 'uint' : 'bytes';
}

export function fromJson(json: unknown): Value {
  if (typeof json === 'number') return Number.isSafeInteger(json) ? BigInt(json) : json;
  if (typeof json !== 'object' || json === null) return (json ?? null) as Value;
  if (Array.isArray(json)) return json.map(fromJson);
  for (const _key in json) return new JsonMap(json as Record<string, unknown>);
  return EMPTY_MAP;
}

const EMPTY_MAP: CelMap = new Map();

/**
 * A JSON map whose members are converted when they are first read, so that a policy pays only for what it looks at.
 */
class JsonMap extends Map<Value, Value> {
  readonly #json: Record<string, unknown>;
  #isConverted = false;

  constructor(json: Record<string, unknown>) {
    super();
    this.#json = json;
  }

  override get(key: Value): Value | undefined {
    if (typeof key !== 'string') return undefined;
    // Most reads end here. No object inherits a string or a boolean, so those need no further check.
    const item = this.#json[key];
    if (item === undefined || typeof item === 'string' || typeof item === 'boolean') return item;

    const known = super.get(key);
    if (known !== undefined || !Object.hasOwn(this.#json, key)) return known;
    const value = fromJson(item);
    super.set(key, value);
    return value;
  }

  override has(key: Value): boolean {
    return typeof key === 'string' && own(this.#json, key) !== undefined;
  }

  override get size(): number {
    this.#convertAll();
    return super.size;
  }

  override keys(): MapIterator<Value> {
    this.#convertAll();
    return super.keys();
  }

  override values(): MapIterator<Value> {
    this.#convertAll();
    return super.values();
  }

  override entries(): MapIterator<[Value, Value]> {
    this.#convertAll();
    return super.entries();
  }

  override [Symbol.iterator](): MapIterator<[Value, Value]> {
    return this.entries();
  }

  override forEach(visit: (value: Value, key: Value, map: CelMap) => void): void {
    for (const [key, value] of this) visit(value, key, this);
  }

  #convertAll(): void {
    if (this.#isConverted) return;
    for (const key in this.#json) {
      // Each member is set anew, so that the order does not depend on which were read before.
      const value = this.get(key);
      super.delete(key);
      if (value !== undefined) super.set(key, value);
    }
    this.#isConverted = true;
  }
}

export function toInt(value: bigint): bigint {
  return BigInt.asIntN(64, value) === value ? value : fail('integer overflow');
}

export function toUint(value: bigint): UnsignedInt {
  return BigInt.asUintN(64, value) === value ? new UnsignedInt(value) : fail('unsigned integer overflow');
}

/** Of an int, a uint or a double. */
export function numberOf(value: Value): bigint | number | undefined {
  if (typeof value === 'bigint' || typeof value === 'number') return value;
  return value instanceof UnsignedInt ? value.value : undefined;
}

/** Fails for an empty optional. */
export function contentOf({ content }: Optional): Value {
  return content === undefined ? fail('optional.none() dereference') : content;
}

/** Kubernetes' own types, which it does not compare with a value of another type. */
const EXCLUSIVE_TYPES = ['Quantity', 'URL', 'IP', 'CIDR', 'Semver', 'Format'];

/** `undefined` for values that cannot be compared. As members of lists or maps, those count as equal. */
export function equals(a: Value | undefined, b: Value | undefined): boolean | undefined {
  spend(1);
  if (typeof a === 'string' && typeof b === 'string') spendOnText(Math.min(a.length, b.length));
  if (a === b) return true;
  if (a == null || b == null || typeof a === 'string' || typeof a === 'boolean') return false;
  if (Array.isArray(a))
    return Array.isArray(b) && a.length === b.length && a.every((item, i) => equals(item, b[i]) !== false);
  if (a instanceof Map) {
    if (!(b instanceof Map) || typeOf(a) !== typeOf(b) || a.size !== b.size) return false;
    for (const [key, item] of a) {
      spendOnKey(key);
      if (equals(item, b.get(key)) === false) return false;
    }
    return true;
  }
  if (a instanceof Opaque) {
    if (typeof a.identity === 'string') spendOnText(a.identity.length);
    if (b instanceof Opaque && a.type === b.type) return a.identity === b.identity;
    return EXCLUSIVE_TYPES.includes(a.type) ? undefined : false;
  }
  if (a instanceof Optional) return b instanceof Optional && equals(a.content, b.content);
  if (a instanceof Uint8Array) return b instanceof Uint8Array && compare(a, b) === 0;
  const [x, y] = [numberOf(a), numberOf(b)];
  return x !== undefined && y !== undefined && !Number.isNaN(x) && !Number.isNaN(y) && compareNumbers(x, y) === 0;
}

export const ORDERED_TYPES = ['bool', 'bytes', 'double', 'duration', 'int', 'string', 'timestamp', 'uint'];

/** Negative, zero or positive. Fails for values that have no order. */
export function compare(a: Value, b: Value): number {
  return orderOf(a, b) ?? fail(NO_OVERLOAD);
}

export function orderOf(a: Value, b: Value): number | undefined {
  const [x, y] = [numberOf(a), numberOf(b)];
  if (x !== undefined && y !== undefined) {
    return Number.isNaN(x) || Number.isNaN(y) ? fail('NaN values cannot be ordered') : compareNumbers(x, y);
  }
  if (typeof a === 'boolean' && typeof b === 'boolean') return Number(a) - Number(b);
  if (typeof a === 'string' && typeof b === 'string') return compareTexts(a, b);
  if (a instanceof Uint8Array && b instanceof Uint8Array) {
    spendOnText(Math.max(a.length, b.length));
    return Buffer.compare(a, b);
  }
  if (a instanceof Opaque && b instanceof Opaque && a.type === b.type && /^(timestamp|duration)$/.test(a.type)) {
    return compareNumbers(a.identity as bigint, b.identity as bigint);
  }
  return undefined;
}

/** Matches half of a character that takes two of JavaScript's UTF-16 units, such as an emoji. */
export const SURROGATE = /[\ud800-\udbff]/;

function compareTexts(a: string, b: string): number {
  spendOnText(Math.max(a.length, b.length));
  // Kubernetes orders by bytes. JavaScript's own order differs in that it puts emoji before some other characters.
  if (SURROGATE.test(a) || SURROGATE.test(b)) return Buffer.compare(Buffer.from(a), Buffer.from(b));
  return a < b ? -1 : a > b ? 1 : 0;
}

export function compareNumbers(x: bigint | number, y: bigint | number): number {
  if (typeof x !== typeof y) [x, y] = [Number(x), Number(y)];
  return x < y ? -1 : x > y ? 1 : 0;
}
