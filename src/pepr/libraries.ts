// The libraries that Pepr passes on to modules.
import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname } from 'node:path';

const require = createRequire(import.meta.url);

/** ramda. Its single file is used, since its 360 modules take far longer to load. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- ramda's types would add three packages to an install
export const R = require('ramda/dist/ramda.min') as Record<string, any>;

export const { StatusCodes: fetchStatus } = require('http-status-codes') as typeof import('http-status-codes');

let models: Record<string, unknown> | undefined;

/** The fluent client's `models`: an empty class for each of @kubernetes/client-node. Its own 700 files load slowly. */
export function clientModels(): Record<string, unknown> {
  if (models) return models;
  const files = readdirSync(dirname(require.resolve('@kubernetes/client-node/dist/gen/models/all.js')));
  const names = files.flatMap((file) => /^\w*V\d\w+(?=\.js$)/.exec(file) ?? []);
  models = Object.fromEntries(names.map((name) => [name, Object.defineProperty(class {}, 'name', { value: name })]));
  return models;
}
