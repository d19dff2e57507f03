// The types of JSON values, and safe ways to read and write their maps.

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

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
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
