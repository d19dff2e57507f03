import { CelError, OverBudget } from './errors.js';

// Kubernetes' own limits. A step is close to its unit of cost: a call, a turn of a loop, or ten characters.
const EXPRESSION_STEPS = 1_000_000;
const POLICY_STEPS = 10_000_000;

const EXCEEDED = 'operation cancelled: actual cost limit exceeded';
// The numbers are spelled out, since `toLocaleString` would load the locale data at every start.
const exceeded = (steps: string, what: string): CelError =>
  new OverBudget(`${EXCEEDED}: ${what} may take ${steps} steps; send a smaller object or simplify the policy`);
const EXPRESSION_EXCEEDED = exceeded('1,000,000', 'an expression');
const POLICY_EXCEEDED = exceeded('10,000,000', 'a policy');

/**
 * The steps left to the expression being evaluated. Evaluation never waits, so there is only one. Each run sets it
 * anew, so one that was stopped midway does no harm. It is a field, since V8 allocates for each fraction in a variable.
 */
const meter = { left: 0 };

export function spend(steps: number): void {
  meter.left -= steps;
  if (meter.left < 0) throw EXPRESSION_EXCEEDED;
}

/** Ends the expression unless it has this many steps left. It is for work whose exact cost shows only afterwards. */
export function requireSteps(steps: number): void {
  if (steps > meter.left) spend(steps);
}

/** Evaluates something, and says how many steps that took. */
export function stepsOf<T>(evaluate: () => T): { value: T; steps: number } {
  const before = meter.left;
  const value = evaluate();
  return { value, steps: before - meter.left };
}

/** What is charged for what Kubernetes gives away, such as `&&`, so that no work is without limit. */
export const LIGHT_STEP = 1 / 8;

export function spendOnText(length: number): void {
  spend(length / 10);
}

/** A key longer than any that Kubernetes allows in a label. */
const LONG_KEY = 320;

/** Charges for finding a key in a map. Only a long one takes noticeable time, since V8 may compare it with many. */
export function spendOnKey(key: unknown): void {
  if (typeof key === 'string' && key.length > LONG_KEY) spendOnText(key.length);
}

/** What a call into `Intl` is charged. */
export const INTL_STEPS = 500;

/** Raising an error takes about as long as this many other steps, and a loop may absorb one for each item. */
export const ERROR_STEPS = 20;

export function fail(message: string): never {
  spend(ERROR_STEPS);
  throw new CelError(message);
}

/** What the expressions of one policy may spend on one request. */
export class Budget {
  #left = POLICY_STEPS;

  /** Calls nest, since reading a variable evaluates it. */
  run<T>(evaluate: () => T): T {
    if (this.#left < 0) throw POLICY_EXCEEDED;
    const outer = meter.left;
    meter.left = EXPRESSION_STEPS;
    try {
      const result = evaluate();
      // `x || true` absorbs the error.
      spend(0);
      return result;
    } catch (error) {
      throw meter.left < 0 ? EXPRESSION_EXCEEDED : error;
    } finally {
      this.#left -= EXPRESSION_STEPS - Math.max(meter.left, 0);
      meter.left = outer;
    }
  }
}
