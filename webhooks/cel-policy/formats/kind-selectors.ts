// A ClusterPolicy and a constraint name kinds, but a webhook is registered for resources. This leads from one to the other.
import { kinds, usualPlural, type AdmissionRequest, type Kind, type KubeObject } from '../../../src/sdk.js';
import type { PolicyMatch } from '../policy.js';
import { fitsWildcard, hasWildcard } from '../wildcards.js';

/** Each part may have wildcards. Without a subresource it means the object itself. */
export interface KindSelector {
  group: string;
  version: string;
  kind: string;
  subresource?: string;
}

/** The groups that have only ever had `v1` in a supported Kubernetes. Rules that agree on the version share a call. */
const SINGLE_VERSION_GROUPS = ['', 'apps'];

/** The built-in kind that is meant. A name such as `Service` is not also taken for a custom kind, unless its group is named. */
function builtInOf({ group, kind }: KindSelector): Kind<KubeObject> | undefined {
  return Object.values(kinds).find((known) => known.kind === kind && fitsWildcard(group, known.group));
}

/** What to register for a selector. */
export function matchOf(selector: KindSelector): PolicyMatch {
  const { kind } = selector;
  const builtIn = builtInOf(selector);
  const group = builtIn?.group ?? (hasWildcard(selector.group) ? '*' : selector.group);
  const anyVersion = SINGLE_VERSION_GROUPS.includes(group) ? 'v1' : undefined;
  const version = hasWildcard(selector.version) ? anyVersion : selector.version;
  const subresource = selector.subresource && hasWildcard(selector.subresource) ? '*' : selector.subresource;
  if (builtIn) return { group, version, resource: builtIn.resource, subresource };
  if (hasWildcard(kind)) return { group, version, resource: '*', subresource };
  // Kubernetes requires a dot in the group of a custom kind.
  const mayBeCustom = group === '*' || group.includes('.');
  return { group, version, resource: usualPlural(kind), subresource, ...(mayBeCustom && { kind, isGuess: true }) };
}

/** Gives a test of whether a request is about the selector's kind and subresource. */
export function kindTestOf(selector: KindSelector): (request: AdmissionRequest) => boolean {
  const { resource: plural } = matchOf(selector);
  const group = builtInOf(selector)?.group ?? selector.group;
  return ({ kind, resource, requestResource = resource, subResource = '' }) => {
    // The object in a subresource can be of another kind, such as a Scale, so there the resource counts too.
    const isKind = fitsWildcard(selector.kind, kind.kind) || (subResource !== '' && resource.resource === plural);
    return (
      isKind &&
      fitsWildcard(group, resource.group) &&
      fitsWildcard(selector.subresource ?? '', subResource) &&
      [resource, requestResource].some(({ version }) => fitsWildcard(selector.version, version))
    );
  };
}

/** A selector, and if it covers Pods also the subresources through which a Pod's spec can change. */
export function withPodSubresources(selector: KindSelector, subresources: string[]): KindSelector[] {
  const { group, version, kind, subresource } = selector;
  const coversPods =
    !subresource && fitsWildcard(group, '') && fitsWildcard(version, 'v1') && fitsWildcard(kind, 'Pod');
  if (!coversPods) return [selector];
  return [selector, ...subresources.map((one) => ({ group: '', version, kind: 'Pod', subresource: one }))];
}
