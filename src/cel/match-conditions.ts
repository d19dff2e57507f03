// Evaluates the match conditions of a webhook entry, as the API server does before it calls that entry.
import type { AdmissionRequest } from '../kube/request.js';
import { authorizerValue } from './functions/authorizer.js';
import { Budget } from './budget.js';
import { compile, type Expression } from './compile.js';
import { CelError, CompileError } from './errors.js';
import { objectValue, requestValue } from './globals.js';
import { withAnswers } from './lookups.js';
import type { Value } from './values.js';

/** The first condition that is false, or else the first that has an error, or else those that usher cannot evaluate. */
export interface ConditionsResult {
  unmet?: string;
  error?: Error;
  unsupported?: string[];
}

interface Condition {
  name: string;
  expression: string;
}

export const CONDITION_DECLARATIONS = { globals: ['object', 'oldObject', 'namespaceObject', 'request', 'authorizer'] };

/** Ends a condition that asks the authorizer. */
const NEEDS_CLUSTER = new Error('only a cluster can answer the authorizer');

/** `undefined` for CEL that Kubernetes has and usher lacks. Loading refuses other mistakes. */
const compiled = new WeakMap<Condition, Expression | undefined>();

function expressionOf(condition: Condition): Expression | undefined {
  if (compiled.has(condition)) return compiled.get(condition);
  let expression: Expression | undefined;
  try {
    expression = compile(condition.expression, CONDITION_DECLARATIONS, ['bool']);
  } catch (error) {
    if (!(error instanceof CompileError)) throw error;
  }
  compiled.set(condition, expression);
  return expression;
}

/** `undefined` if only a cluster can evaluate the condition. One that never gets to its `check` needs none. */
function resultOf(condition: Condition, globals: Record<string, Value>, budget: Budget): Value | CelError | undefined {
  const refuse = (): never => {
    throw NEEDS_CLUSTER;
  };
  try {
    return withAnswers(refuse, () => expressionOf(condition)?.evaluate(globals, budget));
  } catch (error) {
    if (error !== NEEDS_CLUSTER) throw error;
    return undefined;
  }
}

export function evaluateConditions(conditions: Condition[], request: AdmissionRequest): ConditionsResult {
  const globals = {
    object: objectValue(request.object),
    oldObject: objectValue(request.oldObject),
    request: requestValue(request),
    // Kubernetes declares this for a webhook, but never sets it.
    namespaceObject: null,
    authorizer: authorizerValue(request),
  };
  const budget = new Budget();
  const unsupported: string[] = [];
  let error: Error | undefined;
  for (const condition of conditions) {
    const result = resultOf(condition, globals, budget);
    if (result === false) return { unmet: condition.name };
    if (result === undefined) unsupported.push(condition.name);
    if (result instanceof CelError)
      error ??= new Error(`its match condition ${condition.name} failed: ${result.message}`);
  }
  return { error, unsupported };
}
