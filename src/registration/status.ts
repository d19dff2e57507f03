import { PHASES, type Phase } from '../admission/binding.js';
import { pathOf, type ApiClient } from '../cluster/client.js';
import { unlessAbsent } from '../cluster/lookups.js';
import { ANNOTATIONS, NAME } from '../config/names.js';
import { annotationOf } from '../kube/objects.js';
import { whyUnsupported } from '../kube/version.js';
import { PROBE_GROUP } from '../server/probe.js';
import { askerFor, askReplicas } from './ask-replicas.js';
import { tryToReach } from './probe.js';
import type { HandlerState } from './report.js';
import { checkInstall } from './status-install.js';
import { checkReplicas } from './status-replicas.js';
import type { ProtectionStatus } from './status-result.js';
import { CONFIGURATION_KINDS, type WebhookConfiguration, type WebhookEntry } from './webhook-configurations.js';

const isProbe = ({ name }: WebhookEntry): boolean => name.startsWith(`${PROBE_GROUP}.`);

/** What the two webhook configurations say about an install. */
export interface Registered {
  configurations: Partial<Record<Phase, WebhookConfiguration>>;
  /** All entries, the probe's too. */
  entries: WebhookEntry[];
  /** The handlers as they were when the entries were written. */
  handlers: HandlerState[];
}

export async function readRegistered(client: ApiClient): Promise<Registered> {
  const configurations: Registered['configurations'] = {};
  for (const phase of PHASES) {
    const path = pathOf(CONFIGURATION_KINDS[phase], undefined, NAME);
    configurations[phase] = await unlessAbsent(client.request<WebhookConfiguration>({ path }));
  }
  const found = Object.values(configurations);
  const modes = found.map((configuration) => annotationOf(configuration, ANNOTATIONS.modes)).findLast(Boolean) ?? '';
  return {
    configurations,
    entries: found.flatMap((configuration) => configuration?.webhooks ?? []),
    handlers: [...modes.matchAll(/([^,=]+)=(\w+)/g)].map(([, name, mode]) => ({ name, mode }) as HandlerState),
  };
}

/**
 * Finds out whether a cluster is protected. It reads no file, so it tells what is in force and not what is intended.
 * `assumedNamespace` counts as usher's if no entry names one.
 */
export async function readStatus(client: ApiClient, assumedNamespace: string): Promise<ProtectionStatus> {
  const { gitVersion } = await client.request<{ gitVersion?: string }>({ path: '/version' });
  const status: ProtectionStatus = {
    problems: [],
    notChecked: [],
    kubernetesVersion: gitVersion,
    entries: [],
    handlers: [],
    overrides: [],
    waiting: [],
    reports: [],
  };
  const tooOld = whyUnsupported(gitVersion);
  if (tooOld) return { ...status, problems: [tooOld] };

  const { configurations, entries, handlers } = await readRegistered(client);
  const namespace = entries[0]?.clientConfig.service?.namespace ?? assumedNamespace;
  status.entries = entries.filter((entry) => !isProbe(entry));
  status.handlers = handlers;
  for (const phase of PHASES) {
    const problem = await checkConfiguration(client, phase, configurations[phase], namespace, status);
    if (problem) status.problems.push(`${CONFIGURATION_KINDS[phase].kind} ${NAME} ${problem}`);
  }
  const isRegistered = status.problems.length === 0;
  if (isRegistered && status.entries.length === 0) status.problems.push('no rule is registered');

  const [entry] = entries;
  if (!entry) return status;
  await checkInstall(client, entry, status);
  if (status.isReachable !== false) {
    const { reports, hasGaps, refusal } = await askReplicas(askerFor(client, entry, namespace), status.replicas?.ready);
    status.reports = reports;
    if (reports.length === 0) {
      const reason = refusal ?? 'the server gives no report, as it is older than this command';
      status.notChecked.push(`the replicas' variables, rights and configurations: ${reason}`);
    } else if (hasGaps) {
      status.notChecked.push('a replica that gave no report: it is down, slow or older than this command');
    }
  }
  await checkReplicas(client, namespace, status);
  if (status.problems.length === 0 && !status.handlers.some(({ mode }) => mode === 'enforce')) {
    status.problems.push('no handler is in enforce mode');
  }
  return status;
}

/**
 * Says what is wrong with one webhook configuration, if anything. It sends the probe, and notes the result in `status`.
 */
async function checkConfiguration(
  client: ApiClient,
  phase: Phase,
  configuration: WebhookConfiguration | undefined,
  namespace: string,
  status: ProtectionStatus,
): Promise<string | undefined> {
  if (!configuration) return 'does not exist; apply the manifests';
  const entries = configuration.webhooks ?? [];
  const wasReached = annotationOf(configuration, ANNOTATIONS.reached) !== undefined;
  const hasService = entries.some(({ clientConfig }) => clientConfig.service);
  const isForUrl = !wasReached && !hasService && annotationOf(configuration, ANNOTATIONS.modes) !== undefined;
  if (isForUrl) return undefined;

  // The probe is sent even with no entry for it: a policy that denies its Lease may also keep usher from leading.
  const { isReached, denial } = await tryToReach(client, phase, namespace);
  const denied = denial ? `, and the probe was denied: ${denial}` : '';
  if (!hasService || !entries.some(isProbe)) return `has not been filled; see whether usher's Pods run${denied}`;
  status.isReachable = isReached && status.isReachable !== false;
  if (!isReached) {
    return `leads nowhere: the API server cannot reach usher; see the Pods in ${namespace}, and the firewall${denied}`;
  }
  return wasReached ? undefined : `still ignores failures, as usher has yet to see that it can be reached${denied}`;
}
