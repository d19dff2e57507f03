// The options of a rule that say who must have signed, and what.
import type { JsonSchema } from '../../../src/sdk.js';

/** The place of a value under the handler's `options`. */
export type OptionPath = (string | number)[];

export interface IdentityOptions {
  issuer?: string;
  issuerRegExp?: string;
  subject?: string;
  subjectRegExp?: string;
}

export interface KeylessOptions {
  trustedRoot: string;
  identities: IdentityOptions[];
}

export interface SignerOptions {
  keys?: string[];
  keyless?: KeylessOptions;
}

export interface ConditionOptions {
  expression: string;
  message?: string;
}

export interface AttestationOptions extends SignerOptions {
  predicateType: string;
  conditions?: ConditionOptions[];
}

export interface VerifierOptions extends SignerOptions {
  attestations?: AttestationOptions[];
  sameRepository?: boolean;
}

function text(description: string, more?: JsonSchema): JsonSchema {
  return { type: 'string', minLength: 1, description, ...more };
}

/** A list may not be empty, since a rule that lost its last signer would admit every image. */
function list(description: string, items: JsonSchema): JsonSchema {
  return { type: 'array', minItems: 1, description, items };
}

function record(properties: Record<string, JsonSchema>, required: string[], description?: string): JsonSchema {
  return { type: 'object', ...(description && { description }), additionalProperties: false, required, properties };
}

const IDENTITY = record(
  {
    issuer: text("The OIDC issuer in the signer's certificate."),
    issuerRegExp: text('In place of issuer: an RE2 pattern that must match all of it.'),
    subject: text("The email address or URI in the signer's certificate."),
    subjectRegExp: text('In place of subject: an RE2 pattern that must match all of it.'),
  },
  [],
);

const SIGNER_PROPERTIES = {
  keys: list('Files with PEM public keys. Any one of them may have signed.', {
    type: 'string',
    minLength: 1,
    format: 'path',
  }),
  keyless: record(
    {
      trustedRoot: text("A file with Sigstore's trusted root, as JSON.", { format: 'path' }),
      identities: list('Any one of these may have signed.', IDENTITY),
    },
    ['trustedRoot', 'identities'],
    'Signers who have a certificate from Sigstore, and no key of their own.',
  ),
};

const CONDITION = record(
  {
    expression: text('CEL over statement, image and now. It must be true.'),
    message: text('What a denial says in place of the expression.'),
  },
  ['expression'],
);

const ATTESTATION = record(
  {
    predicateType: text("A URI, or one of cosign's short names such as slsaprovenance."),
    conditions: list('One statement must meet all of these.', CONDITION),
    ...SIGNER_PROPERTIES,
  },
  ['predicateType'],
);

/** The JSON Schemas of `VerifierOptions`, to spread into the `properties` of a rule. */
export const VERIFIER_PROPERTIES: Record<keyof VerifierOptions, JsonSchema> = {
  ...SIGNER_PROPERTIES,
  attestations: list("Each must be there, signed by its own signers or else by the rule's.", ATTESTATION),
  sameRepository: { type: 'boolean', description: "Count only what names the image's repository, beside its digest." },
};
