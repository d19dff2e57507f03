// The questions that an expression asks of the cluster. Evaluation cannot wait, so whoever runs it provides a function
// that either answers at once or throws. What that function throws is no `CelError`, so no expression absorbs it.
import type { Action } from '../kube/actions.js';
import type { UserInfo } from '../kube/request.js';
import type { Value } from './values.js';

/** The objects that `resource.Get` or `resource.List` means. An empty namespace is none, or all. */
interface ObjectAddress {
  apiVersion: string;
  resource: string;
  namespace: string;
}

export type Lookup =
  | ({ type: 'get'; name: string } & ObjectAddress)
  | ({ type: 'list'; labels: Record<string, string> } & ObjectAddress)
  | { type: 'access'; user: UserInfo; action: Action };

/**
 * For `get`, the object or null. For `list`, the list of objects. For `access`, a map of `allowed`, `reason` and
 * `error`.
 */
export type Answer = (lookup: Lookup) => Value;

let currentAnswer: Answer | undefined;

/** Runs `evaluate`, with `answer` taking each lookup that its expressions make. */
export function withAnswers<T>(answer: Answer, evaluate: () => T): T {
  currentAnswer = answer;
  try {
    return evaluate();
  } finally {
    currentAnswer = undefined;
  }
}

export function lookUp(lookup: Lookup): Value {
  if (!currentAnswer) throw new Error('an expression made a lookup, but it was not evaluated inside withAnswers');
  return currentAnswer(lookup);
}
