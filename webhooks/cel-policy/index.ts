// Follows the admission policy plugins of Kubernetes, and the CEL engines of Kyverno and Gatekeeper.
import { defineHandler } from '../../src/sdk.js';
import type { Options } from './load.js';

export const celPolicy = defineHandler<Options>({
  name: 'cel-policy',
  description: 'Runs the CEL policies of Kubernetes, Kyverno and Gatekeeper from files',
  options: {
    type: 'object',
    additionalProperties: false,
    required: ['paths'],
    properties: {
      paths: {
        description: 'The files and folders with policies, bindings and parameters, relative to usher.yaml.',
        type: 'array',
        minItems: 1,
        items: { type: 'string', minLength: 1, format: 'manifests' },
      },
      skipUnsupported: {
        description: 'Whether to skip each policy that cannot run, with a warning. Otherwise usher refuses to start.',
        type: 'boolean',
        default: false,
      },
    },
    examples: [{ paths: ['examples/cel-policy/policies'] }],
  },
  // The loader is imported only in `setup`, so that listing the handlers does not load CEL.
  setup: async (options, site) => (await import('./load.js')).loadPolicies(options, site),
});
