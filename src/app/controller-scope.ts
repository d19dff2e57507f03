// Holds a handler's controller to that handler's scope and mode, as the engine does for its rules.
import { fitsOf, type Fit } from '../admission/exceptions.js';
import { matchesNamespaceSelector, matchesObjectSelector } from '../admission/match.js';
import { namespaceLabels, readsNamespaceLabels } from '../admission/permissions.js';
import { namespaceSelectorOf } from '../admission/group-settings.js';
import { skippedNamespaces, type ConfiguredHandler, type Registry } from '../admission/registry.js';
import { OUT_OF_SCOPE, type ScopedController, type ScopedResult } from '../cluster/reconciler.js';
import { keyOf } from '../cluster/view.js';
import type { Cluster, Watch } from '../contract/cluster.js';
import type { Controller, ReconcileContext, Reconciled, Trigger } from '../contract/controller.js';
import { standInCallers } from '../kube/callers.js';
import type { KubeObject, Unstructured } from '../kube/objects.js';
import type { UserInfo } from '../kube/request.js';
import type { Kind } from '../kube/resource.js';
import { meetsAll, NAMESPACE_NAME_LABEL, requirementsOf } from '../kube/selectors.js';
import { requestFor } from '../simulate/request.js';
import { withDryRuns, type DryRun } from './dry-runs.js';

export interface ScopeOptions {
  /** The name of the handler that declares the controller. */
  handler: string;
  /** The registry in force. It is asked at each reconcile, since a mode can change while the controller runs. */
  currentRegistry: () => Registry;
  /** Is told of each write that the handler's mode made a dry run. */
  onDryRun?: (verb: DryRun['verb']) => void;
}

/** The controller as usher runs it. It sees only the keys in scope, and its writes are real only under `enforce`. */
export function scoped(controller: Controller, { handler, currentRegistry, onDryRun }: ScopeOptions): ScopedController {
  const configuredNow = (): ConfiguredHandler =>
    currentRegistry().handlers.find((one) => one.handler.name === handler)!;
  const watch = controller.for;
  const isInScope = watch && scopeTestOf(controller, watch, configuredNow(), currentRegistry());
  /** Whether each key was in scope when its object was last seen. A deleted object has no labels left to test. */
  const wasInScope = new Map<string, boolean>();
  /** Changes are tested one at a time, so that a test that needs a lookup is not overtaken. */
  let lastTest: Promise<unknown> = Promise.resolve();

  function reconcileInMode(context: ReconcileContext): Reconciled | Promise<Reconciled> {
    // `USHER_PERMISSIVE` softens only validators, so a controller follows the mode of the mutators.
    const mode = configuredNow().mutatorMode;
    if (mode === 'enforce') return controller.reconcile(context);
    const record = (write: DryRun): void => {
      const fields = { handler, controller: controller.name, mode, ...write };
      context.log[mode === 'warn' ? 'warn' : 'info'](fields, 'would write; this was a dry run');
      onDryRun?.(write.verb);
    };
    return controller.reconcile(withDryRuns(context, handler, controller, record));
  }

  /**
   * Reconciles a terminating object as a dry run, which still removes this controller's finalizer. The object may have
   * got that while it was in scope, and could otherwise never be deleted.
   */
  async function reconcileOutOfScope(context: ReconcileContext, object?: KubeObject): Promise<ScopedResult> {
    if (!object?.metadata?.deletionTimestamp || !object.metadata.finalizers?.length) return OUT_OF_SCOPE;
    return controller.reconcile({ ...withDryRuns(context, handler, controller), isOutOfScope: true });
  }

  async function reconcile(context: ReconcileContext): Promise<ScopedResult> {
    if (!watch || !isInScope) return reconcileInMode(context);
    const { name, namespace, cluster } = context;
    if (context.change) {
      const { object } = context.change;
      const testing = lastTest.then(() => isInScope(object, cluster));
      lastTest = testing.catch(() => {});
      return (await testing) ? reconcileInMode(context) : reconcileOutOfScope(context, object);
    }

    const key = keyOf({ name, namespace });
    const object = await cluster.get(watch, name, namespace);
    const remembered = object ? undefined : wasInScope.get(key);
    const isIn = remembered ?? (await isInScope(object ?? { metadata: { name, namespace } }, cluster));
    // Remember nothing under `eachChange`. Its deletions take the branch above, which would never clear the entry.
    if (object && !controller.eachChange) wasInScope.set(key, isIn);

    const result = await (isIn ? reconcileInMode(context) : reconcileOutOfScope(context, object));
    if (!object && (!result || result === OUT_OF_SCOPE)) wasInScope.delete(key);
    return result;
  }

  const needsLabels = watch && readsNamespaceLabels(watch, configuredNow(), currentRegistry().exceptions);
  const triggers = [...(controller.triggers ?? []), ...(needsLabels ? [namespaceTrigger(watch)] : [])];
  return { ...controller, triggers, reconcile };
}

/** Reconciles the keys in a Namespace when it changes, since a new label can bring them into scope. */
function namespaceTrigger(watch: Watch<KubeObject>): Trigger<KubeObject> {
  return {
    watch: namespaceLabels,
    async keys({ metadata }, cluster) {
      const objects = await cluster.list(watch, { namespace: metadata?.name });
      return objects.map((object) => object.metadata ?? {});
    },
  };
}

/** A stored object has no caller, so no exception for users or groups covers it. */
const NOBODY: UserInfo = {};
standInCallers.add(NOBODY);

type ScopeTest = (object: KubeObject, cluster: Cluster) => Promise<boolean>;

/** Tests an object of `watch` as the engine would test its creation. `undefined` if every object passes. */
function scopeTestOf(
  { includeNamespaces = [] }: Controller,
  watch: Watch<KubeObject>,
  { handler, entrySettings }: ConfiguredHandler,
  registry: Registry,
): ScopeTest | undefined {
  // A watch on one namespace counts as `includeNamespaces` for it, even if usher would skip that namespace.
  const asked = watch.namespace === undefined ? includeNamespaces : [watch.namespace];
  const namespaceSelector = namespaceSelectorOf(
    { includeNamespaces: asked },
    entrySettings,
    skippedNamespaces(registry),
  );
  const objectSelector = requirementsOf(entrySettings.objectSelector);
  const exceptions = registry.exceptions.filter((one) => one.handler === handler.name);
  if (namespaceSelector.length + objectSelector.length + exceptions.length === 0) return undefined;

  return async (object, cluster) => {
    const request = requestFor(object as Unstructured, watch as Kind<KubeObject>, { userInfo: NOBODY });
    const matchesByName = matchesNamespaceSelector(namespaceSelector, request);
    if (matchesByName === false || !matchesObjectSelector(objectSelector, request)) return false;
    const hasException = (wanted: Fit['state'], labels?: Record<string, string>): boolean =>
      fitsOf({ exceptions, workloadKinds: registry.workloadKinds }, request, labels).some(
        ({ state, covers }) => state === wanted && covers({}),
      );
    if (hasException('inForce')) return false;
    if (matchesByName && !hasException('needsLabels')) return true;
    const name = request.namespace ?? '';
    const namespace = await cluster.get(namespaceLabels, name);
    const labels = { ...namespace?.metadata?.labels, [NAMESPACE_NAME_LABEL]: name };
    return meetsAll(namespaceSelector, labels) && !hasException('inForce', labels);
  };
}
