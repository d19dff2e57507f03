import type { KubeObject, Unstructured } from './objects.js';

/**
 * What a rule matches. `*` as group or resource matches any. As subresource, it matches the resource and all below it.
 */
export interface Match<T extends KubeObject = Unstructured> {
  /** `''` for the core group. */
  group: string;
  /** Without it, objects arrive in whichever version the client used. */
  version?: string;
  /** The plural, as in `kubectl api-resources`. */
  resource: string;
  subresource?: string;
  scope?: 'Namespaced' | 'Cluster';
  kind?: string;
  /** Never set. It carries the type of the matched objects to the rule's functions. */
  readonly objectType?: T;
}

/** A resource that can be looked up as well as matched. */
export interface Resource<T extends KubeObject = Unstructured> extends Match<T> {
  version: string;
}

/** A resource together with its kind and scope: enough to handle its objects without asking a cluster. */
export interface Kind<T extends KubeObject = Unstructured> extends Resource<T> {
  kind: string;
  scope: 'Namespaced' | 'Cluster';
}

/** Describes a kind, such as a custom resource, and gives its objects a type. */
export function defineKind<T extends KubeObject = Unstructured>(kind: Omit<Kind, 'objectType'>): Kind<T> {
  return kind;
}

/** `deployments.apps/scale`, as kubectl names it. */
export function resourceName({ group, resource, subresource }: Match<KubeObject>): string {
  return `${resource}${group ? `.${group}` : ''}${subresource ? `/${subresource}` : ''}`;
}

export function apiVersionOf({ group, version }: { group: string; version: string }): string {
  return group ? `${group}/${version}` : version;
}

/** The group and version in an `apiVersion`. The core group is `''`. */
export function groupVersionOf(apiVersion: string = ''): { group: string; version: string } {
  const slash = apiVersion.lastIndexOf('/');
  if (slash === -1) return { group: '', version: apiVersion };
  return { group: apiVersion.slice(0, slash), version: apiVersion.slice(slash + 1) };
}

/** The plural that a kind usually has. It is only a guess: a definition may choose any other. */
export function usualPlural(kind: string): string {
  const name = kind.toLowerCase();
  if (/(s|x|ch|sh)$/.test(name)) return `${name}es`;
  return /[^aeiou]y$/.test(name) ? `${name.slice(0, -1)}ies` : `${name}s`;
}
