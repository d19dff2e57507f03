// What the compiler makes of a node, and what it keeps track of meanwhile.
import { spend, stepsOf, type Budget } from '../budget.js';
import { attempt, CelError } from '../errors.js';
import type { Dialect, ImpureCall } from '../functions/libraries.js';
import type { Node } from '../syntax/tree.js';
import { typeOf, type Value } from '../values.js';
import type { Type } from './types.js';

/** What an expression may refer to. */
export interface Declarations extends Dialect {
  globals: string[];
  /** What is under `variables`: the expression of each, by name. */
  variables?: ReadonlyMap<string, { type: Type; failure?: string; depth: number }>;
  /** Set for what usher only hands to the API server, such as the match condition of a webhook. */
  runsInApiServer?: boolean;
  /** Whether it may use the literals `Object{…}` and `JSONPatch{…}`, as a mutation may. */
  structs?: boolean;
}

/** The state of one evaluation. Nothing of it is kept elsewhere, so one that is stopped midway leaves nothing behind. */
export interface Frame {
  globals: Record<string, Value>;
  /** Evaluates a policy's variable, or recalls its result. */
  variable: (name: string) => Value;
  /** The values of the names that macros bind. Each such name has a slot of its own. */
  slots: (Value | undefined)[];
}

/** Evaluates a node, or throws a `CelError`. */
export type Run = (frame: Frame) => Value;

/** A checked node. */
export interface Code {
  type: Type;
  run: Run;
  /** Whether it gives the same value whatever the request. */
  isConstant?: boolean;
  /** Why it fails whatever the request, if that is known. */
  failure?: string;
}

/** What is found out about a whole expression while its nodes are compiled. */
export interface Unit {
  declarations: Declarations;
  /** As `Expression.reads`. */
  reads: Set<string>;
  impureCalls: ImpureCall[];
  warnings: string[];
  slotCount: number;
  /** How deep the node that is being compiled lies. */
  depth: number;
  /** As `Expression.depth`. */
  greatestDepth: number;
  /** Limits the work on constants at load. */
  budget: Budget;
}

/** Where a node stands. */
export interface Scope {
  unit: Unit;
  /** The names that the macros around it bind. */
  locals: ReadonlyMap<string, Code>;
  /** Compiles a part of the node. `locals` are the names that it binds for that part. */
  compile(part: Node, locals?: [name: string, code: Code][]): Code;
}

export function constant(value: Value): Code {
  return { type: { name: typeOf(value) }, run: () => value, isConstant: true };
}

/** The failure of a node that always evaluates these operands. */
export function failureOf(operands: Code[]): string | undefined {
  return operands.find(({ failure }) => failure)?.failure;
}

const NO_FRAME: Frame = { globals: {}, variable: () => null, slots: [] };

/** A constant that takes more steps than this is not kept, since it can be large. */
const MAX_CONSTANT_STEPS = 10_000;

/**
 * Evaluates `code` now if all its operands are constants, and gives code that only recalls the value and charges the
 * same steps. An error is left for the requests that reach it, and `onError` can give other code for that case.
 */
export function folded(code: Code, operands: Code[], { unit }: Scope, onError?: (error: CelError) => Code): Code {
  if (!operands.every(({ isConstant }) => isConstant)) return code;
  const result = attempt(() => unit.budget.run(() => stepsOf(() => code.run(NO_FRAME))));
  if (result instanceof CelError) return onError?.(result) ?? code;
  const { value, steps } = result;
  if (steps > MAX_CONSTANT_STEPS) return code;
  const run = (): Value => {
    spend(steps);
    return value;
  };
  return { type: code.type, run, isConstant: true };
}
