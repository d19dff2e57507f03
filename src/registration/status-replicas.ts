// The part of `usher status` that judges the replicas' reports. Where there are none, it reads what it can itself.
import { isSofter, modeUnder, OVERRIDES_NAME, type Override } from '../admission/override.js';
import { getOrCreate } from '../base/maps.js';
import { pathOf, type ApiClient } from '../cluster/client.js';
import { discoverSurface } from '../cluster/discovery.js';
import { unlessAbsent } from '../cluster/lookups.js';
import { unservedAmong } from '../config/unserved.js';
import { hasStatus } from '../contract/cluster.js';
import { kinds } from '../kube/kinds.js';
import type { Match } from '../kube/resource.js';
import { describeOverride, readOverrides } from './overrides.js';
import type { HandlerState, ReplicaReport, UnservedRule } from './report.js';
import type { ProtectionStatus } from './status-result.js';
import type { WebhookEntry } from './webhook-configurations.js';

/** How many missing rights are named. With its bindings deleted, usher lacks dozens. */
const NAMED_RIGHTS = 5;

export async function checkReplicas(client: ApiClient, namespace: string, status: ProtectionStatus): Promise<void> {
  const { reports } = status;
  checkConfigurations(status);
  checkRights(status);
  const leaseDenial = reports.find((report) => report.leaseDenial)?.leaseDenial;
  if (leaseDenial) status.problems.push(`no handler's controller runs, since usher's Lease is denied: ${leaseDenial}`);

  const reported = reports.flatMap(({ overrides }) => overrides);
  status.overrides = distinct(reports.length > 0 ? reported : await storedOverrides(client, namespace, status));
  checkModes(status);

  const canTell = reports.some(({ unserved }) => unserved);
  const unserved = canTell
    ? reports.flatMap((report) => report.unserved ?? [])
    : await unservedInEntries(client, status.entries);
  for (const rule of distinct(unserved)) {
    if (rule.state === 'waiting') status.waiting.push(rule);
    else status.problems.push(`a rule of ${rule.handler} guards nothing: ${rule.message}`);
  }
}

function distinct<T>(items: T[]): T[] {
  return [...new Map(items.map((item) => [JSON.stringify(item), item])).values()];
}

function checkConfigurations(status: ProtectionStatus): void {
  const { reports, replicas } = status;
  const byHash = new Map<string | undefined, string[]>();
  for (const { configurationHash, name } of reports) getOrCreate(byHash, configurationHash, () => []).push(name);
  if (byHash.size === 1) status.configurationHash = reports[0]?.configurationHash;
  if (byHash.size > 1) {
    const groups = [...byHash].map(([hash, names]) => `${hash} on ${names.join(', ')}`);
    status.problems.push(`the replicas run different configurations (${groups.join('; ')}); finish the rollout`);
  }
  if (replicas && reports.length > 0 && reports.length < replicas.ready) {
    status.notChecked.push(`${replicas.ready - reports.length} of the ready replicas: no probe was sent their way`);
  }
}

function checkRights({ reports, problems, notChecked }: ProtectionStatus): void {
  const missing = distinct(reports.flatMap(({ missingRights = [] }) => missingRights));
  if (missing.length > 0) {
    const more = missing.length > NAMED_RIGHTS ? ` and ${missing.length - NAMED_RIGHTS} more` : '';
    const rights = missing.slice(0, NAMED_RIGHTS).join(', ') + more;
    problems.push(`usher's RBAC is incomplete: it may not ${rights}; apply the manifests before it restarts`);
  }
  const knowsRights = ({ missingRights }: ReplicaReport): boolean => missingRights !== undefined;
  if (reports.length > 0 && !reports.some(knowsRights)) notChecked.push("usher's RBAC: it could not ask a cluster");
}

/** Settles each handler's mode, and names whatever makes it softer than the configuration says. */
function checkModes(status: ProtectionStatus): void {
  const { reports, overrides, problems } = status;
  // The registered modes count too, since the entries of a softer one fail open.
  const states = [...reports.flatMap(({ handlers }) => handlers), ...status.handlers];
  const softest = new Map<string, HandlerState>();
  const bySource = new Map<string, Set<string>>();
  for (const state of states) {
    const { name, mode, softenedBy } = state;
    const known = softest.get(name);
    if (!known || isSofter(mode, known.mode)) softest.set(name, state);
    if (softenedBy) getOrCreate(bySource, softenedBy, () => new Set()).add(`${name} to ${mode}`);
  }
  status.handlers = [...softest.values()].map((state) => {
    const override = overrides.find(({ handler }) => handler === state.name);
    const mode = modeUnder(override, state.mode);
    return mode === state.mode ? state : { ...state, mode, softenedBy: 'override' };
  });
  for (const [source, softened] of bySource) {
    problems.push(`${source} softens ${[...softened].join(', ')}; remove it, or set the mode in usher.yaml`);
  }
  problems.push(...overrides.map(describeOverride));
}

async function storedOverrides(client: ApiClient, namespace: string, status: ProtectionStatus): Promise<Override[]> {
  try {
    const path = pathOf(kinds.ConfigMap, namespace, OVERRIDES_NAME);
    return readOverrides(await unlessAbsent(client.request({ path }))).overrides;
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    status.notChecked.push(`overrides: you may not get ConfigMap ${namespace}/${OVERRIDES_NAME}`);
    return [];
  }
}

/**
 * Compares the webhook entries with discovery. An entry does not say whose rules it holds, so its name stands for the
 * handler. Subresources count as their parents, since usher adds some that a cluster need not have.
 */
async function unservedInEntries(client: ApiClient, entries: WebhookEntry[]): Promise<UnservedRule[]> {
  const surface = await discoverSurface(client);
  return entries.flatMap(({ name, rules = [] }) => {
    const matches = rules.map(
      ({ apiGroups: [group = ''] = [], apiVersions: [version] = [], resources: [path = ''] = [] }): Match => ({
        group,
        version,
        resource: path.replace(/\/.*/, ''),
      }),
    );
    return unservedAmong(matches, surface).map((unserved) => ({ handler: name, ...unserved }));
  });
}
