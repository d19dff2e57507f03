import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { folderWith, launch, ROOT, usher } from '../support/cli.js';
import { kubectlFor } from '../support/cluster.js';

const args = ['sandbox', '--config=examples/usher.yaml'];

// These tests share one sandbox, and each goes on from the state that the last one left.
describe('a running sandbox', () => {
  const config = (more = '') =>
    `version: 1\nhandlers:\n  image-prefix: { options: { prefixes: [ghcr.io/] } }\n  ./rule.ts: {}\n${more}`;
  const handler = (rule = '', behaviour = '') => `
    import { kinds } from 'kube-usher';
    import { word } from './lib/word.js';
    const rule = { match: kinds.ConfigMap, validate: ({ name }) => (name === 'test' ? { message: word } : []), ${rule} };
    export default { name: 'rule', setup: () => (console.log('set up'), { rules: [rule], ${behaviour} }) };`;
  const word = (text) => `export const word = '${text}';`;
  let cwd, sandbox, kubeconfig, attempt, get;

  beforeAll(async () => {
    cwd = folderWith({ 'usher.yaml': config(), 'rule.ts': handler(), 'lib/word.ts': word('first') });
    sandbox = await launch(['sandbox'], /export KUBECONFIG=/, { cwd, env: { USHER_LOG_LEVEL: 'debug' } });
    kubeconfig = sandbox.readyLine.split('=')[1];
    ({ attempt, get } = kubectlFor(kubeconfig));
  });

  const count = (line) => sandbox.lines.filter((printed) => printed === line).length;
  const denialOf = async (kind = 'configmap') => (await attempt(`create ${kind} test --dry-run=server`)).stderr;
  const rights = async () => {
    const { items } = await get('roles,clusterroles -A -l app.kubernetes.io/name=usher');
    return items.flatMap(({ rules }) => rules.flatMap(({ resources }) => resources));
  };

  /** Saves a file as editors do, by replacing it. Gives what the sandbox then prints as an error, if anything. */
  async function save(name, text) {
    const [reloads, errors] = [count('Reloaded.'), sandbox.stderr().length];
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, '.saving'), text);
    renameSync(join(cwd, '.saving'), join(cwd, name));
    const error = () => sandbox.stderr().slice(errors);
    await expect.poll(() => count('Reloaded.') > reloads || error().includes('Not reloaded.')).toBe(true);
    return error();
  }

  test('prints a KUBECONFIG under which kubectl is denied, and obeys USHER_LOG_LEVEL', async () => {
    const { stderr } = await attempt('run db --image=mysql');
    expect(stderr).toContain('denied the request: image-prefix: spec.containers[0].image: untrustworthy image mysql');
    await attempt('create configmap other');
    await expect.poll(sandbox.logs).toContainEqual(expect.objectContaining({ level: 'debug', name: 'other' }));
  });

  test("makes a Job's Pod, and counts it against a quota", async () => {
    await attempt('create namespace batch');
    await attempt('create quota pods -n batch --hard=pods=1');
    await attempt('create job work -n batch --image=ghcr.io/work');
    await expect.poll(async () => (await get('quota pods -n batch')).status.used?.pods).toBe('1');
    expect((await attempt('run more -n batch --image=ghcr.io/more')).stderr).toContain('exceeded quota: pods');
  });

  test('reloads when a file that a handler imports changes, and runs setup once for each load', async () => {
    expect(await denialOf()).toContain('rule: first');
    expect(await save('lib/word.ts', word('second'))).toBe('');
    expect(await denialOf()).toContain('rule: second');
    expect(count('set up')).toBe(2);
  });

  test.each([
    ['broken YAML', 'usher.yaml', config('  - x'), 'usher.yaml:5'],
    ['a syntax error', 'lib/word.ts', '\nconst = 1;', 'lib/word.ts:2: Expected identifier'],
    [
      'a rule that the API server refuses',
      'rule.ts',
      handler("matchConditions: [{ name: 'bad', expression: 'dyn(true)' }]"),
      'must evaluate to bool',
    ],
    [
      'a handler that cannot start',
      'rule.ts',
      handler(
        '',
        "watches: [{ ...kinds.Secret, namespace: 'default' }], preflight() { throw new Error('no licence'); }",
      ),
      'rule: no licence',
    ],
  ])('prints %s, and goes on with the last good configuration', async (_title, name, text, message) => {
    const good = readFileSync(join(cwd, name), 'utf8');
    expect(await save(name, text)).toContain(message);
    expect(await denialOf()).toContain('rule: second');
    // Only those for overrides.
    expect(await rights()).toEqual(['configmaps', 'events']);
    expect(await save(name, good)).toBe('');
  });

  test('reloads when a missing import is written', async () => {
    expect(await save('lib/word.ts', "export * from './deep/word.js';")).toContain('Could not resolve');
    mkdirSync(join(cwd, '.deep'));
    writeFileSync(join(cwd, '.deep/word.ts'), word('third'));
    const reloads = count('Reloaded.');
    renameSync(join(cwd, '.deep'), join(cwd, 'lib/deep'));
    // Wait for the line, which comes after the new rule is in force. Otherwise the next `save` would take it for its own.
    await expect.poll(() => count('Reloaded.')).toBe(reloads + 1);
    expect(await denialOf()).toContain('rule: third');
  });

  test('registers new rules, grants new rights and replaces the controllers', async () => {
    const withController = (name) =>
      handler(
        'match: kinds.ServiceAccount',
        `permissions: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['create', 'patch'], namespace: 'default' }],
         controllers: [{ name: 'writer', async reconcile({ cluster, signal }) {
           await cluster.apply(kinds.ConfigMap, { metadata: { name: '${name}', namespace: 'default' } });
           signal.onabort = () => console.log('${name} stopped');
         } }]`,
      );
    const exists = async (name) => (await attempt(`get configmap ${name}`)).code === 0;

    expect(await save('rule.ts', withController('one'))).toBe('');
    expect(await denialOf('serviceaccount')).toContain('rule: third');
    expect(await denialOf()).toBe('');
    await expect.poll(() => exists('one')).toBe(true);

    expect(await save('rule.ts', withController('two'))).toBe('');
    expect(count('one stopped')).toBe(1);
    await expect.poll(() => exists('two')).toBe(true);
  });

  test('reloads when usher.yaml changes, or a file that an option names', async () => {
    const policy = readFileSync(join(ROOT, 'examples/cel-policy/policies/replica-limit.yaml'), 'utf8');
    mkdirSync(join(cwd, 'policies'));
    writeFileSync(join(cwd, 'policies/limit.yaml'), policy);
    expect(await save('usher.yaml', config('  cel-policy: { options: { paths: [policies] } }'))).toBe('');
    expect(await save('policies/limit.yaml', `${policy}\n- [`)).toContain('limit.yaml');
    expect(await save('policies/limit.yaml', policy)).toBe('');
  });

  test('ends quietly on Ctrl-C, and leaves nothing behind', async () => {
    const [address] = /https:\/\/127\.0\.0\.1:\d+/.exec(readFileSync(kubeconfig, 'utf8'));
    const [lines, errors] = [sandbox.lines.length, sandbox.stderr()];
    expect(await sandbox.stop()).toBe(0);
    expect(sandbox.lines.slice(lines).filter((line) => /"level":"(warn|error)"/.test(line))).toEqual([]);
    expect(sandbox.stderr()).toBe(errors);
    expect(existsSync(dirname(kubeconfig))).toBe(false);
    await expect(fetch(address)).rejects.toMatchObject({ cause: { code: 'ECONNREFUSED' } });
  });
});

test('Ctrl-C ends a start that hangs, and leaves nothing behind', async () => {
  const programs = ['etcd', 'kube-apiserver'];
  const assets = folderWith(Object.fromEntries(programs.map((name) => [name, '#!/bin/sh\nexec sleep 100\n'])));
  for (const name of programs) chmodSync(join(assets, name), 0o755);
  const TMPDIR = folderWith();
  const sandbox = await launch(args, /^Starting/, { cwd: ROOT, env: { KUBEBUILDER_ASSETS: assets, TMPDIR } });
  expect(await sandbox.stop()).toBe(0);
  expect(sandbox.stderr()).toBe('');
  expect(readdirSync(TMPDIR)).toEqual([]);
});

test('without the programs it says how to get them', async () => {
  expect(await usher(args, { cwd: ROOT, env: { PATH: '', KUBEBUILDER_ASSETS: '' } })).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(
      /^\S+ is in neither KUBEBUILDER_ASSETS nor PATH[^]*micromamba create[^]*setup-envtest/,
    ),
  });
});
