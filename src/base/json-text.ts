// Parses and writes JSON text with no loss of digits. What is parsed is frozen.
import { randomUUID } from 'node:crypto';
import { cutFieldSets, deferFieldSet, FIELD_SET_KEY, MAX_FIELD_SET_DEPTH, type FieldSets } from './field-sets.js';
import { isRecord, TooDeepError } from './json.js';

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
  if (levelsLeft < MAX_FIELD_SET_DEPTH) {
    entry[FIELD_SET_KEY] = parseJson(text, levelsLeft);
    return;
  }
  // Add the field anew where that keeps the order of the keys. Node 20 then keeps the entry in its fast form.
  if (Object.keys(entry).at(-1) === FIELD_SET_KEY) delete entry.fieldsV1;
  deferFieldSet(entry, text, parseJson);
}

function isEmptyRecord(value: unknown): boolean {
  if (!isRecord(value)) return false;
  for (const _key in value) return false;
  return true;
}
