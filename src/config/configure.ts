import { resolve } from 'node:path';
import type { Mode } from '../admission/binding.js';
import { createRegistry, skippedNamespaces, type ConfiguredHandler, type Registry } from '../admission/registry.js';
import { InputError } from '../base/errors.js';
import { own } from '../base/json.js';
import { copyJson } from '../base/json-copy.js';
import type { Problem } from '../base/schema.js';
import { silentLog, type Log } from '../contract/context.js';
import type { Site } from '../contract/site.js';
import { readManifests } from '../simulate/read-manifests.js';
import { problemsOfControllerSettings } from './controller-settings.js';
import { problemsOfSelecting } from './idle-rules.js';
import { describeInSource, describeProblem, refuseInSource, type ConfigSource } from './config.js';
import { listHandlers, problemsOfIncluding, type Catalog, type CustomLoader, type ListedHandler } from './listing.js';
import { DEFAULT_NAMESPACE, NAME } from './names.js';
import { optionsFrom, pathsIn } from './option-paths.js';
import { applyPermissive, modeOf, modeSettings, type Environment, type Setting } from './settings.js';
import { setUp } from './setup.js';
import type { SourceFiles } from './source-files.js';

export interface ConfigureOptions {
  catalog: Catalog;
  /** Without it, the configuration can list only the handlers of the catalog. */
  loadCustom?: CustomLoader;
  /** The namespace that usher runs in. Default: the first that a handler suggests, or `usher-system`. */
  namespace?: string;
  env?: Environment;
  /** What flags and variables other than `USHER_*` say about handlers. A later one wins. */
  settings?: Setting[];
  log?: Log;
  /** Is told of the files and folders that handlers' options name. */
  sourceFiles?: SourceFiles;
}

/** What every handler of one configuration is set up from. */
interface Surroundings {
  source: ConfigSource;
  settings: Setting[];
  env: Environment;
  log: Log;
  sourceFiles: SourceFiles | undefined;
}

const SOFTENING_KEYS = ['allowExisting', 'namespaceSelector', 'objectSelector'] as const;

/** Turns a configuration into a registry: loads each handler, checks its options and sets it up. */
export async function configure(source: ConfigSource, options: ConfigureOptions): Promise<Registry> {
  const { env = {}, log = silentLog, sourceFiles } = options;
  const listed = await listHandlers(source, options.catalog, options.loadCustom);
  const names = listed.map(({ handler }) => handler.name);
  const settings = [...(options.settings ?? []), ...modeSettings(env, names)];
  const surroundings = { source, settings, env, log, sourceFiles };
  const { handlers, namespace } = await configureAll(listed, surroundings, options.namespace);
  refuseInSource(problemsOfIncluding(namespace, listed), source);

  const { config } = source;
  const registry = createRegistry(handlers, {
    namespace,
    exceptions: (config.exceptions ?? []).map((one, index) => ({
      ...one,
      location: source.locate(['exceptions', index]),
    })),
    workloadKinds: config.workloadKinds ?? [],
    excludeNamespaces: config.excludeNamespaces ?? [],
    outbound: config.outbound ?? {},
    annotateMutations: config.annotateMutations ?? false,
  });
  refuseInSource(problemsOfSelecting(registry, listed), source);
  refuseInSource(problemsOfControllerSettings(registry, listed), source);
  return registry;
}

/**
 * Sets each handler up once, in order, and settles usher's namespace.
 *
 * If no namespace is given, a handler's `setup` may suggest one. A handler that has read the default namespace by then
 * has built on a wrong value, so that handler alone is set up again.
 */
async function configureAll(
  listed: ListedHandler[],
  surroundings: Surroundings,
  given: string | undefined,
): Promise<{ handlers: ConfiguredHandler[]; namespace: string }> {
  let settled = given;
  const readTheDefault = new Set<ListedHandler>();
  const configured = new Map<ListedHandler, ConfiguredHandler>();

  const configureEach = async (items: ListedHandler[]): Promise<void> => {
    const errors = new Set<string>();
    for (const item of items) {
      const readNamespace = (): string => {
        if (settled === undefined) readTheDefault.add(item);
        return settled ?? DEFAULT_NAMESPACE;
      };
      try {
        const result = await configureHandler(item, surroundings, readNamespace);
        configured.set(item, result);
        settled ??= result.behaviour.install?.namespace;
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        errors.add(error.message);
      }
    }
    if (errors.size > 0) throw new InputError([...errors].join('\n'));
  };

  await configureEach(listed);
  settled ??= DEFAULT_NAMESPACE;
  if (settled !== DEFAULT_NAMESPACE) await configureEach([...readTheDefault]);
  return { handlers: [...configured.values()], namespace: settled };
}

