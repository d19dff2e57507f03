// The functions on strings. Positions and lengths count code points, as in Kubernetes, not JavaScript's UTF-16 units.
import { fail, spend, spendOnText } from '../budget.js';
import { SURROGATE, typeOf, type Functions, type Value } from '../values.js';

const COMPARISONS_PER_STEP = 500;
const BEYOND_ASCII = /[\u0080-\uffff]/;

function listCharacters(text: string): string[] {
  // Making a string of each character takes far longer than reading it.
  spend(text.length / 5);
  return [...text];
}

/**
 * Charges for the worst case of a search, which compares the whole part at each position. It must come first: nothing
 * can interrupt a search, and one on two texts of a single object can take many minutes.
 */
function spendOnSearch(text: string, part: string): void {
  const positions = Math.max(text.length - part.length, 0);
  spend((positions * part.length) / COMPARISONS_PER_STEP);
}

function contains(text: string, part: string): boolean {
  spendOnSearch(text, part);
  return text.includes(part);
}

function partsOf(text: string, separator: string): string[] {
  spendOnSearch(text, separator);
  return separator === '' ? listCharacters(text) : text.split(separator);
}

/** Something to index by code point: the text itself, unless it has characters that take two units. */
const charactersOf = (text: string): string | string[] => (SURROGATE.test(text) ? listCharacters(text) : text);
const sizeOf = (text: string): bigint => BigInt(charactersOf(text).length);

function substring(text: string, start: bigint, end: bigint = sizeOf(text)): string {
  const characters = charactersOf(text);
  if (start > end && end !== BigInt(characters.length)) fail(`invalid substring range. start: ${start}, end: ${end}`);
  for (const index of [start, end]) if (index < 0 || index > characters.length) fail(`index out of range: ${index}`);
  const part = characters.slice(Number(start), Number(end));
  return typeof part === 'string' ? part : part.join('');
}

function search(method: 'indexOf' | 'lastIndexOf', text: string, part: string, from?: bigint): bigint {
  const size = sizeOf(text);
  if (part === '') return from ?? (method === 'indexOf' ? 0n : size);
  if (from !== undefined && from < 0) fail(`index out of range: ${from}`);
  if (from !== undefined && from >= size) return -1n;
  spendOnSearch(text, part);
  const found = text[method](part, from === undefined ? undefined : substring(text, 0n, from).length);
  return found < 0 ? -1n : sizeOf(text.slice(0, found));
}

function split(text: string, separator: string, limit: bigint = -1n): string[] {
  if (limit === 0n) return [];
  const parts = partsOf(text, separator);
  if (limit < 0n || parts.length <= limit) return parts;
  const rest = parts.splice(Number(limit) - 1);
  return [...parts, rest.join(separator)];
}

function join(parts: Value[], separator: string = ''): string {
  const texts = parts.map((part) => (typeof part === 'string' ? part : fail(`join: invalid input: ${typeOf(part)}`)));
  // Charge before joining, since the result can be far larger than the object.
  spendOnText(texts.reduce((length, text) => length + text.length + separator.length, 0));
  return texts.join(separator);
}

function replace(text: string, old: string, replacement: string, limit: bigint = -1n): string {
  const parts = old === '' ? ['', ...listCharacters(text), ''] : partsOf(text, old);
  const rest = limit < 0 ? [] : parts.splice(Number(limit) + 1);
  return [join(parts, replacement), ...rest].join(old);
}

function trim(text: string): string {
  // Go trims Unicode's white space. JavaScript's own `trim` differs in U+0085 and U+FEFF.
  const isSpace = (index: number): boolean => /\p{White_Space}/u.test(text.charAt(index));
  let [start, end] = [0, text.length];
  while (isSpace(start)) start++;
  while (end > start && isSpace(end - 1)) end--;
  return text.slice(start, end);
}

const ESCAPES = new Map([...'\x07\b\f\n\r\t\v\\"'].map((character, index) => [character, `\\${'abfnrtv\\"'[index]}`]));

export function quote(text: string): string {
  return `"${listCharacters(text)
    .map((character) => ESCAPES.get(character) ?? character)
    .join('')}"`;
}

export const STRINGS: Functions = {
  '+(string, string): string': (a: string, b: string) => a + b,
  '+(bytes, bytes): bytes': (a: Uint8Array, b: Uint8Array) => Buffer.concat([a, b]),
  'size(string): int': sizeOf,
  'string.size(): int': sizeOf,
  'size(bytes): int': (bytes: Uint8Array) => BigInt(bytes.length),
  'bytes.size(): int': (bytes: Uint8Array) => BigInt(bytes.length),
  'string.contains(string): bool': contains,
  'string.startsWith(string): bool': (text: string, part: string) => text.startsWith(part),
  'string.endsWith(string): bool': (text: string, part: string) => text.endsWith(part),
  'string.charAt(int): string': (text: string, index: bigint) =>
    substring(text, index, index < sizeOf(text) ? index + 1n : index),
  'string.indexOf(string): int': search.bind(undefined, 'indexOf'),
  'string.indexOf(string, int): int': search.bind(undefined, 'indexOf'),
  'string.lastIndexOf(string): int': search.bind(undefined, 'lastIndexOf'),
  'string.lastIndexOf(string, int): int': search.bind(undefined, 'lastIndexOf'),
  'string.lowerAscii(): string': (text: string) =>
    BEYOND_ASCII.test(text) ? text.replace(/[A-Z]+/g, (run) => run.toLowerCase()) : text.toLowerCase(),
  'string.upperAscii(): string': (text: string) =>
    BEYOND_ASCII.test(text) ? text.replace(/[a-z]+/g, (run) => run.toUpperCase()) : text.toUpperCase(),
  'string.replace(string, string): string': replace,
  'string.replace(string, string, int): string': replace,
  'string.split(string): list': split,
  'string.split(string, int): list': split,
  'string.substring(int): string': substring,
  'string.substring(int, int): string': substring,
  'string.trim(): string': trim,
  'list.join(): string': join,
  'list.join(string): string': join,
  'strings::quote(string): string': quote,
};
