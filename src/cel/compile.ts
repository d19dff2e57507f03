// The way into this layer: from the text of an expression to something that evaluates it.
import { Budget } from './budget.js';
import type { Declarations, Frame, Unit } from './compiler/code.js';
import { compileTree } from './compiler/nodes.js';
import { describe, mayBeDescribedAs, type Type } from './compiler/types.js';
import { attempt, CompileError, type CelError } from './errors.js';
import type { ImpureCall } from './functions/libraries.js';
import { shared } from './sharing.js';
import { parse } from './syntax/parse.js';
import type { Opaque, Value } from './values.js';

export type { Declarations };

export interface Expression {
  source: string;
  type: Type;
  /** The globals that it reads, `request.FIELD` for the fields of the request, and `variables.NAME`. */
  reads: Set<string>;
  /** Its calls of the `IMPURE_FUNCTIONS`, such as lookups. */
  impureCalls: ImpureCall[];
  /** How deep its operations nest, with those of the variables that it reads. */
  depth: number;
  /** Why it fails whatever the request, if that is known. */
  failure?: string;
  /** Its parts that fail for each request that reaches them. */
  warnings: string[];
  /** An error is a result too: what follows from it is the policy's to say. */
  evaluate(globals: Record<string, Value>, budget: Budget): Value | CelError;
}

/** The global `variables`. Its detail evaluates a policy's variable, or recalls its result. */
export type Variables = Opaque<string, Frame['variable']>;

/**
 * Throws a `CompileError` for what is wrong or not supported. `results` are the types that it may have, such as `bool`,
 * `null`, `Object` or `list(JSONPatch)`.
 */
export function compile(source: string, declarations: Declarations, results?: string[]): Expression {
  const unit: Unit = {
    declarations,
    reads: new Set(),
    impureCalls: [],
    warnings: [],
    slotCount: 0,
    depth: 0,
    greatestDepth: 0,
    budget: new Budget(),
  };
  const { type, failure, run: runAlone } = compileTree(parse(source), unit);
  if (results && !results.some((wanted) => mayBeDescribedAs(type, wanted))) {
    throw new CompileError(`gives ${describe(type)}; it must give ${results.join(' or ')}`);
  }
  // A variable has no `results`. Its failure counts only in the expressions that are sure to read it.
  if (results && failure) throw new CompileError(failure);
  const { reads, impureCalls, warnings, slotCount } = unit;
  const meaning = JSON.stringify([source.trim(), declarations.dialect ?? 'kubernetes', ...reads]);
  // These keep the order of `meaning`, since twins compare their globals by position.
  const globalNames = [...reads].filter((name) => declarations.globals.includes(name));
  const run = impureCalls.length > 0 ? runAlone : shared(meaning, globalNames, runAlone);

  function evaluate(globals: Record<string, Value>, budget: Budget): Value | CelError {
    const variable = (globals.variables as Variables | undefined)?.detail as Frame['variable'];
    const frame: Frame = { globals, variable, slots: new Array<Value>(slotCount) };
    return attempt(() => budget.run(() => run(frame)));
  }
  return { source, type, reads, impureCalls, depth: unit.greatestDepth, failure, warnings, evaluate };
}
