// Leaves the field sets of `managedFields` as text until something reads one. They are about half of a typical review,
// and consist of tiny maps that are slow to parse, freeze, copy and compare, yet hardly any rule looks at them.
import { randomUUID } from 'node:crypto';

/** The key under which an entry of `managedFields` holds its field set. */
export const FIELD_SET_KEY = 'fieldsV1';

/** A field set that is nested deeper than this is parsed with the rest. */
export const MAX_FIELD_SET_DEPTH = 16;

/** A longer text is parsed whole, since the pattern's memory grows with what it matches. */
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

/** The texts of some field sets, by the marks that took their places. */
export type FieldSets = ReadonlyMap<unknown, string>;

/** Cuts the field sets out of a JSON text. It stops at the first that is not written as the API server writes them. */
export function cutFieldSets(json: string): { text: string; fieldSets: FieldSets } {
  const fieldSets = new Map<unknown, string>();
  let text = '';
  let end = 0;
  while (json.length <= MAX_TEXT_LENGTH) {
    const found = json.indexOf(OPENING, end);
    if (found === -1) break;
    const start = found + OPENING.length;
    FIELD_SET.lastIndex = start;
    if (!FIELD_SET.test(json)) break;
    const mark = MARK + fieldSets.size;
    text += `${json.slice(end, start)}"${mark}"`;
    end = FIELD_SET.lastIndex;
    fieldSets.set(mark, json.slice(start, end));
  }
  return { text: text + json.slice(end), fieldSets };
}

/** The getter of a field set. It carries the set's text for as long as the value cannot differ from that. */
type Getter = (() => unknown) & { text?: string };

/** Gives an entry a field set that cannot be changed. `parse` makes it from the text when it is first read. */
export function deferFrozen(entry: object, text: string, parse: (text: string) => unknown): void {
  let value: unknown;
  const get: Getter = () => (value ??= parse(text));
  get.text = text;
  Object.defineProperty(entry, FIELD_SET_KEY, { get, enumerable: true, configurable: true });
}

/** Gives an entry a field set that can be edited or replaced, and is parsed when it is first read. */
export function deferEditable(entry: object, text: string): void {
  let value: unknown;
  const set = (next: unknown): void => {
    get.text = undefined;
    value = next;
  };
  const get: Getter = () => {
    if (get.text !== undefined) set(JSON.parse(get.text));
    return value;
  };
  get.text = text;
  Object.defineProperty(entry, FIELD_SET_KEY, { get, set, enumerable: true, configurable: true });
}

/** The text of an entry's field set, if it is deferred and cannot have changed. */
export function deferredTextOf(entry: object): string | undefined {
  const descriptor: { get?: Getter } | undefined = Object.getOwnPropertyDescriptor(entry, FIELD_SET_KEY);
  return descriptor?.get?.text;
}

/** Whether two entries are known to have the same field set, without reading either. */
export function shareFieldSet(a: object, b: object): boolean {
  const text = deferredTextOf(a);
  return text !== undefined && text === deferredTextOf(b);
}
