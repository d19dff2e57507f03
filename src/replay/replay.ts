// `usher replay`: goes through audit logs once, and has each write judged.
import { offlineCluster } from '../admission/offline.js';
import { grants } from '../admission/permissions.js';
import type { Registry } from '../admission/registry.js';
import { crdsOf } from '../admission/shipped.js';
import { cannotRead } from '../base/files.js';
import { parseJson, stringifyJson } from '../base/json-text.js';
import type { Reach } from '../check/questions.js';
import { withLiveRules } from '../config/live-rules.js';
import type { Lookups } from '../contract/cluster.js';
import type { Unstructured } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';
import { KindTable } from '../simulate/kind-table.js';
import { ObjectStore } from '../simulate/object-store.js';
import { eventsIn, type AuditEvent } from './events.js';
import { Judge } from './judge.js';
import { readLines } from './lines.js';
import { bareRequestOf, hasFailed, isDryRun, operationOf } from './logged-request.js';
import { RecentTexts } from './recent.js';
import { ReplayResults } from './results.js';
import { asEnforcing, matchesOf } from './rules.js';
import { SeenObjects } from './seen-objects.js';

export interface ReplayOptions extends Reach {
  /** What the cluster holds, for the lookups that the log cannot answer. */
  stored?: Unstructured[];
  /** Whether the cluster holds nothing else. */
  assumeAbsent?: boolean;
}

/** The bytes in which requests are remembered, so that each counts once: those of 50,000 or more. */
const REQUESTS_CAPACITY = 16 * 1024 * 1024;
/** The bytes in which a cluster's answers are remembered. */
const ANSWERS_CAPACITY = 16 * 1024 * 1024;

const NO_EVENTS =
  "no finished request found; give an audit log with one JSON event on each line, as jq -c '.events[]' makes of indented JSON";

/** The rules that a replay judges by, with the kinds and the objects that they know beside the log. */
export async function rulesOfReplay(
  configured: Registry,
  options: ReplayOptions,
): Promise<{ registry: Registry; table: KindTable; lookups: Lookups }> {
  const { assumeAbsent: complete, cluster } = options;
  const stored = [...crdsOf(configured), ...(options.stored ?? [])];
  const tableFor = (registry: Registry): KindTable => new KindTable(registry, stored, cluster?.served);
  const store = new ObjectStore(tableFor(configured), { stored, complete, cluster: cluster && askingOnce(cluster) });
  const registry = asEnforcing(await withLiveRules(configured, offlineCluster(store.lookups())));
  return { registry, table: tableFor(registry), lookups: store.lookups() };
}

/** Replays logs in the order given. `-` is standard input. */
export async function replay(
  configured: Registry,
  paths: string[],
  options: ReplayOptions = {},
): Promise<ReplayResults> {
  const { registry, table, lookups } = await rulesOfReplay(configured, options);
  const replayer = new Replayer(registry, table, lookups, options);
  for (const path of paths) await replayer.read(path);
  const { results, hasSeenRequest } = replayer;
  if (!hasSeenRequest && results.errors.length === 0) results.errors.push(`${paths.join(', ')}: ${NO_EVENTS}`);
  return results;
}

class Replayer {
  readonly results: ReplayResults;
  hasSeenRequest = false;

  readonly #seen = new SeenObjects();
  readonly #counted = new RecentTexts(REQUESTS_CAPACITY);
  readonly #judge: Judge;
  readonly #matches: ReturnType<typeof matchesOf>;

  constructor(
    readonly registry: Registry,
    readonly table: KindTable,
    stored: Lookups,
    reach: Reach,
  ) {
    this.results = new ReplayResults(registry, table);
    this.#judge = new Judge(registry, table, this.#seen, stored, reach);
    this.#matches = matchesOf(registry);
  }

  async read(path: string): Promise<void> {
    const { results } = this;
    let lineNumber = 0;
    let hasEvent = false;
    let hasBrokenLine = false;
    for await (const line of this.#linesOf(path)) {
      lineNumber++;
      if (line?.trim() === '') continue;
      const events = line === undefined ? [undefined] : eventsIn(line);
      for (const event of events) if (event) await this.#take(event);
      hasEvent ||= events.some((event) => event !== undefined);
      if (!events.includes(undefined)) continue;
      hasBrokenLine = true;
      results.summary.brokenLines++;
      results.firstBrokenLine ??= `${path}:${lineNumber}`;
    }
    // A whole log in a form that is not understood must not pass for a few broken lines among the other logs.
    if (hasBrokenLine && !hasEvent) results.errors.push(`${path}: ${NO_EVENTS}`);
  }

  /** The lines of a log, as far as it can be read. */
  async *#linesOf(path: string): AsyncGenerator<string | undefined> {
    try {
      yield* readLines(path);
    } catch (error) {
      // zlib's error numbers are not the system's, so its errors are told by their message.
      const { code, message } = error as NodeJS.ErrnoException;
      const cause = code?.startsWith('Z_') ? new Error(`its gzip data is damaged: ${message}`) : error;
      this.results.errors.push(cannotRead(path, 'the audit log', cause).message);
    }
  }

  async #take(event: AuditEvent): Promise<void> {
    // Only a later stage says whether the request succeeded.
    if (event.stage === 'RequestReceived') return;
    this.hasSeenRequest = true;
    const { results } = this;
    const operation = operationOf(event);
    // An exec may outlast the log, so it counts from its start. All else has its body only at the end.
    if (event.stage === 'ResponseStarted' && operation !== 'CONNECT') return;

    if (!operation) {
      results.summary.reads++;
      const showsObject = event.verb === 'get' && event.responseObject && !hasFailed(event);
      if (showsObject) this.#learn(bareRequestOf(event, 'UPDATE', this.table), event);
      return;
    }
    if (this.#isRepeat(event)) return;
    if (hasFailed(event)) {
      results.summary.failedAnyway++;
      return;
    }
    const request = bareRequestOf(event, operation, this.table);
    const judgements = await this.#judge.judge(request, event);
    if (judgements) results.add(judgements, event);
    else results.addWithoutBody(request, event);
    if (operation !== 'CONNECT' && !isDryRun(event)) this.#learn(request, event);
  }

  #isRepeat({ auditID, requestReceivedTimestamp }: AuditEvent): boolean {
    if (!auditID) return false;
    // A client may choose its ID, and send the same one again.
    const key = `${auditID} ${requestReceivedTimestamp}`;
    if (this.#counted.get(key) !== undefined) return true;
    this.#counted.set(key, '');
    return false;
  }

  /** Remembers an object only if a rule may need it, so that Leases and Events do not crowd the others out. */
  #learn(request: AdmissionRequest, event: AuditEvent): void {
    const { resource } = request;
    const isNeeded =
      this.#matches.some((match) => match.resource === resource.resource || match.resource === '*') ||
      this.registry.permissions.some((permission) => grants(permission, 'get', resource));
    if (isNeeded) this.#seen.learn(request, event);
  }
}

/** Lookups that remember their answers, so that a long log does not become as many calls to the API server. */
function askingOnce(cluster: Lookups): Lookups {
  const answers = new RecentTexts(ANSWERS_CAPACITY);
  const remembering = async (question: unknown[], ask: () => Promise<unknown>): Promise<never> => {
    const key = stringifyJson(question);
    const text = answers.get(key) ?? stringifyJson((await ask()) ?? null);
    answers.set(key, text);
    return (parseJson(text) ?? undefined) as never;
  };
  return {
    get: (...question) => remembering(['get', question], () => cluster.get(...question)),
    list: (...question) => remembering(['list', question], () => cluster.list(...question)),
  };
}
