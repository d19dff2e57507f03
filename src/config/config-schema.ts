// The JSON Schema of `usher.yaml`.
import { WORKLOAD_ACTIONS, MODES } from '../admission/binding.js';
import { OUTBOUND_SCHEMA } from '../outbound/policy.js';
import {
  apiGroup,
  includeUsers,
  labels,
  listOf,
  namespace,
  plural,
  record,
  registration,
  selector,
  text,
} from './schema-parts.js';

const exactName = { type: 'string', pattern: '^[^*]+$', description: 'an exact name, with no *' };
const kindName = { type: 'string', pattern: '^[A-Z][A-Za-z0-9]*$', description: 'a kind, such as ClusterRole' };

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
