// Finds a policy's parameters in the files, or else in the cluster.
import { kinds, LookupError, matchesSelector } from '../../src/sdk.js';
import type { Context, KubeObject, Match, Resource, Unstructured, Watch } from '../../src/sdk.js';
import { andThen, type Awaitable } from './awaitable.js';
import { builtInKindOf } from './built-in-kinds.js';
import { mapAt } from './fields.js';
import type { Library } from './library.js';
import type { ParamKind, ParamRef } from './schema.js';
import type { Path, Source } from './source.js';
import type { Remark } from './subject.js';

/**
 * The parameters for a request in a namespace, or why there are none. The policy is evaluated once for each. The
 * function takes the whole context, since reading `cluster` is slow and parameters from files do not need it.
 */
export type FindParams = (
  namespace: string | undefined,
  context: Context,
) => Awaitable<(KubeObject | undefined)[] | Remark>;

/** The fields of a `Policy` that give it parameters. */
interface Params {
  findParams?: FindParams;
  paramsWatch?: Watch<KubeObject>;
}

/** The `paramKind` and `paramRef` of a policy, and where that `paramRef` is written. */
export interface ParamsWanted {
  paramKind: ParamKind | undefined;
  paramRef: ParamRef | undefined;
  source: Source;
  path: Path;
  /** The resources that the policy is for. */
  matches?: Match[];
  /** Set if the policy's `failurePolicy` is `Ignore`. */
  ignoresErrors?: boolean;
  /** Set to read the parameters from the cluster if no file holds them. */
  mayBeInCluster?: boolean;
}

const namespaceOf = ({ metadata }: KubeObject): string => metadata?.namespace || 'default';

/** A policy has parameters only if it has both a kind and a reference. */
export async function readParams(wanted: ParamsWanted, library: Library): Promise<Params> {
  const { paramKind, paramRef: ref, source, path, matches, ignoresErrors, mayBeInCluster } = wanted;
  if (!paramKind || !ref) return {};
  if (Boolean(ref.name) === Boolean(ref.selector)) source.complain(path, 'give either a name or a selector');

  const { apiVersion, kind } = paramKind;
  const isMeant = ({ metadata, ...type }: Unstructured): boolean =>
    type.apiVersion === apiVersion &&
    type.kind === kind &&
    (ref.name ? metadata?.name === ref.name : matchesSelector(ref.selector, metadata?.labels));
  const found = await library.find(kind, isMeant);
  const definitions = await library.find(kind, (object) => isDefinitionOf(kind, object));
  complainOfRepeats(found, source, path);

  const candidates = found.map(({ object }) => object);
  const resource = resourceOf(paramKind, definitions);
  // With no definition of the kind, its scope is guessed from how it is used.
  const namespaced = resource
    ? resource.scope === 'Namespaced'
    : Boolean(ref.namespace) || candidates.some(({ metadata }) => metadata?.namespace);
  if (!namespaced && ref.namespace) {
    source.complain([...path, 'namespace'], `a ${kind} has no namespace; remove this`);
    return {};
  }
  if (namespaced && !ref.namespace && matches?.length && matches.every(isOutsideNamespaces)) {
    source.complain(path, `the policy's objects have no namespace in which to find a ${kind}; give a namespace here`);
  }
  const isThere = candidates.some((object) => !ref.namespace || ref.namespace === namespaceOf(object));
  // Say nothing if a file could not be read, since that file may hold the parameters.
  const isMissing = !isThere && library.errors.size === 0;
  // A selector, or a name in each request's namespace, may find nothing on purpose: no one has been admitted yet.
  const namesOneObject = Boolean(ref.name) && (resource?.scope === 'Cluster' || Boolean(ref.namespace));
  if (isMissing && apiVersion === 'v1' && kind === 'Secret') {
    // This also stops `usher manifests`, which leaves Secrets out and then tries to start from what is left.
    source.complain(
      path,
      'no file holds its Secret, and "usher manifests" ships none; put the parameters in a ConfigMap',
    );
  } else if (isMissing && mayBeInCluster && resource) {
    const namespace = (namespaced && ref.namespace) || undefined;
    const paramsWatch = { ...resource, namespace, name: ref.name || undefined, labels: ref.selector?.matchLabels };
    return { findParams: paramFinder(paramsInCluster(paramsWatch, ref), ref, namespaced), paramsWatch };
  } else if (isMissing && mayBeInCluster) {
    source.complain(path, `no file holds its ${kind}; add that, or its CRD to have it read from the cluster`);
  } else if (isMissing && namesOneObject && ref.parameterNotFoundAction !== 'Allow' && !ignoresErrors) {
    const where = ref.namespace ? ` in the namespace ${ref.namespace}` : '';
    source.complain(path, `no file holds its ${kind}${where}, so every request would fail; add that to the files`);
  } else if (isMissing) {
    const fields = { binding: source.name, ...paramKind, ...(ref.namespace && { namespace: ref.namespace }) };
    library.log.warn(fields, 'no file holds the parameters of a CEL binding, and those in the cluster are not read');
  }
  return { findParams: paramFinder(paramsInFiles(candidates, namespaced), ref, namespaced) };
}

