import { isRecord, own, recordOf, setOwn } from '../base/json.js';
import { stringifyJson } from '../base/json-text.js';
import { sameJson } from '../base/patch.js';

/**
 * Makes the edits that turned `before` into `after` in `written` too. `written` is a manifest as its file has it, and
 * `before` is that manifest with its defaults. So the result differs from the file only by what the mutators did.
 */
export function carryOver(written: unknown, before: unknown, after: unknown): unknown {
  if (before === after) return written;
  if (isRecord(before) && isRecord(after)) return carryOverMap(isRecord(written) ? written : {}, before, after);
  if (Array.isArray(written) && Array.isArray(before) && Array.isArray(after))
    return carryOverList(written, before, after);
  return after;
}

type Fields = Record<string, unknown>;

function carryOverMap(written: Fields, before: Fields, after: Fields): Fields {
  const result = recordOf(Object.entries(written));
  for (const key in before) {
    if (own(after, key) === undefined) delete result[key];
  }
  for (const key in after) {
    const old = own(before, key);
    if (old === undefined || !sameJson(old, after[key]))
      setOwn(result, key, carryOver(own(result, key), old, after[key]));
  }
  return result;
}

function carryOverList(written: unknown[], before: unknown[], after: unknown[]): unknown[] {
  // Most often the same named entries are in the same places, and none need be searched for.
  const hasStayed = (item: unknown, index: number): boolean =>
    nameOf(item) !== undefined && nameOf(item) === nameOf(before[index]);
  if (after.every(hasStayed)) {
    return after.map((item, index) => carryOver(written[index], before[index], item));
  }
  const unchanged = new Map(before.map((item, index) => [stringifyJson(item), written[index]]));
  const positions = new Map(before.map((item, index) => [nameOf(item) ?? index, index]));
  return after.map((item, index) => {
    // An entry that is unchanged, or only moved, stays as it was written.
    const asWritten = unchanged.get(stringifyJson(item));
    if (asWritten != null) return asWritten;
    // An edited entry is recognised by its name, or by its index if the list kept its length.
    const key = nameOf(item) ?? (before.length === after.length ? index : undefined);
    const position = key === undefined ? undefined : positions.get(key);
    return position === undefined ? item : carryOver(written[position], before[position], item);
  });
}

function nameOf(item: unknown): string | undefined {
  return isRecord(item) && typeof item.name === 'string' ? item.name : undefined;
}
