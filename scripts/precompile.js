// Compiles usher's own JSON Schemas ahead of time, for src/base/validators.ts to find. Runs after tsc.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { Ajv } from 'ajv';
import standaloneCode from 'ajv/dist/standalone/index.js';
import { transform } from 'esbuild';
import * as behaviourSchemas from '../dist/src/config/behaviour-schema.js';
import * as configSchemas from '../dist/src/config/config-schema.js';
import { AJV_OPTIONS, precompiledFileOf } from '../dist/src/base/validators.js';
import { ENTRY_SCHEMAS } from '../dist/src/cluster/contexts.js';
import { NO_OPTIONS } from '../dist/src/config/setup.js';
import { MODULE_OPTIONS } from '../dist/src/pepr/runtime/index.js';
import { MODULE_SCHEMA } from '../dist/src/pepr/settings.js';
import { builtIns } from '../dist/webhooks/index.js';

const handlers = await Promise.all(Object.values(builtIns).map((load) => load()));
const schemas = [
  ...Object.values(configSchemas),
  ...Object.values(behaviourSchemas),
  ...handlers.flatMap(({ options }) => options ?? []),
  ...Object.values(ENTRY_SCHEMAS),
  MODULE_OPTIONS,
  MODULE_SCHEMA,
  NO_OPTIONS,
];

const folder = dirname(precompiledFileOf(NO_OPTIONS));
rmSync(folder, { recursive: true, force: true });
mkdirSync(folder);
// A reference becomes a function of its own, which V8 compiles only if it is called.
const ajv = new Ajv({ ...AJV_OPTIONS, inlineRefs: false, code: { source: true } });
for (const schema of schemas) {
  const { code } = await transform(standaloneCode(ajv, ajv.compile(schema)), { minify: true, format: 'cjs' });
  writeFileSync(precompiledFileOf(schema), code);
}
