import { randomUUID } from 'node:crypto';
import {
  cutFieldSets,
  deferFieldSet,
  deferredTextOf,
  FIELD_SET_KEY,
  MAX_FIELD_SET_DEPTH,
  type FieldSets,
} from './field-sets.js';

/** A JSON value. Kubernetes' integers have 64 bits, so those beyond 2^53 are held as `bigint`. */
export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

/** The deepest nesting that is accepted: several times that of real CRD schemas, and far below the stack's limit. */
export const MAX_DEPTH = 200;

export class TooDeepError extends Error {
  constructor(limit: number) {
    super(`nested deeper than ${limit} levels`);
  }
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Reads a map whose keys users choose: `constructor` and `__proto__` are legal there. */
export function own<T>(map: Record<string, T> | null | undefined, key: string): T | undefined {
  return map != null && Object.hasOwn(map, key) ? map[key] : undefined;
}

/**
 * `{ ...object, ...fields }`, for code that runs for every object. If a spread gains a key or is frozen,
 * Node 20 gives it a hidden class of its own, which also slows all code that reads it.
 */
export function withFields<T extends object, U extends object>(object: T, fields: U): T & U {
  return Object.assign({}, object, fields);
}

/** The value at a path such as `spec.template`, or `undefined` if something on the way is not a map. */
export function valueAt(root: unknown, path: string): unknown {
  if (!isRecord(root)) return undefined;
  const dot = path.indexOf('.');
  return dot === -1 ? own(root, path) : valueAt(own(root, path.slice(0, dot)), path.slice(dot + 1));
}

const startsWithDigit = (key: string): boolean => key.charCodeAt(0) >= 0x30 && key.charCodeAt(0) <= 0x39;

const FAR_INDEX = 2 ** 31;

/**
 * Keeps a map with numeric keys small; call it before adding `key`. V8 takes a key such as `1000` for an index,
 * and makes room for all below it: 12 KB for one entry. A map that has once held a very large index is kept as a
 * hash table instead.
 */
function keepSparse(map: Record<string, unknown>, key: string): void {
  if (!startsWithDigit(key) || FAR_INDEX in map) return;
  map[FAR_INDEX] = null;
  Reflect.deleteProperty(map, FAR_INDEX);
}

/** Writes to a map whose keys users choose. Plain assignment would swallow `__proto__`. */
export function setOwn<T>(map: Record<string, T>, key: string, value: T): void {
  if (key === '__proto__') {
    Object.defineProperty(map, key, { value, enumerable: true, writable: true, configurable: true });
  } else {
    keepSparse(map, key);
    map[key] = value;
  }
}

/**
 * `Object.fromEntries` for keys that users choose. With numeric keys, the built-in takes a thousand times the memory.
 */
export function recordOf<T>(entries: Iterable<readonly [string, T]>): Record<string, T> {
  const map: Record<string, T> = {};
  for (const [key, value] of entries) setOwn(map, key, value);
  return map;
}

// This prefix marks a string that stands for a large integer inside the built-in parser. It is random, so that input
// cannot forge it.
const BIGINT_MARK = `bigint-${randomUUID()}:`;
const MARKED_BIGINT = new RegExp(`"${BIGINT_MARK}(-?\\d+)"`, 'g');

/** `JSON.parse` that keeps every digit of large integers. The result is frozen throughout. */
export function parseJson(text: string, maxDepth: number = Infinity): unknown {
  const value: unknown = JSON.parse(text);
  return freezeLevels(value, maxDepth, NO_FIELD_SETS).sawRoundedInteger ? parseWithLargeIntegers(text) : value;
}

/**
 * Gives what `parseJson` gives, but parses each field set of `managedFields` only when it is read. The result keeps
 * all of `text` in memory, so this is for values that are soon dropped.
 */
export function parseJsonDeferring(text: string, maxDepth: number): unknown {
  const skeleton = cutFieldSets(text);
  const value: unknown = JSON.parse(skeleton.text);
  return freezeLevels(value, maxDepth, skeleton.fieldSets).sawRoundedInteger ? parseWithLargeIntegers(text) : value;
}

function parseWithLargeIntegers(text: string): unknown {
  return freeze(
    JSON.parse(markLargeIntegers(text), (_key, item: unknown) =>
      typeof item === 'string' && item.startsWith(BIGINT_MARK) ? BigInt(item.slice(BIGINT_MARK.length)) : item,
    ),
  );
}

/** `JSON.stringify` that writes a `bigint` as its digits. */
export function stringifyJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, undefined, indent);
  } catch {
    // The value holds a bigint. A replacer handles that, but triples the cost, so it is not the first try.
    const mark = (_key: string, item: unknown): unknown => (typeof item === 'bigint' ? BIGINT_MARK + item : item);
    return JSON.stringify(value, mark, indent).replace(MARKED_BIGINT, '$1');
  }
}

