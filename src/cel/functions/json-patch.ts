// What Kubernetes gives a mutation to build the path of a JSONPatch.
import { spend } from '../budget.js';
import type { Functions } from '../values.js';

export const JSON_PATCH_FUNCTIONS: Functions = {
  'jsonpatch::escapeKey(string): string': (key: string) => {
    // Each character may need replacing.
    spend(key.length / 2);
    return key.replaceAll('~', '~0').replaceAll('/', '~1');
  },
};
