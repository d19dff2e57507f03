// Kubernetes' own policies, each of which runs once for each of its bindings.
import type { Library } from '../library.js';
import { selectionOf } from '../matching.js';
import { checkFixedParams, type FixedParams } from '../missing-params.js';
import { readParams } from '../params.js';
import type { Format, Policy } from '../policy.js';
import { Program } from '../program.js';
import * as schema from '../schema.js';
import type { CommonSpec, MatchResources, ParamKind, ParamRef, Validations } from '../schema.js';
import type { Source } from '../source.js';
import { actionOf, compileValidations } from '../validation.js';

export const KUBERNETES_GROUP = 'admissionregistration.k8s.io';

export interface PolicySpec extends CommonSpec {
  paramKind?: ParamKind;
}

export interface BindingSpec {
  policyName: string;
  matchResources?: MatchResources;
  paramRef?: ParamRef;
}

/** What sets a kind of policy and its bindings apart from the other. */
export interface BoundKind<Spec extends PolicySpec, Binding extends BindingSpec> {
  /** The policy's kind. Its binding's kind adds `Binding`. */
  kind: string;
  phase: Policy['phase'];
  policySchema: object;
  bindingSchema: object;
  /** Gives the policy's `apply`. The program already has its conditions and variables. */
  compile(policy: Source<Spec>, program: Program, library: Library): Policy['apply'] | Promise<Policy['apply']>;
  actionOf(binding: Source<Binding>): Policy['action'];
}

/** The resources that the API server sends to no webhook. */
const NEVER_SENT = /^(validating|mutating)(webhookconfigurations|admissionpolicies|admissionpolicybindings)(\/|$)/;

const NO_PARAMS: FixedParams = { name: 'params', value: null, path: ['spec'], remedy: 'add a paramRef' };

/** The format of a policy and its bindings. */
export function boundFormat<Spec extends PolicySpec, Binding extends BindingSpec>(
  bound: BoundKind<Spec, Binding>,
): Format {
  async function read(sources: Source[], library: Library): Promise<Policy[]> {
    complainOfRepeats(sources);
    const policySources = sources.filter(({ kind }) => kind === bound.kind);
    const bindings = sources
      .filter(({ kind }) => kind !== bound.kind)
      .filter((source): source is Source<Binding> => source.fits(bound.bindingSchema));

    const compiled = new Map<string, { source: Source<Spec>; program: Program; apply: Policy['apply'] }>();
    for (const source of policySources) {
      if (!source.fits<Spec>(bound.policySchema)) continue;
      const program = programOf(source);
      compiled.set(source.name, { source, program, apply: await bound.compile(source, program, library) });
      if (!bindings.some(({ spec }) => spec.policyName === source.name)) {
        library.log.warn({ policy: source.name }, 'a CEL policy has no binding, so it does nothing');
      }
    }

    const policies: Policy[] = [];
    for (const binding of bindings) {
      const { policyName, matchResources, paramRef } = binding.spec;
      const action = bound.actionOf(binding);
      const found = compiled.get(policyName);
      if (!found) {
        // Say nothing if the policy has a complaint of its own, or may be in a file that could not be read.
        const isAbsent = library.errors.size === 0 && !policySources.some(({ name }) => name === policyName);
        if (isAbsent) binding.complain(['spec', 'policyName'], `no file holds the policy ${policyName}; add it`);
        continue;
      }
      const { source, program, apply } = found;
      const { matchConstraints, paramKind, failurePolicy = 'Fail' } = source.spec;
      if (paramKind && !paramRef) checkFixedParams({ program, failurePolicy }, binding, NO_PARAMS);
      const selection = selectionOf(matchConstraints, matchResources);
      const wanted = { paramKind, paramRef, source: binding, path: ['spec', 'paramRef'], matches: selection.matches };
      policies.push({
        name: policyName,
        label: `policy ${policyName}, binding ${binding.name}`,
        sources: [source, binding],
        selection,
        program,
        ...(await readParams({ ...wanted, ignoresErrors: failurePolicy === 'Ignore' }, library)),
        phase: bound.phase,
        apply,
        action,
        failurePolicy,
        graveErrorsDeny: true,
        ruleSettings: { finalizerUpdates: true },
      });
    }
    return policies;
  }
  return { takes: ({ kind }) => kind === bound.kind || kind === `${bound.kind}Binding`, read };
}

function programOf(source: Source<PolicySpec>): Program {
  const { matchConstraints, matchConditions, variables, paramKind } = source.spec;
  for (const [index, { resources }] of matchConstraints.resourceRules.entries()) {
    const resource = resources.find((name) => NEVER_SENT.test(name));
    const path = ['spec', 'matchConstraints', 'resourceRules', index, 'resources'];
    if (resource) source.complain(path, `no webhook is called for ${resource}; leave this policy to the API server`);
  }
  const program = new Program(source, {
    dialect: 'kubernetes',
    hasParams: paramKind !== undefined,
    hidesNamespaceFromConditions: true,
  });
  // The conditions come first, since Kubernetes does not let them read variables.
  program.addConditions(['spec', 'matchConditions'], matchConditions);
  program.addVariables(['spec', 'variables'], variables);
  return program;
}

/** A binding names its policy, so two of one name would be ambiguous. */
function complainOfRepeats(sources: Source[]): void {
  const earlier = new Map<string, Source>();
  for (const source of sources) {
    const key = `${source.kind} ${source.name}`;
    const twin = earlier.get(key);
    if (twin) source.complain(['metadata', 'name'], `is also defined at ${twin.place}; remove one of them`);
    else earlier.set(key, source);
  }
}

const { record, listOf, filled, objectWith } = schema;
const { matchConstraints, matchConditions, variables, failurePolicy, validations, auditAnnotations } = schema;
const { paramKind, paramRef, matchResources } = schema;
const VERSIONS = [`${KUBERNETES_GROUP}/v1`];
const validationActions = { ...listOf({ enum: ['Deny', 'Warn', 'Audit'] }, 1), description: 'such as [Deny]' };

export const POLICY_SCHEMA = objectWith(
  VERSIONS,
  record({ matchConstraints }, { paramKind, matchConditions, variables, validations, auditAnnotations, failurePolicy }),
);
export const BINDING_SCHEMA = objectWith(
  VERSIONS,
  record({ policyName: filled, validationActions }, { matchResources, paramRef }),
);

export const validatingAdmissionPolicy = boundFormat<
  PolicySpec & Validations,
  BindingSpec & { validationActions: string[] }
>({
  kind: 'ValidatingAdmissionPolicy',
  phase: 'validate',
  policySchema: POLICY_SCHEMA,
  bindingSchema: BINDING_SCHEMA,
  compile(source, program) {
    if (!source.spec.validations?.length && !source.spec.auditAnnotations?.length) {
      source.complain(['spec'], 'checks nothing; add validations or auditAnnotations');
    }
    return compileValidations(program, ['spec', 'validations'], source.spec, { oneLine: true });
  },
  actionOf(binding) {
    const actions = binding.spec.validationActions;
    if (actions.includes('Deny') && actions.includes('Warn')) {
      binding.complain(['spec', 'validationActions'], 'Deny and Warn do not go together; remove one');
    }
    return actionOf(actions);
  },
});
