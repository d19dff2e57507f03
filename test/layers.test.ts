import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Linter } from 'eslint';
import tseslint from 'typescript-eslint';
import { expect, test } from 'vitest';
import config, { LAYERS } from '../eslint.config.js';
import { ROOT } from './support/cli.js';

// Only the project's own block for this rule runs, since the other rules need the slow type checker.
const layers = config.find(({ rules }) => rules?.['usher/layers']);
const linter = new Linter({ cwd: ROOT });

/** What the rule says if `file` holds `code`. */
function lint(file, code) {
  const messages = linter.verify(code, [{ languageOptions: { parser: tseslint.parser } }, layers], join(ROOT, file));
  return messages.map(({ message }) => message);
}

test.each([
  "import { a } from '../app/load.js';",
  "import type { A } from '../app/load.js';",
  "import '../app/load.js';",
  "export { a } from '../app/load.js';",
  "export * from '../app/load.js';",
  "await import('../app/load.js');",
  "type A = import('../app/load.js').A;",
  "import { a } from './../server/../app/load.js';",
])('a back edge fails: %s', (code) => {
  expect(lint('src/server/new.ts', code)).toEqual([
    'src/server/ may not import src/app/, which comes after it in LAYERS.',
  ]);
});

test('two files that import each other fail, and so does a longer circle', () => {
  expect(lint('src/server/token.ts', "import type { A } from './callers.js';")).toEqual([
    'These files import each other: src/server/token.ts → src/server/callers.ts → src/server/token.ts.',
  ]);
  expect(lint('src/server/count-values.ts', "await import('./admission-routes.js');")).toEqual([
    expect.stringMatching(/admission-routes.ts → src\/server\/\S+ → src\/server\/count-values.ts.$/),
  ]);
});

test.each([
  ['webhooks/new.ts', "import '../src/base/json.js';", 'webhooks/ may import only src/sdk.ts and src/cel/.'],
  ['src/check/new.ts', "import '../../webhooks/index.js';", 'src/check/ may not import webhooks/'],
  ['src/sdk.ts', "import './server/server.js';", 'src/sdk.ts may not import src/server/'],
  ['src/pepr/new.ts', "import 'kube-usher';", 'src/pepr/ may not import src/index.ts'],
  ['src/base/new.ts', 'await import(name);', 'Import a literal path'],
  ['src/new/new.ts', '', 'src/new/new.ts is in no layer'],
])('%s may not hold "%s"', (file, code, message) => {
  expect(lint(file, code)).toEqual([expect.stringContaining(message)]);
});

test('imports of lower layers, of the same layer and of packages pass', () => {
  expect(lint('src/server/new.ts', "import '../base/json.js'; import './token.js'; import 'express';")).toEqual([]);
  expect(lint('webhooks/new.ts', "import '../src/sdk.js'; import '../src/cel/compile.js';")).toEqual([]);
});

test.each([
  ['node:fs', 1],
  ['express', 1],
  ['../base/files.js', 1],
  ['../base/json.js', 0],
])('importing %s into the engine gives %d complaints', (path, count) => {
  const noIo = config.find(({ files }) => files?.includes('src/admission/**'));
  const messages = linter.verify(
    `import '${path}';`,
    [{ ...tseslint.configs.base, files: ['**/*.ts'] }, noIo],
    join(ROOT, 'src/admission/new.ts'),
  );
  expect(messages.map(({ ruleId }) => ruleId)).toEqual(Array(count).fill('@typescript-eslint/no-restricted-imports'));
});

test('architecture.md lists the layers in their order', () => {
  const page = readFileSync(join(ROOT, 'docs/design/architecture.md'), 'utf8');
  const [, section] = /^## Layers\n(.*?)^## /ms.exec(page);
  const listed = [...section.matchAll(/^\| `([^`]+)`/gm)].map(([, path]) => path);
  expect(listed).toEqual(LAYERS.map(({ path }) => path));
});