/** Rewrites each integer in a JSON text that a `number` would round as a marked string. */
function markLargeIntegers(text: string): string {
  let inString = false;
  return text.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    // Longer numbers are left alone: no integer type is that wide, and BigInt takes superlinear time on them.
    const isLarge = !inString && /^-?\d{16,40}$/.test(token) && !Number.isSafeInteger(Number(token));
    return isLarge ? `"${BIGINT_MARK}${token}"` : token;
  });
}

/** Freezes a tree throughout. If the root is frozen, the rest is taken to be frozen too. */
export function freeze<T>(value: T): T {
  if (!Object.isFrozen(value)) freezeLevels(value, Infinity);
  return value;
}

/** The one object that replaces each empty map of a parsed text. Field sets have many, and freezing each is slower. */
const EMPTY = Object.freeze({});

const NO_FIELD_SETS: FieldSets = new Map();

/**
 * Freezes a tree, checks its depth and looks for rounded integers. It does all three in one pass because it runs on
 * every review, and goes level by level so that no input can overflow the stack. `fieldSets` is given for a tree
 * that has just been parsed, and holds those that were cut out of its text.
 */
function freezeLevels(root: unknown, maxDepth: number, fieldSets?: FieldSets): { sawRoundedInteger: boolean } {
  let sawRoundedInteger = false;
  // Only a text whose field sets were parsed with the rest has enough empty maps to be worth looking for them.
  const replacesEmptyMaps = fieldSets?.size === 0;
  let level: (unknown[] | Record<string, unknown>)[] = [[root]];
  for (let depth = 0; level.length > 0; depth++) {
    if (depth > maxDepth) throw new TooDeepError(maxDepth);
    const next: typeof level = [];
    for (const node of level) {
      if (Array.isArray(node)) {
        for (let index = 0; index < node.length; index++) {
          const item = node[index];
          if (isNode(item)) next.push(item);
          else if (isRounded(item)) sawRoundedInteger = true;
        }
      } else {
        let fieldSet: string | undefined;
        for (const key in node) {
          const item = node[key];
          if (isNode(item)) {
            if (replacesEmptyMaps && depth < maxDepth && isEmptyRecord(item)) node[key] = EMPTY;
            else next.push(item);
          } else if (isRounded(item)) {
            sawRoundedInteger = true;
          } else if (key === FIELD_SET_KEY) {
            fieldSet = fieldSets?.get(item);
          }
        }
        if (fieldSet !== undefined) restoreFieldSet(node, fieldSet, maxDepth - depth);
      }
      Object.freeze(node);
    }
    level = next;
  }
  return { sawRoundedInteger };
}

function isNode(value: unknown): value is unknown[] | Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

function isRounded(value: unknown): boolean {
  return typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;
}

function restoreFieldSet(entry: Record<string, unknown>, text: string, levelsLeft: number): void {
  // Parse the field set now if it could pass the limit on depth, so that the limit holds.
  if (levelsLeft < MAX_FIELD_SET_DEPTH) entry[FIELD_SET_KEY] = parseJson(text, levelsLeft);
  else deferFieldSet(entry, text, parseJson);
}

function isEmptyRecord(value: unknown): boolean {
  if (!isRecord(value)) return false;
  for (const _key in value) return false;
  return true;
}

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
  const fieldSet = deferredTextOf(value);
  if (fieldSet !== undefined) return copyDeferring(value, fieldSet, depth);
  const result: Record<string, unknown> = {};
  for (const key in value) {
    const item = value[key];
    if (item !== undefined) setOwn(result, key, typeof item === 'string' ? item : copy(item, depth + 1));
  }
  return result;
}

/** Copies an entry of `managedFields` without reading its field set. */
function copyDeferring(entry: Record<string, unknown>, fieldSet: string, depth: number): unknown {
  const result: Record<string, unknown> = {};
  for (const key in entry) {
    if (key === FIELD_SET_KEY) deferFieldSet(result, fieldSet);
    else if (entry[key] !== undefined) setOwn(result, key, copy(entry[key], depth + 1));
  }
  return result;
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}
