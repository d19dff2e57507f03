import type { KubeObject } from '../kube/objects.js';
import type { AdmissionRequest } from '../kube/request.js';
import type { Match } from '../kube/resource.js';
import type { Binding } from './binding.js';
import type { Group } from './groups.js';

/** Finds the rules that may match a request, at a cost that does not grow with those that cannot. */
export class RuleIndex {
  readonly #groups: Group[];
  readonly #resources: Set<string>;
  readonly #found = new Map<string, Group[]>();

  /** With `keep`, only the rules for which it is true are ever found. */
  constructor(groups: Group[], keep: RuleFilter = () => true) {
    this.#groups = cutDown(groups, keep);
    const matches = this.#groups.flatMap(({ bindings }) => bindings).flatMap((binding) => binding.matches);
    this.#resources = new Set(matches.map(({ resource }) => resource));
  }

  /** The groups, in order, cut down to the rules for the request's resource and operation. */
  find({ operation, resource: { resource }, subResource }: AdmissionRequest): Group[] {
    // All resources that no rule names share one key, so that callers cannot grow the map.
    const named = this.#resources.has(resource) ? resource : '*';
    const key = subResource ? `${operation} ${named}/` : `${operation} ${named}`;
    let groups = this.#found.get(key);
    if (!groups) {
      const fits = (match: Match<KubeObject>): boolean =>
        (match.resource === named || match.resource === '*') &&
        (match.subresource === '*' || Boolean(match.subresource) === Boolean(subResource));
      const mayMatch = ({ operations, matches }: Binding): boolean =>
        operations.includes(operation) && matches.some(fits);
      groups = cutDown(this.#groups, mayMatch);
      this.#found.set(key, groups);
    }
    return groups;
  }
}

type RuleFilter = (binding: Binding, group: Group) => boolean;

function cutDown(groups: Group[], keep: RuleFilter): Group[] {
  return groups
    .map((group) => ({ ...group, bindings: group.bindings.filter((binding) => keep(binding, group)) }))
    .filter(({ bindings }) => bindings.length > 0);
}
