// Compiles and keeps the patterns that come from parameters or objects. Whoever writes an object may choose such a
// pattern, so it is charged before it is compiled, and all that are kept share a limit on memory.
import { RE2JS } from 're2js';
import { fail, requireSteps, spend } from '../budget.js';

/** Compiling takes far longer per character than matching. */
const STEPS_PER_CHARACTER = 20;
const STEPS_PER_INSTRUCTION = 5;

/** About how many ranges a large Unicode class has, such as `\pL`. */
const UNICODE_RANGES = 700;
const UNICODE_CLASS = /\\p/gi;

/** RE2's limit for a repetition, also with those inside it. */
const MAX_REPEATS = 1000;

/** Finds where a parenthesis may be plain text: after `\Q`, or in a class such as `[(]` or `[[:alpha:](]`. */
const MAY_HIDE_PARENTHESIS = /\\Q|\[:|\[\^?\]?[^[\]]*[()]/;

const MAX_KEPT = 100;
const MAX_KEPT_BYTES = 64_000_000;

const kept = { patterns: new Map<string, RE2JS>(), bytes: 0 };

/** The compiled pattern, for one search of `text`. */
export function computedRegex(text: string, pattern: string): RE2JS {
  const regex = kept.patterns.get(pattern) ?? compile(pattern);
  // A search can leave a state in the regex for each character. A state lists instructions and ranges of characters.
  const ranges = pattern.length + (countUnicodeClasses(pattern) > 0 ? UNICODE_RANGES : 0);
  kept.bytes += text.length * (200 + 8 * regex.programSize() + 16 * ranges);
  if (kept.bytes > MAX_KEPT_BYTES || kept.patterns.size > MAX_KEPT) {
    kept.patterns.clear();
    kept.bytes = 0;
  }
  return regex;
}

function compile(pattern: string): RE2JS {
  spend(pattern.length * STEPS_PER_CHARACTER);
  const unicodeClasses = countUnicodeClasses(pattern);
  spend(unicodeClasses * UNICODE_RANGES + countFoldedCharacters(pattern));
  const stepsPerInstruction = STEPS_PER_INSTRUCTION * (unicodeClasses > 0 ? 10 : 1);
  requireSteps(mostInstructionsOf(pattern) * stepsPerInstruction);

  let regex: RE2JS;
  try {
    regex = RE2JS.compile(pattern);
  } catch (error) {
    fail((error as Error).message);
  }
  spend(regex.programSize() * stepsPerInstruction);
  kept.patterns.set(pattern, regex);
  kept.bytes += 200 * regex.programSize() * (unicodeClasses > 0 ? 10 : 1);
  return regex;
}

const countUnicodeClasses = (pattern: string): number => pattern.match(UNICODE_CLASS)?.length ?? 0;

/** After `(?i)`, compiling looks up the other case of each character in a range. This counts those beyond ASCII. */
function countFoldedCharacters(pattern: string): number {
  if (!/\(\?[msU]*i/.test(pattern)) return 0;
  let count = 0;
  for (const [, hex, character = ''] of pattern.matchAll(/-(?:\\x\{([\da-f]+)\}|\\?([^ -~]))/giu)) {
    count += hex ? parseInt(hex, 16) : character.codePointAt(0)!;
  }
  return count;
}

/** About how many instructions a pattern has once its repetitions are written out. It may be too high, but not too low. */
function mostInstructionsOf(pattern: string): number {
  const most = pattern.includes('{') ? pattern.length * MAX_REPEATS : pattern.length;
  const plain = pattern.replace(/\\x\{\w+\}|\\[^Q]/g, 'a').replace(/\(\?[-imsU]*\)/g, '');
  if (MAY_HIDE_PARENTHESIS.test(plain)) return most;

  let count = 0;
  // Where the open groups start, and the size of the last character or group.
  const starts: number[] = [];
  let last = 0;
  for (const [token, from, to = 0] of plain.matchAll(/\{(\d+)(?:,(\d*))?\}|./gs)) {
    if (from !== undefined) {
      const repeats = Math.min(Math.max(Number(from), Number(to), 1), MAX_REPEATS);
      count += last * (repeats - 1);
      last *= repeats;
      continue;
    }
    if (token === '(') starts.push(count);
    count++;
    if (token === ')') last = count - (starts.pop() ?? 0);
    else if (!'*+?'.includes(token)) last = 1;
  }
  return Math.min(count, most);
}
