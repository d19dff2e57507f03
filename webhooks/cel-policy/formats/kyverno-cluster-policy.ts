// Kyverno's ClusterPolicy and Policy, if all of their rules are `validate.cel`.
import { annotationOf, type Operation } from '../../../src/sdk.js';
import { WORKLOADS, type Workload } from '../autogen.js';
import { andThen } from '../awaitable.js';
import type { Library } from '../library.js';
import { namespaceLabelsFor, watchesFor } from '../namespaces.js';
import { readParams } from '../params.js';
import type { Format, Policy, Selection } from '../policy.js';
import { Program } from '../program.js';
import type { Source } from '../source.js';
import { compileValidations } from '../validation.js';
import { fitsAny } from '../wildcards.js';
import { isRunnable, type ClusterPolicySpec, type Override, type RuleSpec } from './kyverno-cluster-policy-schema.js';
import { blocksOf, fitsSelector, kindsIn, namesKinds, parseKind, selectionOfRule } from './kyverno-match.js';
import { kyvernoInfoOf, namespaceOfPolicy } from './kyverno.js';

const AUTOGEN_ANNOTATION = 'pod-policies.kyverno.io/autogen-controllers';

export const clusterPolicy: Format = {
  takes: ({ group, kind }) => group === 'kyverno.io' && (kind === 'ClusterPolicy' || kind === 'Policy'),
  async read(sources, library) {
    const policies: Policy[] = [];
    for (const source of sources.filter(isRunnable)) {
      const workloads = workloadsOfPolicy(source);
      for (const index of source.spec.rules.keys())
        policies.push(...(await readRule(source, index, workloads, library)));
    }
    return policies;
  },
};

/** One policy for the rule, and one more for each override of its action. */
async function readRule(
  source: Source<ClusterPolicySpec>,
  index: number,
  workloads: Workload[],
  library: Library,
): Promise<Policy[]> {
  const { spec } = source;
  const { webhookConfiguration: webhook = {} } = spec;
  const rule = spec.rules[index]!;
  const { match, exclude, validate } = rule;
  const { expressions = [], auditAnnotations = [], variables, paramKind, paramRef } = validate.cel;
  const at = ['spec', 'rules', index];
  const inCel = [...at, 'validate', 'cel'];
  if (!namesKinds(match)) source.complain([...at, 'match'], 'a block names no kinds; add resources.kinds');
  if (expressions.length + auditAnnotations.length === 0) source.complain(inCel, 'checks nothing; add expressions');

  // Kyverno runs these rules with Kubernetes' own evaluator, so they have none of its functions.
  const program = new Program(source, { dialect: 'kubernetes', hasParams: Boolean(paramKind && paramRef) });
  program.addConditions(['spec', 'webhookConfiguration', 'matchConditions'], webhook.matchConditions);
  program.addVariables([...inCel, 'variables'], variables);
  program.addConditions([...at, 'celPreconditions'], rule.celPreconditions);
  const validations = expressions.map((one) => ({ ...one, message: one.message || validate.message }));
  const apply = compileValidations(program, [...inCel, 'expressions'], { validations, auditAnnotations });

  const namespace = source.kind === 'Policy' ? namespaceOfPolicy(source) : undefined;
  const selection = selectionOfRule({
    match,
    exclude,
    namespace,
    defaultOperations: defaultOperationsOf(rule, program),
  });
  const shared = {
    name: source.name,
    label: `policy ${source.name}, rule ${rule.name}`,
    info: kyvernoInfoOf(source),
    sources: [source],
    workloads: workloadsOfRule(rule, workloads),
    sparesOtherWorkloads: autogenOf(source) !== 'all',
    admissionOnly: spec.background === false,
    program,
    ...(await readParams({ paramKind, paramRef, source, path: [...inCel, 'paramRef'], mayBeInCluster: true }, library)),
    phase: 'validate',
    apply,
    failurePolicy: webhook.failurePolicy ?? spec.failurePolicy ?? 'Fail',
    errorsAlwaysFail: true,
    timeoutSeconds: webhook.timeoutSeconds ?? spec.webhookTimeoutSeconds,
  } satisfies Partial<Policy>;

  const overrides = overridesOf(rule, spec);
  const actions = [...overrides.map(({ action }) => action), validate.failureAction ?? spec.validationFailureAction];
  return actions.map((action, position) => ({
    ...shared,
    selection: overrides.length > 0 ? underOverride(selection, overrides, position) : selection,
    action: actionOf(action, spec),
  }));
}