/** Whether no request for a resource has a namespace. That for a Namespace has its name. */
function isOutsideNamespaces({ group, resource }: Match): boolean {
  const known = builtInKindOf(group, resource);
  return known?.scope === 'Cluster' && known !== kinds.Namespace;
}

export function isDefinitionOf(kind: string, object: Unstructured): boolean {
  return object.kind === 'CustomResourceDefinition' && mapAt(object, 'spec', 'names').kind === kind;
}

function complainOfRepeats(params: Source[], source: Source, path: Path): void {
  const places = new Map<string, string>();
  for (const { object, kind, name, place } of params) {
    const key = `${namespaceOf(object)}/${name}`;
    const earlier = places.get(key);
    if (earlier) source.complain(path, `${kind} ${key} at ${place} is also defined at ${earlier}; remove one of them`);
    places.set(key, place);
  }
}

/** The resource of the parameters, if it is built in or among the `definitions`. */
function resourceOf({ apiVersion, kind }: ParamKind, definitions: Source[]): Resource<KubeObject> | undefined {
  const [version = '', group = ''] = apiVersion.split('/').reverse();
  const defined = definitions.map(({ spec }) => ({
    group: mapAt(spec).group,
    kind,
    resource: String(mapAt(spec, 'names').plural),
    scope: mapAt(spec).scope,
  }));
  const known = [...Object.values(kinds), ...defined].find((each) => each.group === group && each.kind === kind);
  if (!known) return undefined;
  return {
    group,
    version,
    kind,
    resource: known.resource,
    scope: known.scope === 'Namespaced' ? 'Namespaced' : 'Cluster',
  };
}

/** Gives the candidates in a namespace, or the cluster-scoped ones. */
type ParamsIn = (namespace: string | undefined, context: Context) => Awaitable<KubeObject[] | Remark>;

function paramsInFiles(candidates: Unstructured[], namespaced: boolean): ParamsIn {
  const byNamespace = new Map<string | undefined, KubeObject[]>();
  for (const object of candidates) {
    // An object that names no namespace is in `default`, where kubectl would put it.
    const namespace = namespaced ? object.metadata?.namespace || 'default' : undefined;
    if (!byNamespace.has(namespace)) byNamespace.set(namespace, []);
    byNamespace.get(namespace)!.push({ ...object, metadata: { ...object.metadata, namespace } });
  }
  return (namespace) => byNamespace.get(namespace) ?? [];
}

function paramsInCluster(watch: Watch<KubeObject>, { name, selector }: ParamRef): ParamsIn {
  return async (namespace, { cluster }) => {
    try {
      const found = name ? [await cluster.get(watch, name, namespace)] : await cluster.list(watch, { namespace });
      return found
        .filter((one) => one !== undefined)
        .filter(({ metadata }) => matchesSelector(selector, metadata?.labels));
    } catch (error) {
      if (!(error instanceof LookupError)) throw error;
      return { type: 'undecided', message: `could not read its parameters: ${error.message}` };
    }
  };
}

const unconfigured = (why: string): Remark => ({ type: 'grave error', message: `failed to configure binding: ${why}` });

function paramFinder(paramsIn: ParamsIn, ref: ParamRef, namespaced: boolean): FindParams {
  return (ofRequest, context) => {
    const namespace = ref.namespace || (namespaced ? ofRequest : undefined);
    if (namespaced && !namespace) {
      return unconfigured('cannot use namespaced paramRef in policy binding that matches cluster-scoped resources');
    }
    return andThen(paramsIn(namespace, context), (found) => {
      if (!Array.isArray(found) || found.length > 0 || ref.parameterNotFoundAction === 'Allow') return found;
      return unconfigured('no params found for policy binding with `Deny` parameterNotFoundAction');
    });
  };
}
