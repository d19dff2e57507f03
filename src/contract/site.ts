import type { Unstructured } from '../kube/objects.js';
import type { Log } from './context.js';
import type { Permission } from './install.js';
import type { Registration } from './rule.js';

/** Where a handler is installed. It is the second argument of `setup`. */
export interface Site {
  /** The name of this instance: the handler's own, or the key of an entry with `use`. */
  name: string;
  /** The namespace that usher runs in. */
  namespace: string;
  /** The user that usher's own writes come from: its ServiceAccount. */
  username: string;
  /** The folder of the file that gives the options. Paths in them are relative to it. */
  directory: string;
  env: Readonly<Record<string, string | undefined>>;
  log: Log;
  /**
   * What the administrator set to soften this handler. The engine applies these to findings. A handler that has
   * something else enforce its rules, such as the API server, must take them into account itself.
   */
  softenedBy: ('mode' | 'exceptions' | 'allowExisting' | 'namespaceSelector' | 'objectSelector')[];
  /** Whether usher keeps a namespace from this handler, unless a rule lists it under `includeNamespaces`. */
  skipsNamespace(this: void, name: string): boolean;
  /**
   * What the administrator wrote in the handler's entry in `usher.yaml`. usher applies these settings itself. A handler
   * reads them to check its own needs against them, or to let them win over settings from its own files.
   */
  entry: Readonly<Registration & { includeNamespaces?: string[]; permissions?: Permission[] }>;
  /**
   * Reads the Kubernetes objects in files and folders, as `usher check` does. A repeated key is an error, since it
   * would drop a part of a policy unseen. Take the paths from options with the schema `format: 'manifests'`.
   * `usher manifests` then ships those objects and nothing else, and never a Secret. With `isWanted`, a file in a folder
   * is read only if that accepts its text. Hidden folders of tests, such as `.kyverno-test`, are always left out.
   */
  readManifests(this: void, paths: string[], isWanted?: (text: string) => boolean): Promise<Manifests>;
}

/** One object from a file. */
export interface Manifest {
  /** With the API server's defaults. */
  object: Unstructured;
  file: string;
  /** The line in the file of a path in the object, such as `['spec', 'rules', 0]`. */
  lineOf(this: void, path: (string | number)[]): number;
}

export interface Manifests {
  manifests: Manifest[];
  /** What could not be read, each with its file and line. The rest is read all the same. */
  errors: string[];
}
