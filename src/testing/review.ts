// One object through the rules of a registry, for `runHandler` and `runConfig`.
import { offlineCluster } from '../admission/offline.js';
import type { Registry } from '../admission/registry.js';
import { describeReport, type Report } from '../admission/report.js';
import { RuleIndex } from '../admission/rule-index.js';
import { copyJson } from '../base/json-copy.js';
import { diff, type PatchOperation } from '../base/patch.js';
import { withLiveRules } from '../config/live-rules.js';
import { silentLog } from '../contract/context.js';
import type { Unstructured } from '../kube/objects.js';
import type { AdmissionRequest, Operation } from '../kube/request.js';
import { admit, isCheckedOnPods, type Admission } from '../simulate/admit.js';
import { KindTable } from '../simulate/kind-table.js';
import { ObjectStore } from '../simulate/object-store.js';
import { permittedCluster } from '../simulate/permitted.js';
import { asReceived, callerOf, requestFor } from '../simulate/request.js';
import { fetchOf, objectOf, type FetchStub, type ObjectOrYaml } from './inputs.js';

export interface ReviewOptions {
  /** Default: UPDATE with an `oldObject`, else CREATE. For a DELETE, pass the stored object as the object. */
  operation?: Operation;
  oldObject?: ObjectOrYaml;
  /** Default: an ordinary authenticated user. */
  user?: string;
  groups?: string[];
  /** All that the cluster holds, for the lookups that the handlers' `permissions` cover. */
  objects?: ObjectOrYaml[];
  /** Replaces fields of the request, such as `dryRun` or `subResource`. */
  request?: Partial<AdmissionRequest>;
  /** Answers the handlers' `fetch`. With it, `cluster.offline` is false. */
  fetch?: FetchStub;
}

interface Reviewed {
  admission: Admission;
  /** Those on the object, then those on a workload's Pod. */
  reports: Report[];
  allowed: boolean;
  object: Unstructured;
  patch: PatchOperation[];
}

/**
 * Mutates, then validates. Rejects if a handler fails, so that a crash cannot pass for a denial. `asInCheck` adds what
 * `usher check` does beyond that: rules that follow objects, and the Pod of a workload.
 */
export async function review(
  configured: Registry,
  manifest: ObjectOrYaml,
  given: ReviewOptions,
  asInCheck: boolean,
): Promise<Reviewed> {
  const stored = (given.objects ?? []).map(objectOf);
  const store = new ObjectStore(new KindTable(configured, stored), { stored, complete: true });
  const registry = asInCheck ? await withLiveRules(configured, offlineCluster(store.lookups())) : configured;
  const table = new KindTable(registry, stored);

  const subject = objectOf(manifest);
  const operation = given.operation ?? (given.oldObject ? 'UPDATE' : 'CREATE');
  const { kind, doubt } = table.resolve(subject, operation);
  if (doubt) throw new Error(doubt.message);
  const schema = table.schemaOf(kind);
  const receive = (object: Unstructured): Unstructured => asReceived(object, kind, 'default', schema);
  const object = receive(subject);
  const oldObject = operation === 'UPDATE' ? receive(objectOf(given.oldObject ?? manifest)) : undefined;
  const request = requestFor(object, kind, { operation, oldObject, userInfo: callerOf(given.user, given.groups) });

  const fetch = given.fetch && fetchOf(given.fetch);
  // A handler tests `offline` before it fetches, so it would never reach the stub.
  const cluster = { ...permittedCluster(store.lookups(), registry), offline: !fetch };
  const rules = new RuleIndex(registry.groups);
  const admission = await admit(
    { ...request, dryRun: false, ...copyJson(given.request ?? {}) },
    {
      services: { lookups: () => cluster, fetch: fetch && (() => fetch), log: silentLog },
      rules,
      podRules: asInCheck ? new RuleIndex(registry.groups, isCheckedOnPods) : undefined,
      registry,
      schema,
      repeatsMutators: true,
      allowsSideEffects: true,
    },
  );
  const reports = [...admission.reports, ...(admission.pod?.reports ?? [])];
  const failure = reports.find(({ cause }) => cause === 'failure');
  if (failure) throw errorOf(failure);

  const allowed = reports.every(({ effect }) => effect !== 'deny');
  const result = copyJson((allowed && admission.object) || object);
  return { admission, reports, allowed, object: result, patch: diff(object, result) };
}

/** The error for a handler's failure. It has the handler's own stack, so that a test runner points at the line that threw. */
function errorOf(failure: Report): Error {
  const error = new Error(describeReport(failure));
  if (failure.stack) error.stack = `Error: ${error.message}\n${failure.stack}`;
  return error;
}
