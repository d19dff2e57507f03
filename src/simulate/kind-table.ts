import { isRecord, valueAt } from '../base/json.js';
import { getOrCreate } from '../base/maps.js';
import type { CustomSchema } from '../kube/defaults/custom-resources.js';
import { kinds } from '../kube/kinds.js';
import { coversResource } from '../admission/match.js';
import type { KubeObject, Unstructured } from '../kube/objects.js';
import type { Binding } from '../admission/binding.js';
import type { Registry } from '../admission/registry.js';
import { crdsOf } from '../admission/shipped.js';
import type { Operation } from '../kube/request.js';
import { groupVersionOf, resourceName, usualPlural, type Kind, type Match } from '../kube/resource.js';

type BindingScope = Pick<Binding, 'handler' | 'matches' | 'operations'>;
type Scope = Kind['scope'];
type Names = Pick<Kind, 'resource'> & { scope?: Scope };

/** Built-in kinds that are too rarely written by hand to be among the typed `kinds`. */
const RARE_KINDS: Match[] = [
  { group: '', kind: 'Event', resource: 'events', scope: 'Namespaced' },
  { group: '', kind: 'Binding', resource: 'bindings', scope: 'Namespaced' },
  { group: 'events.k8s.io', kind: 'Event', resource: 'events', scope: 'Namespaced' },
  { group: 'flowcontrol.apiserver.k8s.io', kind: 'FlowSchema', resource: 'flowschemas', scope: 'Cluster' },
  {
    group: 'flowcontrol.apiserver.k8s.io',
    kind: 'PriorityLevelConfiguration',
    resource: 'prioritylevelconfigurations',
    scope: 'Cluster',
  },
  { group: 'networking.k8s.io', kind: 'IPAddress', resource: 'ipaddresses', scope: 'Cluster' },
  { group: 'networking.k8s.io', kind: 'ServiceCIDR', resource: 'servicecidrs', scope: 'Cluster' },
  { group: 'resource.k8s.io', kind: 'DeviceClass', resource: 'deviceclasses', scope: 'Cluster' },
  { group: 'resource.k8s.io', kind: 'ResourceClaim', resource: 'resourceclaims', scope: 'Namespaced' },
  { group: 'resource.k8s.io', kind: 'ResourceClaimTemplate', resource: 'resourceclaimtemplates', scope: 'Namespaced' },
  { group: 'resource.k8s.io', kind: 'ResourceSlice', resource: 'resourceslices', scope: 'Cluster' },
  { group: 'storage.k8s.io', kind: 'CSINode', resource: 'csinodes', scope: 'Cluster' },
  { group: 'storage.k8s.io', kind: 'CSIStorageCapacity', resource: 'csistoragecapacities', scope: 'Namespaced' },
  { group: 'storage.k8s.io', kind: 'VolumeAttributesClass', resource: 'volumeattributesclasses', scope: 'Cluster' },
];

const BUILT_IN_RESOURCES = new Set([...Object.values(kinds), ...RARE_KINDS].map(({ resource }) => resource));

export interface ResolvedKind {
  kind: Kind;
  /** What had to be assumed, if a rule may see the object. */
  assumption?: string;
  /** Why it is not known whether some rule applies. */
  doubt?: { handler: string; message: string };
}

/** Discovery without a cluster: from the built-in kinds, CustomResourceDefinitions and what the rules match. */
export class KindTable {
  readonly #names = new Map<string, Names>();
  readonly #kindNames = new Map<string, string>();
  readonly #definitions = new Map<string, Unstructured>();
  readonly #rules: BindingScope[];
  /** The answers of `resolve`, by all that they depend on. */
  readonly #resolved = new Map<string, ResolvedKind>();

  /** Takes the CustomResourceDefinitions among `objects`, and ignores the rest. `served` is a cluster's own list. */
  constructor(registry: Registry | undefined, objects: Iterable<Unstructured> = [], served: Kind[] = []) {
    this.#rules = (registry?.groups ?? []).flatMap(({ bindings }) =>
      bindings
        .filter(({ implied }) => !implied)
        .map(({ handler, matches, operations }) => ({
          handler,
          operations,
          matches: matches.filter(({ subresource }) => !subresource || subresource === '*'),
        })),
    );
    // A later source overrides an earlier one: first the rules, then definitions, then the kinds that are served.
    for (const match of this.#rules.flatMap(({ matches }) => matches)) this.#add(match);
    for (const { group, kind, resource } of registry?.workloadKinds ?? [])
      this.#add({ group, kind, resource, scope: 'Namespaced' });
    for (const object of [...(registry ? crdsOf(registry) : []), ...objects]) this.#addDefinition(object);
    for (const kind of [...Object.values(kinds), ...RARE_KINDS, ...served]) this.#add(kind);
  }

