import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import tseslint from 'typescript-eslint';
import layersRule from './scripts/layers-rule.js';

/** The layers, lowest first. Each may import only those before it, and no two files may import each other. */
export const LAYERS = [
  { path: 'src/base/' },
  { path: 'src/kube/' },
  { path: 'src/cel/' },
  { path: 'src/contract/' },
  { path: 'src/admission/' },
  { path: 'src/simulate/' },
  { path: 'src/outbound/' },
  { path: 'src/config/' },
  { path: 'src/cluster/' },
  { path: 'src/sdk.ts' },
  { path: 'src/pepr/' },
  { path: 'src/custom/' },
  { path: 'src/server/' },
  { path: 'src/check/' },
  { path: 'src/audit/' },
  { path: 'src/replay/' },
  { path: 'src/registration/' },
  { path: 'src/manifests/' },
  { path: 'src/sandbox/' },
  // A built-in handler gets nothing that a custom one does not, except the CEL library.
  { path: 'webhooks/', only: ['src/sdk.ts', 'src/cel/'] },
  { path: 'src/app/' },
  { path: 'src/testing/' },
  { path: 'src/testing.ts' },
  { path: 'src/cli/' },
  { path: 'src/embed.ts' },
  { path: 'src/index.ts' },
];

/** The engine does no I/O, so it imports no package and, of Node's modules, only the one that hashes. */
const NO_IO = [
  { regex: '^(?!\\.|node:crypto$|@kubernetes/client-node$)', message: 'The engine imports nothing that does I/O.' },
  { regex: '/base/files\\.js$', message: 'The engine reads no files.' },
  { regex: '^@kubernetes/client-node$', allowTypeImports: true, message: 'The engine takes only its types.' },
];

export default defineConfig(
  { ignores: ['**/dist/', '.cache/', 'test/fixtures/', 'test/release/fixtures/'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ['src/**/*.ts', 'webhooks/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      eqeqeq: ['error', 'always', { null: 'ignore' }],
    },
  },
  {
    files: ['src/**/*.ts', 'webhooks/**/*.ts'],
    plugins: { usher: { rules: { layers: layersRule } } },
    rules: { 'usher/layers': ['error', LAYERS] },
  },
  {
    files: ['src/admission/**'],
    rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns: NO_IO }] },
  },
);
