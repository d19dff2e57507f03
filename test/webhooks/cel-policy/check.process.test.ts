import { expect, test } from 'vitest';
import { bound } from '../../support/cel-engine.js';
import { celProject } from '../../support/cel-policies.js';
import { folderWith, ROOT, usher } from '../../support/cli.js';
import { blocksOf } from '../../support/markdown.js';

test.each([
  ['reference/handlers/cel-policy.md', 1, ROOT],
  ['reference/handlers/mutating-policies.md', 0, ROOT],
  ['guides/from-kyverno-and-gatekeeper.md', 1, `${ROOT}/examples/kyverno-and-gatekeeper`],
])('the example does what %s shows', async (page, exitCode, cwd) => {
  const blocks = blocksOf(page);
  const [command, ...shown] = blocks
    .find(({ language }) => language === 'console')
    .code.trimEnd()
    .split('\n');
  const { code, stdout } = await usher(command.split(' ').slice(2), { cwd });
  expect([code, stdout.trimEnd()]).toEqual([exitCode, shown.join('\n')]);
});

const limits = (namespace, rest) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'limits', namespace },
  ...rest,
});

test.each([
  ['in another namespace', 'shop', limits(), true],
  ['in default', 'default', limits(), false],
  ['in the namespace of some requests', undefined, limits('shop'), false],
  ['in a broken file', 'shop', limits('shop', { data: { a: 1 } }), false],
])('warns only of parameters that a binding can never find: %s', async (_where, namespace, params, warns) => {
  const paramRef = { name: 'limits', namespace, parameterNotFoundAction: 'Allow' };
  const objects = bound({ validations: ['true'], paramKind: { apiVersion: 'v1', kind: 'ConfigMap' } }, { paramRef });
  const { config, files } = celProject([...objects, params]);
  const cwd = folderWith({ ...files, 'usher.yaml': JSON.stringify({ version: 1, ...config }) });
  const { stderr } = await usher(['check', 'policies.yaml'], { cwd });
  expect(stderr.includes('no file holds the parameters'), stderr).toBe(warns);
});
