// Gatekeeper's ConstraintTemplate, if it has CEL. It runs once for each of its constraints.
import { annotationOf, type Operation } from '../../../src/sdk.js';
import { mapAt } from '../fields.js';
import type { Library } from '../library.js';
import { OPERATIONS } from '../matching.js';
import { checkFixedParams } from '../missing-params.js';
import type { Format, Policy } from '../policy.js';
import { Program } from '../program.js';
import * as schema from '../schema.js';
import type { CommonSpec, Named, Validations } from '../schema.js';
import type { Source } from '../source.js';
import { compileValidations } from '../validation.js';
import { constraintMatch, selectionOfConstraint, type ConstraintMatch } from './gatekeeper-match.js';
import { parametersOf } from './gatekeeper-parameters.js';

const TEMPLATE_GROUP = 'templates.gatekeeper.sh';
const CONSTRAINT_GROUP = 'constraints.gatekeeper.sh';
const CEL_ENGINE = 'K8sNativeValidation';

type Code = Omit<CommonSpec, 'matchConstraints'> & Validations;

interface TemplateSpec {
  crd: { spec: { names: { kind: string } } };
  targets: [{ operations?: (Operation | '*')[]; code?: { engine: string; source: Code }[] }];
}

type Action = 'deny' | 'warn' | 'dryrun';

interface ConstraintSpec {
  match?: ConstraintMatch;
  parameters?: unknown;
  enforcementAction?: Action | 'scoped';
  scopedEnforcementActions?: { action: Action; enforcementPoints: { name: string }[] }[];
}

const { record, listOf, filled, text, objectWith } = schema;
const { matchConditions, variables, failurePolicy, validations } = schema;
const versionsOf = (group: string): string[] => ['v1', 'v1beta1', 'v1alpha1'].map((version) => `${group}/${version}`);

const celSource = record(
  { validations: { ...validations, minItems: 1 } },
  // `generateVAP` has Gatekeeper hand the template to the API server, which changes no verdict.
  { matchConditions, variables, failurePolicy, generateVAP: { type: 'boolean' } },
);
const code = {
  ...record({ engine: filled, source: {} }),
  if: { properties: { engine: { const: CEL_ENGINE } } },
  then: { properties: { source: celSource } },
};
const target = record(
  { target: { const: 'admission.k8s.gatekeeper.sh' } },
  { code: listOf(code), operations: listOf({ enum: [...OPERATIONS, '*'] }), rego: {}, libs: {} },
);
const names = record({ kind: filled }, { shortNames: {}, listKind: {}, plural: {}, singular: {} });
export const TEMPLATE_SCHEMA = objectWith(
  versionsOf(TEMPLATE_GROUP),
  record({
    crd: record({ spec: record({ names }, { validation: {} }) }),
    targets: { ...listOf(target, 1), maxItems: 1 },
  }),
);

const ACTIONS = ['deny', 'warn', 'dryrun'];
const scoped = record({ action: { enum: ACTIONS }, enforcementPoints: listOf(record({ name: text }), 1) });
const constraintSpec = {
  ...record(
    {},
    {
      match: constraintMatch,
      parameters: {},
      enforcementAction: { enum: [...ACTIONS, 'scoped'] },
      scopedEnforcementActions: listOf(scoped, 1),
    },
  ),
  if: { required: ['enforcementAction'], properties: { enforcementAction: { const: 'scoped' } } },
  then: { required: ['scopedEnforcementActions'] },
};
// A constraint with no spec applies to everything.
export const CONSTRAINT_SCHEMA = objectWith(versionsOf(CONSTRAINT_GROUP), { ...constraintSpec, default: {} });

/** The variables that Gatekeeper gives every template. `params` is the whole constraint. */
const GIVEN_VARIABLES: Named[] = [
  { name: 'anyObject', expression: 'object == null ? oldObject : object' },
  { name: 'params', expression: 'has(params.spec.parameters) ? params.spec.parameters : null' },
];

interface Template {
  source: Source<TemplateSpec>;
  program: Program;
  apply: Policy['apply'];
  failurePolicy: Policy['failurePolicy'];
}

export const gatekeeper: Format = {
  takes: ({ group, kind }) => group === CONSTRAINT_GROUP || (group === TEMPLATE_GROUP && kind === 'ConstraintTemplate'),
  read(sources, library) {
    const constraints = sources.filter(({ group }) => group === CONSTRAINT_GROUP);
    const templates = readTemplates(sources.filter(({ group }) => group === TEMPLATE_GROUP));
    for (const [kind, template] of templates) {
      if (!template || constraints.some((constraint) => constraint.kind === kind)) continue;
      template.source.warn(['spec', 'crd', 'spec', 'names', 'kind'], `no file holds a ${kind}, so it does nothing`);
    }
    return constraints.flatMap((constraint) => readConstraint(constraint, templates, library) ?? []);
  },
};

