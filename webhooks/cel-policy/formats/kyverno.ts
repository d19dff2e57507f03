// The policies of Kyverno's group policies.kyverno.io: ValidatingPolicy, and all that MutatingPolicy shares with it.
import { annotationOf, type CheckInfo } from '../../../src/sdk.js';
import { WORKLOADS, type Workload } from '../autogen.js';
import type { Library } from '../library.js';
import { isEmpty, selectionOf } from '../matching.js';
import { NAME_LABEL } from '../namespaces.js';
import type { Format, Policy } from '../policy.js';
import { Program } from '../program.js';
import * as schema from '../schema.js';
import type { CommonSpec, MatchConstraints, MatchResources, Validations } from '../schema.js';
import type { Path, Source } from '../source.js';
import { actionOf, compileValidations } from '../validation.js';

export const KYVERNO_GROUP = 'policies.kyverno.io';

interface Switch {
  enabled?: boolean;
}

export interface KyvernoSpec extends CommonSpec {
  evaluation?: { mode?: string; admission?: Switch; background?: Switch; mutateExisting?: Switch };
  autogen?: { podControllers?: { controllers?: string[] } };
  webhookConfiguration?: { timeoutSeconds?: number };
}

/** What sets one kind of policy apart from the other. */
export interface KyvernoKind<Spec extends KyvernoSpec> {
  /** Its namespaced twin's kind starts with `Namespaced`. */
  kind: string;
  phase: Policy['phase'];
  /** From `kyvernoSchema`. */
  schema: object;
  /** Gives the variables to compile, if those are not simply the spec's. */
  variablesOf?(policy: Source<Spec>): schema.Named[];
  /** Gives the policy's `apply`. The program already has its conditions and variables. */
  compile(policy: Source<Spec>, program: Program, library: Library): Policy['apply'] | Promise<Policy['apply']>;
  actionOf(policy: Source<Spec>): Policy['action'];
}

const { record, listOf, text, objectWith } = schema;
const { matchConditions, variables, failurePolicy, validations, auditAnnotations } = schema;
// Unlike Kubernetes, Kyverno takes a rule without versions.
const matchConstraints = schema.matchConstraintsWith({ default: ['*'] });
const toggle = record({}, { enabled: { type: 'boolean' } });

export const timeoutSeconds = { type: 'integer', minimum: 1, maximum: 30 };

/** The schema of a kind of policy, given the keys of its spec that are its own. */
export function kyvernoSchema(required: Record<string, object>, optional: Record<string, object>): object {
  const shared = {
    matchConditions,
    variables,
    failurePolicy,
    evaluation: record(
      {},
      {
        mode: text,
        admission: toggle,
        background: toggle,
        mutateExisting: toggle,
        useServerSideApply: { type: 'boolean' },
      },
    ),
    autogen: record(
      {},
      {
        podControllers: record({}, { controllers: listOf(text) }),
        // These two have Kyverno hand the policy to the API server, which changes no verdict.
        validatingAdmissionPolicy: toggle,
        mutatingAdmissionPolicy: toggle,
      },
    ),
    webhookConfiguration: record({}, { timeoutSeconds }),
  };
  const apiVersions = ['v1', 'v1beta1', 'v1alpha1'].map((version) => `${KYVERNO_GROUP}/${version}`);
  return objectWith(apiVersions, record({ matchConstraints, ...required }, { ...shared, ...optional }));
}

/** The parts of a spec that have Kubernetes' types. No release of Kyverno adds to them, so it drops other keys there. */
const FIXED_PARTS = ['matchConstraints', 'matchConditions', 'variables', 'validations', 'auditAnnotations'];
/** Keys of a ClusterPolicy, and an early name of `autogen`. Published policies have them, and Kyverno drops them too. */
const LEFTOVERS = ['background', 'validationFailureAction', 'generation'];

/** Whether an unknown key surely means nothing to Kyverno. Any other may be from a newer release, and change verdicts. */
function isHarmless(path: Path): boolean {
  const [root, key = ''] = path.map(String);
  return root !== 'spec' || FIXED_PARTS.includes(key) || LEFTOVERS.includes(key);
}

