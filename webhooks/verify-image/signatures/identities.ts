// Compares the identity in a certificate with those that a rule trusts. Sigstore's library would match any part of it.
import { RE2JS } from 're2js';
import { messageOf, OptionError } from '../../../src/sdk.js';
import type { IdentityOptions, OptionPath } from './options.js';

export interface Identity {
  issuer: string;
  subject: string;
}

export function identityTestOf(options: IdentityOptions, at: OptionPath): (identity: Identity) => boolean {
  const isIssuer = testOf('issuer', options, at);
  const isSubject = testOf('subject', options, at);
  return ({ issuer, subject }) => isIssuer(issuer) && isSubject(subject);
}

function testOf(field: keyof Identity, options: IdentityOptions, at: OptionPath): (value: string) => boolean {
  const patternField = `${field}RegExp` as const;
  const { [field]: exact, [patternField]: pattern } = options;
  if (exact !== undefined && pattern !== undefined) {
    throw new OptionError(at, `has both ${field} and ${patternField}; keep one`);
  }
  if (exact?.includes('*')) throw new OptionError([...at, field], `takes no *; write a pattern as ${patternField}`);
  if (exact !== undefined) return (value) => value === exact;
  if (pattern === undefined) {
    throw new OptionError(at, `needs ${field} or ${patternField}, since anyone can get a certificate from Sigstore`);
  }
  try {
    const compiled = RE2JS.compile(pattern);
    return (value) => compiled.matches(value);
  } catch (error) {
    throw new OptionError([...at, patternField], `${messageOf(error)}; use RE2 syntax`);
  }
}
