// Makes a controller of each Finalize. The mutator that adds the finalizer is in ../actions.ts.
import { copyJson } from '../../base/json-copy.js';
import { unlessAbsent } from '../../cluster/lookups.js';
import type { Watch } from '../../contract/cluster.js';
import type { Controller, ReconcileContext, Reconciled } from '../../contract/controller.js';
import type { Permission } from '../../contract/install.js';
import { kinds } from '../../kube/kinds.js';
import type { KubeObject } from '../../kube/objects.js';
import { resourceName, type Resource } from '../../kube/resource.js';
import { FINALIZER, type Binding } from '../binding.js';
import { resourceOf } from '../models.js';
import { uuidOf, type Part } from '../part.js';
import { callAction } from './actions.js';
import { controllerOf, filterOf, occasionOf, watchOf } from './selection.js';

/** Those of all modules on this replica. They share one finalizer, so each must know what the others still need. */
const running = new Set<Finalizer>();

/** The uuids of the modules in this process. */
export const localModules = new Set<string>();

/** How often to look whether Pepr is still installed, while an object is left to it. */
const PEPR_CHECK_SECONDS = 30;

const hasFinalizer = ({ metadata }: KubeObject): boolean => metadata?.finalizers?.includes(FINALIZER) ?? false;

const uidOf = ({ metadata }: KubeObject): string => metadata?.uid ?? '';

/** Of an object that is not being deleted, it is enough to know that it exists. */
function trim(object: KubeObject): KubeObject {
  const { name, namespace, labels, uid, deletionTimestamp } = object.metadata ?? {};
  return deletionTimestamp ? object : { metadata: { name, namespace, labels, uid } };
}

/**
 * Calls one action for each terminating object, and then releases that. Pepr adds the very same finalizer, so nothing
 * tells whose it is, and a release without the action would lose the clean-up. An object that waits loses nothing.
 */
export class Finalizer {
  readonly controller: Controller;
  readonly permissions: Permission[];
  readonly #resource: Resource<KubeObject>;
  /** It has no label selector, so that an object which lost its label is still released. */
  readonly #watch: Watch<KubeObject>;
  readonly #meetsFilters: (object: KubeObject) => boolean;
  /** The name of the webhook configuration that Pepr's own install of this module has. */
  readonly #peprsName: string;
  /** By uid: the terminating objects that the action has been called for, and those outside the handler's scope. */
  readonly #called = new Set<string>();
  readonly #outOfScope = new Set<string>();

