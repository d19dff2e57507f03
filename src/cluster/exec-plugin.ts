// Runs a kubeconfig's credential plugin as client-go does. client-node's runner hides the plugin's prompts, tells it
// nothing of the cluster, and cannot be made to drop a token that was refused.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import { messageOf } from '../base/errors.js';
import { isRecord } from '../base/json.js';
import type { ClusterEntry, ExecEntry } from './contexts.js';

export interface PluginCredential {
  token: string | undefined;
  cert: string | undefined;
  key: string | undefined;
  /** When the credential expires, as a time of `Date.now`. It is `Infinity` if the plugin did not say. */
  expiresAt: number;
}

const DEFAULT_API_VERSION = 'client.authentication.k8s.io/v1beta1';
/** The extension of a cluster that holds its settings for the plugin. */
const EXTENSION = 'client.authentication.k8s.io/exec';

export async function runPlugin(exec: ExecEntry, cluster: ClusterEntry): Promise<PluginCredential> {
  const { command, args = [], env = [], apiVersion = DEFAULT_API_VERSION, interactiveMode, installHint } = exec;
  const failure = (problem: string): Error => new Error(`the credential plugin ${command} ${problem}`);
  const interactive = interactiveMode !== 'Never' && isatty(0);
  if (interactiveMode === 'Always' && !interactive) throw failure('needs a terminal, and standard input is not one');
  // Check the arguments and variables here, since Node's own error would quote a value that may be a secret.
  const given = [...args, ...env.map(({ value = '' }) => value)];
  if (given.some((value) => value.includes('\0'))) throw failure('has a NUL character in its args or env; remove it');

  const spec = { interactive, cluster: exec.provideClusterInfo ? await describeCluster(cluster) : undefined };
  const child = spawn(command, args, {
    env: {
      ...process.env,
      ...Object.fromEntries(env.map(({ name, value = '' }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }),
    },
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
  });
  const [output] = await Promise.all([text(child.stdout), once(child, 'close')]).catch((error: unknown) => {
    if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw failure(`cannot be run: ${messageOf(error)}`);
    throw failure(`is not installed; ${installHint?.trim() ?? 'install it, or correct its command in the kubeconfig'}`);
  });
  if (child.exitCode !== 0) throw failure(`failed with ${child.signalCode ?? `exit code ${child.exitCode}`}`);

  const status = statusIn(output);
  const field = (name: string): string | undefined => (typeof status[name] === 'string' && status[name]) || undefined;
  const [token, cert, key] = [field('token'), field('clientCertificateData'), field('clientKeyData')];
  if (!token && !(cert && key)) throw failure('printed no ExecCredential with a token, or a certificate and its key');
  return { token, cert, key, expiresAt: Date.parse(field('expirationTimestamp') ?? '') || Infinity };
}

/** The `status` of what a plugin printed. A parser's error is dropped, since it would quote the token. */
function statusIn(output: string): Record<string, unknown> {
  try {
    const { status } = JSON.parse(output) as { status?: unknown };
    return isRecord(status) ? status : {};
  } catch {
    return {};
  }
}

async function describeCluster(cluster: ClusterEntry): Promise<object> {
  const file = cluster['certificate-authority'];
  return {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'],
    'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'] || undefined,
    'certificate-authority-data': file ? await readFile(file, 'base64') : cluster['certificate-authority-data'],
    'proxy-url': cluster['proxy-url'],
    'disable-compression': cluster['disable-compression'] || undefined,
    config: cluster.extensions?.find(({ name }) => name === EXTENSION)?.extension ?? null,
  };
}