  #add({ group, kind, resource, scope }: Match<KubeObject>): void {
    if (!kind || resource === '*') return;
    const key = `${group}/${kind}`;
    this.#names.set(key, { resource, scope: scope ?? this.#names.get(key)?.scope });
    this.#kindNames.set(`${group}/${resource}`, kind);
  }

  #addDefinition(object: Unstructured): void {
    const { apiVersion, spec } = object;
    if (object.kind !== 'CustomResourceDefinition' || apiVersion !== 'apiextensions.k8s.io/v1') return;
    if (!isRecord(spec) || !isRecord(spec.names)) return;
    const { group, names } = spec;
    if (typeof group !== 'string' || typeof names.kind !== 'string' || typeof names.plural !== 'string') return;
    const scope = spec.scope === 'Cluster' ? 'Cluster' : 'Namespaced';
    this.#add({ group, kind: names.kind, resource: names.plural, scope });
    this.#definitions.set(`${group}/${names.kind}`, object);
  }

  /** The plural and, if known, the scope. `undefined` if nothing describes the kind. */
  namesOf(group: string, kind: string): Names | undefined {
    return this.#names.get(`${group}/${kind}`);
  }

  kindNameOf({ group, resource, kind }: Match<KubeObject>): string | undefined {
    return this.#kindNames.get(`${group}/${resource}`) ?? kind;
  }

  /** The schema of a custom resource whose definition was supplied. */
  schemaOf({ group, version, kind }: Kind<KubeObject>): CustomSchema | undefined {
    const { versions } = (this.#definitions.get(`${group}/${kind}`)?.spec ?? {}) as { versions?: unknown };
    const found = (Array.isArray(versions) ? versions : []).filter(isRecord).find(({ name }) => name === version);
    const openAPIV3Schema = valueAt(found, 'schema.openAPIV3Schema');
    if (!openAPIV3Schema) return undefined;
    return { openAPIV3Schema, hasStatusSubresource: isRecord(valueAt(found, 'subresources.status')) };
  }

  /** The kind of an object. If nothing describes it, its plural and scope are guessed, and the result says so. */
  resolve(object: KubeObject, operation: Operation = 'CREATE'): ResolvedKind {
    const key = `${operation} ${Boolean(object.metadata?.namespace)} ${object.apiVersion} ${object.kind}`;
    return getOrCreate(this.#resolved, key, () => this.#resolve(object, operation));
  }

  #resolve(object: KubeObject, operation: Operation): ResolvedKind {
    const { group, version } = groupVersionOf(object.apiVersion);
    const name = object.kind ?? '';
    const known = this.namesOf(group, name);
    const resource = known?.resource ?? usualPlural(name);
    const covers = (match: Match<KubeObject>): boolean => coversResource(match, group, resource, '');
    const rules = this.#rules.filter(({ operations }) => operations.includes(operation));
    const covering = rules.flatMap(({ matches }) => matches.filter(covers));
    const scope = known?.scope ?? covering.find((match) => match.resource === resource && match.scope)?.scope;
    const kind: Kind = { group, version, kind: name, resource, scope: scope ?? 'Namespaced' };

    const isAssumed = !known || (!scope && !object.metadata?.namespace);
    const scopeWord = kind.scope === 'Cluster' ? 'cluster-scoped' : 'namespaced';
    const assumption = `${name} is taken to be the ${scopeWord} resource ${resourceName(kind)}; ${REMEDY}`;

    // The guessed plural is taken to be right if a rule names it and it belongs to no other kind.
    const isNamed = covering.some((match) => match.resource === resource);
    const isSettled = known !== undefined || (isNamed && !this.kindNameOf({ group, resource }));
    const doubtAboutName = isSettled ? undefined : this.#doubtAboutName(kind, rules);
    return {
      kind,
      assumption: isAssumed && covering.length > 0 ? assumption : undefined,
      doubt: doubtAboutName ?? doubtAboutVersion(kind, rules),
    };
  }

  /**
   * For a kind that nothing describes: the rule that may be meant for it although its guessed plural does not match.
   */
  #doubtAboutName({ group, kind }: Kind, rules: BindingScope[]): ResolvedKind['doubt'] {
    for (const { handler, matches } of rules) {
      const meant = matches
        .map((match) => (match.group === group ? this.kindNameOf(match) : undefined))
        .find((name) => name?.toLowerCase() === kind.toLowerCase());
      if (meant) return { handler, message: `nothing describes the kind ${kind}; did you mean "${meant}"?` };
      const nameless = matches.find(
        (match) =>
          [group, '*'].includes(match.group) &&
          match.resource !== '*' &&
          !this.kindNameOf(match) &&
          !BUILT_IN_RESOURCES.has(match.resource) &&
          mayBePluralOf(kind, match.resource),
      );
      if (nameless) return { handler, message: `${kind} may be the kind of ${resourceName(nameless)}; ${REMEDY}` };
    }
    return undefined;
  }
}

/** The rule that wants this kind only in another version. A cluster would convert the object, but usher cannot. */
function doubtAboutVersion({ group, version, kind, resource }: Kind, rules: BindingScope[]): ResolvedKind['doubt'] {
  for (const { handler, matches } of rules) {
    const wanted = matches
      .filter((match) => coversResource(match, group, resource, ''))
      .map((match) => match.version ?? '*');
    if (wanted.length === 0 || wanted.includes('*') || wanted.includes(version)) continue;
    const message = `it takes a cluster to convert this ${kind} from ${version} to ${wanted[0]}; write it as ${wanted[0]}`;
    return { handler, message };
  }
  return undefined;
}

const REMEDY = 'to be sure, supply its CustomResourceDefinition or match it with defineKind';

/** How an ending can change in a plural that ends in s: `index` gives `indices`, and some tools make `gatewaies`. */
const PLURAL_ENDINGS: [RegExp, string][] = [
  [/$/, ''],
  [/$/, 's'],
  [/$/, 'es'],
  [/z$/, 'zzes'],
  [/y$/, 'ies'],
  [/is$/, 'es'],
  [/[ei]x$/, 'ices'],
  [/fe?$/, 'ves'],
];

/** Whether a resource could be a kind's plural, as `cacti` could be for Cactus, but not `gateways` for GatewayClass. */
function mayBePluralOf(kind: string, resource: string): boolean {
  const name = kind.toLowerCase().replaceAll('-', '');
  const plural = resource.replaceAll('-', '');
  // An irregular plural, such as `people`, may keep no more than its first letter.
  if (!plural.endsWith('s')) return plural[0] === name[0];
  return PLURAL_ENDINGS.some(([ending, replacement]) => name.replace(ending, replacement) === plural);
}
