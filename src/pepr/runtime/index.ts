// The half of Pepr that runs beside the reviews: Watch, Reconcile, Finalize, the Store and schedules.
import type { Context } from '../../contract/context.js';
import type { Behaviour, JsonSchema } from '../../contract/handler.js';
import type { Rule } from '../../contract/rule.js';
import type { KubeObject, Unstructured } from '../../kube/objects.js';
import type { Binding } from '../binding.js';
import { uuidOf, type Part } from '../part.js';
import { currentScope } from '../scope.js';
import { Finalizer, localModules } from './finalize.js';
import { waitingWatchers } from './query-watcher.js';
import { checkSchedule, scheduleController, type Schedule } from './schedule.js';
import {
  DEFAULT_STORE_NAMESPACE,
  STORE_CRD,
  STORE_NAMESPACE,
  storeWatch,
  writePermission,
  type Purpose,
} from './store/object.js';
import { Storage, type PeprStore } from './store/storage.js';
import { watchController } from './watch.js';

/** The schema of `ModuleOptions`. */
export const MODULE_OPTIONS: JsonSchema = {
  type: 'object',
  additionalProperties: false,
  properties: {
    storeNamespace: {
      type: 'string',
      pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$',
      description: "the name of a namespace, for the Store's objects",
      default: DEFAULT_STORE_NAMESPACE,
    },
    readOnlyUrls: {
      type: 'array',
      items: {
        type: 'string',
        pattern: '^https?://[^/]+/',
        description: 'the start of a URL, with the slash after its host',
      },
      default: [],
    },
  },
};

/**
 * The Stores that code may use. A module that uses none needs neither their CRD nor any right to it. That must be known
 * at load, so the text is searched: any use names the Store and one of its methods. A false match costs only the CRD.
 */
export function storesMentionedIn(code: string): Purpose[] {
  const purposes: Purpose[] = [];
  const namesMethod = /\b(?:[gs]etItem|removeItem|clear|subscribe|onReady)/.test(code);
  // Only a property or its quoted name counts, since a variable of that name need not be Pepr's.
  const namesStore = /\.Store\b|[{,]\s*Store\s*[,:}]|["'`]Store["'`]/.test(code);
  if (namesMethod && namesStore) purposes.push('store');
  if (/\b(?:OnSchedule|ScheduleStore)\b/.test(code)) purposes.push('schedule');
  return purposes;
}

/** What one capability has of the runtime. It is made with the capability, before the module is known. */
export class CapabilityRuntime {
  readonly #storages = new Map<Purpose, Storage>();
  readonly #schedules: Schedule[] = [];
  #isSetUp = false;

  constructor(
    private readonly spelling: string,
    private readonly bindings: Binding[],
  ) {
    for (const purpose of currentScope()?.load?.stores ?? []) this.#storageFor(purpose);
  }

  get Store(): PeprStore {
    return this.#storageFor('store').methods;
  }

  get ScheduleStore(): PeprStore {
    return this.#storageFor('schedule').methods;
  }

  get OnSchedule(): (schedule: Schedule) => void {
    this.#storageFor('schedule');
    return (schedule) => this.#addSchedule(schedule);
  }

  get crds(): Unstructured[] {
    this.#findStoreInActions();
    return this.#storages.size > 0 ? [STORE_CRD] : [];
  }

  /** What the capability's handler does and needs. `rules` are those of its actions. */
  behaviourOf(part: Part, rules: Rule<KubeObject>[]): Behaviour {
    const { site, link, module, bindings, options } = part;
    this.#findStoreInActions();
    this.#isSetUp = true;
    localModules.add(uuidOf(part));

    const capabilities = module?.capabilities.map(({ spelling }) => spelling) ?? [this.spelling];
    const watches = [...this.#storages].map(([purpose, storage]) => {
      const watch = storeWatch(uuidOf(part), purpose, options.storeNamespace);
      storage.placeAt({ watch, capabilities, handler: site.name, link, log: site.log });
      return watch;
    });
    const finalizers: Finalizer[] = [];
    const watching = bindings.flatMap((binding) => {
      if (binding.type === 'Watch' || binding.type === 'Reconcile') return watchController(part, binding);
      if (binding.type === 'Finalize') finalizers.push(new Finalizer(part, binding));
      return [];
    });
    const progress = this.#storages.get('schedule')?.methods;
    const scheduled = progress ? [scheduleController(part, this.#schedules, progress)] : [];

    const storages = [...this.#storages.values()];
    const readsAhead = storages.length > 0 || waitingWatchers.size > 0;
    return {
      rules: readsAhead ? rules.map((rule) => withLookups(rule, part, storages)) : rules,
      watches,
      controllers: [...watching, ...finalizers.map(({ controller }) => controller), ...scheduled],
      permissions: [...watches.map(writePermission), ...finalizers.flatMap(({ permissions }) => permissions)],
      // Any other namespace is the administrator's own.
      keptManifests: watches.some(({ namespace }) => namespace === DEFAULT_STORE_NAMESPACE) ? [STORE_NAMESPACE] : [],
      async onEveryReplica(replica) {
        for (const finalizer of finalizers) finalizer.start(replica.signal);
        for (const storage of storages) await storage.connect(replica);
      },
    };
  }

  #addSchedule(schedule: Schedule): void {
    checkSchedule(schedule);
    const scope = currentScope();
    const replica = scope?.link.replica;
    // A review reaches one replica, which need not lead. A watch runs on the leader, and again on the next.
    if (replica && scope.review) {
      replica.log.warn({ schedule: schedule.name }, 'a schedule that Mutate or Validate adds never runs, as in Pepr');
      return;
    }
    // A watch or a subscriber of the Store may add its schedule at each change.
    if (this.#isSetUp && this.#schedules.some(({ name }) => name === schedule.name)) return;
    this.#schedules.push({ ...schedule });
  }

  /** A capability that a test or a program imports by itself has no compiled file to look through. */
  #findStoreInActions(): void {
    const codes = [...this.bindings.map(({ action }) => action), ...this.#schedules.map(({ run }) => run)];
    for (const purpose of storesMentionedIn(codes.join('\n'))) this.#storageFor(purpose);
  }

  #storageFor(purpose: Purpose): Storage {
    if (!this.#storages.has(purpose)) {
      if (this.#isSetUp)
        throw new Error(
          `usher did not see at load that a ${purpose} is used; take it from the capability at the top level`,
        );
      this.#storages.set(purpose, new Storage(this.spelling));
    }
    return this.#storages.get(purpose)!;
  }
}

/** Where no replica follows them, as in `usher check`, reads the Store and what top-level code watches before a rule. */
function withLookups(rule: Rule<KubeObject>, { link }: Part, storages: Storage[]): Rule<KubeObject> {
  const phase = rule.mutate ? 'mutate' : 'validate';
  const run = rule[phase]!;
  async function lookUpAndRun(review: Context<KubeObject>): Promise<unknown> {
    for (const storage of storages) await storage.lookUp(review);
    // After the Store, since its `onReady` may start a watcher.
    for (const watcher of waitingWatchers) await watcher.lookUp(review);
    return run(review);
  }
  return { ...rule, [phase]: (review: Context<KubeObject>) => (link.replica ? run(review) : lookUpAndRun(review)) };
}
