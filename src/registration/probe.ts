import { randomUUID } from 'node:crypto';
import { ApiError, hasStatus } from '../contract/cluster.js';
import type { Permission } from '../contract/install.js';
import { kinds } from '../kube/kinds.js';
import type { Phase } from '../admission/binding.js';
import { apiVersionOf } from '../kube/resource.js';
import { NAMESPACE_NAME_LABEL } from '../kube/selectors.js';
import { applyRequest, pathOf, type ApiClient, type ApiRequest } from '../cluster/client.js';
import { NAME } from '../config/names.js';
import type { KubeObject } from '../kube/objects.js';
import { PROBE_GROUP, PROBE_LABEL, PROBE_MESSAGE, QUESTION_LABEL } from '../server/probe.js';
import type { ReplicaReport } from './report.js';
import { baseEntry, type WebhookEndpoint, type WebhookEntry } from './webhook-configurations.js';

// The probe shows that the API server has loaded a webhook configuration and can reach usher through it. It is an
// entry that only a specially labelled dry run matches, and that usher answers with a warning or, if asked, with
// a report.

/** The revision that an install in a cluster uses. It never changes, since there the probe only tests for reach. */
export const INSTALLED = 'installed';

/** The probe's webhook entry. `revision` is a label value that tells this configuration from the one before. */
export function probeEntry(phase: Phase, endpoint: WebhookEndpoint, namespace: string, revision: string): WebhookEntry {
  return {
    ...baseEntry(phase, PROBE_GROUP, endpoint),
    failurePolicy: 'Ignore',
    timeoutSeconds: 5,
    namespaceSelector: { matchLabels: { [NAMESPACE_NAME_LABEL]: namespace } },
    objectSelector: { matchLabels: { [PROBE_LABEL]: `${phase}-${revision}` } },
    rules: [
      { apiGroups: [kinds.Lease.group], apiVersions: ['v1'], resources: ['leases'], operations: ['CREATE'] },
      { apiGroups: [''], apiVersions: ['v1'], resources: ['secrets'], operations: ['UPDATE'] },
    ],
  };
}

/** A dry run of a Lease. It is an apply and not a create, since RBAC can limit only an apply to one name. */
function leaseProbe(namespace: string, labels: Record<string, string>): ApiRequest {
  const request = applyRequest(kinds.Lease, {
    apiVersion: apiVersionOf(kinds.Lease),
    kind: kinds.Lease.kind,
    metadata: { name: PROBE_LABEL, namespace, labels },
  });
  return { ...request, query: { ...request.query, dryRun: 'All' } };
}

/** A dry run that labels usher's Secret, which usher may update in any case. */
async function secretProbe(client: ApiClient, namespace: string, labels: Record<string, string>): Promise<ApiRequest> {
  const path = pathOf(kinds.Secret, namespace, NAME);
  const secret = await client.request<KubeObject>({ path });
  const metadata = { ...secret.metadata, labels: { ...secret.metadata?.labels, ...labels } };
  return { method: 'PUT', path, query: { dryRun: 'All' }, body: { ...secret, metadata } };
}

/** Sends the plain probe, and says whether usher answered. Throws if the API server refuses it. */
export async function probe(client: ApiClient, phase: Phase, namespace: string, revision: string): Promise<boolean> {
  const response = await client.open(leaseProbe(namespace, { [PROBE_LABEL]: `${phase}-${revision}` }));
  response.resume();
  // Look for the whole quoted warning, since another policy's warning may name the Lease too.
  return response.headers.warning?.includes(`"${PROBE_LABEL}: ${PROBE_MESSAGE}"`) ?? false;
}

/** What came of asking for a report. With neither field, the API server took the question and no replica answered. */
export interface ProbeAnswer {
  report?: ReplicaReport;
  /** Why the question could not be sent. */
  refusal?: string;
}

/** What the API server writes before the message of the probe's mutating entry. */
const REPORT_PREFIX = `admission webhook "${PROBE_GROUP}.mutate.${NAME}" denied the request: `;

/**
 * Asks a replica for its report. The question goes to the mutating entry, which is called before any validating policy
 * can deny it. If something earlier denies the Lease, it goes on usher's Secret instead.
 */
export async function askThroughApiServer(
  client: ApiClient,
  namespace: string,
  question: string,
): Promise<ProbeAnswer> {
  const labels = { [PROBE_LABEL]: `mutate-${INSTALLED}`, [QUESTION_LABEL]: question };
  const ways = [
    () => client.request(leaseProbe(namespace, labels)),
    async () => client.request(await secretProbe(client, namespace, labels)),
  ];
  let refusal: string | undefined;
  for (const send of ways) {
    try {
      await send();
      return {};
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      const { message } = error;
      if (message.startsWith(REPORT_PREFIX))
        return { report: JSON.parse(message.slice(REPORT_PREFIX.length)) as ReplicaReport };
      refusal ??= message;
    }
  }
  return { refusal };
}

/** Whether a probe got through to usher. */
export interface ProbeOutcome {
  isReached: boolean;
  /** What another policy said when it denied the plain probe. */
  denial?: string;
}

/**
 * Finds out whether the API server reaches the install in `namespace`. If a policy denies the plain probe, a report
 * proves it instead: both configurations have one address, authority and token.
 */
export async function tryToReach(client: ApiClient, phase: Phase, namespace: string): Promise<ProbeOutcome> {
  try {
    return { isReached: await probe(client, phase, namespace, INSTALLED) };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (hasStatus(error, 404)) return { isReached: false };
    const { report } = await askThroughApiServer(client, namespace, randomUUID());
    // Pass on a refusal by RBAC, since it does not show that usher is unreachable.
    if (!report && / cannot \w+ resource "leases"/.test(error.message)) throw error;
    return { isReached: report !== undefined, denial: error.message };
  }
}

export function probePermission(namespace: string): Permission {
  const { group, resource } = kinds.Lease;
  return {
    apiGroups: [group],
    resources: [resource],
    resourceNames: [PROBE_LABEL],
    verbs: ['create', 'patch'],
    namespace,
  };
}
