/** An `Error` that records no stack. A loop can raise one for each item, and the stack would be most of its cost. */
class StacklessError {
  constructor(readonly message: string) {}
}
Object.setPrototypeOf(StacklessError.prototype, Error.prototype);

/** An error in CEL's sense: `||`, `&&`, `all` and `exists` may absorb it. Worded as in Kubernetes where practical. */
export class CelError extends (StacklessError as new (message: string) => Error) {}

/** The error of an expression that ran out of steps, or that read a variable which did. */
export class OverBudget extends CelError {}

/** The error that an expression gets when it reads a variable which failed. */
export function errorOfVariable(name: string, cause: CelError): CelError {
  const message = `composited variable "${name}" fails to evaluate: ${cause.message}`;
  return cause instanceof OverBudget ? new OverBudget(message) : new CelError(message);
}

/** Gives the result of `evaluate`, or the `CelError` that it throws. Anything else is thrown on. */
export function attempt<T>(evaluate: () => T): T | CelError {
  try {
    return evaluate();
  } catch (error) {
    return absorbed(error);
  }
}

/** A caught error, if it is one that CEL may absorb. Anything else is thrown on. */
export function absorbed(error: unknown): CelError {
  if (error instanceof CelError) return error;
  throw error;
}

export const NO_OVERLOAD = 'no such overload';

/** Why an expression cannot be loaded. */
export class CompileError extends Error {}
