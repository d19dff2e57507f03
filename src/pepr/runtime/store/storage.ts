// One capability's part of a Store: its keys in the module's object, and Pepr's methods for them.
import { recordOf } from '../../../base/json.js';
import type { Context, Log } from '../../../contract/context.js';
import type { ReplicaContext } from '../../../contract/controller.js';
import type { KubeObject } from '../../../kube/objects.js';
import { hasStoppedLeading, inTurn } from '../../calls.js';
import { currentScope, type Link, type Scope } from '../../scope.js';
import { callAction } from '../actions.js';
import { Edits, type Edit } from './edits.js';
import { Listeners, type Listener } from './listeners.js';
import { itemsIn, KEY_VERSION, oldKeysIn, type StoreObject, type StoreWatch } from './object.js';
import { StoreWriter, type Acknowledge } from './writer.js';

/** Text that all replicas share, and that outlasts them. */
export interface PeprStore {
  /** `null` for a missing or empty value. A write shows only once it is stored. */
  getItem(this: void, key: string): string | null;
  setItem(this: void, key: string, value: string): void;
  removeItem(this: void, key: string): void;
  clear(this: void): void;
  /** Resolves to `ok` once the write is stored. Rejects with a string if it is refused, or after 15 s. */
  setItemAndWait(this: void, key: string, value: string): Promise<string>;
  removeItemAndWait(this: void, key: string): Promise<string>;
  /** Gives a function that ends the subscription. As in Pepr, each key that a listener sees starts with `v2-`. */
  subscribe(this: void, listener: Listener): () => void;
  onReady(this: void, listener: Listener): void;
}

/** Where a capability's keys are kept. It is known only once the capability is set up. */
export interface Place {
  watch: StoreWatch;
  /** The names of all capabilities that share the object. */
  capabilities: string[];
  handler: string;
  link: Link;
  log: Log;
}

const WAIT_SECONDS = 15;

