// cel-go's regex extension.
import type { Matcher } from 're2js';
import { fail, spend, spendOnText } from '../../budget.js';
import { matchesIn, regexFor } from '../regex.js';
import { Optional, type Functions } from '../../values.js';

/** For each match, the pattern's one group, or the whole match if it has none. An empty group gives `undefined`. */
function extractions(text: string, pattern: string, limit: bigint): (string | undefined)[] {
  const regex = regexFor(text, pattern);
  const groups = regex.groupCount();
  if (groups > 1) fail(`regular expression has more than one capturing group: ${JSON.stringify(pattern)}`);
  const extract = (match: Matcher): string | undefined =>
    groups === 0 ? match.group(0)! : match.group(1) || undefined;
  return Array.from(matchesIn(regex, text, limit), extract);
}

/** A replacement as pieces of text and numbers of groups. `\1` is a group, and `\\` a backslash. */
function piecesOf(replacement: string, groups: number): (string | number)[] {
  spend(replacement.length / 2);
  return replacement.split(/(\\.?)/s).map((piece) => {
    if (!piece.startsWith('\\')) return piece;
    if (piece === '\\\\') return '\\';
    if (!/^\\\d$/.test(piece)) fail('invalid replacement string: \\ must be followed by a digit or \\');
    const group = Number(piece[1]);
    return group <= groups
      ? group
      : fail(`replacement string references group ${group} but regex has only ${groups} group(s)`);
  });
}

function replace(text: string, pattern: string, replacement: string, limit: bigint = -1n): string {
  const regex = regexFor(text, pattern);
  let pieces: (string | number)[] | undefined;
  let result = '';
  let copied = 0;
  for (const match of matchesIn(regex, text, limit)) {
    // As in cel-go, a mistake in the replacement counts only if something matches.
    pieces ??= piecesOf(replacement, regex.groupCount());
    result += text.slice(copied, match.start());
    for (const piece of pieces) {
      const part = typeof piece === 'string' ? piece : (match.group(piece) ?? '');
      // The result can be far larger than the text.
      spendOnText(part.length + 5);
      result += part;
    }
    copied = match.end();
  }
  return result + text.slice(copied);
}

export const REGEX_EXTENSION: Functions = {
  'regex::extract(string, string): dyn': (text: string, pattern: string) =>
    Optional.of(extractions(text, pattern, 1n)[0]),
  'regex::extractAll(string, string): list': (text: string, pattern: string) =>
    extractions(text, pattern, -1n).filter((found) => found !== undefined),
  'regex::replace(string, string, string): string': replace,
  'regex::replace(string, string, string, int): string': replace,
};
