import { DEFAULT_SCHEMA, dump, Type } from 'js-yaml';
import { copyJson } from '../json-copy.js';
import { kubectlScalar, standardScalar } from './scalars.js';

/** A command-line flag, which needs no quotes although it starts with a dash. */
const FLAG = /^--[a-z][\w=./,:@-]*(?<!:)$/;

/**
 * Writes large integers and flags without quotes. js-yaml also quotes every string that a type would resolve, so this
 * one claims all that kubectl or YAML 1.2 would take for something else than text.
 */
const UNQUOTED_TYPE = new Type('!unquoted', {
  kind: 'scalar',
  resolve: (text: string) => kubectlScalar(text) !== text || standardScalar(text) !== text,
  predicate: (value: unknown) => typeof value === 'bigint' || (typeof value === 'string' && FLAG.test(value)),
  represent: (value: unknown) => String(value),
});

const SCHEMA = DEFAULT_SCHEMA.extend({ implicit: [UNQUOTED_TYPE] });

export function writeYaml(documents: unknown[]): string {
  return documents.map((value) => dump(copyJson(value), { schema: SCHEMA, lineWidth: -1, noRefs: true })).join('---\n');
}
