import { WORKLOAD_ACTIONS, MODES } from '../admission/binding.js';
import { IMPACTS } from '../contract/finding.js';
import { API_SERVER, GARBAGE_COLLECTORS } from '../kube/callers.js';
import { OPERATIONS } from '../kube/request.js';
import { OUTBOUND_SCHEMA } from '../outbound/policy.js';

// Errors print a `description` that stands beside a `pattern` after the words "must be", so write it to fit.
const text = { type: 'string', minLength: 1 };
const listOf = (items: object): object => ({ type: 'array', minItems: 1, items });
const record = (properties: object, required: string[] = []): object => ({
  type: 'object',
  additionalProperties: false,
  required,
  properties,
});

const namespace = {
  type: 'string',
  pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$',
  description: 'the exact name of a namespace',
};
const exactName = { type: 'string', pattern: '^[^*]+$', description: 'an exact name, with no *' };
const kindName = { type: 'string', pattern: '^[A-Z][A-Za-z0-9]*$', description: 'a kind, such as ClusterRole' };
const plural = { type: 'string', pattern: '^[a-z0-9-]+$', description: 'a lower-case plural, such as pods' };
const apiGroup = { type: 'string', pattern: '^[a-z0-9.-]*$', description: 'one API group, or "" for the core group' };
const labelKey = {
  type: 'string',
  pattern: '^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-\\w.]{0,61}[A-Za-z0-9])?$',
  description: 'a label key, such as example.com/team',
};
const labelValue = {
  type: 'string',
  pattern: '^([A-Za-z0-9]([-\\w.]{0,61}[A-Za-z0-9])?)?$',
  description: 'a label value: up to 63 letters, digits, dashes, dots and underscores',
};
const labels = { type: 'object', propertyNames: labelKey, additionalProperties: labelValue };

const selector = record({
  matchLabels: labels,
  matchExpressions: {
    type: 'array',
    items: {
      ...record(
        {
          key: labelKey,
          operator: { enum: ['In', 'NotIn', 'Exists', 'DoesNotExist'] },
          values: { type: 'array', items: labelValue },
        },
        ['key', 'operator'],
      ),
      if: { properties: { operator: { enum: ['Exists', 'DoesNotExist'] } } },
      then: { properties: { values: { maxItems: 0 } } },
      else: { required: ['values'], properties: { values: { minItems: 1 } } },
    },
  },
});

const includeUsers = {
  ...listOf({ enum: [API_SERVER, ...GARBAGE_COLLECTORS] }),
  description: 'Users of Kubernetes whose upkeep to see although it is skipped by default.',
};

const registration = {
  failurePolicy: { enum: ['Fail', 'Ignore'], description: 'What a failure means for the write.' },
  timeoutSeconds: { type: 'integer', minimum: 1, maximum: 30 },
  namespaceSelector: selector,
  objectSelector: selector,
};

const permission = record(
  {
    apiGroups: listOf(apiGroup),
    resources: listOf(exactName),
    verbs: listOf({ type: 'string', pattern: '^[a-z]+$', description: 'one lower-case verb, such as get' }),
    resourceNames: listOf(text),
    namespace,
  },
  ['apiGroups', 'resources', 'verbs'],
);

export const HANDLER_ENTRY_SCHEMA = {
  type: ['object', 'null'],
  additionalProperties: false,
  properties: {
    use: { ...text, description: 'Makes this entry an instance of a built-in handler, a ./path or a package.' },
    mode: { enum: MODES, description: 'What a violation leads to. Default: enforce.' },
    options: { type: ['object', 'null'] },
    workloads: {
      enum: WORKLOAD_ACTIONS,
      description: 'What becomes of a workload whose Pods would be denied. Default: warn.',
    },
    help: { ...text, maxLength: 500, description: "A text or a URL, shown once with the handler's findings." },
    allowExisting: { type: 'boolean', description: 'Excuse, on UPDATE, a violation that the stored object has too.' },
    includeNamespaces: { ...listOf(namespace), description: 'Namespaces to see although they are skipped by default.' },
    includeUsers,
    permissions: { type: 'array', items: permission, description: 'RBAC rules beyond those that it declares.' },
    ...registration,
  },
};

const exception = record(
  {
    handler: text,
    namespaces: listOf({
      type: 'string',
      pattern: '^[a-z0-9*]([-a-z0-9*]{0,61}[a-z0-9*])?$',
      description: 'the name of a namespace, in which * stands for any characters',
    }),
    namespaceSelector: selector,
    kinds: listOf(kindName),
    names: listOf({
      type: 'string',
      pattern: '^([^*]+\\*?|\\*)$',
      description: 'a name, or the start of one followed by *',
    }),
    labels,
    users: listOf(exactName),
    groups: listOf(exactName),
    containers: listOf(exactName),
    images: listOf(text),
    checks: listOf(exactName),
    reason: { type: 'string', pattern: '\\S', description: 'a few words on why this is needed' },
    expires: {
      type: 'string',
      pattern: '^\\d{4}-\\d\\d-\\d\\d(T\\d\\d:\\d\\d(:\\d\\d(\\.\\d+)?)?(Z|[+-]\\d\\d:\\d\\d))?$',
      description: 'a date such as 2027-04-01, or a time with its zone such as 2027-04-01T18:00:00Z',
    },
  },
  ['handler', 'reason'],
);

