// What a `When` chain leaves behind: which objects it selects, and what it does with them.
import type { KubeObject } from '../kube/objects.js';
import type { Operation } from '../kube/request.js';
import type { Match } from '../kube/resource.js';
import type { Filters } from './filters.js';
import type { Logger } from './log.js';
import type { PeprMutateRequest, PeprValidateRequest, ValidateResponse } from './request.js';

export type WatchPhase = 'ADDED' | 'MODIFIED' | 'DELETED';

export type MutateAction<T extends KubeObject> = (request: PeprMutateRequest<T>, log: Logger) => unknown;
export type ValidateAction<T extends KubeObject> = (
  request: PeprValidateRequest<T>,
  log: Logger,
) => ValidateResponse | Promise<ValidateResponse>;
export type WatchAction<T extends KubeObject> = (object: T, phase: WatchPhase, log: Logger) => unknown;
/** Only a result of `false` keeps the finalizer. */
export type FinalizeAction<T extends KubeObject> = (object: T, log: Logger) => unknown;

/** The part of a chain before its actions. All actions of one chain share it. */
export interface Selection {
  /** It has no `version` if the module gave none, and a `scope` only for a built-in kind. */
  match: Match<KubeObject>;
  operations: Operation[];
  filters: Filters;
  /** The logger that the actions are passed. */
  log: Logger;
}

/** One action of a chain. */
export type Binding = { selection: Selection } & (
  | { type: 'Mutate'; action: MutateAction<KubeObject> }
  | { type: 'Validate'; action: ValidateAction<KubeObject> }
  | { type: 'Watch' | 'Reconcile'; action: WatchAction<KubeObject> }
  | { type: 'Finalize'; action: FinalizeAction<KubeObject> }
);

export const FINALIZER = 'pepr.dev/finalizer';
