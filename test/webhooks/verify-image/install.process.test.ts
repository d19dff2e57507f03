// The files that verify-image reads must reach its Pods, and a private key must not.
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folderWith, usher } from '../../support/cli.js';
import { newSigner } from '../../support/scripted-registry.js';
import { startSigstore } from '../../support/sigstore-mock.js';

const [signer, scanner] = [newSigner(), newSigner()];
const { trustedRoot, stop } = await startSigstore((_, content) => content);
stop();
const bodyOf = (pem) => pem.split('\n')[1];

function projectWith(keys, entry) {
  const attestations = [{ predicateType: 'vuln', keys: ['../scanner.pub'] }];
  const keyless = { trustedRoot: 'root.json', identities: [{ issuer: 'https://id.example', subject: 'ci' }] };
  const options = { rules: [{ images: ['registry.example/*'], keys, keyless, attestations }] };
  return folderWith({
    'usher.yaml': { version: 1, include: ['rules/images.yaml'] },
    'rules/images.yaml': { version: 1, handlers: { 'verify-image': { ...entry, options } } },
    'rules/cosign.pub': signer.pem,
    'rules/cosign.key': signer.privatePem,
    'rules/root.json': trustedRoot,
    'scanner.pub': scanner.pem,
  });
}

function textIn(folder) {
  const paths = existsSync(folder) ? readdirSync(folder, { recursive: true }).map((name) => join(folder, name)) : [];
  return paths.map((path) => (statSync(path).isFile() ? readFileSync(path, 'utf8') : '')).join('\n');
}

// `usher manifests` also loads what it ships from those files alone, so the paths in the install are right too.
test.each(['--audit', '--helm=out', '--kustomize=out', '--zarf=out', '--image-context=out'])(
  'manifests %s ships the public keys and the trusted root, and not their neighbours',
  async (flag) => {
    const cwd = projectWith(['cosign.pub']);
    const { code, stdout, stderr } = await usher(['manifests', '--image=a/b:1', flag], { cwd });
    expect(code, stderr).toBe(0);
    const install = stdout + textIn(join(cwd, 'out'));
    expect(install).toContain(bodyOf(signer.pem));
    expect(install).toContain(bodyOf(scanner.pem));
    expect(install).toContain(trustedRoot.tlogs[0].publicKey.rawBytes);
    expect(install).not.toContain(bodyOf(signer.privatePem));
  },
);

test.each([
  ['as a file', ['cosign.key'], {}, 'holds a private key'],
  ['to a handler that is off', ['cosign.key'], { mode: 'off' }, 'holds a private key'],
  ['in a folder', ['.'], { mode: 'off' }, 'holds a private key'],
  ['as text', [signer.privatePem], {}, 'is a key'],
  ['as text to a handler that is off', [signer.privatePem], { mode: 'off' }, 'keys[0]: has several lines'],
])('a private key that is given %s is refused, and not shown', async (_, keys, entry, message) => {
  const cwd = projectWith(keys, entry);
  const { code, stdout, stderr } = await usher(['manifests', '--image=a/b:1', '--helm=out'], { cwd });
  expect({ code, stdout, stderr }).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
  expect(stderr + textIn(join(cwd, 'out'))).not.toContain(bodyOf(signer.privatePem));
});
