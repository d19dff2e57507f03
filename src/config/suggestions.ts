import type { InstallSuggestions } from '../contract/install.js';
import type { Registry } from '../admission/registry.js';

/** Merges the handlers' suggestions for the install. Permissions and annotations add up; otherwise the first wins. */
export function suggestionsOf({ handlers }: Pick<Registry, 'handlers'>): InstallSuggestions {
  const all = handlers.flatMap(({ behaviour }) => behaviour.install ?? []);
  const first = <Key extends keyof InstallSuggestions>(key: Key): InstallSuggestions[Key] =>
    all.find((one) => one[key] !== undefined)?.[key];
  return {
    namespace: first('namespace'),
    image: first('image'),
    resources: first('resources'),
    auditResources: first('auditResources'),
    // The entries are reversed so that, for one key, the first handler's value is written last and wins.
    podAnnotations: Object.fromEntries(
      all.flatMap(({ podAnnotations = {} }) => Object.entries(podAnnotations)).reverse(),
    ),
    podPermissions: all.flatMap(({ podPermissions = [] }) => podPermissions),
    auditPermissions: all.flatMap(({ auditPermissions = [] }) => auditPermissions),
  };
}
