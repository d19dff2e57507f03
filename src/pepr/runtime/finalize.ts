// Makes a controller of each Finalize. The mutator that adds the finalizer is in ../actions.ts.
import { copyJson } from '../../base/json.js';
import { unlessAbsent } from '../../cluster/lookups.js';
import type { Watch } from '../../contract/cluster.js';
import type { Controller, ReconcileContext } from '../../contract/controller.js';
import type { Permission } from '../../contract/install.js';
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

const hasFinalizer = ({ metadata }: KubeObject): boolean => metadata?.finalizers?.includes(FINALIZER) ?? false;

/** Of an object that is not being deleted, it is enough to know that it exists. */
function trim(object: KubeObject): KubeObject {
  const { name, namespace, labels, uid, deletionTimestamp } = object.metadata ?? {};
  return deletionTimestamp ? object : { metadata: { name, namespace, labels, uid } };
}

export class Finalizer {
  readonly controller: Controller;
  readonly permission: Permission;
  readonly #resource: Resource<KubeObject>;
  /** It has no label selector, so that an object which lost its label is still released. */
  readonly #watch: Watch<KubeObject>;
  readonly #isSelected: (object: KubeObject) => boolean;
  /** By uid: the objects for which the action has been called, and those whose release has yet to succeed. */
  readonly #called = new Set<string>();
  readonly #releasing = new Set<string>();

  constructor(
    private readonly part: Part,
    private readonly binding: Binding & { type: 'Finalize' },
  ) {
    this.#resource = resourceOf(binding.selection.match);
    this.#watch = { ...watchOf(binding.selection), trim };
    this.#isSelected = filterOf(part, binding.selection);
    const reconcile = (context: ReconcileContext): Promise<void> => this.#reconcile(context);
    this.controller = { ...controllerOf(part, binding), for: this.#watch, reconcile };
    const { group, resource, name } = this.#watch;
    const names = name === undefined ? {} : { resourceNames: [name] };
    this.permission = { apiGroups: [group], resources: [resource], verbs: ['patch'], ...names };
  }

  start(signal: AbortSignal): void {
    running.add(this);
    signal.addEventListener('abort', () => running.delete(this));
  }

  async #reconcile(context: ReconcileContext): Promise<void> {
    const { change, cluster, name, namespace } = context;
    const object = change?.object ?? (await cluster.get(this.#watch, name, namespace));
    const { uid = '', deletionTimestamp } = object?.metadata ?? {};
    if (!object || !deletionTimestamp) return;
    if (change?.type === 'DELETED') {
      this.#called.delete(uid);
      this.#releasing.delete(uid);
      return;
    }

    if ((await this.#decide(context, object)) && hasFinalizer(object)) this.#releasing.add(uid);
    if (!this.#releasing.has(uid)) return;
    // If this throws, the retry comes with no change, and so does not call the action again.
    await this.#release(context, uid);
    this.#releasing.delete(uid);
  }

  /** Calls the action if it is due, and says whether the finalizer is to go. */
  async #decide(context: ReconcileContext, object: KubeObject): Promise<boolean> {
    if (!this.#isSelected(object)) return this.#isAbandoned(object);
    if (context.isOutOfScope) return true;
    const uid = object.metadata?.uid ?? '';
    const { change, isDryRun = false } = context;
    // Pepr calls the action at each change of a terminating object. Here it is also called for one that is only found.
    const isDue = change?.type === 'MODIFIED' || (hasFinalizer(object) && (change || !this.#called.has(uid)));
    // An action whose writes are not made might wait for them for ever, so it cannot keep the finalizer.
    if (!isDue) return isDryRun;
    this.#called.add(uid);
    const { action, selection } = this.binding;
    const occasion = occasionOf(this.part, this.binding, context);
    return (await callAction(occasion, () => action(copyJson(object), selection.log))) !== false || isDryRun;
  }

  /**
   * Whether an object got its finalizer here and no longer meets the filters, so that no action would release it.
   * The annotations tell it from an object that a module elsewhere may have given the same finalizer.
   */
  #isAbandoned(object: KubeObject): boolean {
    const keys = Object.keys(object.metadata?.annotations ?? {});
    const modules = keys.flatMap((key) => /^(.+)\.pepr\.dev\//.exec(key)?.[1] ?? []);
    const isOurs = modules.includes(uuidOf(this.part)) && modules.every((uuid) => localModules.has(uuid));
    return isOurs && !this.#isSelectedByAnother(object);
  }

  #isSelectedByAnother(object: KubeObject): boolean {
    const kind = resourceName(this.#resource);
    return [...running].some(
      (other) => other !== this && resourceName(other.#resource) === kind && other.#isSelected(object),
    );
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
}
