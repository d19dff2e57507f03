import { createHash } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { InputError } from '../base/errors.js';
import { isRecord } from '../base/json.js';
import { copyJson } from '../base/json-copy.js';
import type { Unstructured } from '../kube/objects.js';
import { OLDEST_KUBERNETES } from '../kube/version.js';
import { writeYaml } from '../base/yaml.js';
import { ADD_ONS } from './add-ons.js';
import type { Deployment } from './deployment.js';
import type { Files } from './folders.js';
import { ANNOTATIONS, AUDIT_NAME, DEFAULT_NAMESPACE, NAME } from '../config/names.js';
import { guardsTemplate } from './helm-guards.js';
import { IMAGE_ADVICE } from './shipment.js';
import { DEFAULT_VALUES, VALUES_SCHEMA, type Values } from './values.js';

/** Stands for the release's namespace while the objects are made. */
export const RELEASE_NAMESPACE = 'helm-release-namespace';

/**
 * The files of the chart. `install` makes the objects for RELEASE_NAMESPACE. The CRDs go in `crds/`, which Helm never
 * deletes.
 */
export function helmChart(
  install: (values: Values) => Unstructured[],
  crds: Unstructured[],
  values: Values,
  appVersion: string,
): Files {
  const objects = install(DEFAULT_VALUES).filter(({ kind }) => kind !== 'Namespace');
  const configMap = objects.findLast(({ kind, immutable }) => kind === 'ConfigMap' && immutable);
  const addOns = ADD_ONS.map((addOn) => {
    const object = addOn.make(RELEASE_NAMESPACE, markersFor(DEFAULT_VALUES) as unknown as Values);
    return `{{- if ${addOn.helmCondition} }}\n---\n${withActions(object)}{{- end }}\n`;
  });
  // Allow `global`, which Helm adds to the values of a chart that another depends on.
  const schema = { ...VALUES_SCHEMA, properties: { ...VALUES_SCHEMA.properties, global: { type: 'object' } } };
  const content = {
    'values.yaml': writeYaml([values]),
    'values.schema.json': `${JSON.stringify(schema, null, 2)}\n`,
    [`templates/${NAME}.yaml`]: [COMPLETE_VALUES, objects.map(templateOf).join('---\n'), ...addOns].join(''),
    'templates/guards.yaml': guardsTemplate(configMap?.metadata?.name),
    ...(crds.length > 0 && { 'crds/crds.yaml': writeYaml(crds) }),
  };
  refuseLargeRelease(content, configMap);

  const hash = createHash('sha256').update(JSON.stringify(content)).digest('hex').slice(0, 10);
  const chart = {
    apiVersion: 'v2',
    name: NAME,
    description: 'A Kubernetes admission webhook server, with the handlers that this chart was generated for',
    // Repositories and Flux tell charts apart by their version alone.
    version: `${appVersion}+${hash}`,
    appVersion,
    // The `-0` lets in versions such as 1.29.4-gke.1, which count as pre-releases.
    kubeVersion: `>=${OLDEST_KUBERNETES}.0-0`,
  };
  return { 'Chart.yaml': writeYaml([chart]), ...content };
}

/** Helm stores a release in one Secret of 1 MiB, as gzip in base64. Some room is left for the rendered objects. */
const RELEASE_BYTES = 720 * 1024;

/** A release holds the chart's files in base64, the rendered ConfigMap and, after an upgrade, the one before. */
function refuseLargeRelease(files: Files, configMap: Unstructured | undefined): void {
  const stored = (text: string): number => gzipSync(text).length;
  const chart = Buffer.from(Object.values(files).join('')).toString('base64');
  if (stored(chart) + 2 * stored(JSON.stringify(configMap ?? {})) <= RELEASE_BYTES) return;
  throw new InputError(
    `the configuration, its handlers and its files are more than Helm can store in a release; ${IMAGE_ADVICE}`,
  );
}

/** Sets `$values`. Maps that `--reuse-values` or an older `values.yaml` lack get their defaults. */
const COMPLETE_VALUES = (() => {
  const { priorityClassName, serviceAccount, autoscaling, networkPolicy, serviceMonitor } = DEFAULT_VALUES;
  const { topologySpreadConstraints } = DEFAULT_VALUES;
  const defaults = {
    priorityClassName,
    serviceAccount,
    autoscaling,
    networkPolicy,
    serviceMonitor,
    topologySpreadConstraints,
  };
  return `{{- $values := merge (deepCopy .Values) (fromJson \`${JSON.stringify(defaults)}\`) }}\n`;
})();

// An object becomes a template in two steps. First a marker is put wherever a value goes:
//   VALUE_key   for the value itself
//   EACH_key    as an item of a list, for the value's items
//   PAIRS_key   as a key of a map, for the value's pairs
// Then `withActions` writes the object as YAML, and turns the markers into actions.

