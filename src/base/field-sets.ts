// Leaves the field sets of `managedFields` as text until something reads one. They are about half of a typical review,
// and consist of tiny maps that are slow to parse, freeze, copy and compare, yet hardly any rule looks at them.
import { randomUUID } from 'node:crypto';

/** The key under which an entry of `managedFields` holds its field set. */
export const FIELD_SET_KEY = 'fieldsV1';

/** A field set that is nested deeper than this is parsed with the rest. */
export const MAX_FIELD_SET_DEPTH = 16;

/** The longest text from which field sets are cut. The pattern's memory grows with what it matches. */
const MAX_TEXT_LENGTH = 256 * 1024;

/** Starts the string that takes the place of a field set. It is random, so that input cannot forge it. */
const MARK = `field-set-${randomUUID()}:`;

/** The pattern of a map whose values are all such maps. What it matches is valid JSON, so a later parse cannot fail. */
function mapPattern(depth: number): string {
  if (depth === 1) return String.raw`\{\}`;
  const plainCharacters = String.raw`[^"\\\x00-\x1f]*`;
  const key = String.raw`"${plainCharacters}(?:\\["\\]${plainCharacters})*"`;
  const commaOrEnd = String.raw`(?:,(?=")|(?=\}))`;
  return String.raw`\{(?:${key}:${mapPattern(depth - 1)}${commaOrEnd})*\}`;
}

const FIELD_SET = new RegExp(mapPattern(MAX_FIELD_SET_DEPTH), 'y');

/** What comes before a field set. This cannot be inside a string, where each quote would follow a backslash. */
const OPENING = `,"${FIELD_SET_KEY}":`;

/** The end of `OPENING`. V8 scans for a text's first character, and a `V` is much rarer in JSON than a comma. */
const OPENING_END = 'V1":';

/** Where the next field set starts, or -1. */
function startOfNext(json: string, from: number): number {
  for (let found = json.indexOf(OPENING_END, from); found !== -1; found = json.indexOf(OPENING_END, found + 1)) {
    const start = found + OPENING_END.length;
    if (json.endsWith(OPENING, start)) return start;
  }
  return -1;
}

/** The texts of some field sets, by the marks that took their places. */
export type FieldSets = ReadonlyMap<unknown, string>;

/** Cuts the field sets out of a JSON text. It stops at the first that is not written as the API server writes them. */
export function cutFieldSets(json: string): { text: string; fieldSets: FieldSets } {
  const fieldSets = new Map<unknown, string>();
  let text = '';
  let end = 0;
  while (json.length <= MAX_TEXT_LENGTH) {
    const start = startOfNext(json, end);
    if (start === -1) break;
    FIELD_SET.lastIndex = start;
    if (!FIELD_SET.test(json)) break;
    const mark = MARK + fieldSets.size;
    text += `${json.slice(end, start)}"${mark}"`;
    end = FIELD_SET.lastIndex;
    fieldSets.set(mark, json.slice(start, end));
  }
  return { text: text + json.slice(end), fieldSets };
}

/** A field set that is parsed when it is first read. */
interface Deferred {
  /** The field set as JSON. Absent once `value` may have been edited. */
  text: string | undefined;
  value: unknown;
  /** The parser for the field set of a frozen object. Absent in a draft, whose field set can be edited. */
  parseFrozen: ((text: string) => unknown) | undefined;
}

const DEFERRED = Symbol('deferred field set');

interface Entry {
  [DEFERRED]: Deferred;
}

// All entries share these two functions. V8 keeps accessors in its old generation, so a closure for each entry would
// keep each review alive until a full garbage collection.
function get(this: Entry): unknown {
  const deferred = this[DEFERRED];
  const { text, parseFrozen } = deferred;
  if (text === undefined) return deferred.value;
  if (parseFrozen) return (deferred.value ??= parseFrozen(text));
  set.call(this, JSON.parse(text));
  return deferred.value;
}

function set(this: Entry, value: unknown): void {
  const deferred = this[DEFERRED];
  if (deferred.parseFrozen) throw new TypeError(`Cannot assign to read only property '${FIELD_SET_KEY}'`);
  deferred.text = undefined;
  deferred.value = value;
}

const ACCESSORS = { get, set, enumerable: true, configurable: true };

/**
 * Gives an entry a field set that is parsed when it is first read. With `parseFrozen` it is parsed by that, and cannot
 * be replaced. Without, it can be edited like any value.
 */
export function deferFieldSet(entry: object, text: string, parseFrozen?: Deferred['parseFrozen']): void {
  const deferred: Deferred = { text, value: undefined, parseFrozen };
  Object.defineProperty(entry, DEFERRED, { value: deferred });
  Object.defineProperty(entry, FIELD_SET_KEY, ACCESSORS);
}

/** The text of an entry's field set, if it is deferred and cannot have changed. */
export function deferredTextOf(entry: object): string | undefined {
  const text = (entry as Partial<Entry>)[DEFERRED]?.text;
  // Check that the getter is still in place. Deleting or redefining the field does not call the setter.
  return text !== undefined && Object.getOwnPropertyDescriptor(entry, FIELD_SET_KEY)?.get === get ? text : undefined;
}

/** Whether two entries are known to have the same field set, without reading either. */
export function shareFieldSet(a: object, b: object): boolean {
  const text = deferredTextOf(a);
  return text !== undefined && text === deferredTextOf(b);
}
