import type { JsonSchema } from '../../src/sdk.js';
import { VERIFIER_PROPERTIES, type VerifierOptions } from './signatures/options.js';

export interface RuleOptions extends VerifierOptions {
  images: string[];
}

export interface Options {
  rules: RuleOptions[];
  pin: boolean;
  pullSecrets: string[];
  plainHttp: string[];
  allowedHosts: string[];
}

const RULE = {
  type: 'object',
  additionalProperties: false,
  required: ['images'],
  properties: {
    images: {
      description: 'Patterns for the images that it covers, such as registry.example.com/shop/*.',
      type: 'array',
      minItems: 1,
      items: { type: 'string' },
    },
    ...VERIFIER_PROPERTIES,
  },
};

export const OPTIONS: JsonSchema = {
  type: 'object',
  additionalProperties: false,
  required: ['rules'],
  properties: {
    rules: {
      description: 'An image must meet every rule that covers it. A rule with no signer only pins.',
      type: 'array',
      minItems: 1,
      items: RULE,
    },
    pin: {
      description: 'Add the digest to each tag. If false, an image that has no digest is denied.',
      type: 'boolean',
      default: true,
    },
    pullSecrets: {
      description: "Secrets with registry logins: NAME in usher's namespace, or NAMESPACE/NAME.",
      type: 'array',
      default: [],
      items: {
        type: 'string',
        pattern: '^([a-z0-9][-a-z0-9]*/)?[a-z0-9][-a-z0-9.]*$',
        description: 'the name of a Secret, or NAMESPACE/NAME',
      },
    },
    plainHttp: {
      description: 'Registries to reach without TLS, such as registry.corp:5000.',
      type: 'array',
      default: [],
      items: { type: 'string' },
    },
    allowedHosts: {
      description: 'More internal hosts that this handler alone may reach, such as a token service or a blob store.',
      type: 'array',
      default: [],
      items: {
        type: 'string',
        pattern: '^((\\*\\.)?[\\w.-]+|\\[[\\da-fA-F:]+\\])(:\\d+)?$|^[\\da-fA-F:.]+/\\d+$',
        description: 'a host name, *.suffix or address, with or without a port, or a CIDR',
      },
    },
  },
  examples: [{ rules: [{ images: ['registry.example.com/shop/*'] }] }],
};
