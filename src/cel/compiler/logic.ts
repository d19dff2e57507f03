// `&&`, `||`, `!` and `? :`, which evaluate no more than they must.
import { fail, LIGHT_STEP, spend } from '../budget.js';
import { absorbed, CompileError, NO_OVERLOAD, type CelError } from '../errors.js';
import type { Choice, Logic, Node, Not } from '../syntax/tree.js';
import type { Code, Frame, Run, Scope } from './code.js';
import { BOOL, describe, eitherOf, familyOf, mayBe, type Type } from './types.js';

export type Condition = (frame: Frame) => boolean;

/** Compiles a node that must give a bool. */
export function compileCondition(node: Node, scope: Scope, locals?: [string, Code][]): Condition {
  return asCondition(scope.compile(node, locals));
}

function asCondition({ type, run }: Code): Condition {
  if (!mayBe(type, 'bool')) throw new CompileError(`condition cannot be applied to ${describe(type)}`);
  if (type.name === 'bool') return run as Condition;
  return (frame) => {
    const value = run(frame);
    return typeof value === 'boolean' ? value : fail(NO_OVERLOAD);
  };
}

/** One operand that decides the result makes the errors of the others irrelevant, wherever it stands. */
export function compileLogic({ operator, operands }: Logic, scope: Scope): Code {
  const conditions = operands.map((operand) => compileCondition(operand, scope));
  const decisive = operator === '||';
  const run: Run = (frame) => {
    let firstError: CelError | undefined;
    for (const condition of conditions) {
      spend(LIGHT_STEP);
      try {
        if (condition(frame) === decisive) return decisive;
      } catch (error) {
        const celError = absorbed(error);
        firstError ??= celError;
      }
    }
    if (firstError) throw firstError;
    return !decisive;
  };
  return { type: BOOL, run };
}

export function compileNot({ operand }: Not, scope: Scope): Code {
  const code = scope.compile(operand);
  const condition = asCondition(code);
  const run: Run = (frame) => {
    spend(LIGHT_STEP);
    return !condition(frame);
  };
  return { type: BOOL, run, failure: code.failure };
}

export function compileChoice(node: Choice, scope: Scope): Code {
  const condition = compileCondition(node.condition, scope);
  const { type: trueType, run: ifTrue } = scope.compile(node.ifTrue);
  const { type: falseType, run: ifFalse } = scope.compile(node.ifFalse);
  if (areAtOdds(trueType, falseType, scope)) {
    throw new CompileError(`? : gives ${describe(trueType)} or ${describe(falseType)}; give both branches one type`);
  }
  const run: Run = (frame) => {
    spend(LIGHT_STEP);
    return condition(frame) ? ifTrue(frame) : ifFalse(frame);
  };
  return { type: eitherOf([trueType, falseType]), run };
}

/** Whether Kubernetes refuses two types where it wants one. Kyverno knows fewer types, so it may not. */
export function areAtOdds(a: Type, b: Type, { unit }: Scope): boolean {
  const isOpen = ({ name }: Type): boolean => name === 'dyn' || name === 'null_type';
  return unit.declarations.dialect !== 'kyverno' && !isOpen(a) && !isOpen(b) && familyOf(a) !== familyOf(b);
}
