/** A number with its noun: `1 object`, `2 objects`. Only for nouns whose plural adds an s. */
export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** The text, cut to at most `limit` characters. If anything was cut, the last one is `…`. */
export function shorten(text: string, limit: number): string {
  if (text.length <= limit) return text;
  // Drop the first half of a surrogate pair whose second half was cut off.
  const start = text.slice(0, limit - 1).replace(/[\ud800-\udbff]$/, '');
  return `${start}…`;
}

/**
 * The text with spaces in place of control characters, line breaks and bidirectional overrides. Names and messages
 * come from users, who must not be able to steer a terminal or forge a line.
 */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]+/gu, ' ');
}

const UNSAFE_IN_JSON = /[\u007f-\u009f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

/**
 * JSON text in which C1 controls, line separators and bidirectional overrides are written as escapes. It means the same
 * to a parser, and is safe to show. `JSON.stringify` escapes only the controls below a space.
 */
export function printableJson(json: string): string {
  // Search first, since that is quicker than a replacement that finds nothing, and every log line comes through here.
  if (json.search(UNSAFE_IN_JSON) === -1) return json;
  return json.replace(UNSAFE_IN_JSON, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Quotes a word of a command that the user will paste into a shell. */
export function shellWord(word: string): string {
  return /^[\w@./:+-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}
