// The inner form. The reader of each format turns its objects into these, and nothing after that knows the formats.
import type { AdmissionRequest, CheckInfo, Context, KubeObject } from '../../src/sdk.js';
import type { LabelSelector, Match, Operation, Rule, Watch } from '../../src/sdk.js';
import type { Workload } from './autogen.js';
import type { Awaitable } from './awaitable.js';
import type { Library } from './library.js';
import type { FindParams } from './params.js';
import type { Program } from './program.js';
import type { Source } from './source.js';
import type { Remark, Subject } from './subject.js';

/** Reads the objects of one policy format. */
export interface Format {
  /** Whether an object belongs to this format. */
  takes(source: Source): boolean;
  /** Turns all of the format's objects into policies. It notes what cannot run with `Source.complain`. */
  read(sources: Source[], library: Library): Awaitable<Policy[]>;
}

/** One thing to run: a policy with one of its bindings, one rule of a ClusterPolicy, or one constraint. */
export interface Policy {
  /** The `check` of its findings. */
  name: string;
  /** What ends its messages, such as `policy a, binding b`. */
  label: string;
  info?: Partial<CheckInfo>;
  /** The objects that it is made from. If one of them has a complaint, the policy does not run. */
  sources: [Source, ...Source[]];

  selection: Selection;
  /** For a policy on Pods: the workloads whose Pod templates it also sees. */
  workloads?: Workload[];
  /** Set if the author chose those. The policy then refuses no other workload for the Pod that it would create. */
  sparesOtherWorkloads?: boolean;
  /** Set to keep it from the audit of stored objects. */
  admissionOnly?: boolean;

  program: Program;
  /** Without it, the policy runs once and `params` is null. */
  findParams?: FindParams;
  /** What `findParams` looks up, if the parameters are in the cluster. */
  paramsWatch?: Watch<KubeObject>;
  phase: 'validate' | 'mutate';
  /** Runs the policy with one parameter object. A mutating policy edits `subject.context.object`. */
  apply(subject: Subject): Awaitable<Remark[]>;

  /** The severity of a failed validation. It is `violation` for a mutating policy. */
  action: 'violation' | 'warning' | 'audit';
  failurePolicy: 'Fail' | 'Ignore';
  /** Set if a `grave error` denies whatever the action, as in Kubernetes' own policies. Else it is like any error. */
  graveErrorsDeny?: boolean;
  /** Set if an `error` counts as a failed validation whatever the `failurePolicy`, as in a ClusterPolicy. */
  errorsAlwaysFail?: boolean;
  timeoutSeconds?: number;
  /** What its format sets on its rule, in place of the usual settings. */
  ruleSettings?: Pick<Rule, 'once' | 'exact' | 'finalizerUpdates'>;
}

/** Which requests a policy applies to. */
export interface Selection {
  /** What to register. It may cover more than `selects` accepts. */
  matches: PolicyMatch[];
  operations: Operation[];
  /** These two only save calls and keep an outage small, and may be left out. `selects` must not rely on them. */
  namespaceSelector?: LabelSelector;
  objectSelector?: LabelSelector;
  /** What `selects` looks up. */
  watches: Watch<KubeObject>[];
  /** Set if `selects` depends on who makes the request. */
  readsCaller?: boolean;
  /** For a workload in `Policy.workloads`, it is given the request as one about a Pod. */
  selects(request: AdmissionRequest, context: Context): Awaitable<boolean>;
}

export interface PolicyMatch extends Match {
  /** Set if the policy names only the `kind`, and `resource` is its usual plural. */
  isGuess?: boolean;
}
