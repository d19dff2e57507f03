import { LookupError, type ListOptions, type Lookups, type Watch } from '../contract/cluster.js';
import { withFields } from '../base/json.js';
import { freeze } from '../base/json-text.js';
import { getOrCreate } from '../base/maps.js';
import { kinds } from '../kube/kinds.js';
import type { KubeObject, Unstructured } from '../kube/objects.js';
import { resourceName, type Kind, type Resource, groupVersionOf, usualPlural } from '../kube/resource.js';
import { meetsAll, requirementsOf } from '../kube/selectors.js';
import type { KindTable } from './kind-table.js';
import { asReceived } from './request.js';

/** A question that only a cluster could answer. */
export class OfflineError extends LookupError {}

/** The files lack a Namespace. That leaves open only what it holds, not whether it exists. */
export class NamespaceLackingError extends OfflineError {
  constructor(readonly namespace: string) {
    super(
      `depends on the labels of Namespace ${namespace}; supply it with --objects or --kubeconfig, ` +
        'or pass --assume-absent if it has none',
    );
  }
}

/** A question that the cluster behind the files did not answer, as when the user may not read the object. */
export class UnreadError extends LookupError {}

/** The objects that stand in for a cluster. */
export interface Files {
  /** What the cluster already holds. Of each kind among them, it is taken to hold no others. */
  stored: Unstructured[];
  /** What is about to be applied. It takes the place of a stored object of the same name. */
  inputs?: Unstructured[];
  /** The namespace of objects that name none. Default `default`. */
  namespace?: string;
  /** Set if the cluster holds nothing else, of any kind. Without it, a lookup that the files cannot answer throws. */
  complete?: boolean;
  /** Answers what the files lack. */
  cluster?: Lookups;
}

interface Entry {
  object: Unstructured;
  manifest: Unstructured;
  isStored: boolean;
}

/** The objects of one kind by namespace, then name. Under one name, inputs come last. */
type Shelf = Map<string | undefined, Map<string, Entry[]>>;

/** Objects from files, standing in for a cluster. */
export class ObjectStore {
  readonly #table: KindTable;
  readonly #files: Files;
  readonly #manifests = new Map<string, Omit<Entry, 'object'>[]>();
  readonly #shelves = new Map<string, Shelf>();