async function configureHandler(
  item: ListedHandler,
  surroundings: Surroundings,
  readNamespace: () => string,
): Promise<ConfiguredHandler> {
  const { key, entry, handler, instanceOf } = item;
  const { source, env, log, sourceFiles } = surroundings;
  const settings = surroundings.settings.filter((setting) => setting.handler === handler.name);
  const { mode: modeInFile, permissions, ...entrySettings } = entry;
  const fromFile = { source: source.locate(['handlers', key, 'mode']), handler: handler.name, mode: modeInFile };
  const { mode, modeSource } = modeOf(handler, [fromFile, ...settings]);
  const optionsFromFlags = settings.flatMap(({ options }) => (options ? [options] : []));
  const configured = {
    key,
    handler,
    instanceOf,
    entrySettings,
    mode,
    modeSource,
    mutatorMode: mode,
    modeInFile,
    optionsFromFlags,
  };
  if (mode === 'off') return { ...configured, behaviour: { rules: [] } };

  const { directory } = source.holdersOf(['handlers', key, 'options']).at(-1)!;
  const optionsInFiles = optionsFrom(directory, source, key, [handler.options]);
  const options = settings.reduce((merged, setting) => ({ ...merged, ...setting.options }), optionsInFiles);
  if (sourceFiles) {
    for (const path of pathsIn(options, handler.options)) sourceFiles.addTree(resolve(directory, path));
  }
  const site: Site = {
    name: handler.name,
    get namespace() {
      return readNamespace();
    },
    get username() {
      return `system:serviceaccount:${readNamespace()}:${NAME}`;
    },
    directory,
    env,
    log,
    softenedBy: whatSoftens(item, mode, surroundings),
    skipsNamespace(name) {
      const skipped = skippedNamespaces({
        namespace: readNamespace(),
        excludeNamespaces: source.config.excludeNamespaces ?? [],
      });
      return skipped.includes(name) && !entry.includeNamespaces?.includes(name);
    },
    entry: copyJson({ ...entrySettings, permissions }),
    readManifests: (paths, isWanted) =>
      readManifests(
        paths.map((path) => resolve(directory, path)),
        isWanted,
      ),
  };
  const result = await setUp(handler, options, site);
  if (!Array.isArray(result)) {
    const behaviour = permissions
      ? { ...result, permissions: [...(result.permissions ?? []), ...permissions] }
      : result;
    return applyPermissive({ ...configured, behaviour }, env);
  }

  const messages = result.map((problem) => describeSetupProblem(problem, key, settings, source));
  throw new InputError([...new Set(messages)].join('\n'));
}

function whatSoftens({ entry, handler }: ListedHandler, mode: Mode, { source, env }: Surroundings): Site['softenedBy'] {
  const softenedBy: Site['softenedBy'] = [];
  if (mode !== 'enforce' || env.USHER_PERMISSIVE === 'true') softenedBy.push('mode');
  if (source.config.exceptions?.some((exception) => exception.handler === handler.name)) softenedBy.push('exceptions');
  return [...softenedBy, ...SOFTENING_KEYS.filter((name) => entry[name])];
}

/** Blames a bad option on whatever gave it: a flag, a variable, another tool's file or the configuration. */
function describeSetupProblem(
  { path, message }: Problem,
  key: string,
  settings: Setting[],
  source: ConfigSource,
): string {
  // The path of a problem with an option is `options`, then the option's name, then the way into its value.
  const pathInOptions = path.slice(1);
  const setting = settings.findLast(({ options }) => own(options, String(pathInOptions[0])) !== undefined);
  if (setting?.origin) {
    return describeProblem({ path: [...setting.origin.path, ...pathInOptions], message }, setting.origin.locate);
  }
  const problem = { path: ['handlers', key, ...path], message };
  return setting ? describeProblem(problem, () => setting.source) : describeInSource(problem, source);
}
