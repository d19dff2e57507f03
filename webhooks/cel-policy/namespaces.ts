// What policies need to know of a request's namespace.
import { kinds, LookupError, matchesSelector } from '../../src/sdk.js';
import type { AdmissionRequest, Context, KubeObject, LabelSelector, Watch } from '../../src/sdk.js';
import { andThen, type Awaitable } from './awaitable.js';

export const NAME_LABEL = 'kubernetes.io/metadata.name';

export type Labels = Record<string, string>;

/** Whether a text can be the name of a namespace, and so may stand in a registered selector. A pattern cannot. */
export const isNamespaceName = (text: string): boolean => /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(text);

export function keysOf(selector: LabelSelector | undefined): string[] {
  return [...Object.keys(selector?.matchLabels ?? {}), ...(selector?.matchExpressions ?? []).map(({ key }) => key)];
}

/** The Namespace that holds the object under review. A cluster-scoped object has none. */
export function lookUpNamespace({ cluster, namespace: name }: Context): Awaitable<KubeObject | undefined> {
  if (!name) return undefined;
  return cluster.get(kinds.Namespace, name).then((namespace) => {
    if (!namespace) throw new LookupError(`Namespace ${name} was not found`);
    return namespace;
  });
}

/** That Namespace with nothing but its name, which takes no lookup. */
export function namedNamespace({ namespace: name }: Context): KubeObject | undefined {
  return name ? { metadata: { name } } : undefined;
}

export function isAboutNamespace({ resource }: AdmissionRequest): boolean {
  return resource.resource === 'namespaces' && resource.group === '';
}

const needsLookup = (selector: LabelSelector | undefined): boolean =>
  keysOf(selector).some((key) => key !== NAME_LABEL);

/** What `namespaceLabelsFor` looks up for these selectors. */
export function watchesFor(selectors: (LabelSelector | undefined)[]): Watch<KubeObject>[] {
  return selectors.some(needsLookup) ? [kinds.Namespace] : [];
}

/** As many of the labels of the object's Namespace as these selectors need. A cluster-scoped object has none. */
export function namespaceLabelsFor(
  selectors: (LabelSelector | undefined)[],
  context: Context,
): Awaitable<Labels | undefined> {
  if (!context.namespace) return undefined;
  if (!selectors.some(needsLookup)) return { [NAME_LABEL]: context.namespace };
  // The labels are not copied: offline they may be unknown, and that must count only if a selector gets to read them.
  return andThen(lookUpNamespace(context), (namespace) => namespace?.metadata?.labels);
}

/**
 * Whether a request's namespace matches a selector. A Namespace is judged by its own labels, and any other
 * cluster-scoped object matches.
 */
export function matchesNamespace(
  selector: LabelSelector | undefined,
  request: AdmissionRequest,
  context: Context,
): Awaitable<boolean> {
  if (!selector) return true;
  if (isAboutNamespace(request)) {
    const { metadata } = (request.subResource ? request.oldObject : (request.object ?? request.oldObject)) ?? {};
    return matchesSelector(selector, { ...metadata?.labels, [NAME_LABEL]: metadata?.name ?? request.namespace ?? '' });
  }
  if (!context.namespace) return true;
  return andThen(namespaceLabelsFor([selector], context), (labels) => matchesSelector(selector, labels));
}