  constructor(table: KindTable, files: Files) {
    this.#table = table;
    this.#files = files;
    const add = (manifest: Unstructured, isStored: boolean): void => {
      const key = `${groupVersionOf(manifest.apiVersion).group}/${manifest.kind}`;
      if (manifest.metadata?.name) getOrCreate(this.#manifests, key, () => []).push({ manifest, isStored });
    };
    for (const manifest of files.stored) add(manifest, true);
    for (const manifest of files.inputs ?? []) add(manifest, false);
  }

  /** The object as the cluster holds it now, whatever the inputs say. */
  async stored(kind: Kind<KubeObject>, name: string, namespace?: string): Promise<Unstructured | undefined> {
    const entries = this.#shelf(kind).get(namespace)?.get(name);
    const supplied = entries?.findLast(({ isStored }) => isStored)?.object;
    return supplied ?? (name ? this.#files.cluster?.get(kind as Kind, name, namespace) : undefined);
  }

  /** Whether an object of this kind that the files lack is not in the cluster either. */
  isComplete({ group, kind }: Kind<KubeObject>): boolean {
    if (this.#files.cluster) return true;
    // The definitions always count as complete. Discovery lists them, and must work where none was supplied.
    if (kind === 'CustomResourceDefinition') return true;
    // Stored objects come first, so the first one tells whether any of this kind was supplied as stored.
    const [first] = this.#manifests.get(`${group}/${kind}`) ?? [];
    return this.#files.complete === true || first?.isStored === true;
  }

  /**
   * Lookups on the files. They leave out `pending`, the input under review, since the cluster would not hold it yet.
   */
  lookups(pending?: Unstructured): Lookups {
    const current = (entries?: Entry[]): Unstructured | undefined =>
      entries?.findLast(({ manifest, isStored }) => isStored || manifest !== pending)?.object;

    const { cluster, complete } = this.#files;

    const get = async (resource: Watch<KubeObject>, name: string, namespace?: string): Promise<unknown> => {
      const kind = this.#kindOf(resource, namespace);
      if (kind.scope === 'Namespaced' && namespace === undefined) {
        throw new LookupError(`a lookup of ${resourceName(resource)} needs a namespace`);
      }
      const found = current(this.#shelf(kind).get(namespace)?.get(name));
      if (found) return inVersion(found, resource);
      if (cluster) return cluster.get(untrimmed(resource), name, namespace);
      if (kind.group === '' && kind.kind === 'Namespace') {
        if (!complete) throw new NamespaceLackingError(name);
        return freeze(asReceived({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }, kinds.Namespace, ''));
      }
      if (this.isComplete(kind)) return undefined;
      throw unsupplied(`${kind.kind || resourceName(resource)} ${namespace ? `${namespace}/` : ''}${name}`);
    };

    const list = async (resource: Watch<KubeObject>, { namespace, labels }: ListOptions = {}): Promise<unknown[]> => {
      const kind = this.#kindOf(resource, namespace);
      const manifests = this.#manifests.get(`${kind.group}/${kind.kind}`) ?? [];
      if (!resource.optional && !this.isComplete(kind) && manifests.every(({ manifest }) => manifest === pending)) {
        throw unsupplied(`the list of ${resourceName(resource)}${namespace ? ` in ${namespace}` : ''}`);
      }
      if (manifests.length === 0 && !cluster) return [];
      const shelf = this.#shelf(kind);
      const wanted = requirementsOf({ matchLabels: labels });
      const namespaces = namespace ? [shelf.get(namespace)] : [...shelf.values()];
      const inFiles = namespaces
        .flatMap((names) => [...(names?.values() ?? [])])
        .map(current)
        .filter((object) => object !== undefined)
        .filter(({ metadata }) => meetsAll(wanted, metadata?.labels))
        .map((object) => inVersion(object, resource));
      const inCluster = (await cluster?.list(untrimmed(resource), { namespace, labels })) ?? [];
      const isReplaced = ({ metadata }: KubeObject): boolean =>
        current(shelf.get(metadata?.namespace)?.get(metadata?.name ?? '')) !== undefined;
      return [...inFiles, ...inCluster.filter((object) => !isReplaced(object))];
    };

    return { get, list } as Lookups;
  }

  /** The kind and scope of a resource that is looked up. A scope that nothing states is guessed from the objects. */
  #kindOf(resource: Resource<KubeObject>, namespace: string | undefined): Kind<KubeObject> {
    const kind = this.#table.kindNameOf(resource) ?? this.#guessKindName(resource);
    const { group } = resource;
    const hasNamespaces = (): boolean =>
      this.#manifests.get(`${group}/${kind}`)?.some(({ manifest }) => manifest.metadata?.namespace) === true;
    const scope =
      this.#table.namesOf(group, kind)?.scope ??
      resource.scope ??
      (namespace || hasNamespaces() ? 'Namespaced' : 'Cluster');
    return withFields(resource, { kind, scope });
  }

  /** The kind in the files that has this resource as its usual plural. It is empty if no file could hold the resource. */
  #guessKindName(resource: Resource<KubeObject>): string {
    const { group } = resource;
    const undescribed = [...this.#manifests.keys()]
      .filter((key) => key.startsWith(`${group}/`))
      .map((key) => key.slice(group.length + 1))
      .filter((kind) => !this.#table.namesOf(group, kind));
    if (undescribed.length === 0) return '';
    const guess = undescribed.find((kind) => usualPlural(kind) === resource.resource);
    if (guess) return guess;
    throw new OfflineError(
      `nothing says which kind ${resourceName(resource)} is; supply its CustomResourceDefinition or look it up with defineKind`,
    );
  }

  /**
   * The objects of a kind, with their defaults. A shelf is built on first use, since most kinds are never asked for.
   */
  #shelf(kind: Kind<KubeObject>): Shelf {
    const key = `${kind.group}/${kind.kind}`;
    return getOrCreate(this.#shelves, `${key}/${kind.scope}`, () => {
      const shelf: Shelf = new Map();
      for (const { manifest, isStored } of this.#manifests.get(key) ?? []) {
        const written = { ...kind, ...groupVersionOf(manifest.apiVersion) };
        const schema = this.#table.schemaOf(written);
        const object = freeze(asReceived(manifest, written, this.#files.namespace ?? 'default', schema));
        const { namespace, name = '' } = object.metadata ?? {};
        const names = getOrCreate(shelf, namespace, () => new Map<string, Entry[]>());
        getOrCreate(names, name, () => []).push({ object, manifest, isStored });
      }
      return shelf;
    });
  }
}

/** A watch that leaves objects whole enough for the caller of the store, which selects and trims them itself. */
function untrimmed(watch: Watch<KubeObject>): Watch<KubeObject> {
  return { ...watch, trim: undefined, metadataOnly: watch.metadataOnly && !watch.fields };
}

function unsupplied(what: string): OfflineError {
  return new OfflineError(
    `needs ${what}; supply it with --objects or --kubeconfig, or pass --assume-absent if the cluster has none`,
  );
}

function inVersion(object: Unstructured, { version }: Resource<KubeObject>): Unstructured {
  if (groupVersionOf(object.apiVersion).version === version) return object;
  throw new OfflineError(`needs ${object.kind} ${object.metadata?.name} as ${version}; supply it in that version`);
}
