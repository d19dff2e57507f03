import { FIELD_SET_KEY, shareFieldSet } from './field-sets.js';
import { isPlainObject, isRecord, own, type Json } from './json.js';
import { copyJson } from './json-copy.js';
import { pointerOf } from './pointer.js';

export type PatchOperation = { op: 'add' | 'replace'; path: string; value: Json } | { op: 'remove'; path: string };

/** A patch would have more operations than its limit. */
export class TooManyChangesError extends Error {
  constructor(limit: number) {
    super(`it would take more than ${limit.toLocaleString('en')} changes`);
  }
}

/**
 * The JSON Patch that turns `before` into `after`. Throws if `after` has gained a value that JSON cannot hold, or as soon
 * as the patch has more than `limit` operations.
 */
export function diff(before: unknown, after: unknown, limit: number = Infinity): PatchOperation[] {
  const comparison = new Comparison(limit);
  comparison.compare(before, after);
  return comparison.patch;
}

class Comparison {
  readonly patch: PatchOperation[] = [];
  /** The path to the values being compared. It becomes a pointer only where they differ, which is rare. */
  readonly #keys: (string | number)[] = [];

  constructor(private readonly limit: number) {}

  compare(from: unknown, to: unknown): void {
    if (Array.isArray(from) && Array.isArray(to)) this.#compareLists(from, to);
    else if (isRecord(from) && isPlainObject(to)) this.#compareMaps(from, to);
    else if (from !== to) this.#record({ op: 'replace', path: pointerOf(this.#keys), value: copyJson(to) as Json });
  }

  #compareLists(from: unknown[], to: unknown[]): void {
    const shared = Math.min(from.length, to.length);
    for (let index = 0; index < shared; index++) this.#descend(index, from[index], to[index]);
    for (let index = from.length - 1; index >= shared; index--) this.#remove(index);
    for (let index = shared; index < to.length; index++) this.#add(index, to[index]);
  }

  #compareMaps(from: Record<string, unknown>, to: Record<string, unknown>): void {
    const keys = Object.keys(to);
    let matched = 0;
    for (const key in from) {
      if (key === FIELD_SET_KEY && shareFieldSet(from, to)) {
        matched++;
        continue;
      }
      const old = from[key];
      if (old === undefined) continue;
      // Skip the slower `own` if the key is at the same position in both maps, as it nearly always is.
      const value = key === keys[matched] ? to[key] : own(to, key);
      if (value === undefined) {
        this.#remove(key);
      } else {
        matched++;
        this.#descend(key, old, value);
      }
    }
    if (matched === keys.length) return;
    for (const key of keys) {
      if (own(from, key) === undefined && to[key] !== undefined) this.#add(key, to[key]);
    }
  }

  #descend(key: string | number, from: unknown, to: unknown): void {
    if (from === to) return;
    this.#keys.push(key);
    this.compare(from, to);
    this.#keys.pop();
  }

  #add(key: string | number, value: unknown): void {
    this.#record({ op: 'add', path: this.#pointerTo(key), value: copyJson(value) as Json });
  }

  #remove(key: string | number): void {
    this.#record({ op: 'remove', path: this.#pointerTo(key) });
  }

  #record(operation: PatchOperation): void {
    if (this.patch.length === this.limit) throw new TooManyChangesError(this.limit);
    this.patch.push(operation);
  }

  #pointerTo(key: string | number): string {
    return pointerOf(this.#keys) + pointerOf([key]);
  }
}

/** Whether two JSON values are equal, whatever the order of their keys. Either may be absent. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a) && Array.isArray(b)) {
    return a.length === b.length && a.every((item, index) => sameJson(item, b[index]));
  }
  if (!isPlainObject(a) || !isPlainObject(b)) return false;
  for (const key in a) {
    if (!sameJson(a[key], own(b, key))) return false;
  }
  for (const key in b) {
    if (b[key] !== undefined && !Object.hasOwn(a, key)) return false;
  }
  return true;
}
