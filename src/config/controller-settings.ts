// Finds the settings that would have no effect on a handler that has controllers and no rules.
import type { Exception } from '../admission/exceptions.js';
import type { ConfiguredHandler, Registry } from '../admission/registry.js';
import type { Problem } from '../base/schema.js';
import type { Controller } from '../contract/controller.js';
import type { ListedHandler } from './listing.js';

const ENTRY_KEYS_OF_REVIEWS = ['failurePolicy', 'timeoutSeconds', 'allowExisting', 'includeUsers', 'workloads'];
const EXCEPTION_KEYS_OF_REVIEWS = ['users', 'groups', 'containers', 'checks', 'images'];

export function problemsOfControllerSettings({ handlers, exceptions }: Registry, listed: ListedHandler[]): Problem[] {
  const keyOf = ({ handler }: ConfiguredHandler): string =>
    listed.find((one) => one.handler.name === handler.name)?.key ?? '';
  // The handlers of one file share an entry, whose settings are of use if any of them has rules.
  const keysWithRules = new Set(handlers.filter(hasRules).map(keyOf));
  return handlers.flatMap((one) => {
    const entrySettings = keysWithRules.has(keyOf(one)) ? {} : one.entrySettings;
    return hasRules(one) ? [] : problemsOfHandler(keyOf(one), { ...one, entrySettings }, exceptions);
  });
}

function hasRules({ behaviour }: ConfiguredHandler): boolean {
  return behaviour.rules.length > 0 || behaviour.liveRules !== undefined;
}

function problemsOfHandler(
  key: string,
  { handler, behaviour, entrySettings }: ConfiguredHandler,
  exceptions: Exception[],
): Problem[] {
  const { controllers = [] } = behaviour;
  if (controllers.length === 0) return [];

  const ofReviews = `is about reviews, and ${handler.name} has only controllers; remove it`;
  const ofObjects = whyNoObjects(controllers);
  const ofNamespaces = ofObjects ?? whyNoNamespaces(controllers);
  const problems: Problem[] = [];
  const refuse = (settings: object, path: Problem['path'], names: string[], message: string | undefined): void => {
    if (message === undefined) return;
    for (const name of names.filter((one) => one in settings)) problems.push({ path: [...path, name], message });
  };

  refuse(entrySettings, ['handlers', key], ENTRY_KEYS_OF_REVIEWS, ofReviews);
  refuse(entrySettings, ['handlers', key], ['objectSelector'], ofObjects);
  refuse(entrySettings, ['handlers', key], ['namespaceSelector', 'includeNamespaces'], ofNamespaces);
  for (const [index, exception] of exceptions.entries()) {
    if (exception.handler !== handler.name) continue;
    refuse(exception, ['exceptions', index], EXCEPTION_KEYS_OF_REVIEWS, ofReviews);
    refuse(exception, ['exceptions', index], ['names', 'labels', 'kinds'], ofObjects);
    refuse(exception, ['exceptions', index], ['namespaces', 'namespaceSelector'], ofNamespaces);
  }
  return problems;
}

/**
 * Whether a controller has no `for`, so that its handler's selectors cannot limit it. One that declares
 * `includeNamespaces: '*'` does not count, since it is meant to act everywhere.
 */
export function escapesSelectors(controller: Controller): boolean {
  return !controller.for && controller.includeNamespaces !== '*';
}

function whyNoObjects(controllers: Controller[]): string | undefined {
  const keyless = controllers.find(escapesSelectors);
  return keyless && `cannot limit the controller ${keyless.name}, which has no "for"; give it one, or remove this`;
}

function whyNoNamespaces(controllers: Controller[]): string | undefined {
  const isOutside = ({ for: watch }: Controller): boolean =>
    watch?.scope === 'Cluster' && watch.resource !== 'namespaces';
  if (!controllers.every(isOutside)) return undefined;
  return `cannot limit the controller ${controllers[0]?.name}, whose objects are in no namespace; remove it`;
}
