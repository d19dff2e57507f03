// Compiles and keeps the patterns that come from parameters or objects. Whoever writes an object may choose such a
// pattern, so it is charged before it is compiled, and all that are kept share a limit on memory.
import { RE2JS } from 're2js';
import { fail, requireSteps, spend } from '../budget.js';

/** Compiling takes far longer per character than matching. */
const STEPS_PER_CHARACTER = 20;
const STEPS_PER_INSTRUCTION = 5;

/** About how many ranges a large Unicode class has, such as `\pL`. */
const UNICODE_RANGES = 700;
/** How many plain instructions one with such a class counts for. */
const UNICODE_WEIGHT = 10;

/** RE2's limit for a repetition, also with those inside it. */
const MAX_REPEATS = 1000;

/** Finds where a parenthesis may be plain text: after `\Q`, or in a class such as `[(]` or `[[:alpha:](]`. */
const MAY_HIDE_PARENTHESIS = /\\Q|\[:|\[\^?\]?[^[\]]*[()]/;

const BYTES_PER_INSTRUCTION = 400;
const MAX_KEPT = 100;
const MAX_KEPT_BYTES = 64_000_000;

const kept = { patterns: new Map<string, RE2JS>(), bytes: 0 };

/** The compiled pattern, for one search of `text`. */
export function computedRegex(text: string, pattern: string): RE2JS {
  const regex = kept.patterns.get(pattern) ?? compile(pattern);
  // A search can leave a state in the regex for each character.
  kept.bytes += text.length * bytesPerState(regex);
  if (kept.bytes > MAX_KEPT_BYTES || kept.patterns.size > MAX_KEPT) {
    kept.patterns.clear();
    kept.bytes = 0;
  }
  return regex;
}

/** A state has a fixed part, a slot for each instruction, and two for each range of characters. */
function bytesPerState(regex: RE2JS): number {
  const pattern = regex.pattern();
  const ranges = pattern.length + (countUnicodeClasses(pattern) > 0 ? UNICODE_RANGES : 0);
  return 200 + 8 * (regex.programSize() + 2 * ranges);
}

function compile(pattern: string): RE2JS {
  spend(pattern.length * STEPS_PER_CHARACTER);
  const unicodeClasses = countUnicodeClasses(pattern);
  spend(unicodeClasses * UNICODE_RANGES + countFoldedCharacters(pattern));
  const weight = unicodeClasses > 0 ? UNICODE_WEIGHT : 1;
  requireSteps(mostInstructionsOf(pattern) * weight * STEPS_PER_INSTRUCTION);

  let regex: RE2JS;
  try {
    regex = RE2JS.compile(pattern);
  } catch (error) {
    fail((error as Error).message);
  }
  spend(regex.programSize() * weight * STEPS_PER_INSTRUCTION);
  kept.patterns.set(pattern, regex);
  kept.bytes += regex.programSize() * weight * BYTES_PER_INSTRUCTION;
  return regex;
}

const countUnicodeClasses = (pattern: string): number => pattern.match(/\\p/gi)?.length ?? 0;

/** After `(?i)`, compiling looks up the other case of each character in a range. This counts those beyond ASCII. */
function countFoldedCharacters(pattern: string): number {
  if (!/\(\?[msU]*i/.test(pattern)) return 0;
  let count = 0;
  for (const [, hex, character = ''] of pattern.matchAll(/-(?:\\x\{([\da-f]+)\}|\\?([^ -~]))/giu)) {
    count += hex ? parseInt(hex, 16) : character.codePointAt(0)!;
  }
  return count;
}

/** About how many instructions a pattern has once its repetitions are written out. It errs on the high side. */
function mostInstructionsOf(pattern: string): number {
  // An escape counts as one character, and a change of flags as none.
  const plain = pattern.replace(/\\x\{\w+\}|\\[^Q]/g, 'a').replace(/\(\?[-imsU]*\)/g, '');
  const tokens = Array.from(plain.matchAll(/\{(\d+)(?:,(\d*))?\}|./gs), ([text, from = 1, to = 1]) => ({
    text,
    repeats: Math.min(Math.max(Number(from), Number(to), 1), MAX_REPEATS),
  }));
  // At worst, each repetition holds the whole pattern.
  const allRepeats = tokens.reduce((product, { repeats }) => product * repeats, 1);
  const worstCase = pattern.length * Math.min(allRepeats, MAX_REPEATS);
  if (MAY_HIDE_PARENTHESIS.test(plain)) return worstCase;

  let count = 0;
  const groupStarts: number[] = [];
  // The size of the character or group that a repetition would repeat.
  let last = 0;
  for (const { text, repeats } of tokens) {
    if (text === '(') groupStarts.push(count);
    count++;
    if (text.length > 1) {
      count += last * (repeats - 1);
      last *= repeats;
    } else if (text === ')') {
      last = count - (groupStarts.pop() ?? 0);
    } else if (!'*+?'.includes(text)) {
      last = 1;
    }
    if (count >= worstCase) return worstCase;
  }
  return count;
}
