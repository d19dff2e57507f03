// The libraries that Pepr passes on to modules.
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

/** ramda. Its single file is used, since its 360 modules take far longer to load. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- ramda's types would add three packages to an install
export const R = require('ramda/dist/ramda.min') as Record<string, any>;

export const { StatusCodes: fetchStatus } = require('http-status-codes') as typeof import('http-status-codes');