  constructor(
    private readonly part: Part,
    private readonly binding: Binding & { type: 'Finalize' },
  ) {
    this.#resource = resourceOf(binding.selection.match);
    this.#watch = { ...watchOf(binding.selection), trim };
    this.#meetsFilters = filterOf(part, binding.selection);
    this.#peprsName = `pepr-${uuidOf(part)}`;
    const reconcile = (context: ReconcileContext): Promise<Reconciled> => this.#reconcile(context);
    this.controller = { ...controllerOf(part, binding), for: this.#watch, reconcile };
    this.permissions = [
      permissionTo('patch', this.#watch),
      permissionTo('get', { ...kinds.MutatingWebhookConfiguration, name: this.#peprsName }),
    ];
  }

  start(signal: AbortSignal): void {
    running.add(this);
    signal.addEventListener('abort', () => running.delete(this));
  }

  async #reconcile(context: ReconcileContext): Promise<Reconciled> {
    const { change, cluster, name, namespace, isOutOfScope } = context;
    const object = change?.object ?? (await cluster.get(this.#watch, name, namespace));
    if (!object?.metadata?.deletionTimestamp) return;
    const uid = uidOf(object);
    if (change?.type === 'DELETED' || (isOutOfScope && !hasFinalizer(object))) {
      this.#called.delete(uid);
      this.#outOfScope.delete(uid);
      return;
    }
    if (isOutOfScope) this.#outOfScope.add(uid);
    else this.#outOfScope.delete(uid);

    const isSelected = this.#selects(object);
    if (!isSelected && !this.#isAbandoned(object)) return;
    if (this.#isSoftened(context)) {
      if (change && hasFinalizer(object)) this.#logWait(context, 'the handler does not enforce');
      return;
    }
    return isSelected ? this.#finalize(context, object) : this.#releaseAbandoned(context, object);
  }

  async #finalize(context: ReconcileContext, object: KubeObject): Promise<void> {
    const uid = uidOf(object);
    const { change } = context;
    // Pepr calls the action at each change of a terminating object. Here it is also called for one that is only found.
    const isDue = change?.type === 'MODIFIED' || (hasFinalizer(object) && (change || !this.#called.has(uid)));
    if (!isDue) return;

    this.#called.add(uid);
    const { action, selection } = this.binding;
    const occasion = occasionOf(this.part, this.binding, context);
    const result = await callAction(occasion, () => action(copyJson(object), selection.log));
    // An override that began meanwhile has kept the action from writing, so it is called again when that ends.
    if (this.#isSoftened(context)) return void this.#called.delete(uid);
    if (result === false || !hasFinalizer(object)) return;
    try {
      await this.#release(context, uid);
    } catch (error) {
      // What stopped the release, such as an outage, may have stopped the action too. So the retry calls that again.
      this.#called.delete(uid);
      throw error;
    }
  }

  /** Releases an object with no call, unless Pepr runs this module too and may have a call to make. */
  async #releaseAbandoned(context: ReconcileContext, object: KubeObject): Promise<Reconciled> {
    const peprsWebhooks = await context.cluster.live.get(kinds.MutatingWebhookConfiguration, this.#peprsName);
    if (!peprsWebhooks) return this.#release(context, uidOf(object));
    if (context.change) this.#logWait(context, `it is left to Pepr while the webhooks ${this.#peprsName} exist`);
    return { requeueAfterSeconds: PEPR_CHECK_SECONDS };
  }

  #selects(object: KubeObject): boolean {
    return this.#meetsFilters(object) && !this.#outOfScope.has(uidOf(object));
  }

  /** Outside the scope, a context is a dry run in every mode, so only the replica tells the mode. */
  #isSoftened({ isDryRun, isOutOfScope }: ReconcileContext): boolean {
    return Boolean(this.part.link.replica?.isDryRun || (isDryRun && !isOutOfScope));
  }

  /**
   * Whether an object got its finalizer from this module, and no action here would release it.
   * The annotations tell it from an object that another module, elsewhere, may have given the same finalizer.
   */
  #isAbandoned(object: KubeObject): boolean {
    if (!hasFinalizer(object)) return false;
    const keys = Object.keys(object.metadata?.annotations ?? {});
    const modules = keys.flatMap((key) => /^(.+)\.pepr\.dev\//.exec(key)?.[1] ?? []);
    if (!modules.every((uuid) => localModules.has(uuid))) return false;
    if (!modules.includes(uuidOf(this.part)) && !this.#meetsFilters(object)) return false;
    const kind = resourceName(this.#resource);
    return ![...running].some((other) => resourceName(other.#resource) === kind && other.#selects(object));
  }

  /** Removes the one finalizer. The patch names the version that it read, so it cannot undo another's change. */
  async #release({ cluster, cleanup, name, namespace, log }: ReconcileContext, uid: string): Promise<void> {
    const stored = await cluster.live.get(this.#resource, name, namespace);
    if (stored?.metadata?.uid !== uid || !hasFinalizer(stored)) return;
    const { finalizers = [], resourceVersion } = stored.metadata;
    const metadata = { finalizers: finalizers.filter((one) => one !== FINALIZER), resourceVersion };
    await unlessAbsent(cleanup.patch(this.#resource, { name, namespace }, { metadata }));
    log.debug({}, `Removed finalizer '${FINALIZER}' from '${namespace ?? 'ClusterScoped'}/${name}'`);
  }

  #logWait(context: ReconcileContext, reason: string): void {
    const { about } = occasionOf(this.part, this.binding, context);
    context.log.warn({ ...about, reason }, `a deleted object keeps ${FINALIZER}`);
  }
}

function permissionTo(verb: string, { group, resource, name }: Watch<KubeObject>): Permission {
  const names = name === undefined ? {} : { resourceNames: [name] };
  return { apiGroups: [group], resources: [resource], verbs: [verb], ...names };
}
