// Regular expressions in RE2's syntax. Matching never backtracks, so its time grows with the text and no faster.
import { RE2JS, type Matcher } from 're2js';
import { spend } from '../budget.js';
import { CompileError } from '../errors.js';
import { computedRegex } from './computed-patterns.js';
import type { Functions } from '../values.js';

/** The compiled patterns that policies spell out. */
const literal = new Map<string, RE2JS>();

/** Compiles a literal pattern at load, so that a mistake in it shows then. */
export function precompile(pattern: string): void {
  try {
    if (!literal.has(pattern)) literal.set(pattern, RE2JS.compile(pattern));
  } catch (error) {
    throw new CompileError(`${(error as Error).message}; use RE2 syntax`);
  }
}

/** The compiled pattern. It charges for one search of `text`. */
export function regexFor(text: string, pattern: string): RE2JS {
  const regex = literal.get(pattern) ?? computedRegex(text, pattern);
  // Kubernetes charges by the pattern's length. Also count its program, which is long for a pattern such as `.{999}`.
  const weight = Math.max(Math.ceil(pattern.length / 4), regex.programSize() / 10);
  spend(Math.ceil((text.length + 1) / 10) * weight);
  return regex;
}

/**
 * Whether a search may read far beyond the match that it finds, as `a.*b|a` does in a text without a `b`. That takes
 * both a repetition and another way to match.
 */
function mayReadFarAhead(pattern: string): boolean {
  return /[*+{]/.test(pattern) && /\||\)[*+?{]/.test(pattern);
}

/** Stops at each of the first `limit` matches, or at all if that is negative. The matcher is the same each time. */
export function* matchesIn(regex: RE2JS, text: string, limit: bigint): Generator<Matcher> {
  // A search that finds groups copies all their positions at each character, for each instruction.
  spend((text.length * regex.programSize() * regex.groupCount()) / 1000);
  const stepsPerCharacter = mayReadFarAhead(regex.pattern()) ? Math.max(regex.programSize(), 10) / 100 : 1 / 100;
  const matcher = regex.matcher(text);
  let count = 0;
  let previousEnd = -1;
  while (count !== Number(limit) && matcher.find()) {
    const end = matcher.end();
    // Charge for the rest of the text, since each search may have read to its end.
    spend(1 + (text.length - end) * stepsPerCharacter);
    // Go drops an empty match that touches the one before.
    if (end === previousEnd) continue;
    previousEnd = end;
    count++;
    yield matcher;
  }
}

function findAll(text: string, pattern: string, limit: bigint = -1n): string[] {
  return Array.from(matchesIn(regexFor(text, pattern), text, limit), (match) => text.slice(match.start(), match.end()));
}

const matches = (text: string, pattern: string): boolean => regexFor(text, pattern).test(text);

export const REGEX: Functions = {
  'matches(string, string): bool': matches,
  'string.matches(string): bool': matches,
  'string.find(string): string': (text: string, pattern: string) => findAll(text, pattern, 1n)[0] ?? '',
  'string.findAll(string): list': findAll,
  'string.findAll(string, int): list': findAll,
};