export class Storage {
  readonly methods: PeprStore = {
    getItem: (key) => this.#read(KEY_VERSION + key) || null,
    setItem: (key, value) => void this.#write(KEY_VERSION + key, value || ''),
    removeItem: (key) => void this.#write(KEY_VERSION + key, null),
    clear: () => {
      for (const key of this.#items().keys()) this.#write(key, null);
    },
    setItemAndWait: (key, value) => this.#writeAndWait(key, value || '', 'not seen in'),
    removeItemAndWait: (key) => this.#writeAndWait(key, null, 'still seen after'),
    subscribe: (listener) => this.#listeners.subscribe(listener),
    onReady: (listener) => this.#listeners.onReady(listener),
  };

  readonly #listeners = new Listeners();
  #place: Place | undefined;
  #writer: StoreWriter | undefined;
  /** The object as last read, and this capability's items in it. Absent until the first load. */
  #stored: { object: StoreObject | undefined; items: Map<string, string> } | undefined;
  /** The version that this replica last wrote, until the watch has caught up with it. */
  #writtenVersion = 0;
  /** The writes that top-level code made before the first load. */
  readonly #early: (() => void)[] = [];
  /** The writes that are not stored: with no cluster, or while the handler does not enforce. */
  #inMemory = new Edits();
  /** The writes of each dry-run request, which only that request sees. */
  readonly #ofDryRuns = new WeakMap<object, Edits>();

  constructor(private readonly capability: string) {}

  placeAt(place: Place): void {
    this.#place = place;
  }

  /** Reads the object, and follows it. Throws if it cannot be read, since an empty Store would give wrong verdicts. */
  async connect(replica: ReplicaContext): Promise<void> {
    const { watch, capabilities, link } = this.#place!;
    const writer = new StoreWriter(watch, replica, (object) => {
      if (versionOf(object) <= versionOf(this.#stored?.object)) return;
      this.#writtenVersion = versionOf(object);
      this.#receive(object, { link });
    });
    replica.beforeExit(() => writer.finish());
    this.#writer = writer;

    const failure = await replica.follow(watch, ({ type, object }) => {
      if (versionOf(object) < this.#writtenVersion) return;
      this.#writtenVersion = 0;
      this.#receive(type === 'DELETED' ? undefined : object, { link });
    });
    if (failure) throw new Error(`its Store cannot be read: ${failure}; apply what "usher manifests" prints`);
    if (!this.#stored) this.#receive(undefined, { link });

    // Rename the keys of an older Pepr, as Pepr does at its start.
    for (const key of replica.isDryRun ? [] : oldKeysIn(this.#stored?.object, this.capability, capabilities)) {
      writer.write(`${this.capability}-${KEY_VERSION}${key}`, this.#stored!.items.get(KEY_VERSION + key) ?? '');
      writer.write(`${this.capability}-${key}`, null);
    }
  }

  /** Reads the object where no replica follows it: from the files of `usher check`, or the cluster of an audit. */
  async lookUp(review: Context<KubeObject>): Promise<void> {
    const { watch, link } = this.#place!;
    const [object] = await review.cluster.list(watch);
    if (!this.#stored || object !== this.#stored.object) this.#receive(object, { link, review, isOver: true });
  }

  #receive(object: StoreObject | undefined, scope: Scope): void {
    this.#stored = { object, items: itemsIn(object, this.capability, this.#place!.capabilities) };
    for (const write of this.#early.splice(0)) write();
    this.#tell(scope);
  }

  #tell(scope: Scope): void {
    const { handler, log } = this.#place!;
    const occasion = { scope, log, about: { handler, action: 'Store' } };
    this.#listeners.tell((listener) => void callAction(occasion, () => listener(recordOf(this.#items()))));
  }

  /** The unstored writes that the running code sees, and adds to. `undefined` if its writes are real. */
  #unstored(scope: Scope | undefined): Edits | undefined {
    const replica = this.#place?.link.replica;
    if (!replica) return this.#inMemory;
    const request = scope?.review?.request;
    if (request?.dryRun) {
      if (!this.#ofDryRuns.has(request)) this.#ofDryRuns.set(request, new Edits());
      return this.#ofDryRuns.get(request);
    }
    const isSoftened = replica.isDryRun || scope?.link.replica?.isDryRun || scope?.reconcile?.isDryRun;
    return isSoftened ? this.#inMemory : undefined;
  }

  #read(key: string): Edit | undefined {
    const edit = this.#unstored(currentScope())?.byKey.get(key);
    return edit === undefined ? this.#stored?.items.get(key) : edit;
  }

  #items(): Map<string, string> {
    const items = new Map(this.#stored?.items);
    for (const [key, edit] of this.#unstored(currentScope())?.byKey ?? []) {
      if (edit === null) items.delete(key);
      else items.set(key, edit);
    }
    return items;
  }

  /** Makes a write where the caller's scope says. Gives a function that stops waiting for its acknowledgement. */
  #write(key: string, edit: Edit, acknowledge?: Acknowledge, scope = currentScope()): (() => void) | undefined {
    if (!this.#stored) return void this.#early.push(() => this.#write(key, edit, acknowledge, scope));
    if (scope?.reconcile && hasStoppedLeading(scope.reconcile)) {
      return void acknowledge?.('this replica no longer leads');
    }
    const unstored = this.#unstored(scope);
    if (!unstored) {
      // What was tried while the handler was softened is out of date from here on.
      if (this.#inMemory.byKey.size > 0) this.#inMemory = new Edits();
      return this.#writer!.write(`${this.capability}-${key}`, edit, acknowledge);
    }
    const hasRoom = unstored.set(key, edit);
    if (edit === null && !this.#stored.items.has(key)) unstored.forget(key, edit);
    if (unstored === this.#inMemory) this.#tell(scope ?? { link: this.#place!.link });
    return void acknowledge?.(hasRoom ? undefined : 'the Store in memory is full');
  }

  #writeAndWait(key: string, edit: Edit, whenLate: string): Promise<string> {
    const stored = new Promise<string>((resolve, reject) => {
      // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- Pepr rejects with a string.
      const fail = (reason: string): void => reject(reason);
      const timer = setTimeout(() => {
        stopWaiting?.();
        fail(`MAX_WAIT_TIME elapsed: Key ${key} ${whenLate} ${WAIT_SECONDS}s`);
      }, WAIT_SECONDS * 1000);
      const settle = (refusal?: string): void => {
        clearTimeout(timer);
        if (refusal) fail(`Key ${key} was not stored: ${refusal}`);
        else resolve('ok');
      };
      // As in Pepr, the subscribers have seen a write by the time that its caller goes on.
      const acknowledge: Acknowledge = (refusal) => this.#listeners.whenTold(() => settle(refusal));
      const stopWaiting = this.#write(KEY_VERSION + key, edit, acknowledge);
    });
    const scope = currentScope();
    if (!this.#stored) scope?.load?.held.push({ origin: new Error() });
    return scope ? inTurn(scope, stored) : stored;
  }
}

const versionOf = (object: StoreObject | undefined): number => Number(object?.metadata?.resourceVersion ?? 0);
