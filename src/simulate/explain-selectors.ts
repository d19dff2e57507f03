// Says which requirement of a selector, and which label, decided.
import type { GroupSettings } from '../admission/binding.js';
import type { Registry } from '../admission/registry.js';
import { own } from '../base/json.js';
import type { KubeObject } from '../kube/objects.js';
import { isAboutNamespace, subjectOf, type AdmissionRequest } from '../kube/request.js';
import { meetsAll, NAMESPACE_NAME_LABEL, type LabelRequirement } from '../kube/selectors.js';

type Labels = Record<string, string> | undefined;

/** A requirement as `kubectl --selector` takes it. */
function describe({ key, operator, values = [] }: LabelRequirement): string {
  if (operator === 'Exists') return key;
  if (operator === 'DoesNotExist') return `!${key}`;
  if (values.length === 1) return `${key}${operator === 'In' ? '=' : '!='}${values[0]}`;
  return `${key} ${operator.toLowerCase()} (${values.join(',')})`;
}

function describeLabel(labels: Labels, key: string): string {
  const value = own(labels, key);
  return value === undefined ? `has no label ${key}` : `has ${key}=${value}`;
}

/** `wants env=prod, and Namespace shop has env=dev`, for the first requirement that is not met. */
function describeUnmet(selector: LabelRequirement[], labels: Labels, holder: string): string | undefined {
  const unmet = selector.find((requirement) => !meetsAll([requirement], labels));
  return unmet && `wants ${describe(unmet)}, and ${holder} ${describeLabel(labels, unmet.key)}`;
}

/** Says why an object selector does not match. Call it only if it does not. */
export function whyObjectIsNotSelected(selector: LabelRequirement[], request: AdmissionRequest): string {
  const unmet = describeUnmet(selector, subjectOf(request)?.metadata?.labels, 'the object');
  return `its objectSelector ${unmet ?? 'does not match'}`;
}

/** The same for a namespace selector. `namespace` is the request's Namespace, if that could be read. */
export function whyNamespaceIsNotSelected(
  selector: LabelRequirement[],
  request: AdmissionRequest,
  registry: Registry,
  namespace?: KubeObject,
): string {
  const name = request.namespace ?? '';
  const byName = selector.filter(({ key }) => key === NAMESPACE_NAME_LABEL);
  const isLeftOut = byName.some(({ operator, values }) => operator === 'NotIn' && values?.includes(name));
  if (isLeftOut && registry.excludeNamespaces.includes(name)) return `namespace ${name} is in excludeNamespaces`;
  if (isLeftOut && [registry.namespace, 'kube-system'].includes(name)) {
    return `namespace ${name} is skipped unless the handler's includeNamespaces lists it`;
  }
  const holder = isAboutNamespace(request) ? subjectOf(request) : namespace;
  const labels = { ...holder?.metadata?.labels, [NAMESPACE_NAME_LABEL]: name };
  const unmet = describeUnmet(holder ? selector : byName, labels, `Namespace ${name}`);
  if (unmet) return `its namespaceSelector ${unmet}`;
  const wanted = selector.filter(isOwn(registry)).map(describe).join(',');
  return `its namespaceSelector ${wanted} does not match Namespace ${name}`;
}

/** The selectors that let a request through to a group, such as `namespaceSelector env=prod`. */
export function describeSelectors(settings: GroupSettings, request: AdmissionRequest, registry: Registry): string[] {
  const selectors = {
    namespaceSelector: request.namespace ? settings.namespaceSelector.filter(isOwn(registry)) : [],
    objectSelector: settings.objectSelector,
  };
  return Object.entries(selectors)
    .filter(([, selector]) => selector.length > 0)
    .map(([name, selector]) => `${name} ${selector.map(describe).join(',')}`);
}

/** Tells a handler's own requirements from the one by which usher skips namespaces. */
function isOwn({ namespace, excludeNamespaces }: Registry): (requirement: LabelRequirement) => boolean {
  const skipped = [namespace, 'kube-system', ...excludeNamespaces];
  return ({ key, operator, values = [] }) =>
    key !== NAMESPACE_NAME_LABEL || operator !== 'NotIn' || !values.every((name) => skipped.includes(name));
}
