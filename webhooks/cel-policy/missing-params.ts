// Says at load that a binding or a constraint lacks a parameter that its policy cannot do without.
import { own } from '../../src/sdk.js';
import { mapAt } from './fields.js';
import type { Policy } from './policy.js';
import type { Path } from './source.js';

/** The parameters that a binding or a constraint gives its policy for every request. */
export interface FixedParams {
  /** How expressions name them, such as `variables.params`. */
  name: string;
  value: unknown;
  /** Where they are given, and what to do about one that is missing. */
  path: Path;
  remedy: string;
}

/**
 * Complains if the policy would fail on every request. It only warns if the policy may still do some of its work:
 * when its errors are ignored, or when it reads the parameter in a loop.
 */
export function checkFixedParams(
  { program, failurePolicy }: Pick<Policy, 'program' | 'failurePolicy'>,
  giver: Policy['sources'][0],
  { name, value, path, remedy }: FixedParams,
): void {
  const isMissing = (read: string): boolean =>
    read.startsWith(`${name}.`) && !holds(value, read.slice(name.length + 1).split('.'));
  const always = program.unguardedReads({ entersLoops: false }).find(isMissing);
  const missing = always ?? program.unguardedReads({ entersLoops: true }).find(isMissing);
  if (!missing) return;
  const message = `${missing} is not set, so ${always ? 'every request' : 'a loop'} would fail; ${remedy}`;
  if (always && failurePolicy === 'Fail') giver.complain(path, message);
  else giver.warn(path, message);
}

function holds(value: unknown, keys: string[]): boolean {
  const parent = mapAt(value, ...keys.slice(0, -1));
  return own(parent, keys.at(-1)!) !== undefined;
}
