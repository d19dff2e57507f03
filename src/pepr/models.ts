// In Pepr, a class stands for a kind. This file knows which class stands for which.
import { sameJson } from '../base/patch.js';
import type { KubeObject } from '../kube/objects.js';
import type { Match, Resource } from '../kube/resource.js';

export type Model<T extends KubeObject = KubeObject> = new () => T;

export interface GroupVersionKind {
  group: string;
  version?: string;
  kind: string;
  plural?: string;
}

/** The base class of custom resources. */
export class GenericKind {
  declare apiVersion?: string;
  declare kind?: string;
  declare metadata?: KubeObject['metadata'];
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- capabilities were written against Pepr's `any`
  [field: string]: any;
}

type Registered = GroupVersionKind & Pick<Match, 'scope'>;

const byClass = new WeakMap<Model, Registered>();
/** Pepr knows a class by its name alone, so a class of @kubernetes/client-node stands for its kind too. */
const byName = new Map<string, Registered>();

/** The class of a built-in kind. It has the name that it has in Pepr. */
export function modelOf<T extends KubeObject>(match: Match<T>, name: string = `V1${match.kind}`): Model<T> {
  const { group, version, kind = '', resource: plural, scope } = match;
  const model = Object.defineProperty(class {} as Model<T>, 'name', { value: name });
  byClass.set(model, { group, version, kind, plural, scope });
  byName.set(name, byClass.get(model)!);
  return model;
}

/** Says which custom resource a class stands for. */
export function RegisterKind(model: Model, kind: GroupVersionKind): void {
  const known = byClass.get(model);
  // Modules that catch this error compare its text with Pepr's.
  if (known && !sameJson(known, kind)) throw new Error(`GVK ${model.name} already registered`);
  byClass.set(model, kind);
  // A module's own class must not take the name of a built-in kind from the other modules.
  if (!byName.get(model.name)?.scope) byName.set(model.name, kind);
}

export function modelToGroupVersionKind(name: string): GroupVersionKind | undefined {
  const known = byName.get(name);
  if (!known?.scope) return known;
  const { group, version, kind, plural } = known;
  return { kind, version, group, ...(plural !== guessPlural(kind) && { plural }) };
}

const guessPlural = (kind: string): string => `${kind.toLowerCase()}s`;

/** What a class, or the kind that is given in its place, stands for. */
export function matchOf(model: Model | undefined, given?: GroupVersionKind): Match<KubeObject> {
  const known: Registered | undefined = given ?? (model && (byClass.get(model) ?? byName.get(model.name)));
  if (!known) {
    throw new Error(
      `the kind of ${model?.name ?? 'this When'} is not known; pass { group, version, kind, plural } to When or RegisterKind`,
    );
  }
  const { group, version, kind, plural, scope } = known;
  // Pepr appends an s. Where that is unlikely to be the plural, the rule would never be called, and nobody told.
  if (!plural && /([^aeiou]y|[sxz]|[cs]h)$/.test(kind)) {
    throw new Error(`the plural of ${kind} cannot be guessed; add "plural", as kubectl api-resources lists it`);
  }
  return { group, version, kind, resource: plural ?? guessPlural(kind), ...(scope && { scope }) };
}

/** A match as something to read or watch, which takes a version. Pepr assumes `v1` only for the core group. */
export function resourceOf(match: Match<KubeObject>): Resource<KubeObject> {
  const version = match.version ?? (match.group ? undefined : 'v1');
  if (!version) throw new Error(`the version of ${match.kind} is not known; pass "version" to When or RegisterKind`);
  return { ...match, version };
}