/** Kyverno shows every operation to a rule that names none. A rule that would only fail on a delete is spared those. */
function defaultOperationsOf({ match }: RuleSpec, { reads }: Program): Operation[] {
  const operations: Operation[] = ['CREATE', 'UPDATE'];
  if (!reads.has('object') || reads.has('request.operation')) operations.push('DELETE');
  if (kindsIn(match).some((kind) => parseKind(kind).subresource)) operations.push('CONNECT');
  return operations;
}

function actionOf(written: string | undefined, { admission, emitWarning }: ClusterPolicySpec): Policy['action'] {
  // A policy that is only for background scans must not affect a write.
  if (admission === false) return 'audit';
  if (written?.toLowerCase() === 'enforce') return 'violation';
  return emitWarning ? 'warning' : 'audit';
}

/** The overrides in the order in which they are tried. A rule's own action comes before the policy's overrides. */
function overridesOf({ validate }: RuleSpec, spec: ClusterPolicySpec): Override[] {
  const ofPolicy = validate.failureAction ? [] : (spec.validationFailureActionOverrides ?? []);
  return [...(validate.failureActionOverrides ?? []), ...ofPolicy];
}

/** The part of a selection where the override at `position` is the first that fits. Past the last one, none fits. */
function underOverride(selection: Selection, overrides: Override[], position: number): Selection {
  const selectors = overrides.map(({ namespaceSelector }) => namespaceSelector);
  return {
    ...selection,
    watches: [...selection.watches, ...watchesFor(selectors)],
    selects: (request, context) =>
      andThen(selection.selects(request, context), (isSelected) => {
        if (!isSelected) return false;
        return andThen(namespaceLabelsFor(selectors, context), (labels) => {
          const first = overrides.findIndex(({ namespaces, namespaceSelector }) => {
            if (namespaces && !fitsAny(namespaces, context.namespace ?? '')) return false;
            return namespaceSelector ? fitsSelector(namespaceSelector, labels) : namespaces !== undefined;
          });
          return position === (first === -1 ? overrides.length : first);
        });
      }),
  };
}

const autogenOf = ({ object }: Source): string => annotationOf(object, AUTOGEN_ANNOTATION) || 'all';

const isPod = (written: string): boolean => parseKind(written).kind === 'Pod' && !parseKind(written).subresource;

/**
 * The workloads that a policy's rules on Pods also see. As in Kyverno there are none if any rule picks objects by name,
 * label or annotation, or lists Pods beside other kinds.
 */
function workloadsOfPolicy(source: Source<ClusterPolicySpec>): Workload[] {
  const blocks = source.spec.rules.flatMap(({ match, exclude }) => [...blocksOf(match), ...blocksOf(exclude)]);
  const isTooSpecific = blocks.some(({ resources: { name, names, selector, annotations, kinds = [] } = {} }) => {
    const mixesKinds = kinds.length > 1 && kinds.some((kind) => parseKind(kind).kind === 'Pod');
    return Boolean(name || names?.length || selector || annotations || mixesKinds);
  });
  if (isTooSpecific) return [];

  const written = autogenOf(source);
  if (written === 'all') return WORKLOADS;
  const names = written.split(',').map((name) => name.trim());
  const choices = ['none', ...WORKLOADS.map(({ kind }) => kind.kind)];
  for (const name of names.filter((one) => !choices.includes(one))) {
    source.warn(
      ['metadata', 'annotations', AUTOGEN_ANNOTATION],
      `${name} is ignored; use one of: ${choices.join(', ')}`,
    );
  }
  return WORKLOADS.filter(({ kind }) => names.includes(kind.kind));
}

function workloadsOfRule({ match, exclude }: RuleSpec, ofPolicy: Workload[]): Workload[] {
  const [matched, excluded] = [kindsIn(match), kindsIn(exclude)];
  if (!matched.some(isPod) || (excluded.length > 0 && !excluded.some(isPod))) return [];
  // A rule sees a workload that it names as it is.
  return ofPolicy.filter(({ kind }) => !matched.some((written) => parseKind(written).kind === kind.kind));
}
