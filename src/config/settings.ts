import type { Handler } from '../contract/handler.js';
import { MODES, type Mode } from '../admission/binding.js';
import type { ConfiguredHandler } from '../admission/registry.js';
import { InputError } from '../base/errors.js';
import { suggest } from '../base/schema.js';
import type { Path } from '../base/yaml.js';

export type Environment = Readonly<Record<string, string | undefined>>;

/** What a flag or a variable says about one handler. It wins over the file. */
export interface Setting {
  /** The name of the flag or variable, for messages and the start-up log. */
  source: string;
  handler: string;
  mode?: Mode;
  options?: Record<string, unknown>;
  /** Where the options stand, if they come from another tool's file. Errors then point into that file. */
  origin?: { path: Path; locate: (path: Path) => string };
}

const MODE_PREFIX = 'USHER_MODE_';

const modeVariable = (handler: string): string => MODE_PREFIX + handler.toUpperCase().replaceAll('-', '_');

/**
 * Reads `USHER_MODE_<HANDLER>`. A mistyped variable is refused, since whoever set it believes that it has an effect.
 */
export function modeSettings(env: Environment, handlers: string[]): Setting[] {
  const variables = Object.keys(env).filter((name) => name.startsWith(MODE_PREFIX) && env[name]);
  return variables.map((source) => {
    const handler = handlers.find((name) => modeVariable(name) === source);
    if (!handler) {
      throw new InputError(`${source}: names no configured handler; ${suggest(source, handlers.map(modeVariable))}`);
    }
    const mode = MODES.find((candidate) => candidate === env[source]);
    if (!mode) {
      throw new InputError(`${source}: is ${JSON.stringify(env[source])}; ${suggest(env[source] ?? '', MODES)}`);
    }
    return { source, handler, mode };
  });
}

/** Gives a handler's mode and what set it. The last setting that names a mode wins. */
export function modeOf(handler: Handler, settings: Setting[]): { mode: Mode; modeSource: string } {
  const { mode = 'enforce', source = 'default' } = settings.findLast((setting) => setting.mode) ?? {};
  if (handler.strict && mode !== 'enforce' && mode !== 'off') {
    throw new InputError(`${source}: ${handler.name} cannot be softened to ${mode}; use enforce or off`);
  }
  return { mode, modeSource: source };
}

/**
 * Turns enforcing validators to `warn` under `USHER_PERMISSIVE`. That is for emergencies, so it beats every setting.
 */
export function applyPermissive(
  configured: ConfiguredHandler,
  { USHER_PERMISSIVE: value }: Environment,
): ConfiguredHandler {
  if (value && value !== 'true' && value !== 'false') {
    throw new InputError(`USHER_PERMISSIVE: is ${JSON.stringify(value)}; set it to true or false`);
  }
  const { handler, behaviour, mode } = configured;
  const validates = behaviour.liveRules !== undefined || behaviour.rules.some((rule) => rule.validate);
  const softens = value === 'true' && mode === 'enforce' && !handler.strict && validates;
  return softens ? { ...configured, mode: 'warn', modeSource: 'USHER_PERMISSIVE' } : configured;
}
