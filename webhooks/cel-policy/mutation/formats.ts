// The readers of Kubernetes' MutatingAdmissionPolicy and Kyverno's MutatingPolicy.
import { CompileError } from '../../../src/cel/errors.js';
import { parse } from '../../../src/cel/syntax/parse.js';
import { kinds, type Rule, type Unstructured } from '../../../src/sdk.js';
import { mapAt } from '../fields.js';
import { boundFormat, KUBERNETES_GROUP, type BindingSpec, type PolicySpec } from '../formats/kubernetes.js';
import { kyvernoFormat, kyvernoSchema, type KyvernoSpec } from '../formats/kyverno.js';
import type { Library } from '../library.js';
import type { Format, Policy } from '../policy.js';
import type { Program } from '../program.js';
import * as schema from '../schema.js';
import type { CommonSpec, Named } from '../schema.js';
import type { Source } from '../source.js';
import { compileMutations, mutations, reinvocationPolicy, type Dialect, type MutatingSpec } from './mutation.js';
import { applyOf } from './run.js';

const { record, filled, objectWith, matchConstraints, matchConditions, variables, failurePolicy } = schema;
const { paramKind, paramRef, matchResources, auditAnnotations } = schema;

async function compile(
  source: Source<CommonSpec & MutatingSpec>,
  program: Program,
  library: Library,
  dialect: Dialect,
): Promise<Policy['apply']> {
  return applyOf({
    program,
    mutations: compileMutations(source, program),
    dialect,
    failurePolicy: source.spec.failurePolicy ?? 'Fail',
    definitions: await definitionsFor(source.spec, library),
  });
}

const BUILT_IN_GROUPS = new Set(Object.values(kinds).map(({ group }) => group));

/** The CustomResourceDefinitions in the files whose kinds a policy may be for. */
async function definitionsFor({ matchConstraints }: CommonSpec, library: Library): Promise<Unstructured[]> {
  const groups = matchConstraints.resourceRules.flatMap(({ apiGroups }) => apiGroups);
  if (groups.every((group) => BUILT_IN_GROUPS.has(group))) return [];
  const isWanted = ({ kind, spec }: Unstructured): boolean =>
    kind === 'CustomResourceDefinition' && groups.some((group) => group === '*' || group === mapAt(spec).group);
  return (await library.find('CustomResourceDefinition', isWanted)).map(({ object }) => object);
}

/** A format whose policies get the settings of a mutating rule. */
function mutating(format: Format, settings: Pick<Rule, 'exact' | 'finalizerUpdates'>): Format {
  const withSettings = (policy: Policy): Policy => {
    const once = (policy.sources[0].spec as MutatingSpec).reinvocationPolicy !== 'IfNeeded';
    return { ...policy, ruleSettings: { ...settings, once } };
  };
  return { ...format, read: async (sources, library) => (await format.read(sources, library)).map(withSettings) };
}

const VERSIONS = ['v1', 'v1beta1', 'v1alpha1'].map((version) => `${KUBERNETES_GROUP}/${version}`);

export const mutatingAdmissionPolicy = mutating(
  boundFormat<PolicySpec & MutatingSpec, BindingSpec>({
    kind: 'MutatingAdmissionPolicy',
    phase: 'mutate',
    policySchema: objectWith(
      VERSIONS,
      record(
        { matchConstraints, mutations, reinvocationPolicy },
        { paramKind, matchConditions, variables, failurePolicy },
      ),
    ),
    bindingSchema: objectWith(VERSIONS, record({ policyName: filled }, { matchResources, paramRef })),
    compile(source, program, library) {
      for (const [index, { operations }] of source.spec.matchConstraints.resourceRules.entries()) {
        const path = ['spec', 'matchConstraints', 'resourceRules', index, 'operations'];
        if (operations.includes('DELETE')) source.complain(path, 'a DELETE cannot be mutated; remove that operation');
      }
      return compile(source, program, library, 'kubernetes');
    },
    actionOf: () => 'violation',
  }),
  { exact: true, finalizerUpdates: true },
);

type KyvernoMutatingSpec = KyvernoSpec &
  MutatingSpec & { targetMatchConstraints?: unknown; targetMatchConditions?: unknown; auditAnnotations?: unknown };

export const mutatingPolicy = mutating(
  kyvernoFormat<KyvernoMutatingSpec>({
    kind: 'MutatingPolicy',
    phase: 'mutate',
    schema: kyvernoSchema(
      { mutations },
      { reinvocationPolicy, auditAnnotations, targetMatchConstraints: {}, targetMatchConditions: {} },
    ),
    variablesOf: withoutBrokenUnread,
    compile(source, program, library) {
      complainUnlessAtAdmission(source);
      if (source.spec.auditAnnotations) source.warn(['spec', 'auditAnnotations'], 'is ignored in a mutating policy');
      return compile(source, program, library, 'kyverno');
    },
    actionOf: () => 'violation',
  }),
  // Kyverno sends every edit, so its policies on Pods make the API server refuse the updates of older ones.
  { exact: false, finalizerUpdates: false },
);

function complainUnlessAtAdmission(source: Source<KyvernoMutatingSpec>): void {
  const { evaluation, targetMatchConstraints, targetMatchConditions, matchConstraints } = source.spec;
  const refuse = (...path: string[]): void =>
    source.complain(['spec', ...path], 'usher does not change existing objects; leave this policy to Kyverno');
  if (evaluation?.mutateExisting?.enabled) refuse('evaluation', 'mutateExisting');
  else if (targetMatchConstraints) refuse('targetMatchConstraints');
  else if (targetMatchConditions) refuse('targetMatchConditions');
  else if (evaluation?.admission?.enabled === false) refuse('evaluation', 'admission');
  else if (matchConstraints.resourceRules.every(({ operations }) => operations.every((one) => one === 'DELETE'))) {
    source.complain(['spec', 'matchConstraints'], 'a DELETE cannot be mutated; add CREATE or UPDATE');
  }
}

/** Makes a variable null if it is no CEL and nothing reads it. Some releases of Kyverno accept such a policy. */
function withoutBrokenUnread(source: Source<KyvernoMutatingSpec>): Named[] {
  const { variables = [] } = source.spec;
  const text = JSON.stringify(source.spec);
  return variables.map((variable, index) => {
    if (text.includes(`variables.${variable.name}`) || isParsable(variable.expression)) return variable;
    source.warn(['spec', 'variables', index], 'has a syntax error, but nothing reads it; remove it');
    return { ...variable, expression: 'null' };
  });
}

function isParsable(expression: string): boolean {
  try {
    parse(expression);
    return true;
  } catch (error) {
    if (error instanceof CompileError) return false;
    throw error;
  }
}
