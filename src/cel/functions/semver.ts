// Semantic versions, as semver.org defines them.
import { fail, spend } from '../budget.js';
import { compareNumbers, Opaque, type Functions } from '../values.js';

/** A number, or a word of a pre-release such as `rc`. */
type Part = bigint | string;

/** Its identity leaves out the build, which does not count in a comparison. */
type Semver = Opaque<string, { core: bigint[]; preRelease: Part[] }>;

const SHAPE = /^(\d+)\.(\d+)\.(\d+)(?:-([-.0-9A-Za-z]+))?(?:\+([-.0-9A-Za-z]+))?$/;
const DIGITS = /^\d+$/;

/** `undefined` for an empty part, and for a number that has a leading zero or does not fit 64 bits. */
function partOf(text: string): Part | undefined {
  if (!DIGITS.test(text)) return text || undefined;
  return /^(0|[1-9]\d{0,19})$/.test(text) && BigInt(text) < 2n ** 64n ? BigInt(text) : undefined;
}

function parse(text: string): Semver | undefined {
  // A version can have a part for every second character.
  spend(text.length / 2);
  const match = SHAPE.exec(text);
  if (!match) return undefined;
  const [, major = '', minor = '', patch = '', pre, build] = match;
  const core = [major, minor, patch].map(partOf);
  const preRelease = pre?.split('.').map(partOf) ?? [];
  if (core.includes(undefined) || preRelease.includes(undefined) || build?.split('.').includes('')) return undefined;
  return new Opaque('Semver', text.split('+', 1)[0]!, { core: core as bigint[], preRelease: preRelease as Part[] });
}

/** Drops a `v` and leading zeros, and fills in a missing minor or patch number. */
function normalized(text: string): string {
  const [, core, rest = ''] = /^v?(\d+(?:\.\d+){0,2})(.*)$/s.exec(text) ?? [];
  const numbers = core?.split('.').map((digits) => digits.replace(/^0+(?=\d)/, '')) ?? [];
  // Kubernetes also reads `1.2.-rc` as `1.2.0-rc`.
  if (numbers.length === 2 && /^\.[-+]./.test(rest)) return `${numbers.join('.')}.0${rest.slice(1)}`;
  if (!core || (numbers.length < 3 && rest !== '')) return text;
  return [...numbers, '0', '0'].slice(0, 3).join('.') + rest;
}

const read = (text: string, normalize: boolean = false): Semver | undefined =>
  parse(normalize ? normalized(text) : text);

function semver(text: string, normalize?: boolean): Semver {
  return read(text, normalize) ?? fail(`not a semantic version such as 1.2.3: ${JSON.stringify(text)}`);
}

const isSemver = (text: string, normalize?: boolean): boolean => read(text, normalize) !== undefined;

/** Part by part, with numbers before words. If one list starts with the other, the shorter comes first. */
function compareParts(a: Part[], b: Part[]): number {
  for (let index = 0; index < Math.min(a.length, b.length); index++) {
    const [x, y] = [a[index]!, b[index]!];
    if (typeof x !== typeof y) return typeof x === 'bigint' ? -1 : 1;
    if (x !== y) return x < y ? -1 : 1;
  }
  return compareNumbers(a.length, b.length);
}

function compareVersions(a: Semver, b: Semver): number {
  spend(Math.min(a.identity.length, b.identity.length) / 2);
  const order = compareParts(a.detail.core, b.detail.core);
  if (order !== 0) return order;
  const [first, second] = [a.detail.preRelease, b.detail.preRelease];
  // A release comes after all of its pre-releases.
  if (first.length === 0 || second.length === 0) return compareNumbers(second.length, first.length);
  return compareParts(first, second);
}

const numberAt = ({ detail }: Semver, index: number): bigint => BigInt.asIntN(64, detail.core[index]!);

export const SEMVER: Functions = {
  'semver(string): Semver': semver,
  'semver(string, bool): Semver': semver,
  'isSemver(string): bool': isSemver,
  'isSemver(string, bool): bool': isSemver,
  'Semver.major(): int': (version: Semver) => numberAt(version, 0),
  'Semver.minor(): int': (version: Semver) => numberAt(version, 1),
  'Semver.patch(): int': (version: Semver) => numberAt(version, 2),
  'Semver.isGreaterThan(Semver): bool': (a: Semver, b: Semver) => compareVersions(a, b) > 0,
  'Semver.isLessThan(Semver): bool': (a: Semver, b: Semver) => compareVersions(a, b) < 0,
  'Semver.compareTo(Semver): int': (a: Semver, b: Semver) => BigInt(compareVersions(a, b)),
};
