// A rule as the engine runs it, and the settings of its webhook entry.
import type { Rule } from '../contract/rule.js';
import type { KubeObject } from '../kube/objects.js';
import type { LabelRequirement } from '../kube/selectors.js';
import type { WorkloadKind } from '../kube/workloads.js';
import type { Exception } from './exceptions.js';
import type { Scope } from './match.js';
import type { MatchCondition } from './upkeep.js';

export const MODES = ['enforce', 'warn', 'audit', 'off'] as const;
export type Mode = (typeof MODES)[number];

/** What a Pod's denial means for the workload that would create it. */
export const WORKLOAD_ACTIONS = ['warn', 'deny', 'ignore'] as const;
export type WorkloadAction = (typeof WORKLOAD_ACTIONS)[number];

export const PHASES = ['mutate', 'validate'] as const;
export type Phase = (typeof PHASES)[number];

/** One function of one rule, with all that the engine needs to run it. */
export interface Binding extends Scope {
  handler: string;
  mode: Mode;
  rule: Rule<KubeObject>;
  allowExisting: boolean;
  help?: string;
  /** The handler's `workloads`, if the configuration sets it. */
  workloads?: WorkloadAction;
  workloadKinds: WorkloadKind[];
  exceptions: Exception[];
  /** Whether the handler may look Secrets up, so that its errors may quote one. */
  readsSecrets: boolean;
  /** Whether an object that it changes gets the handler's name in an annotation: `annotateMutations`. */
  annotates: boolean;
  /**
   * Set if usher added this binding to those that the rule asks for.
   *
   * - `plain`: the rule is given the request as it is.
   * - `parent`: the rule is given the update that a Scale or a Binding amounts to.
   * - `restore`: a Pod mutator is given an update, and can only restore stored values.
   */
  implied?: 'plain' | 'parent' | 'restore';
  /**
   * The rule's object selector, in a binding that is `implied: 'parent'`. usher applies it to the parent, since the API
   * server sees only a Scale, which has no labels.
   */
  parentSelector?: LabelRequirement[];
}

/** The settings that Kubernetes has once for each webhook entry, and so the rules of a group must share. */
export interface GroupSettings {
  failurePolicy: 'Fail' | 'Ignore';
  timeoutSeconds: number;
  namespaceSelector: LabelRequirement[];
  objectSelector: LabelRequirement[];
  matchConditions: MatchCondition[];
  /** The conditions that usher adds, which keep Kubernetes' own writes from waiting for it. */
  ownConditions: MatchCondition[];
  /** Set if the API server must not call a mutating entry again. */
  once?: true;
}

/** A binding that has yet to be put in a group. */
export interface Placement {
  phase: Phase;
  binding: Binding;
  settings: GroupSettings;
}
