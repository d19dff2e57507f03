import { isRecord, valueAt } from '../base/json.js';
import { kinds } from '../kube/kinds.js';
import { apiVersionOf, groupVersionOf } from '../kube/resource.js';
import { templatePathOf } from '../kube/workloads.js';
import { suggest, type Problem } from '../base/schema.js';
import type { Path } from '../base/yaml.js';

type Fields = Record<string, unknown>;

const BUILT_IN = Object.values(kinds);
/** Built-in types that a cluster serves although `kinds` lacks them, or has another version. */
const ALSO_SERVED = ['autoscaling/v1 HorizontalPodAutoscaler', 'v1 Event', 'v1 Binding'];

/** The versions of tools whose settings have the shape of an object. */
const TOOL_API_VERSION = /^(kustomize\.config\.k8s\.io\/|builtin$|skaffold\/)/;

/** Whether a document that was found in a folder is meant for a cluster, unlike Chart.yaml or a kubeconfig. */
export function looksLikeManifest(value: unknown): boolean {
  if (!isRecord(value)) return false;
  if (TOOL_API_VERSION.test(String(value.apiVersion)) || value.kind === 'ZarfPackageConfig') return false;
  const has = (...keys: string[]): boolean => keys.some((key) => key in value);
  // A kind alone is not enough: Helm values often have `kind: Deployment`.
  if (BUILT_IN.some(({ kind }) => kind === value.kind)) return has('apiVersion', 'metadata', 'spec');
  return has('apiVersion', 'kind') && has('metadata', 'spec', 'items', 'request');
}

/**
 * Finds the first mistake in a manifest that would make rules miss it or misread it. The API server would refuse such
 * a manifest too. Other mistakes are not looked for: this is no schema validation.
 */
export function problemOf(value: unknown): Problem | undefined {
  if (!isRecord(value))
    return { path: [], message: 'is not a Kubernetes object; it needs apiVersion, kind and metadata' };
  for (const key of ['apiVersion', 'kind']) {
    if (!value[key])
      return { path: [key], message: 'is missing; a Kubernetes object has apiVersion, kind and metadata' };
    if (typeof value[key] !== 'string') return notText([key]);
  }
  return problemOfType(value.apiVersion as string, value.kind as string) ?? problemOfContent(value);
}

function problemOfType(apiVersion: string, name: string): Problem | undefined {
  if (!/^([a-z0-9][-a-z0-9.]*\/)?[a-z][-a-z0-9]*$/.test(apiVersion)) {
    return { path: ['apiVersion'], message: 'is not a version with its group; write it like apps/v1' };
  }
  if (apiVersion.startsWith('admission.k8s.io/')) return unserved(apiVersion, name, ['AdmissionReview']);
  if (ALSO_SERVED.includes(`${apiVersion} ${name}`)) return undefined;
  const { group, version } = groupVersionOf(apiVersion);
  const namesake = BUILT_IN.find(({ kind }) => kind === name);
  // A group with no dot is closed: no custom resource can be in it, so all of its kinds are known.
  const isClosed = !group.includes('.');
  const hasWrongVersion = namesake?.group === group && namesake.version !== version;
  const hasWrongGroup = namesake?.group !== group && isClosed;
  if (namesake && (hasWrongVersion || hasWrongGroup)) {
    return { path: ['apiVersion'], message: `${apiVersion} serves no ${name}; use ${apiVersionOf(namesake)}` };
  }
  const choices = BUILT_IN.filter((kind) => kind.group === group).map(({ kind }) => kind);
  if (choices.includes(name)) return undefined;
  if (isClosed || choices.some((choice) => choice.toLowerCase() === name.toLowerCase())) {
    return unserved(apiVersion, name, [...choices, 'List']);
  }
  return /^[a-z][-a-z0-9]*$/i.test(name) ? undefined : { path: ['kind'], message: 'may hold only letters and digits' };
}

function unserved(apiVersion: string, name: string, choices: string[]): Problem {
  return { path: ['kind'], message: `${apiVersion} serves no ${JSON.stringify(name)}; ${suggest(name, choices)}` };
}

function problemOfContent(object: Fields): Problem | undefined {
  const { metadata } = object;
  if (!isRecord(metadata) || !(metadata.name || metadata.generateName)) {
    return { path: ['metadata', 'name'], message: 'is missing; give the object a name or a generateName' };
  }
  const problem = problemOfMetadata(metadata, ['metadata']);
  const kind = BUILT_IN.find((known) => known.kind === object.kind && apiVersionOf(known) === object.apiVersion);
  if (problem || !kind) return problem;
  if (kind === kinds.Pod) return problemOfPod(object, []);
  if (kind === kinds.ConfigMap || kind === kinds.Secret) {
    return problemOfTextMap(object.data, ['data']) ?? problemOfTextMap(object.stringData, ['stringData']);
  }
  const path = templatePathOf(kind);
  if (!path) return undefined;
  const template = valueAt(object, path);
  return problemOfPod(isRecord(template) ? template : {}, path.split('.'));
}

function problemOfMetadata(metadata: unknown, path: Path): Problem | undefined {
  if (!isRecord(metadata))
    return metadata == null ? undefined : { path, message: 'is not a map; check its indentation' };
  const key = ['name', 'generateName', 'namespace'].find((name) => typeof (metadata[name] ?? '') !== 'string');
  if (key) return notText([...path, key]);
  if (!Array.isArray(metadata.finalizers ?? [])) return notList([...path, 'finalizers']);
  return (
    problemOfTextMap(metadata.labels, [...path, 'labels']) ??
    problemOfTextMap(metadata.annotations, [...path, 'annotations'])
  );
}

function problemOfTextMap(map: unknown, path: Path): Problem | undefined {
  if (!isRecord(map)) return map == null ? undefined : { path, message: 'is not a map; write it as key: value' };
  const key = Object.keys(map).find((name) => typeof (map[name] ?? '') !== 'string');
  return key === undefined ? undefined : notText([...path, key]);
}

function problemOfPod({ metadata, spec }: Fields, path: Path): Problem | undefined {
  if (!isRecord(spec) || spec.containers == null) {
    return { path: [...path, 'spec', 'containers'], message: 'is missing; check the spelling and the indentation' };
  }
  for (const list of ['initContainers', 'containers', 'volumes']) {
    const items = spec[list] ?? [];
    if (!Array.isArray(items) || !items.every(isRecord)) return notList([...path, 'spec', list]);
    for (const [index, item] of items.entries()) {
      const texts = list === 'volumes' ? ['name'] : ['name', 'image'];
      const key = texts.find((name) => typeof (item[name] ?? '') !== 'string');
      if (key) return notText([...path, 'spec', list, index, key]);
      const { capabilities } = isRecord(item.securityContext) ? item.securityContext : {};
      const change = isRecord(capabilities) && ['add', 'drop'].find((name) => !Array.isArray(capabilities[name] ?? []));
      if (change) return notList([...path, 'spec', list, index, 'securityContext', 'capabilities', change]);
    }
  }
  return problemOfMetadata(metadata, [...path, 'metadata']);
}

// These two problems do not quote the value, since it may be a Secret's.
const notText = (path: Path): Problem => ({
  path,
  message: 'is not text (kubectl reads yes, no, on, off and 1.0 as booleans and numbers); put it in quotes',
});
const notList = (path: Path): Problem => ({ path, message: 'is not a list of entries; start each with "- "' });
