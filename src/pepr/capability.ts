import type { Behaviour, Handler } from '../contract/handler.js';
import type { Site } from '../contract/site.js';
import type { KubeObject } from '../kube/objects.js';
import type { Operation } from '../kube/request.js';
import type { Match } from '../kube/resource.js';
import { behaviourOf } from './behaviour.js';
import type { Binding, FinalizeAction, MutateAction, Selection, ValidateAction, WatchAction } from './binding.js';
import type { Filters } from './filters.js';
import { Log } from './log.js';
import { matchOf, type GroupVersionKind, type Model } from './models.js';
import type { ModuleOptions } from './part.js';
import { CapabilityRuntime, MODULE_OPTIONS } from './runtime/index.js';
import { currentScope } from './scope.js';

interface Chain<T extends KubeObject> {
  InNamespace(...namespaces: string[]): Chain<T>;
  InNamespaceRegex(...patterns: RegExp[]): Chain<T>;
  WithName(name: string): Chain<T>;
  WithNameRegex(pattern: RegExp): Chain<T>;
  /** Without a value, it asks only for the key. */
  WithLabel(key: string, value?: string): Chain<T>;
  WithAnnotation(key: string, value?: string): Chain<T>;
  WithDeletionTimestamp(): Chain<T>;
  /** Names the action in the lines of the logger that it is passed. */
  Alias(alias: string): Chain<T>;
  Mutate(action: MutateAction<T>): Pick<Chain<T>, 'Validate' | 'Watch' | 'Reconcile'>;
  Validate(action: ValidateAction<T>): Pick<Chain<T>, 'Watch' | 'Reconcile'>;
  Watch(action: WatchAction<T>): Pick<Chain<T>, 'Finalize'>;
  Reconcile(action: WatchAction<T>): Pick<Chain<T>, 'Finalize'>;
  Finalize(action: FinalizeAction<T>): void;
}

type Events<T extends KubeObject> = Record<
  'IsCreated' | 'IsUpdated' | 'IsCreatedOrUpdated' | 'IsDeleted',
  () => Chain<T>
>;

/** Makes a handler's name of a capability's: up to 50 lower-case letters, digits and dashes, starting with a letter. */
export function handlerNameOf(spelling: string): string {
  const dashed = spelling
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-/, '');
  const name = /^[a-z]/.test(dashed) ? dashed : `pepr-${dashed}`;
  return name.slice(0, 50).replace(/-$/, '');
}

/** A Pepr capability. Outside a `PeprModule` it is a handler by itself. */
export class Capability implements Handler {
  readonly name: string;
  /** The name as its author wrote it. The Store's keys start with it. */
  readonly spelling: string;
  readonly description: string | undefined;
  readonly namespaces: string[];
  /** Its actions, in the order in which they were declared. */
  readonly bindings: Binding[] = [];
  readonly runtime: CapabilityRuntime;
  /** The load of its file, unless a program imported that itself. */
  readonly load = currentScope()?.load;
  readonly options = MODULE_OPTIONS;

  constructor({ name, description, namespaces }: { name: string; description?: string; namespaces?: string[] }) {
    // A module makes its own handlers, so there the name can stay as it is in Pepr.
    this.name = this.load?.isModule ? name : handlerNameOf(name);
    this.spelling = name;
    this.description = description;
    this.namespaces = namespaces ?? [];
    this.runtime = new CapabilityRuntime(name, this.bindings);
    this.load?.capabilities.push(this);
  }

  get crds(): Handler['crds'] {
    return this.runtime.crds;
  }

  get Store(): CapabilityRuntime['Store'] {
    return this.runtime.Store;
  }

  get ScheduleStore(): CapabilityRuntime['ScheduleStore'] {
    return this.runtime.ScheduleStore;
  }

  get OnSchedule(): CapabilityRuntime['OnSchedule'] {
    return this.runtime.OnSchedule;
  }

  // This is a property and not a method, because modules write `const { When } = capability`.
  When = <T extends KubeObject>(model: Model<T>, kind?: GroupVersionKind): Events<T> => {
    const match = matchOf(model, kind);
    return {
      IsCreated: () => this.#chain(match, ['CREATE']),
      IsUpdated: () => this.#chain(match, ['UPDATE']),
      IsCreatedOrUpdated: () => this.#chain(match, ['CREATE', 'UPDATE']),
      IsDeleted: () => this.#chain(match, ['DELETE']),
    };
  };

  setup(options: unknown, site: Site): Behaviour {
    const behaviour = behaviourOf(this, options as ModuleOptions, site);
    if (this.bindings.length === 0 && !behaviour.controllers?.length && !behaviour.watches?.length) {
      throw new Error('it has no action; import the files that call its When');
    }
    return behaviour;
  }

  #chain<T extends KubeObject>(match: Match<KubeObject>, operations: Operation[]): Chain<T> {
    const filters: Filters = {
      scope: this.namespaces,
      namespaces: [],
      namespacePatterns: [],
      labels: new Map(),
      annotations: new Map(),
      deletionTimestamp: false,
    };
    const selection: Selection = { match, operations, filters, log: Log.child({ handler: this.name }) };
    /** Makes a method of the chain from a function that only records its arguments. */
    const step =
      <Given extends unknown[]>(apply: (...given: Given) => unknown) =>
      (...given: Given): Chain<T> => {
        apply(...given);
        return chain;
      };
    const binding = (type: Binding['type']): ((action: unknown) => Chain<T>) =>
      step((action) => {
        if (typeof action !== 'function') throw new TypeError(`${type} takes a function`);
        this.bindings.push({ type, selection, action } as Binding);
      });
    // Pepr drops the flags of a pattern.
    const withoutFlags = ({ source }: RegExp): RegExp => new RegExp(source);
    const chain: Chain<T> = {
      InNamespace: step((...names) => filters.namespaces.push(...names)),
      InNamespaceRegex: step((...patterns) => filters.namespacePatterns.push(...patterns.map(withoutFlags))),
      WithName: step((name) => (filters.name = name)),
      WithNameRegex: step((pattern) => (filters.namePattern = withoutFlags(pattern))),
      WithLabel: step((key, value) => filters.labels.set(key, value ?? '')),
      WithAnnotation: step((key, value) => filters.annotations.set(key, value ?? '')),
      WithDeletionTimestamp: step(() => (filters.deletionTimestamp = true)),
      Alias: step((alias) => (selection.log = selection.log.child({ alias }))),
      Mutate: binding('Mutate'),
      Validate: binding('Validate'),
      Watch: binding('Watch'),
      Reconcile: binding('Reconcile'),
      Finalize: binding('Finalize'),
    };
    return chain;
  }
}
