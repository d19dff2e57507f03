// Pepr's `Log`, which writes to the server's log.
import { format } from 'node:util';
import type { Log as ServerLog } from '../contract/context.js';
import { currentScope } from './scope.js';
import { withoutSecretData } from './secret.js';

type LogMethod = (fieldsOrMessage: unknown, ...rest: unknown[]) => void;

/** The part of pino's logger that modules use. */
export interface Logger extends Record<'trace' | 'debug' | 'info' | 'warn' | 'error' | 'fatal' | 'silent', LogMethod> {
  /** A module may set it, but the server's own level decides what is written. */
  level: string;
  isLevelEnabled(level: string): boolean;
  bindings(): object;
  child(fields: object): Logger;
  flush(): void;
}

const LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal'];
const MAX_EARLY_LINES = 1000;

// Modules import `Log` and are not passed it, so there is one destination for the process.
let destination: ServerLog | undefined;
/** What top-level code has logged before any handler was set up. */
const earlyLines: [keyof ServerLog, object, string][] = [];

export function logTo(log: ServerLog): void {
  destination = log;
  for (const [level, fields, message] of earlyLines.splice(0)) log[level](fields, message);
}

function writeLine(level: keyof ServerLog, fields: object, message: string): void {
  const scope = currentScope();
  // These copies repeat the module's top-level work, which another has logged already.
  const isRepeat = scope?.link.role === 'dry runs' || scope?.link.role === 'build';
  if (isRepeat && !scope.review) return;
  if (destination) destination[level](fields, message);
  else if (earlyLines.length < MAX_EARLY_LINES) earlyLines.push([level, fields, message]);
}

function loggerWith(bound: object): Logger {
  const at =
    (level: keyof ServerLog): LogMethod =>
    (...given) => {
      const [first, ...rest] = given.map((value) => withoutSecretData(value));
      if (typeof first !== 'object') return writeLine(level, bound, format(first, ...rest));
      if (first instanceof Error) return writeLine(level, { ...bound, err: first }, format(...rest) || first.message);
      writeLine(level, { ...bound, ...first }, format(...rest));
    };
  const logger: Logger = {
    trace: at('debug'),
    debug: at('debug'),
    info: at('info'),
    warn: at('warn'),
    error: at('error'),
    fatal: at('error'),
    silent: () => {},
    level: process.env.LOG_LEVEL ?? 'info',
    isLevelEnabled: (level) => LEVELS.includes(logger.level) && LEVELS.indexOf(level) >= LEVELS.indexOf(logger.level),
    bindings: () => ({ ...bound }),
    child: (fields) => loggerWith({ ...bound, ...(withoutSecretData(fields) as object) }),
    flush: () => {},
  };
  return logger;
}

export const Log = loggerWith({});
