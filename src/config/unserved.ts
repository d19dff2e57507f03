// Compares what a rule matches with what an API server serves. Kubernetes registers a rule on any name, and then never
// calls it.
import { closest } from 'fastest-levenshtein';
import { getOrCreate } from '../base/maps.js';
import type { KubeObject } from '../kube/objects.js';
import { resourceName, type Kind, type Match } from '../kube/resource.js';

type AnyMatch = Match<KubeObject>;

export interface ServedResource extends Kind<KubeObject> {
  /** Its subresources, if they are known. */
  subresources?: string[];
}

/** What is known of an API server's resources. */
export interface ApiSurface {
  resources: ServedResource[];
  /** The groups whose own server is not answering, so that their resources are unknown. */
  unavailableGroups: string[];
}

/** A match that no request can meet. */
export interface UnservedMatch {
  /** The resource, as kubectl names it. */
  resource: string;
  /** `waiting` if the whole group is absent, as before its CRDs are installed. */
  state: 'error' | 'waiting';
  /** Why no request can meet it, and then the fix. */
  message: string;
}

/** The subresources that a kind has only in some clusters. A rule names them beside their parent to be safe. */
const OPTIONAL_SUBRESOURCES = ['status', 'scale', 'resize'];

/**
 * The matches of one rule that no request can meet. A resource that the rule names in several groups or versions needs
 * only one of them: policies list groups and resources side by side, and mean the pairs that exist.
 */
export function unservedAmong(matches: AnyMatch[], surface: ApiSurface): UnservedMatch[] {
  const byName = new Map<string, AnyMatch[]>();
  for (const match of matches) {
    if (isOptional(match, matches)) continue;
    getOrCreate(byName, `${match.resource}/${match.subresource ?? ''}`, () => []).push(match);
  }
  return [...byName.values()].flatMap((namesakes) => {
    const unserved = namesakes.flatMap((match) => whyUnserved(match, surface) ?? []);
    if (unserved.length < namesakes.length) return [];
    return unserved.find(({ state }) => state === 'waiting') ?? unserved.slice(0, 1);
  });
}

function isOptional({ group, resource, subresource = '' }: AnyMatch, matches: AnyMatch[]): boolean {
  return (
    OPTIONAL_SUBRESOURCES.includes(subresource) &&
    matches.some((other) => other.group === group && other.resource === resource && !other.subresource)
  );
}

const allows = (wanted: string | undefined, found: string): boolean => !wanted || wanted === '*' || wanted === found;

function whyUnserved(match: AnyMatch, { resources, unavailableGroups }: ApiSurface): UnservedMatch | undefined {
  const { group, version, resource, subresource, scope } = match;
  const name = resourceName(match);
  const error = (message: string): UnservedMatch => ({ resource: name, state: 'error', message });
  const waiting = (message: string): UnservedMatch => ({ resource: name, state: 'waiting', message });
  if (group === '*' && resource === '*') return undefined;

  const inGroup = resources.filter((served) => group === '*' || served.group === group);
  const named = inGroup.filter((served) => allows(resource, served.resource));
  if (named.length === 0) {
    if (unavailableGroups.includes(group)) return waiting(`the server of the group ${group} does not answer`);
    if (group === '*') return waiting(`no group has ${resource}`);
    // Kubernetes requires a dot in the group of a custom resource, so no other group can still appear.
    if (inGroup.length === 0 && group.includes('.')) return waiting(`the group ${group} is not installed`);
    const problem =
      inGroup.length === 0 ? `there is no group "${group}"` : `the group "${group}" has no resource "${resource}"`;
    const meant = nearestTo(match, inGroup, resources);
    return error(`${problem}; the nearest is { group: "${meant.group}", resource: "${meant.resource}" }`);
  }

  const inVersion = named.filter((served) => allows(version, served.version));
  if (inVersion.length === 0) {
    const versions = [...new Set(named.map((served) => served.version))];
    return error(`${name} is not served in version ${version}; use ${versions.join(' or ')}`);
  }
  if (resource === '*') return undefined;
  if (!inVersion.some((served) => allows(scope, served.scope))) {
    return error(`${name} does not have the scope ${scope}; remove the scope`);
  }
  if (!subresource || subresource === '*' || inVersion.some((served) => !served.subresources)) return undefined;
  const subresources = inVersion.flatMap((served) => served.subresources ?? []);
  if (subresources.includes(subresource)) return undefined;
  const advice = subresources.length > 0 ? `the nearest is "${closest(subresource, subresources)}"` : 'it has none';
  return error(`${resource} has no subresource "${subresource}"; ${advice}`);
}

/** The resource that was probably meant: one of that name or kind, or else the most alike, in its group if possible. */
function nearestTo({ resource }: AnyMatch, inGroup: ServedResource[], all: ServedResource[]): ServedResource {
  const isNamed = (served: ServedResource): boolean => [served.resource, served.kind.toLowerCase()].includes(resource);
  const candidates = inGroup.length > 0 ? inGroup : all;
  const names = candidates.map((served) => served.resource);
  return inGroup.find(isNamed) ?? all.find(isNamed) ?? candidates[names.indexOf(closest(resource, names))]!;
}
