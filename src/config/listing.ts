// Finds the handlers that a configuration lists, and checks what it says about them. No handler is set up here.
import { InputError } from '../base/errors.js';
import { own } from '../base/json.js';
import { suggest, type Problem } from '../base/schema.js';
import type { Handler } from '../contract/handler.js';
import { refuseInSource, type ConfigSource, type HandlerEntry } from './config.js';
import { problemsOfException } from './exception-problems.js';

/** The handlers that a configuration can list by name. Each is loaded only when one does. */
export type Catalog = Record<string, () => Handler | Promise<Handler>>;

/** Loads the handlers of a file or a package. Gives `undefined` if the key names neither. */
export type CustomLoader = (key: string, directory: string) => Promise<Handler[] | undefined>;

/** A handler with its entry in the configuration. The handlers of one file share an entry. */
export interface ListedHandler {
  /** The entry's key under `handlers`. */
  key: string;
  entry: HandlerEntry;
  /** The handler. If the entry has `use`, it is renamed to the entry's key. */
  handler: Handler;
  /** The handler that `use` names. */
  instanceOf?: Handler;
}

/** A handler's name must be short enough for the keys of audit annotations and the names of webhook entries. */
const HANDLER_NAME = /^[a-z]([-a-z0-9]{0,48}[a-z0-9])?$/;

/** The keys that a strict handler takes. None of them softens it. */
export const KEYS_OF_STRICT = ['use', 'mode', 'options', 'help', 'workloads', 'permissions'];

export async function listHandlers(
  source: ConfigSource,
  catalog: Catalog,
  loadCustom: CustomLoader | undefined,
): Promise<ListedHandler[]> {
  const listed = await loadListed(source, catalog, loadCustom);
  const handlers = listed.map(({ handler }) => handler);
  const exceptions = source.config.exceptions ?? [];
  const problems = [
    ...listed.flatMap((item, index) => problemsOfEntry(item, listed.slice(0, index))),
    ...exceptions.flatMap((exception, index) => problemsOfException(exception, index, handlers)),
  ];
  refuseInSource(problems, source);
  return listed;
}

/** Finds the entries that include usher's own namespace. */
export function problemsOfIncluding(namespace: string, listed: ListedHandler[]): Problem[] {
  return listed
    .filter(({ entry }) => entry.includeNamespaces?.includes(namespace))
    .map(({ key }) => ({
      path: ['handlers', key, 'includeNamespaces'],
      message: `could keep usher's own Pods from starting; remove ${namespace}`,
    }));
}

async function loadListed(
  source: ConfigSource,
  catalog: Catalog,
  loadCustom: CustomLoader | undefined,
): Promise<ListedHandler[]> {
  const listed: ListedHandler[] = [];
  const problems: Problem[] = [];
  for (const [key, entry] of Object.entries(source.config.handlers)) {
    const { specifier, directory } = specifierOf(key, source);
    try {
      const loadByName = own(catalog, specifier);
      const handlers = loadByName ? [await loadByName()] : await loadCustom?.(specifier, directory);
      if (!handlers) {
        const advice = suggest(specifier, Object.keys(catalog));
        throw new InputError(`is no built-in handler, ./path or installed package; ${advice}`);
      }
      if (entry?.use) listed.push({ key, entry, ...instanceNamed(key, handlers) });
      else for (const handler of handlers) listed.push({ key, entry: entry ?? {}, handler });
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      problems.push({ path: entry?.use ? ['handlers', key, 'use'] : ['handlers', key], message: error.message });
    }
  }
  refuseInSource(problems, source);
  return listed;
}

/** What an entry runs (a built-in, a path or a package), and the folder from which that is sought. */
export function specifierOf(key: string, source: ConfigSource): { specifier: string; directory: string } {
  const use = source.config.handlers[key]?.use;
  if (use) return { specifier: use, directory: source.holdersOf(['handlers', key, 'use']).at(-1)!.directory };
  // Look from the file that names the handler. A later file that only changes a setting need not have its package.
  const { path, directory } = source.holdersOf(['handlers', key])[0]!;
  return { specifier: String(path[1]), directory };
}

function instanceNamed(name: string, handlers: Handler[]): Pick<ListedHandler, 'handler' | 'instanceOf'> {
  const [original, second] = handlers as [Handler, ...Handler[]];
  if (second) {
    const names = handlers.map((handler) => handler.name).join(', ');
    throw new InputError(`exports several handlers (${names}); name a file that exports only the one to use`);
  }
  if (original.singleton && name !== original.name) {
    throw new InputError(`${original.name} cannot run twice, or under another name; list it once, without "use"`);
  }
  return { handler: { ...original, name, setup: original.setup.bind(original) }, instanceOf: original };
}

function problemsOfEntry({ key, entry, handler }: ListedHandler, earlier: ListedHandler[]): Problem[] {
  const problems: Problem[] = [];
  const add = (message: string, ...path: string[]): void => {
    problems.push({ path: ['handlers', key, ...path], message });
  };
  if (!HANDLER_NAME.test(handler.name)) {
    add(`the name ${JSON.stringify(handler.name)} is not usable; use up to 50 lower-case letters, digits and dashes`);
  }
  const namesake = earlier.find((other) => other.handler.name === handler.name);
  if (namesake) add(`the name ${handler.name} is taken by ${namesake.key}; rename one of them`);
  if (handler.strict) {
    for (const field of Object.keys(entry)) {
      if (!KEYS_OF_STRICT.includes(field)) add(`${handler.name} cannot be softened; remove this key`, field);
    }
  }
  return problems;
}