const releaseOf = ({ object }: Source): string => annotationOf(object, 'metadata.gatekeeper.sh/version') ?? '';

/**
 * The templates by the kind of their constraints. One that cannot run is there as `undefined`. Gatekeeper's library
 * keeps every release of a template, so the newest is taken and the others draw the complaint.
 */
function readTemplates(sources: Source[]): Map<string, Template | undefined> {
  const templates = new Map<string, Template | undefined>();
  const newestFirst = sources.toSorted((a, b) => releaseOf(b).localeCompare(releaseOf(a), 'en', { numeric: true }));
  for (const source of newestFirst) {
    const kind = String(mapAt(source.spec, 'crd', 'spec', 'names').kind);
    const earlier = templates.get(kind)?.source;
    if (earlier) source.complain(['spec', 'crd'], `${kind} is also defined at ${earlier.place}; remove one of them`);
    else templates.set(kind, readTemplate(source));
  }
  return templates;
}

function readTemplate(source: Source): Template | undefined {
  if (!source.fits<TemplateSpec>(TEMPLATE_SCHEMA)) return undefined;
  const { code: engines = [] } = source.spec.targets[0];
  const index = engines.findIndex(({ engine }) => engine === CEL_ENGINE);
  if (index === -1) {
    source.complain(['spec', 'targets', 0], `usher does not run Rego; add code with the engine ${CEL_ENGINE}`);
    return undefined;
  }

  const cel = engines[index]!.source;
  const at = ['spec', 'targets', 0, 'code', index, 'source'];
  const program = new Program(source, { dialect: 'kubernetes', hasParams: true });
  program.addVariables(at, GIVEN_VARIABLES);
  program.addVariables([...at, 'variables'], cel.variables);
  program.addConditions([...at, 'matchConditions'], cel.matchConditions);
  const apply = compileValidations(program, [...at, 'validations'], cel);
  return source.complaints.length > 0
    ? undefined
    : { source, program, apply, failurePolicy: cel.failurePolicy ?? 'Fail' };
}

function readConstraint(
  constraint: Source,
  templates: Map<string, Template | undefined>,
  library: Library,
): Policy | undefined {
  const { kind, name } = constraint;
  const template = templates.get(kind);
  if (!template) {
    if (templates.has(kind)) constraint.complain(['kind'], 'its template cannot run');
    // Say nothing if a file could not be read, since that file may hold the template.
    else if (library.errors.size === 0) constraint.complain(['kind'], 'no file holds its ConstraintTemplate; add it');
    return undefined;
  }
  if (!constraint.fits<ConstraintSpec>(CONSTRAINT_SCHEMA)) return undefined;

  const { source, ...compiled } = template;
  const { spec } = constraint;
  if (spec.match?.source === 'Generated') {
    const message = 'usher does not expand workloads as Gatekeeper does; remove this, and set workloads in usher.yaml';
    constraint.complain(['spec', 'match', 'source'], message);
  }
  const parameterSchema = mapAt(source.spec, 'crd', 'spec', 'validation', 'openAPIV3Schema');
  const parameters = parametersOf(spec.parameters, parameterSchema, constraint, ['spec', 'parameters']);
  const fixed = { name: 'variables.params', value: parameters, path: ['spec', 'parameters'], remedy: 'add it here' };
  checkFixedParams(template, constraint, fixed);
  const params = [{ ...constraint.object, spec: { ...spec, parameters } }];
  const named = source.spec.targets[0].operations;
  const operations = named?.length ? OPERATIONS.filter((one) => named.includes(one) || named.includes('*')) : undefined;
  return {
    ...compiled,
    name,
    label: `constraint ${name}, template ${source.name}`,
    info: {
      title: annotationOf(source.object, 'metadata.gatekeeper.sh/title')?.trim() || undefined,
      description: annotationOf(source.object, 'description')?.trim() || undefined,
    },
    sources: [constraint, source],
    selection: selectionOfConstraint(spec.match ?? {}, operations),
    admissionOnly: actionsAt(['audit.gatekeeper.sh'], spec).length === 0,
    findParams: () => params,
    phase: 'validate',
    action: actionOf(spec),
  };
}

/** A constraint's actions at some of Gatekeeper's enforcement points. */
function actionsAt(points: string[], spec: ConstraintSpec): Action[] {
  const { enforcementAction = 'deny', scopedEnforcementActions = [] } = spec;
  if (enforcementAction !== 'scoped') return [enforcementAction];
  return scopedEnforcementActions
    .filter(({ enforcementPoints }) => enforcementPoints.some(({ name }) => name === '*' || points.includes(name)))
    .map(({ action }) => action);
}

/** The gravest action that a write would meet. A constraint with none is only recorded. */
function actionOf(spec: ConstraintSpec): Policy['action'] {
  const actions = actionsAt(['validation.gatekeeper.sh', 'vap.k8s.io'], spec);
  if (actions.includes('deny')) return 'violation';
  return actions.includes('warn') ? 'warning' : 'audit';
}
