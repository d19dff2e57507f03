import { FIELD_SET_KEY, shareFieldSet } from './field-sets.js';
import { copyJson, isPlainObject, own, type Json } from './json.js';
import { pointerOf } from './pointer.js';

export type PatchOperation = { op: 'add' | 'replace'; path: string; value: Json } | { op: 'remove'; path: string };

/** The JSON Patch that turns `before` into `after`. Throws if `after` has gained a value that JSON cannot hold. */
export function diff(before: unknown, after: unknown): PatchOperation[] {
  const patch: PatchOperation[] = [];
  // The path to the values being compared. It becomes a pointer only where they differ, which is rare.
  const keys: (string | number)[] = [];

  const pointer = (last: (string | number)[]): string => pointerOf([...keys, ...last]);
  const add = (key: string | number, value: unknown): void => {
    patch.push({ op: 'add', path: pointer([key]), value: copyJson(value) as Json });
  };
  const remove = (key: string | number): void => {
    patch.push({ op: 'remove', path: pointer([key]) });
  };
  const descend = (key: string | number, from: unknown, to: unknown): void => {
    if (from === to) return;
    keys.push(key);
    compare(from, to);
    keys.pop();
  };

  function compare(from: unknown, to: unknown): void {
    if (Array.isArray(from) && Array.isArray(to)) {
      const shared = Math.min(from.length, to.length);
      for (let index = 0; index < shared; index++) descend(index, from[index], to[index]);
      for (let index = from.length - 1; index >= shared; index--) remove(index);
      for (let index = shared; index < to.length; index++) add(index, to[index]);
    } else if (isPlainObject(from) && isPlainObject(to)) {
      let unmatched = Object.keys(to).length;
      for (const key in from) {
        if (key === FIELD_SET_KEY && shareFieldSet(from, to)) {
          unmatched--;
          continue;
        }
        const old = from[key];
        if (old === undefined) continue;
        const value = own(to, key);
        if (value === undefined) {
          remove(key);
        } else {
          unmatched--;
          descend(key, old, value);
        }
      }
      if (unmatched === 0) return;
      for (const key in to) {
        if (own(from, key) === undefined && to[key] !== undefined) add(key, to[key]);
      }
    } else if (from !== to) {
      patch.push({ op: 'replace', path: pointer([]), value: copyJson(to) as Json });
    }
  }

  compare(before, after);
  return patch;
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