/** The format of one kind of policy and its namespaced twin. */
export function kyvernoFormat<Spec extends KyvernoSpec>(one: KyvernoKind<Spec>): Format {
  async function read(sources: Source[], library: Library): Promise<Policy[]> {
    const policies: Policy[] = [];
    for (const source of sources) {
      const mode = (source.spec as KyvernoSpec | undefined)?.evaluation?.mode ?? 'Kubernetes';
      if (mode !== 'Kubernetes') {
        source.complain(['spec', 'evaluation', 'mode'], `is ${mode}; usher judges only Kubernetes objects`);
      } else if (source.fits<Spec>(one.schema, isHarmless)) {
        policies.push(await readPolicy(source, library));
      }
    }
    return policies;
  }

  async function readPolicy(source: Source<Spec>, library: Library): Promise<Policy> {
    const { spec, name } = source;
    const namespace = source.kind === one.kind ? undefined : namespaceOfPolicy(source);
    const program = new Program(source, { dialect: 'kyverno', namespace, structs: one.phase === 'mutate' });
    program.addVariables(['spec', 'variables'], one.variablesOf?.(source) ?? spec.variables);
    program.addConditions(['spec', 'matchConditions'], spec.matchConditions);
    return {
      name,
      label: `policy ${name}`,
      info: kyvernoInfoOf(source),
      sources: [source],
      selection: selectionOf(spec.matchConstraints, namespace ? onlyIn(namespace) : undefined),
      workloads: workloadsOf(source),
      sparesOtherWorkloads: spec.autogen?.podControllers?.controllers !== undefined,
      admissionOnly: spec.evaluation?.background?.enabled === false,
      program,
      phase: one.phase,
      apply: await one.compile(source, program, library),
      action: one.actionOf(source),
      failurePolicy: spec.failurePolicy ?? 'Fail',
      timeoutSeconds: spec.webhookConfiguration?.timeoutSeconds,
    };
  }

  const takes = ({ group, kind }: Source): boolean =>
    group === KYVERNO_GROUP && (kind === one.kind || kind === `Namespaced${one.kind}`);
  return { takes, read };
}

/** The namespace of a namespaced policy. One that names none is in `default`, where kubectl would put it. */
export function namespaceOfPolicy({ object }: Source): string {
  return object.metadata?.namespace || 'default';
}

/** The filter that keeps a policy to the objects in one namespace. */
function onlyIn(namespace: string): MatchResources {
  return {
    namespaceSelector: { matchLabels: { [NAME_LABEL]: namespace } },
    excludeResourceRules: [
      { apiGroups: ['*'], apiVersions: ['*'], resources: ['*/*'], operations: ['*'], scope: 'Cluster' },
    ],
  };
}

const DEFAULT_WORKLOADS = WORKLOADS.filter(({ kind }) => kind.kind !== 'ReplicationController');

function workloadsOf(source: Source<KyvernoSpec>): Workload[] {
  const { matchConstraints: constraints, autogen } = source.spec;
  if (!isOnlyForPods(constraints)) return [];
  const names = autogen?.podControllers?.controllers;
  if (!names) return DEFAULT_WORKLOADS;
  for (const [index, name] of names.entries()) {
    if (name === 'none' || DEFAULT_WORKLOADS.some(({ kind }) => kind.resource === name)) continue;
    const choices = DEFAULT_WORKLOADS.map(({ kind }) => kind.resource).join(', ');
    source.warn(['spec', 'autogen', 'podControllers', 'controllers', index], `is ignored; use one of: ${choices}`);
  }
  return DEFAULT_WORKLOADS.filter(({ kind }) => names.includes(kind.resource));
}

/** Whether a policy is for all Pods and nothing else, which is when Kyverno applies it to workloads too. */
function isOnlyForPods({ resourceRules, excludeResourceRules, objectSelector }: MatchConstraints): boolean {
  const [rule, ...others] = resourceRules;
  if (!rule || others.length > 0 || excludeResourceRules?.length || !isEmpty(objectSelector)) return false;
  const isJust = (list: string[], value: string): boolean => list.length === 1 && list[0] === value;
  const { apiGroups, apiVersions, resources, resourceNames } = rule;
  return isJust(apiGroups, '') && isJust(apiVersions, 'v1') && isJust(resources, 'pods') && !resourceNames?.length;
}

const IMPACTS = ['low', 'medium', 'high', 'critical'] as const;

/** The title, description and severity in the annotations of any of Kyverno's policies. */
export function kyvernoInfoOf({ object }: Source): Partial<CheckInfo> {
  const read = (key: string): string | undefined =>
    annotationOf(object, `${KYVERNO_GROUP}/${key}`)?.trim() || undefined;
  const severity = read('severity')?.toLowerCase();
  return { title: read('title'), description: read('description'), impact: IMPACTS.find((one) => one === severity) };
}

export const VALIDATING_POLICY_SCHEMA = kyvernoSchema(
  {},
  { validations, auditAnnotations, validationActions: listOf({ enum: ['Deny', 'Warn', 'Audit'] }) },
);

export const validatingPolicy = kyvernoFormat<KyvernoSpec & Validations & { validationActions?: string[] }>({
  kind: 'ValidatingPolicy',
  phase: 'validate',
  schema: VALIDATING_POLICY_SCHEMA,
  compile(source, program) {
    if (!source.spec.validations?.length && !source.spec.auditAnnotations?.length) {
      source.complain(['spec'], 'checks nothing; add validations or auditAnnotations');
    }
    return compileValidations(program, ['spec', 'validations'], source.spec);
  },
  actionOf({ spec }) {
    // A policy that is only for background scans must not affect a write.
    if (spec.evaluation?.admission?.enabled === false) return 'audit';
    return actionOf(spec.validationActions?.length ? spec.validationActions : ['Deny']);
  },
});
