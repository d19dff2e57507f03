// The CEL conditions on an attestation's statement. Only a rule that has some loads this file, and with it CEL.
import { Budget } from '../../../src/cel/budget.js';
import { compile, type Expression } from '../../../src/cel/compile.js';
import { CelError, CompileError } from '../../../src/cel/errors.js';
import { fromJson, Opaque } from '../../../src/cel/values.js';
import { OptionError, shorten } from '../../../src/sdk.js';
import type { ConditionOptions, OptionPath } from './options.js';
import type { PinnedImage, Statement } from './types.js';

const DECLARATIONS = { globals: ['statement', 'image', 'now'] };
const NANOSECONDS_PER_MILLISECOND = 1_000_000n;
const MAX_ERROR_LENGTH = 200;

export interface Conditions {
  /** Whether a statement that meets them may stop doing so. */
  dependOnTime: boolean;
  /** Describes the first condition that the statement does not meet. */
  firstUnmet(statement: Statement, image: PinnedImage): string | undefined;
}

export function compileConditions(options: ConditionOptions[], at: OptionPath): Conditions {
  const conditions = options.map(({ expression, message }, index) => ({
    expression: compileAt(expression, [...at, index, 'expression']),
    message: message ?? expression.trim(),
  }));

  return {
    dependOnTime: conditions.some(({ expression }) => expression.reads.has('now')),
    firstUnmet(statement, { host, path, digest }) {
      const globals = {
        statement: fromJson(statement),
        image: fromJson({ repository: `${host}/${path}`, digest }),
        now: new Opaque('timestamp', BigInt(Date.now()) * NANOSECONDS_PER_MILLISECOND, 0),
      };
      const budget = new Budget();
      for (const { expression, message } of conditions) {
        const result = expression.evaluate(globals, budget);
        // An error, such as a missing field, comes from the statement. So it denies, and is no failure of usher's.
        if (result instanceof CelError) return `${message} (${shorten(result.message, MAX_ERROR_LENGTH)})`;
        if (result !== true) return message;
      }
      return undefined;
    },
  };
}

function compileAt(source: string, at: OptionPath): Expression {
  try {
    return compile(source, DECLARATIONS, ['bool']);
  } catch (error) {
    throw error instanceof CompileError ? new OptionError(at, error.message) : error;
  }
}
