import type { KubeObject, Unstructured } from '../kube/objects.js';
import type { Operation } from '../kube/request.js';
import type { Match } from '../kube/resource.js';
import type { LabelSelector } from '../kube/selectors.js';
import type { Scale } from '../kube/subresources.js';
import type { Watch } from './cluster.js';
import type { Context } from './context.js';
import type { Findings } from './finding.js';

/** Which requests a rule sees. */
export interface RuleScope<T extends KubeObject = Unstructured> {
  match: Match<T> | Match<T>[];
  /** Default CREATE and UPDATE. By default, a Pod mutator's edits stand on an update only if they restore a value. */
  operations?: Operation[];
  /**
   * Set to take the rule as Kubernetes takes its own policies. It sees no subresource that `match` does not name,
   * nothing is excused there, all of its edits are sent, and its failure policy holds for every scale. Unless it is
   * `once`, its mutator runs a second time if the mutators of its webhook entry changed the object.
   */
  exact?: boolean;
  /**
   * Users of Kubernetes whose upkeep to see although it is skipped by default: `system:apiserver`, or the garbage
   * collector's. Such a rule can keep an API server from starting, or a delete from ending.
   */
  includeUsers?: string[];
  /**
   * Namespaces to see although they are skipped by default (`kube-system`, usher's own, `excludeNamespaces`).
   * Such a rule must not be able to keep the control plane or usher's own Pods from starting.
   */
  includeNamespaces?: string[] | '*';
  /**
   * CEL conditions that let the API server skip a call. usher does not evaluate them, so the rule must not rely on
   * them.
   */
  matchConditions?: { name: string; expression: string }[];
  /** Also see an update that only removes finalizers. Denying one can leave an object undeletable. */
  finalizerUpdates?: boolean;
  /** Set to `false` to keep a Pod validator from the templates of workloads, unless its entry sets `workloads`. */
  podTemplates?: boolean;
  /** Set if the rule judges the act or the caller, not the object. An audit of stored objects then skips it. */
  admissionOnly?: boolean;
}

/** The settings of a rule's webhook entry. An administrator may override each in `usher.yaml`. */
export interface Registration {
  /** What a failure of the rule, or of the server, means for the write. Default `Fail`. */
  failurePolicy?: 'Fail' | 'Ignore';
  /** 1 to 30. Default 10. */
  timeoutSeconds?: number;
  namespaceSelector?: LabelSelector;
  /** Matches if the old or the new object does. Authors choose their labels, so this is no security boundary. */
  objectSelector?: LabelSelector;
}

/** Which requests a handler sees, and what it does with them. */
export interface Rule<T extends KubeObject = Unstructured> extends RuleScope<T>, Registration {
  /** Set if it changes anything besides the object, which it must not do if `request.dryRun` is set. */
  sideEffects?: boolean;
  /** The one of the handler's checks that this rule is. Exceptions and outputs then know its edits by that name. */
  check?: string;
  /**
   * Set if the mutator must not run twice for one write, as when it appends to a list. It then misses what later
   * webhooks add.
   */
  once?: boolean;
  /** A quick test that only reads the object. If it gives `false`, `mutate` is skipped, and no draft is made. */
  needsMutation?(this: void, object: T): boolean;
  /** Edits `context.object`, a draft. May also refuse, by returning a finding. */
  mutate?(this: void, context: Context<T>): Findings | Promise<Findings>;
  /** Returns what is wrong with `context.object`, which is frozen. */
  validate?(this: void, context: Context<T>): Findings | Promise<Findings>;
}

/** Rules that depend on objects in the cluster. */
export interface LiveRules<T extends KubeObject = Unstructured> {
  watch: Watch<T>;
  /** More watches, for a server only: `check` and `audit` see them empty. Each gives `rules` a further argument. */
  others?: Watch<KubeObject>[];
  /**
   * Called with all of the watch's objects before the first review, and after each change. What it returns replaces
   * the handler's rules and their registration, and its controllers run again. If it throws, the last rules stay.
   */
  rules(this: void, objects: T[], ...others: KubeObject[][]): Rule<KubeObject>[];
}

/** A rule whose `match` lists kinds that differ in shape. Its functions see the union of their types. */
export type OnSeveralKinds<R, Objects extends KubeObject[]> = Omit<R, 'match'> & {
  match: [...{ [Index in keyof Objects]: Match<Objects[Index]> }];
};

type AnyMatch = Match<KubeObject>;
type ScaleMatch = AnyMatch & { subresource: 'scale' };
type ObjectOf<M> = M extends ScaleMatch ? Scale : M extends Match<infer T> ? T : never;

/** A rule on the subresource `scale`. Its functions see a Scale, not the kind that is scaled. */
export type OnScale<R> = Omit<R, 'match'> & { match: ScaleMatch | ScaleMatch[] };

/** The objects that a list of matches brings. */
export type ObjectsOf<Matches extends AnyMatch[]> = Extract<ObjectOf<Matches[number]>, KubeObject>;

/** A rule whose `match` lists the subresource `scale` among other things. */
export type AlsoOnScale<R, Matches extends AnyMatch[]> = Omit<R, 'match'> & {
  match: [Extract<Matches[number], ScaleMatch>] extends [never] ? never : Matches;
};

/** Types a rule's functions by what it matches, for use in `setup`. */
export function defineRule(rule: OnScale<Rule<Scale>>): Rule<Scale>;
export function defineRule<const Matches extends AnyMatch[]>(
  rule: AlsoOnScale<Rule<ObjectsOf<Matches>>, Matches>,
): Rule<ObjectsOf<Matches>>;
export function defineRule<T extends KubeObject = Unstructured>(rule: Rule<T>): Rule<T>;
export function defineRule<Objects extends KubeObject[]>(
  rule: OnSeveralKinds<Rule<Objects[number]>, Objects>,
): Rule<Objects[number]>;
export function defineRule(rule: object): object {
  return rule;
}