/** Values of the same shape, with a marker in place of each. */
function markersFor(values: object, prefix: string = ''): Record<string, unknown> {
  const markers: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(values)) {
    const path = prefix + key;
    if (!isRecord(value)) markers[key] = `VALUE_${path}`;
    else if (Object.keys(value).length === 0) markers[key] = { [`PAIRS_${path}`]: true };
    else markers[key] = markersFor(value, `${path}.`);
  }
  return markers;
}

function templateOf(object: Unstructured): string {
  const { kind = '', metadata } = object;
  if (metadata?.name !== NAME && metadata?.name !== AUDIT_NAME) return literal(object);
  if (kind === 'Deployment') return deploymentTemplate(object);
  if (kind === 'ServiceAccount') {
    return withActions({ ...object, metadata: { ...metadata, annotations: 'VALUE_serviceAccount.annotations' } });
  }
  if (!kind.endsWith('WebhookConfiguration')) return literal(object);
  // The revision tells the leader that Helm has written this configuration, so that its stand-in can go.
  const revision = `{{- if .Release.IsUpgrade }}\n    ${ANNOTATIONS.upgrade}: {{ quote .Release.Revision }}\n    {{- end }}`;
  return literal(object).replace('  annotations:\n', `  annotations:\n    ${revision}\n`);
}

/** An object as a template. `{{` is escaped, or Helm would run whatever looks like an action in a handler's source. */
function literal(object: object): string {
  // This follows `roleName`.
  const roleSuffix = `{{ if ne .Release.Namespace "${DEFAULT_NAMESPACE}" }}:{{ .Release.Namespace }}{{ end }}`;
  return writeYaml([object])
    .replaceAll('{{', '{{ "{{" }}')
    .replace(new RegExp(`namespace: ${RELEASE_NAMESPACE}$`, 'gm'), 'namespace: {{ quote .Release.Namespace }}')
    .replace(new RegExp(`(${NAME}|${AUDIT_NAME}):${RELEASE_NAMESPACE}`, 'g'), `$1${roleSuffix}`)
    .replaceAll(RELEASE_NAMESPACE, '{{ .Release.Namespace }}');
}

function withActions(object: object): string {
  const eachPair = '$1{{- range $$name, $$value := $$values.$2 }}';
  return literal(object)
    .replace(/VALUE_([\w.]+)/g, '{{ toJson $$values.$1 }}')
    .replace(/( +)PAIRS_([\w.]+): true/g, `${eachPair}\n$1{{ quote $$name }}: {{ quote $$value }}\n$1{{- end }}`)
    .replace(
      /( +)- EACH_(env)$/m,
      `${eachPair}\n$1- name: {{ quote $$name }}\n$1  value: {{ quote $$value }}\n$1{{- end }}`,
    )
    .replace(/( +)- EACH_(\w+)/g, '$1{{- range $$values.$2 }}\n$1- {{ toJson . }}\n$1{{- end }}');
}

function deploymentTemplate(object: Unstructured): string {
  const deployment = copyJson(object) as Deployment;
  const spec = deployment.spec!;
  const pod = spec.template.spec!;
  const container = pod.containers[0]!;
  const value = (key: keyof Values): string => `VALUE_${key}`;
  const set = (target: object, ...keys: (keyof Values)[]): void =>
    keys.forEach((key) => Object.assign(target, { [key]: value(key) }));
  const extend = (target: object, ...keys: (keyof Values)[]): void =>
    keys.forEach((key) => (target as Record<string, unknown[]>)[key]!.push(`EACH_${key}`));

  set(pod, 'tolerations', 'imagePullSecrets', 'nodeSelector');
  set(container, 'image', 'envFrom');
  extend(pod, 'volumes');
  extend(container, 'env', 'volumeMounts');
  const labels = { ...spec.template.metadata!.labels, PAIRS_podLabels: true };
  Object.assign(spec.template.metadata!, { labels, annotations: value('podAnnotations') });
  if (object.metadata?.name === AUDIT_NAME) {
    Object.assign(container, { resources: value('auditResources') });
    container.args!.push('EACH_auditArgs');
    return withActions(deployment);
  }

  set(spec, 'replicas');
  set(pod, 'priorityClassName', 'hostNetwork', 'affinity', 'topologySpreadConstraints');
  set(container, 'resources');
  container.args = container.args!.map((arg) =>
    arg
      .replace(/^--port=.*/, `--port=${value('port')}`)
      .replace(/^--metrics-port=.*/, `--metrics-port=${value('metricsPort')}`),
  );
  extend(container, 'args');
  // This DNS policy suits both values of hostNetwork: without it, it means ClusterFirst, the default.
  pod.dnsPolicy = 'ClusterFirstWithHostNet';
  container.ports!.forEach((port) =>
    Object.assign(port, { containerPort: value(port.name === 'https' ? 'port' : 'metricsPort') }),
  );
  return withActions(deployment).replace(
    /^ {2}replicas: .*/m,
    '  {{- if not $$values.autoscaling.enabled }}\n$&\n  {{- end }}',
  );
}