const workloadKind = record(
  {
    group: apiGroup,
    kind: kindName,
    resource: plural,
    template: {
      type: 'string',
      pattern: '^\\w+(\\.\\w+)*$',
      description: 'the path of the Pod template, such as spec.template',
    },
  },
  ['group', 'kind', 'resource', 'template'],
);

export const CONFIG_SCHEMA = record(
  {
    version: { const: 1 },
    include: {
      type: ['array', 'null'],
      description: 'Files and folders that are merged before this file, in order.',
      items: text,
    },
    handlers: {
      type: 'object',
      description: 'The handlers that run, by name, path or package. Mutators run in this order.',
      additionalProperties: HANDLER_ENTRY_SCHEMA,
    },
    exceptions: { type: ['array', 'null'], items: exception },
    workloadKinds: {
      type: ['array', 'null'],
      description: 'More kinds that hold a Pod template.',
      items: workloadKind,
    },
    outbound: OUTBOUND_SCHEMA,
    annotateMutations: {
      type: 'boolean',
      description: 'Name the mutators that changed an object in its annotation kube-usher/mutated-by. Default: false.',
    },
    excludeNamespaces: {
      type: ['array', 'null'],
      description: "Namespaces that rules skip, besides kube-system and usher's own.",
      items: namespace,
    },
  },
  ['version'],
);

const matchFields = {
  group: { type: 'string' },
  version: text,
  resource: { type: 'string', pattern: '^([a-z0-9-]+|\\*)$', description: 'a lower-case plural, such as pods' },
  subresource: text,
  scope: { enum: ['Namespaced', 'Cluster'] },
  kind: text,
};
const includeNamespaces = { if: { type: 'string' }, then: { const: '*' }, else: { type: 'array', items: namespace } };
const match = record(matchFields, ['group', 'resource']);

/**
 * The shape of a rule. It is checked at load, since a mistyped rule in plain JavaScript would silently match nothing.
 */
export const RULE_SCHEMA = record(
  {
    match: listOf(match),
    operations: listOf({ enum: OPERATIONS }),
    includeNamespaces,
    matchConditions: {
      type: 'array',
      // Kubernetes takes 64, and usher adds up to six of its own.
      maxItems: 58,
      items: record({ name: text, expression: text }, ['name', 'expression']),
    },
    includeUsers,
    exact: { type: 'boolean' },
    check: text,
    once: { type: 'boolean' },
    finalizerUpdates: { type: 'boolean' },
    podTemplates: { type: 'boolean' },
    admissionOnly: { type: 'boolean' },
    sideEffects: { type: 'boolean' },
    needsMutation: true,
    mutate: true,
    validate: true,
    ...registration,
  },
  ['match'],
);

const strings = { type: 'object', additionalProperties: { type: 'string' } };
const watchDefinition = record(
  {
    ...matchFields,
    // Unlike a match, a watch takes no *, which would become a wildcard in the RBAC.
    group: apiGroup,
    resource: plural,
    namespace,
    name: text,
    labels,
    fields: strings,
    metadataOnly: { type: 'boolean' },
    optional: { type: 'boolean' },
    trim: true,
  },
  ['group', 'version', 'resource'],
);
// A reference is compiled once. Five copies would triple the code that every start has to load.
const watch = { $ref: '#/definitions/watch' };
const metrics = { type: 'array', items: { type: 'object', required: ['info'] } };
const manifests = { type: 'array', items: { type: 'object', required: ['apiVersion', 'kind', 'metadata'] } };
const controller = record(
  {
    name: text,
    for: watch,
    eachChange: { type: 'boolean' },
    includeNamespaces,
    triggers: { type: 'array', items: record({ watch, keys: true }, ['watch']) },
    concurrency: { type: 'integer', minimum: 1 },
    resyncSeconds: { type: 'number', exclusiveMinimum: 0 },
    metrics,
    reconcile: true,
  },
  ['name', 'reconcile'],
);

const liveRules = record({ watch, others: { type: 'array', items: watch }, rules: true }, ['watch', 'rules']);

/** The shape of what `setup` returns. Unknown keys are refused, since a mistyped `controllers` would never run. */
const behaviour = record({
  rules: true,
  checks: {
    type: 'object',
    additionalProperties: record({ title: text, description: text, impact: { enum: IMPACTS } }, ['title']),
  },
  preflight: true,
  usedManifests: { type: 'array' },
  onEveryReplica: true,
  permissions: { type: 'array' },
  allowedHosts: { type: 'array', items: text },
  plainHttpHosts: { type: 'array', items: text },
  watches: { type: 'array', items: watch },
  controllers: { type: 'array', items: { $ref: '#/definitions/controller' } },
  liveRules: { $ref: '#/definitions/liveRules' },
  metrics,
  manifests,
  keptManifests: manifests,
});
// What few handlers have is a reference too, since V8 compiles its function only if it is called.
export const BEHAVIOUR_SCHEMA = { ...behaviour, definitions: { watch: watchDefinition, controller, liveRules } };
