import type { Served } from '../admission/discovery.js';
import { UNREVIEWED_GROUP } from '../kube/request.js';
import { coversResource } from '../admission/match.js';
import type { KubeObject } from '../kube/objects.js';
import type { Binding } from '../admission/binding.js';
import type { Registry } from '../admission/registry.js';
import { resourceName, type Kind, type Match, groupVersionOf } from '../kube/resource.js';

/** Stored objects that an audit reads, and for whom. */
export interface Audited {
  /** The rule that judges them. Absent for workloads that are read for the sake of their Pods. */
  binding?: Binding;
  match: Match<KubeObject>;
}

/** Rules that an audit leaves out by design. They do not make it incomplete. */
export interface Skipped {
  handler: string;
  /** What the rule matches. */
  resources: string[];
  reason: string;
}

/** One list to read from the cluster, and the rules that see its objects. */
export interface Listing {
  kind: Kind;
  bindings: Set<Binding>;
  /** Whether the objects are workloads whose Pods are judged too. */
  judgesPods: boolean;
}

export interface AuditPlan {
  listings: Listing[];
  notes: string[];
  errors: string[];
}

const isWhole = ({ subresource }: Match<KubeObject>): boolean => !subresource || subresource === '*';

function whyNotAudited({ rule, operations, matches, implied }: Binding): string | undefined {
  if (implied) return 'it is only for updates';
  if (rule.admissionOnly) return 'it applies only at admission';
  if (!operations.includes('CREATE')) return `it sees only ${operations.join(' and ')}`;
  return matches.some(isWhole) ? undefined : 'a subresource is not stored';
}

export function isAudited(binding: Binding): boolean {
  return whyNotAudited(binding) === undefined;
}

/** All that an audit lists. Its RBAC is made from this too, so the two cannot differ. */
export function auditedMatches({ groups, preview }: Registry): Audited[] {
  const ofRules = groups
    .flatMap(({ bindings }) => bindings)
    .filter(isAudited)
    .flatMap((binding) => binding.matches.filter(isWhole).map((match) => ({ binding, match })));
  const ofPreview = (preview?.bindings ?? []).flatMap(({ matches }) => matches.map((match) => ({ match })));
  return [...ofRules, ...ofPreview];
}

export function skippedRules({ handlers, groups }: Registry): Skipped[] {
  return handlers.flatMap(({ handler: { name: handler }, mode }) => {
    const bindings = groups.flatMap((group) => group.bindings).filter((one) => one.handler === handler && !one.implied);
    if (bindings.length === 0)
      return { handler, resources: [], reason: mode === 'off' ? 'it is off' : 'it has no rules' };
    const byReason = new Map<string, string[]>();
    for (const binding of bindings) {
      const reason = whyNotAudited(binding);
      if (reason) byReason.set(reason, [...(byReason.get(reason) ?? []), ...binding.matches.map(resourceName)]);
    }
    return [...byReason].map(([reason, names]) => ({ handler, resources: [...new Set(names)].sort(), reason }));
  });
}

/** Plans the lists to read, given the kinds that the cluster serves. With a `namespace`, only those within it. */
export function planOf(registry: Registry, { kinds, unavailable }: Served, namespace: string | undefined): AuditPlan {
  const listings: Listing[] = [];
  const notes = new Set<string>();
  const errors = new Set<string>();
  const hasVersion = ({ match }: Audited): boolean => (match.version ?? '*') !== '*';
  const all = auditedMatches(registry);
  // Rules that name a version go first, so that the others can share their lists.
  for (const { binding, match } of [...all.filter(hasVersion), ...all.filter((one) => !hasVersion(one))]) {
    const unknown = unavailable.filter((apiVersion) => mayServe(apiVersion, match));
    for (const name of unknown) errors.add(`the server of ${name} is not answering; see "kubectl get apiservices"`);
    const covered = kinds.filter((kind) => covers(match, kind));
    if (covered.length === 0 && unknown.length === 0) {
      const version = hasVersion({ binding, match }) ? ` in ${match.version}` : '';
      notes.add(`the cluster does not serve ${resourceName({ ...match, subresource: undefined })}${version}`);
    }

    for (const name of new Set(covered.map(resourceName))) {
      const versions = covered.filter((kind) => resourceName(kind) === name);
      const preferred = versions[0]!;
      if (preferred.group === UNREVIEWED_GROUP) {
        if (match.resource !== '*') notes.add(`no webhook sees ${name}`);
      } else if (namespace !== undefined && preferred.scope === 'Cluster') {
        notes.add(`${name} are in no namespace; audit them with --all-namespaces`);
      } else {
        const listing = listingFor(versions, listings);
        if (binding) listing.bindings.add(binding);
        else listing.judgesPods = true;
      }
    }
  }
  return { listings, notes: [...notes], errors: [...errors] };
}

/** The listing of a resource in any of these versions. If there is none yet, one is added for the first. */
function listingFor(versions: Kind[], listings: Listing[]): Listing {
  let listing = listings.find(({ kind }) => versions.includes(kind));
  if (!listing) {
    listing = { kind: versions[0]!, bindings: new Set(), judgesPods: false };
    listings.push(listing);
  }
  return listing;
}

function fitsVersion({ version: wanted = '*' }: Match<KubeObject>, version: string): boolean {
  return wanted === '*' || wanted === version;
}

function covers(match: Match<KubeObject>, { group, version, resource, scope }: Kind): boolean {
  const fitsScope = match.resource !== '*' || (match.scope ?? scope) === scope;
  return coversResource(match, group, resource, '') && fitsVersion(match, version) && fitsScope;
}

function mayServe(apiVersion: string, match: Match<KubeObject>): boolean {
  const { group, version } = groupVersionOf(apiVersion);
  return [group, '*'].includes(match.group) && fitsVersion(match, version);
}
