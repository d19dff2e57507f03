// Finds a policy's parameters in the files.
import { kinds, matchesSelector, type KubeObject, type Unstructured } from '../../src/sdk.js';
import { mapAt } from './fields.js';
import type { Library } from './library.js';
import type { ParamKind, ParamRef } from './schema.js';
import type { Path, Source } from './source.js';

/** The parameters for a request in a namespace, or why there are none. The policy is evaluated once for each. */
export type FindParams = (namespace: string | undefined) => (KubeObject | undefined)[] | string;

/** The `paramKind` and `paramRef` of a policy, and where that `paramRef` is written. */
export interface ParamsWanted {
  paramKind: ParamKind | undefined;
  paramRef: ParamRef | undefined;
  source: Source;
  path: Path;
}

const namespaceOf = ({ metadata }: KubeObject): string => metadata?.namespace || 'default';

/** Gives `Policy.findParams`. A policy has parameters only if it has both a kind and a reference. */
export async function readParams(wanted: ParamsWanted, library: Library): Promise<FindParams | undefined> {
  const { paramKind, paramRef: ref, source, path } = wanted;
  if (!paramKind || !ref) return undefined;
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
  const isThere = candidates.some((object) => !ref.namespace || ref.namespace === namespaceOf(object));
  // Say nothing if a file could not be read, since that file may hold the parameters.
  const isMissing = !isThere && library.errors.size === 0;
  if (isMissing && apiVersion === 'v1' && kind === 'Secret') {
    // This also stops `usher manifests`, which leaves Secrets out and then tries to start from what is left.
    source.complain(
      path,
      'no file holds its Secret, and "usher manifests" ships none; put the parameters in a ConfigMap',
    );
  } else if (isMissing) {
    const fields = { binding: source.name, ...paramKind, ...(ref.namespace && { namespace: ref.namespace }) };
    library.log.warn(fields, 'no file holds the parameters of a CEL binding, and those in the cluster are not read');
  }
  const objects = [...candidates, ...definitions.map(({ object }) => object)];
  return paramFinder(candidates, ref, isNamespaced(paramKind, ref, objects));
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

/** Whether the parameters' kind is namespaced. With no definition of it, that is guessed from how it is used. */
function isNamespaced({ apiVersion, kind }: ParamKind, ref: ParamRef, objects: Unstructured[]): boolean {
  const group = apiVersion.includes('/') ? apiVersion.split('/')[0] : '';
  const definitions = objects
    .filter((object) => object.kind === 'CustomResourceDefinition')
    .map(({ spec }) => spec as { group?: string; scope?: string; names?: { kind?: string } } | undefined)
    .map((spec) => ({ group: spec?.group, scope: spec?.scope, kind: spec?.names?.kind }));
  const known = [...Object.values(kinds), ...definitions].find((each) => each.group === group && each.kind === kind);
  if (known) return known.scope === 'Namespaced';
  return Boolean(ref.namespace) || objects.some((object) => object.kind === kind && object.metadata?.namespace);
}

function paramFinder(candidates: Unstructured[], ref: ParamRef, namespaced: boolean): FindParams {
  const byNamespace = new Map<string | undefined, KubeObject[]>();
  for (const object of candidates) {
    // An object that names no namespace is in `default`, where kubectl would put it.
    const namespace = namespaced ? object.metadata?.namespace || 'default' : undefined;
    if (!byNamespace.has(namespace)) byNamespace.set(namespace, []);
    byNamespace.get(namespace)!.push({ ...object, metadata: { ...object.metadata, namespace } });
  }

  return (ofRequest) => {
    const namespace = ref.namespace || (namespaced ? ofRequest : undefined);
    if (namespaced && !namespace) {
      return 'cannot use namespaced paramRef in policy binding that matches cluster-scoped resources';
    }
    if (!namespaced && namespace) return 'paramRef.namespace must not be provided for a cluster-scoped `paramKind`';
    const found = byNamespace.get(namespace) ?? [];
    if (found.length > 0 || ref.parameterNotFoundAction === 'Allow') return found;
    return 'no params found for policy binding with `Deny` parameterNotFoundAction';
  };
}
