// Policies in the formats of Kyverno and Gatekeeper, in few words.
import { join } from 'node:path';
import { checkConfig } from '../../src/config/config.js';
import { configure } from '../../src/config/configure.js';
import { silentLog } from '../../src/contract/context.js';
import { runConfig } from '../../src/testing.js';
import { builtIns } from '../../webhooks/index.js';
import { celProject } from './cel-policies.js';
import { folderWith } from './cli.js';

export const NO_HOST_PID = { expression: '!has(object.spec.hostPID)', message: 'no host PID' };
export const ON_PODS = { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'], resources: ['pods'] };

export const validatingPolicy = (spec = {}, metadata = {}, kind = 'ValidatingPolicy') => ({
  apiVersion: 'policies.kyverno.io/v1',
  kind,
  metadata: { name: 'p', ...metadata },
  spec: { matchConstraints: { resourceRules: [ON_PODS] }, validations: [NO_HOST_PID], ...spec },
});

/** A policy with one rule named `r`. `cel` and `validate` are merged into that rule's. */
export const clusterPolicy = ({ cel, validate, ...rule } = {}, spec = {}, metadata = {}, kind = 'ClusterPolicy') => ({
  apiVersion: 'kyverno.io/v1',
  kind,
  metadata: { name: 'p', ...metadata },
  spec: {
    validationFailureAction: 'Enforce',
    rules: [
      {
        name: 'r',
        match: { any: [{ resources: { kinds: ['Pod'] } }] },
        validate: { cel: { expressions: [NO_HOST_PID], ...cel }, ...validate },
        ...rule,
      },
    ],
    ...spec,
  },
});

export const template = (
  source = { validations: [{ expression: 'false', message: 'no' }] },
  schema = {},
  target = {},
) => ({
  apiVersion: 'templates.gatekeeper.sh/v1',
  kind: 'ConstraintTemplate',
  metadata: { name: 'limit', annotations: { 'metadata.gatekeeper.sh/title': 'Limit', description: 'Sets a limit.' } },
  spec: {
    crd: { spec: { names: { kind: 'Limit' }, validation: { openAPIV3Schema: schema } } },
    targets: [
      {
        target: 'admission.k8s.gatekeeper.sh',
        code: [
          { engine: 'Rego', source: { rego: 'package limit' } },
          { engine: 'K8sNativeValidation', source },
        ],
        ...target,
      },
    ],
  },
});

export const constraint = (spec, name = 'c') => ({
  apiVersion: 'constraints.gatekeeper.sh/v1beta1',
  kind: 'Limit',
  metadata: { name },
  spec,
});

/** A workload of any built-in kind whose Pods have this spec and metadata. */
export function workloadWith(kind, podSpec = {}, metadata = { labels: { app: 'web' } }) {
  const pod = { metadata, spec: { containers: [{ name: 'web', image: 'web' }], ...podSpec } };
  const isBatch = kind.endsWith('Job');
  if (isBatch) pod.spec.restartPolicy = 'Never';
  const apiVersion = { ReplicationController: 'v1' }[kind] ?? (isBatch ? 'batch/v1' : 'apps/v1');
  const selector = apiVersion === 'apps/v1' ? { matchLabels: metadata.labels } : undefined;
  const spec =
    kind === 'CronJob' ? { schedule: '@daily', jobTemplate: { spec: { template: pod } } } : { selector, template: pod };
  return { apiVersion, kind, metadata: { name: 'web', namespace: 'shop' }, spec };
}

/** What `usher check` would find in a manifest, as lines that start with their level. */
export async function findingsOn(objects, manifest, entry = {}, options = {}) {
  const { config, files } = celProject(objects, entry);
  const folder = folderWith({ ...files, 'usher.yaml': { version: 1, ...config } });
  const { findings } = await runConfig(join(folder, 'usher.yaml'), manifest, options);
  return findings.map(({ level, message, pod }) => `${level}${pod ? ' Pod' : ''}: ${message}`);
}

/** Loads a folder of files, and gives the registry and the warnings, or else the refusal. */
export async function loadFolder(files, options = {}) {
  const warnings = [];
  const log = { ...silentLog, warn: (_fields, message) => warnings.push(message) };
  const config = { version: 1, handlers: { 'cel-policy': { options: { paths: ['.'], ...options } } } };
  const source = checkConfig(config, folderWith(files), () => 'usher.yaml');
  try {
    return { registry: await configure(source, { catalog: builtIns, log }), warnings };
  } catch (error) {
    return { refusal: error.message, warnings };
  }
}
