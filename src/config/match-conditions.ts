// Checks a rule's match conditions as the API server will. It refuses a whole webhook configuration for one bad one.
import { WILDCARD_CONDITION } from '../admission/match.js';
import type { MatchCondition } from '../admission/upkeep.js';
import { compile } from '../cel/compile.js';
import { describe } from '../cel/compiler/types.js';
import { CompileError } from '../cel/errors.js';
import { CONDITION_DECLARATIONS } from '../cel/match-conditions.js';
import { parse } from '../cel/syntax/parse.js';
import { dottedNameOf } from '../cel/syntax/tree.js';

/** The errors for CEL that Kubernetes has and usher's evaluator lacks. Only the API server can judge such a condition. */
const BEYOND_USHER = /^usher does not support (?!Kyverno)|^format\(\)/;

const QUALIFIED_NAME = /^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?\/)?[a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?$/;

export function mistakesInConditions(conditions: MatchCondition[]): string[] {
  return conditions.flatMap(({ name, expression }, index) => {
    const earlier = conditions.slice(0, index).map((condition) => condition.name);
    const mistakes = { name: mistakeInName(name, earlier), expression: mistakeInExpression(expression) };
    return Object.entries(mistakes)
      .filter(([, mistake]) => mistake)
      .map(([field, mistake]) => `matchConditions[${index}].${field}: ${mistake}`);
  });
}

function mistakeInName(name: string, earlier: string[]): string | undefined {
  if (!QUALIFIED_NAME.test(name)) {
    return `is ${JSON.stringify(name)}; use up to 63 letters, digits, dashes and dots, with a letter or digit at each end`;
  }
  const isUshers = name.startsWith('usher/') || name === WILDCARD_CONDITION.name;
  return isUshers || earlier.includes(name) ? `${name} is taken; rename it` : undefined;
}

function mistakeInExpression(expression: string): string | undefined {
  try {
    const { type } = compile(expression, { ...CONDITION_DECLARATIONS, runsInApiServer: true });
    // Refuse any type but `bool`, as the API server does. `dyn` is refused only for a plain field, since for another
    // expression the API server may infer a type that usher cannot.
    const isRefused = type.name === 'dyn' ? dottedNameOf(parse(expression)) !== undefined : type.name !== 'bool';
    if (isRefused) return `gives ${describe(type)}, but must give bool; compare it with a value`;
    return undefined;
  } catch (error) {
    if (!(error instanceof CompileError)) throw error;
    return BEYOND_USHER.test(error.message) ? undefined : error.message;
  }
}
