// Splits an expression into tokens, by the lexical rules of the CEL language definition.
import { CompileError } from '../errors.js';

export interface Token {
  /** A `field` is a name in backticks. */
  kind: 'string' | 'double' | 'integer' | 'name' | 'field' | 'symbol' | 'end';
  /** As it is written. */
  text: string;
  start: number;
}

const SPACE = /[ \t\r\n\f]+|\/\/[^\n]*/y;

/** In the order in which they are tried. Of a string, only the prefix and the opening quotes are matched here. */
const PATTERNS: [Token['kind'], RegExp][] = [
  ['string', /[bB]?[rR]?(?:"""|'''|"|')/y],
  ['name', /[A-Za-z_]\w*/y],
  ['double', /\d*\.\d+(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+/y],
  ['symbol', /&&|\|\||[=!<>]=|[-+*/%!<>?:.,()[\]{}]/y],
  ['integer', /(?:0x[\da-fA-F]+|\d+)[uU]?/y],
  ['field', /`[\w./ -]+`/y],
];

export function syntaxError(source: string, start: number, problem: string): CompileError {
  const place = start < source.length ? JSON.stringify(source.slice(start, start + 20)) : 'its end';
  return new CompileError(`syntax error at ${place}: ${problem}`);
}

/** The first token at or after `from`. */
export function tokenAt(source: string, from: number): Token {
  let start = from;
  while (matchesAt(SPACE, source, start)) start = SPACE.lastIndex;
  if (start === source.length) return { kind: 'end', text: '', start };
  for (const [kind, pattern] of PATTERNS) {
    if (!matchesAt(pattern, source, start)) continue;
    const text = source.slice(start, pattern.lastIndex);
    return { kind, text: kind === 'string' ? wholeString(source, start, text) : text, start };
  }
  throw syntaxError(source, start, source[start] === '=' ? 'compare with ==' : 'CEL has no such character');
}

function matchesAt(pattern: RegExp, source: string, index: number): boolean {
  pattern.lastIndex = index;
  return pattern.test(source);
}

/** The text of a string, from its `opening` to its closing quotes. */
function wholeString(source: string, start: number, opening: string): string {
  const quotes = opening.replace(/^\w+/, '');
  const isRaw = /r/i.test(opening);
  for (let index = start + opening.length; index < source.length; index++) {
    if (source.startsWith(quotes, index)) return source.slice(start, index + quotes.length);
    const character = source[index];
    if (quotes.length === 1 && (character === '\n' || character === '\r')) break;
    if (character === '\\' && !isRaw) index++;
  }
  throw syntaxError(source, start, `close this string with ${quotes}`);
}

const ESCAPE = /(\\(?:[xX][\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[0-3][0-7]{2}|.))/s;
const LETTER_ESCAPES = new Map(
  Object.entries({ a: 7, b: 8, t: 9, n: 10, v: 11, f: 12, r: 13, '"': 34, "'": 39, '?': 63, '\\': 92, '`': 96 }),
);

/** The value of a string or bytes token. */
export function textValueOf(source: string, { text, start }: Token): string | Uint8Array {
  const [opening = '', prefix = '', quotes = ''] = /^(\w*)("""|'''|"|')/.exec(text)!;
  const body = text.slice(opening.length, -quotes.length).replace(/\r\n?/g, '\n');
  const isBytes = /b/i.test(prefix);
  // Every second part is an escape.
  const parts = (/r/i.test(prefix) ? [body] : body.split(ESCAPE)).map((part, index) => {
    if (index % 2 === 0) return part;
    const code = codeOf(part.slice(1), isBytes);
    if (code === undefined) throw syntaxError(source, start, `${part} is no escape; for a backslash write \\\\`);
    return code;
  });
  if (isBytes)
    return Buffer.concat(parts.map((part) => (typeof part === 'string' ? Buffer.from(part) : Buffer.of(part))));
  return parts.map((part) => (typeof part === 'string' ? part : String.fromCodePoint(part))).join('');
}

/** The byte or code point that an escape stands for. `escape` is what follows the backslash. */
function codeOf(escape: string, isBytes: boolean): number | undefined {
  if (escape.length === 1) return LETTER_ESCAPES.get(escape);
  if (/^\d/.test(escape)) return parseInt(escape, 8);
  const code = parseInt(escape.slice(1), 16);
  if (/^x/i.test(escape)) return code;
  const isCodePoint = code < 0xd800 || (code > 0xdfff && code <= 0x10ffff);
  return isCodePoint && !isBytes ? code : undefined;
}
