import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { isPath } from '../config/names.js';
import { originOf } from '../config/origin.js';
import type { SourceFiles } from '../config/source-files.js';
import type { Handler } from '../contract/handler.js';
import { isRecord } from '../base/json.js';
import { bundleHandler, importsPepr, type Provided } from './bundle.js';
import { scripts } from './scripts.js';
import { InputError, messageOf } from '../base/errors.js';

/** The handlers that their file exports one by one, and not in a list. They run in the order of their export names. */
export const orderedByExportName = new WeakSet<Handler>();

/** Whether a key under `handlers` is a path or an installed package. */
export function isCustom(key: string, directory: string): boolean {
  if (isPath(key)) return true;
  const packageName = key.split('/', key.startsWith('@') ? 2 : 1).join('/');
  const folders = createRequire(join(directory, 'usher.yaml')).resolve.paths(packageName) ?? [];
  return packageName !== '' && folders.some((folder) => existsSync(join(folder, packageName)));
}

/** Compiles and runs a file or package, and gives the handlers of its Pepr module and those that it exports. */
export async function loadCustomHandlers(
  specifier: string,
  directory: string,
  sourceFiles?: SourceFiles,
): Promise<Handler[]> {
  const { code, provided } = await bundleHandler(specifier, directory, sourceFiles);
  // The code gets a unique name, since Node finds the source map of evaluated code by its name.
  const name = `usher://handler/${randomUUID()}`;
  const script = { name, source: `(process) => ${code}//# sourceURL=${name}` };
  const { handlers: ofModules = [], exports } = await evaluate(script.source, provided, specifier);
  const handlers = [...new Set([...ofModules, ...handlersIn(exports)])];
  const values = Object.values(exports);
  const inLists = values.filter((value) => Array.isArray(value)).flat();
  for (const handler of handlers) {
    if (values.includes(handler) && !inLists.includes(handler)) orderedByExportName.add(handler);
  }
  for (const handler of handlers) scripts.set(handler, script);
  if (handlers.length === 0) throw new InputError('exports no handler; add "export default defineHandler({ … })"');
  return handlers;
}

/** What `bundleHandler` compiles a handler to, for running it. */
type CompiledModule = (require: (name: string) => unknown) => Promise<Record<string, unknown>>;

/** The same, as a function of the `process` that it is to see. */
type Script = (itsProcess: NodeJS.Process) => CompiledModule;

async function evaluate(
  code: string,
  provided: Provided,
  specifier: string,
): Promise<{ handlers?: Handler[]; exports: Record<string, unknown> }> {
  process.setSourceMapsEnabled(true);
  function run(itsProcess: NodeJS.Process): ReturnType<CompiledModule> {
    const require = (name: string): unknown =>
      /^(node:)?process$/.test(name) ? itsProcess : (provided.get(name) ?? process.getBuiltinModule(name));
    return (globalThis.eval(code) as Script)(itsProcess)(require);
  }
  try {
    if (!importsPepr(provided)) return { exports: await run(process) };
    const { loadPepr } = await import('../pepr/loading.js');
    return await loadPepr({ code, evaluate: run });
  } catch (error) {
    throw new InputError(`${originOf(error) ?? specifier}: ${messageOf(error)}`);
  }
}

/**
 * Picks the handlers out of a module's exports. An export that is nearly a handler is refused, because its author would
 * believe that it runs if it were skipped.
 */
function handlersIn(exports: Record<string, unknown>, isNested: boolean = false): Handler[] {
  // Lists come first, so that the order of a list stands even if its members are also exported by name.
  const entries = Object.entries(exports);
  const lists = entries.filter(([, exported]) => Array.isArray(exported));
  const singles = entries.filter(([, exported]) => !Array.isArray(exported));

  const handlers: Handler[] = [];
  for (const [key, exported] of [...lists, ...singles]) {
    for (const value of [exported].flat().filter(isRecord)) {
      if (typeof value.setup === 'function') {
        if (typeof value.name !== 'string') {
          throw new InputError(`the export ${key} has no name; give it one, such as name: 'team-label'`);
        }
        handlers.push(value as unknown as Handler);
      } else if ('name' in value && 'match' in value) {
        throw new InputError(`the export ${key} is not a handler; wrap it in defineHandler({ … })`);
      } else if (key === 'default' && !isNested) {
        // The named exports of a CommonJS module arrive inside its default export.
        handlers.push(...handlersIn(value, true));
      }
    }
  }
  return handlers;
}
