import { setImmediate as nextTurn } from 'node:timers/promises';
import { hasStatus, type Cluster } from '../contract/cluster.js';
import type { Log } from '../contract/context.js';
import { kinds } from '../kube/kinds.js';
import type { Unstructured } from '../kube/objects.js';
import type { Registry } from '../admission/registry.js';
import { resourceName } from '../kube/resource.js';
import { withLiveRules } from '../config/live-rules.js';
import { backoff, pause } from '../cluster/backoff.js';
import { ApiClient, reasonOf } from '../cluster/client.js';
import type { Connection } from '../cluster/connection.js';
import { discoverKinds } from '../cluster/discovery.js';
import { listPages } from '../cluster/list.js';
import { keyOf } from '../cluster/view.js';
import { InputError } from '../base/errors.js';
import { createFetchSource } from '../outbound/client.js';
import { readOnlyCluster } from '../cluster/read-only.js';
import { whyNotJudged, type Reading } from './coverage.js';
import { judgeFor } from './judge.js';
import { OwnerFinder } from './owners.js';
import { policyReportsOf } from './policy-report.js';
import { publish } from './publish.js';
import { isComplete, type AuditedHandler, type AuditResults } from './results.js';
import { auditedMatches, planOf, skippedRules, type Listing } from './scope.js';
import { selectionOf, withNeededHandlers } from './selection.js';
import { Tally } from './tally.js';
import { unusedExceptions } from './unused.js';

export interface AuditOptions {
  connection: Connection;
  /** Default: the whole cluster. */
  namespace?: string;
  /** The names of the handlers to report on. Default: all. */
  handlers?: string[];
  /** Whether to write the results to the cluster as PolicyReports. */
  writesReports?: boolean;
  log: Log;
  signal?: AbortSignal;
  onProgress?: (progress: { resource: string; position: number; lists: number; objects: number }) => void;
}

/** How many objects are judged at once: enough to hide a lookup's latency, and too few to load the API server. */
const AT_ONCE = 10;
const LIST_ATTEMPTS = 4;
const LONGEST_BACKOFF_MILLISECONDS = 2000;

const NOTHING_JUDGED = 'no handler judged any object, so this is no all-clear';

/** Judges what the cluster holds as if every handler that is not off enforced. Throws if it cannot even start. */
export async function audit(configured: Registry, options: AuditOptions): Promise<AuditResults> {
  const { connection, namespace, log, onProgress, signal = new AbortController().signal } = options;
  const startedAt = new Date();
  const client = new ApiClient(connection);
  const cluster = readOnlyCluster(client, signal);
  const served = await discoverKinds(client, ['create', 'list']).catch((error: unknown) => {
    throw new InputError(`${connection.server}: ${reasonOf(error)}`);
  });
  if (namespace !== undefined) await requireNamespace(cluster, namespace);
  const needed = await withLiveRules(withNeededHandlers(configured, options.handlers), cluster);
  const selection = selectionOf(needed, options.handlers);
  const registry = selection.audited;
  const services = { lookups: () => cluster, fetch: createFetchSource(registry.outbound, registry.handlers), log };
  const { listings, notes, errors } = planOf(registry, served, namespace);

  const tally = new Tally();
  const read: Listing[] = [];
  for (const [index, listing] of listings.entries()) {
    const resource = resourceName(listing.kind);
    const progress = { resource, position: index + 1, lists: listings.length };
    const judge = judgeFor(listing, selection, services);
    let count = 0;
    try {
      onProgress?.({ ...progress, objects: tally.objects });
      for await (const batch of batchesOf(client, listing, namespace, signal)) {
        const judgements = await Promise.all(batch.map(judge));
        batch.forEach((object, position) => tally.add(object, listing.kind, judgements[position]!));
        count += batch.length;
        onProgress?.({ ...progress, objects: tally.objects });
        // Yield to the event loop, so that probes and signals are handled during a long audit.
        await nextTurn(undefined, { signal });
      }
      read.push(listing);
    } catch (error) {
      signal.throwIfAborted();
      if (count > 0) errors.push(`the list of ${resource} broke off after ${count} objects: ${reasonOf(error)}`);
      else if (hasStatus(error, 404)) notes.push(`the cluster does not serve ${resource}`);
      else errors.push(`cannot list ${resource}: ${reasonOf(error)}`);
    }
  }

  notes.push(...tally.notes);
  const totals = await tally.totals(new OwnerFinder(client, served.kinds, namespace, signal));
  const evidence = { used: tally.used, namespace, isComplete: isComplete({ ...totals, errors }) };
  const results: AuditResults = {
    cluster: connection.server,
    namespace,
    startedAt,
    handlers: auditedHandlers(needed, tally, { registry, namespace, read, hasErrors: errors.length > 0 }),
    ...totals,
    unusedExceptions: unusedExceptions(registry, evidence),
    skipped: skippedRules(registry),
    notes,
    errors,
  };
  if (options.writesReports) errors.push(...(await publish(client, policyReportsOf(results), results, signal)));
  // This comes after the reports are written, since it is no reason to keep stale ones.
  if (errors.length === 0 && results.handlers.every(({ notJudged }) => notJudged)) errors.push(NOTHING_JUDGED);
  return results;
}

/** The handlers that have an audited rule, with the modes that they are configured with. */
function auditedHandlers(configured: Registry, tally: Tally, reading: Reading): AuditedHandler[] {
  const audited = new Set(auditedMatches(reading.registry).map(({ binding }) => binding?.handler));
  return configured.handlers
    .filter(({ handler }) => audited.has(handler.name))
    .map(({ handler: { name }, mode, entrySettings, behaviour: { checks } }) => {
      const handler = { name, mode, help: entrySettings.help?.trim(), checks, ...tally.coverageOf(name) };
      return { ...handler, notJudged: whyNotJudged(handler, reading) };
    });
}

/** Refuses a namespace that does not exist, since it would look clean. A caller who may not read it is let through. */
async function requireNamespace(cluster: Cluster, name: string): Promise<void> {
  const found = await cluster.get(kinds.Namespace, name).catch(() => true);
  if (!found) throw new InputError(`there is no namespace ${name}; check its spelling, or pass --all-namespaces`);
}

/** Yields each object of a list once, even if the list has to start again because it expired or was throttled. */
async function* batchesOf(
  client: ApiClient,
  { kind }: Listing,
  namespace: string | undefined,
  signal: AbortSignal,
): AsyncGenerator<Unstructured[]> {
  const seen = new Set<string>();
  for (let attempt = 1; ; attempt++) {
    try {
      for await (const { items } of listPages(client, { ...kind, namespace }, signal)) {
        const fresh = items.filter(({ metadata }) => !seen.has(keyOf(metadata)));
        for (const { metadata } of fresh) seen.add(keyOf(metadata));
        for (let start = 0; start < fresh.length; start += AT_ONCE) yield fresh.slice(start, start + AT_ONCE);
      }
      return;
    } catch (error) {
      if (attempt === LIST_ATTEMPTS || !(hasStatus(error, 410) || hasStatus(error, 429))) throw error;
      await pause(backoff(attempt + 2, LONGEST_BACKOFF_MILLISECONDS), signal);
    }
  }
}
