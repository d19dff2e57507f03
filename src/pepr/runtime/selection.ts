// What the controllers of Watch, Reconcile and Finalize share: which objects they see, and how they call an action.
import type { Watch } from '../../contract/cluster.js';
import type { Controller, ReconcileContext } from '../../contract/controller.js';
import type { KubeObject, Unstructured } from '../../kube/objects.js';
import type { Kind } from '../../kube/resource.js';
import { requestFor } from '../../simulate/request.js';
import type { Binding, Selection } from '../binding.js';
import { passes } from '../filters.js';
import { resourceOf } from '../models.js';
import type { Part } from '../part.js';
import { ignoredNamespaces } from '../settings.js';
import type { Occasion } from './actions.js';

/** All objects of a chain's kind, or those with its name. */
export function watchOf({ match, filters }: Selection): Watch<KubeObject> {
  return { ...resourceOf(match), name: filters.name || undefined };
}

/** Tests stored objects against a chain's filters and the namespaces that the module ignores. */
export function filterOf({ module, site }: Part, { match, filters }: Selection): (object: KubeObject) => boolean {
  // As for the rules, the entry's selector replaces the module's list, and its `includeNamespaces` are taken off it.
  const { includeNamespaces = [], namespaceSelector } = site.entry;
  const listed = module && !namespaceSelector ? ignoredNamespaces(module.config, 'watch') : [];
  const ignored = listed.filter((name) => !includeNamespaces.includes(name));
  return (object) => {
    const request = requestFor(object as Unstructured, match as Kind<KubeObject>);
    return !ignored.includes(request.namespace ?? '') && passes(filters, request);
  };
}

/** The settings of a binding's controller. */
export function controllerOf({ site, bindings }: Part, binding: Binding): Omit<Controller, 'reconcile'> {
  const position = bindings.filter(({ type }) => type === binding.type).indexOf(binding) + 1;
  return {
    name: `${site.name}-${binding.type.toLowerCase()}-${position}`,
    eachChange: true,
    // Pepr's watches skip no namespace by themselves. Those that the administrator excludes stay out.
    includeNamespaces: ['kube-system', site.namespace],
  };
}

export function occasionOf({ link, site }: Part, { type, selection }: Binding, reconcile: ReconcileContext): Occasion {
  const { log, namespace, name } = reconcile;
  const { group, resource, kind } = selection.match;
  const about = { handler: site.name, action: type, kind, namespace, name };
  return { scope: { link, reconcile }, log, about, isAboutSecret: group === '' && resource === 'secrets' };
}
