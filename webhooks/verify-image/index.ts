// Reads the signatures and attestations of Sigstore's cosign.
import { defineHandler } from '../../src/sdk.js';
import { OPTIONS, type Options } from './options.js';

export const verifyImage = defineHandler<Options>({
  name: 'verify-image',
  description: 'Admits only signed images, pinned to the digest that was verified',
  options: OPTIONS,
  // The rest is imported only in `setup`, so that listing the handlers does not load it.
  setup: async (options, site) => (await import('./setup.js')).setUp(options, site),
});
