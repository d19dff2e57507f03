import type { Site } from '../contract/site.js';
import type { Binding } from './binding.js';
import type { Hooks } from './hooks.js';
import type { Link } from './scope.js';
import type { ModuleConfig } from './settings.js';

/** The options of a module's entry in `usher.yaml`. */
export interface ModuleOptions {
  storeNamespace: string;
  /** The starts of the URLs to which a POST only asks a question, and so is sent in a dry run too. */
  readOnlyUrls: string[];
}

/** One capability as it is set up: the part of a module that one handler runs. */
export interface Part {
  /** The capability's name as its author wrote it. */
  spelling: string;
  /** Its actions, without those that can never run. */
  bindings: Binding[];
  /** Absent for a capability that is listed by itself. All parts of a module get the same object. */
  module: { config: ModuleConfig; hooks: Hooks; capabilities: { spelling: string }[] } | undefined;
  options: ModuleOptions;
  site: Site;
  /** For the scopes that its code runs in. It is connected before the runtime's `onEveryReplica` is called. */
  link: Link;
}

/** What names a module's Store and annotations. Capabilities that are listed by themselves share `usher`. */
export function uuidOf({ module }: Part): string {
  return module?.config.uuid ?? 'usher';
}
