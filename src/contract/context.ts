import type { KubeObject, Unstructured } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';
import type { Cluster } from './cluster.js';
import type { Fetch } from './fetch.js';
import type { Finding } from './finding.js';

type LogMethod = (fields: object, message: string) => void;

/** Structured logging. Never pass it tokens or Secret data. */
export interface Log {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
}

const discard: LogMethod = () => {};
export const silentLog: Log = { debug: discard, info: discard, warn: discard, error: discard };

/** All that a handler's function is given. */
export interface Context<T extends KubeObject = Unstructured> {
  /** The object to judge; on DELETE the stored one. Frozen for a validator, an editable draft for a mutator. */
  readonly object: T;
  /** The stored object, on UPDATE and DELETE. */
  readonly oldObject: T | undefined;
  /** Absent while a mutator sees an object with `generateName`. */
  readonly name: string | undefined;
  /** Absent for cluster-scoped objects, Namespaces included. */
  readonly namespace: string | undefined;
  readonly request: AdmissionRequest<T>;
  readonly cluster: Cluster;
  /** HTTP to anything but the cluster, within `outbound` of `usher.yaml`. In `usher check` it needs `--online`. */
  readonly fetch: Fetch;
  /** Aborts at the deadline, or when the API server hangs up. */
  readonly signal: AbortSignal;
  /** The deadline, by `performance.now`. A rule that waits for several things can give what it knows before then. */
  readonly dueAt: number;
  /**
   * Whether an exception is sure to excuse such a finding, so that a rule can skip slow work. The rule should still
   * return a finding, so that the exception counts as used.
   */
  readonly isExcused: (finding: Pick<Finding, 'field' | 'container' | 'check'>) => Promise<boolean>;
  readonly log: Log;
}
