// The JSON Schemas of what a handler's `setup` returns. In plain JavaScript, nothing else would catch a mistyped field.
import type { Watch } from '../contract/cluster.js';
import type { Controller } from '../contract/controller.js';
import { IMPACTS } from '../contract/finding.js';
import type { Behaviour } from '../contract/handler.js';
import type { InstallSuggestions } from '../contract/install.js';
import type { Rule } from '../contract/rule.js';
import { OPERATIONS } from '../kube/request.js';
import {
  apiGroup,
  includeUsers,
  labels,
  listOf,
  namespace,
  plural,
  record,
  registration,
  text,
} from './schema-parts.js';

/** A schema for each field of a type. With it, the compiler refuses a field of the contract that has no schema here. */
type SchemasOf<T> = Record<keyof T, object | true>;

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
  } satisfies SchemasOf<Rule>,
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
    limit: { type: 'integer', minimum: 0 },
    trim: true,
  } satisfies SchemasOf<Omit<Watch, 'objectType'>>,
  ['group', 'version', 'resource'],
);
// A watch's schema is a reference, which is compiled once. Five copies would triple the code that every start has to load.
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
  } satisfies SchemasOf<Controller>,
  ['name', 'reconcile'],
);

const liveRules = record({ watch, others: { type: 'array', items: watch }, rules: true }, ['watch', 'rules']);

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
} satisfies SchemasOf<Omit<Behaviour, 'install'>>);
// Controllers and live rules are references too. Few handlers have them, and V8 compiles only the checks that are called.
export const BEHAVIOUR_SCHEMA = { ...behaviour, definitions: { watch: watchDefinition, controller, liveRules } };

const resources = record({ requests: strings, limits: strings });
const permissions = { type: 'array', items: { type: 'object', required: ['apiGroups', 'resources', 'verbs'] } };

export const INSTALL_SCHEMA = record({
  namespace: { ...namespace, description: 'the name of a namespace' },
  image: { type: 'string', pattern: '^\\S+$', description: 'the name of an image' },
  resources,
  auditResources: resources,
  podAnnotations: strings,
  podPermissions: permissions,
  auditPermissions: permissions,
} satisfies SchemasOf<InstallSuggestions>);
