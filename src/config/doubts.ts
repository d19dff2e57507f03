// Finds the settings that deserve a warning: they are valid, but probably do not do what their author meant.
import { judgesPodTemplates, type Registry } from '../admission/registry.js';
import { groupBy } from '../base/maps.js';
import { suggest, type Problem } from '../base/schema.js';
import type { Handler } from '../contract/handler.js';
import { escapesSelectors } from './controller-settings.js';
import { kinds } from '../kube/kinds.js';

/**
 * The warnings about a loaded configuration. `keyOf` gives an entry's key as the user wrote it. `unordered` has the
 * handlers that their file exports one by one, and not in a list.
 */
export function doubtsAbout(
  registry: Registry,
  keyOf: (key: string) => string,
  unordered: WeakSet<Handler>,
): Problem[] {
  const ofEntries = [
    ...unorderedMutators(registry, unordered),
    ...idleWorkloadSettings(registry),
    ...unlimitedControllers(registry),
  ];
  return [
    ...ofEntries.map(({ path: [key, ...rest], message }) => ({
      path: ['handlers', keyOf(String(key)), ...rest],
      message,
    })),
    ...unknownChecks(registry),
    ...misspeltKinds(registry),
  ];
}

function* unorderedMutators({ handlers }: Registry, unordered: WeakSet<Handler>): Generator<Problem> {
  const mutators = handlers.filter(
    ({ handler, behaviour }) => unordered.has(handler) && behaviour.rules.some((rule) => rule.mutate),
  );
  for (const [key, ofFile] of groupBy(mutators, (configured) => configured.key)) {
    if (ofFile.length < 2) continue;
    const names = ofFile.map(({ handler }) => handler.name).join(', then ');
    const fix = 'to choose the order, list them in the file: "export default [first, second]"';
    yield { path: [key], message: `its mutators run in the order of their export names: ${names}; ${fix}` };
  }
}

function* idleWorkloadSettings({ handlers, groups }: Registry): Generator<Problem> {
  const previewed = new Set(
    groups.flatMap(({ bindings }) => bindings.filter(judgesPodTemplates).map(({ handler }) => handler)),
  );
  const denying = handlers.filter(({ entrySettings, mode }) => entrySettings.workloads === 'deny' && mode !== 'off');
  for (const [key, ofEntry] of groupBy(denying, (configured) => configured.key)) {
    // Do not warn of a handler with live rules, since those may come to include a rule on Pods.
    if (ofEntry.some(({ handler, behaviour }) => previewed.has(handler.name) || behaviour.liveRules)) continue;
    yield {
      path: [key, 'workloads'],
      message: 'has no effect, since no rule of this entry judges new Pods; remove it',
    };
  }
}

/**
 * Finds a selector that limits a handler's rules and cannot limit its controller. With no rules, that is refused. A
 * handler with live rules is left out, since its controllers install those rules and follow their scope.
 */
function* unlimitedControllers({ handlers }: Registry): Generator<Problem> {
  for (const { key, behaviour, entrySettings } of handlers) {
    const keyless = behaviour.controllers?.find(escapesSelectors);
    if (!keyless || behaviour.liveRules) continue;
    const message = `limits only the rules, since the controller ${keyless.name} has no "for"; give it one`;
    if (entrySettings.namespaceSelector) yield { path: [key, 'namespaceSelector'], message };
    if (entrySettings.objectSelector) yield { path: [key, 'objectSelector'], message };
  }
}

function* unknownChecks({ handlers, exceptions }: Registry): Generator<Problem> {
  for (const [index, { handler, checks = [] }] of exceptions.entries()) {
    const declared = handlers.find((configured) => configured.handler.name === handler)?.behaviour.checks;
    if (!declared) continue;
    const names = Object.keys(declared);
    for (const [position, check] of checks.entries()) {
      if (names.includes(check)) continue;
      const message = `${handler} makes no check named ${check}, so this excuses nothing; ${adviceOn(check, names)}`;
      yield { path: ['exceptions', index, 'checks', position], message };
    }
  }
}

/** Finds a built-in kind that is written as a plural or in the wrong case. Any other name may be a custom kind. */
function* misspeltKinds({ exceptions }: Registry): Generator<Problem> {
  for (const [index, exception] of exceptions.entries()) {
    for (const [position, written] of exception.kinds?.entries() ?? []) {
      const meant = Object.values(kinds).find(({ kind, resource }) =>
        [kind.toLowerCase(), resource].includes(written.toLowerCase()),
      );
      if (!meant || meant.kind === written) continue;
      yield {
        path: ['exceptions', index, 'kinds', position],
        message: `${written} is no built-in kind; did you mean "${meant.kind}"?`,
      };
    }
  }
}

function adviceOn(check: string, names: string[]): string {
  if (names.length === 0) return 'it has no named checks, so remove "checks"';
  // Prefer a name that starts with what was written. For `hostPath`, `suggest` could miss `hostPathVolumes`.
  const completed = names.find((name) => name.toLowerCase().startsWith(check.toLowerCase()));
  return completed ? `did you mean "${completed}"?` : suggest(check, names);
}
