// Lets one review ask about its images, and stop waiting in time to give what it has learnt.
import type { Context, Pod } from '../../src/sdk.js';
import type { Asker } from './inspector.js';
import { readKeyring, type Keyring, type SecretWatch } from './registry/pull-secrets.js';

/** How long before the deadline a review stops waiting. One slow image then fails alone, and an exception can name it. */
const MARGIN_MILLISECONDS = 250;

export async function withAsker<Result>(
  context: Context<Pod>,
  pullSecrets: SecretWatch[],
  work: (asker: Asker) => Promise<Result>,
): Promise<Result> {
  const { namespace = '', cluster, fetch, signal, dueAt } = context;
  const millisecondsLeft = signal.aborted ? 0 : Math.max(0, dueAt - performance.now());
  let leave!: () => void;
  const leaving = new Promise<void>((resolve) => (leave = () => resolve()));
  const waitMilliseconds = Math.max(millisecondsLeft - MARGIN_MILLISECONDS, millisecondsLeft / 2);
  const timer = setTimeout(leave, waitMilliseconds);
  signal.addEventListener('abort', leave);

  let keyring: Promise<Keyring> | undefined;
  try {
    return await work({
      namespace,
      leaving,
      waitMilliseconds,
      request: fetch.requestDetached,
      keyring: () => (keyring ??= readKeyring(pullSecrets, cluster)),
    });
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', leave);
  }
}
