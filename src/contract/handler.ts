import type { KubeObject, Unstructured } from '../kube/objects.js';
import type { Match } from '../kube/resource.js';
import type { Scale } from '../kube/subresources.js';
import type { Cluster, Watch } from './cluster.js';
import type { Controller, ReplicaContext } from './controller.js';
import type { CheckInfo } from './finding.js';
import type { InstallSuggestions, Permission } from './install.js';
import type { Metric } from './metric.js';
import type { AlsoOnScale, LiveRules, ObjectsOf, OnScale, OnSeveralKinds, Rule } from './rule.js';
import type { Manifest, Site } from './site.js';

/** What a handler does, given its options. `setup` returns it. */
export interface Behaviour {
  // What it does with reviews.

  rules: Rule<KubeObject>[];
  liveRules?: LiveRules<KubeObject>;
  /** Each name that a finding's `check` may have. An exception that names another draws a warning. */
  checks?: Record<string, CheckInfo>;

  // What it needs from the cluster.

  /** The RBAC for its lookups and writes. usher adds what its watches and the Lease need. */
  permissions?: Permission[];
  /** Lookups that one of these covers are answered from memory. An object that is not there is read live. */
  watches?: Watch<KubeObject>[];

  // What it needs from the network, beyond `outbound` in `usher.yaml`. No other handler or instance gains it.

  /** Internal hosts that its `fetch` may reach: as in `outbound.allowedHosts`, and with `:port` for one port only. */
  allowedHosts?: string[];
  /** Hosts, written in the same way, that it may reach over plain HTTP too. */
  plainHttpHosts?: string[];

  // What it runs beside the reviews.

  /** Runs once, before a server with a cluster listens. If it throws, the server stops with its message. */
  preflight?(this: void, cluster: Cluster): Promise<void>;
  /** Starts work that every replica with a cluster does. Reviews and controllers wait for it, and a throw is fatal. */
  onEveryReplica?(this: void, context: ReplicaContext): void | Promise<void>;
  controllers?: Controller[];
  metrics?: Metric[];

  // What it adds to the install.

  /** More objects for `usher manifests` to print, such as a ClusterRole for tenants. */
  manifests?: Unstructured[];
  /** Objects that ship with the CRDs and not with the install, since removing them would destroy data. */
  keptManifests?: Unstructured[];
  /** Of the objects that `site.readManifests` gave, those that it needs. `usher manifests` then ships no others. */
  usedManifests?: Manifest[];
  install?: InstallSuggestions;
}

export type JsonSchema = Record<string, unknown>;

interface HandlerInfo {
  /** Lower-case letters, digits and dashes. It appears in messages, metrics and `usher.yaml`. */
  name: string;
  /** What it does, in one line. `usher handlers` shows it. */
  description?: string;
  /** Set if the handler must not be softened. It then takes only the modes `enforce` and `off`, and no exceptions. */
  strict?: boolean;
}

/** A handler: what is known of it before it has options, and the `setup` that gives the rest. */
export interface Handler<Options = unknown> extends HandlerInfo {
  /**
   * The JSON Schema of `options` in `usher.yaml`. Its defaults are filled in. With required options, give `examples`.
   */
  options?: JsonSchema;
  /** The CustomResourceDefinitions that it brings, for `usher manifests --crds`. */
  crds?: Unstructured[];
  /** Set if it cannot run twice in one cluster. `use` then makes no instance of it. */
  singleton?: boolean;
  /**
   * Turns options into behaviour when a configuration is loaded, once for each instance. Throws an `OptionError` for a
   * mistake that the schema cannot express. It should start nothing, such as a timer: commands that only print call it
   * too, and nothing stops what it started. Work that repeats belongs in a controller.
   */
  setup(options: Options, site: Site): Behaviour | Promise<Behaviour>;
}

/** A mistake in a handler's options. `path` leads to it from `options`: `['rules', 0, 'repository']`. */
export class OptionError extends Error {
  constructor(
    readonly path: (string | number)[],
    message: string,
  ) {
    super(message);
  }
}

type SingleRule<T extends KubeObject> = HandlerInfo & Rule<T> & Pick<Behaviour, 'checks' | 'permissions' | 'watches'>;

/** Defines a handler with options or several rules. */
export function defineHandler<Options = Record<string, never>>(handler: Handler<Options>): Handler<Options>;
/** Defines a handler that is one rule. */
export function defineHandler(handler: OnScale<SingleRule<Scale>>): Handler;
export function defineHandler<const Matches extends Match<KubeObject>[]>(
  handler: AlsoOnScale<SingleRule<ObjectsOf<Matches>>, Matches>,
): Handler;
export function defineHandler<T extends KubeObject = Unstructured>(handler: SingleRule<T>): Handler;
export function defineHandler<Objects extends KubeObject[]>(
  handler: OnSeveralKinds<SingleRule<Objects[number]>, Objects>,
): Handler;
export function defineHandler(given: object): Handler {
  const handler = given as Handler | SingleRule<Unstructured>;
  if ('setup' in handler) return handler;
  const { name, description, strict, checks, permissions, watches, ...rule } = handler;
  return { name, description, strict, setup: () => ({ rules: [rule], checks, permissions, watches }) };
}
