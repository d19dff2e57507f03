// Calls of functions, methods and operators. The types that are known pick the overloads at load; the values then
// pick among those that are left.
import { plural } from '../../base/text.js';
import { fail, spend, spendOnText } from '../budget.js';
import { CompileError, NO_OVERLOAD, type CelError } from '../errors.js';
import { checkFormat } from '../functions/format.js';
import { IMPURE_FUNCTIONS, refusalOf } from '../functions/libraries.js';
import { precompile } from '../functions/regex.js';
import { stringOf, type Call, type Node } from '../syntax/tree.js';
import { equals, ORDERED_TYPES, typeOf, type Value } from '../values.js';
import { failureOf, folded, type Code, type Run, type Scope } from './code.js';
import { areAtOdds } from './logic.js';
import { globalNameOf, isValueName } from './names.js';
import { overloadsOf, type Overload } from './overloads.js';
import { BOOL, describe, DYN, eitherOf, familyOf, mayBe, SERVICE_ACCOUNT, type Type } from './types.js';

/** The functions whose second operand is a regular expression. */
const TAKE_PATTERN = ['matches', '.matches', '.find', '.findAll', 'regex.extract', 'regex.extractAll', 'regex.replace'];

/** Kubernetes refuses a bad literal in one of these wherever it stands. In other functions it is an error once reached. */
const CHECKED_CONVERSIONS = ['bool', 'double', 'duration', 'int', 'timestamp', 'uint'];

const ORDERINGS = ['<', '<=', '>', '>='];

export function compileCall(node: Call, scope: Scope): Code {
  if (node.name === '==' || node.name === '!=') return compileEquality(node, scope);
  const { name, nodes } = resolve(node, scope);
  const { declarations, impureCalls } = scope.unit;
  const candidates = overloadsOf(name, nodes.length, declarations);
  // The receiver comes first, since it may be the part that is not supported.
  const receiver = name.startsWith('.') ? [scope.compile(nodes[0]!)] : [];
  if (candidates.length === 0) {
    const unknown = `usher has no function ${name}() that takes ${plural(node.args.length, 'argument')}`;
    throw new CompileError(refusalOf(name, declarations) ?? unknown);
  }
  const operands = [...receiver, ...node.args.map((each) => scope.compile(each))];
  checkLiterals(name, nodes);

  const types = operands.map(({ type }) => type);
  const overloads = candidates.filter(({ parameters }) =>
    types.every((type, index) => mayBe(type, parameters[index]!)),
  );
  if (overloads.length === 0 || (ORDERINGS.includes(name) && !mayBeOrdered(types))) {
    throw new CompileError(`${bareNameOf(name)} cannot be applied to ${types.map(describe).join(', ')}`);
  }
  const code = {
    type: resultOf(name, overloads, types),
    run: dispatch(name, overloads, operands, candidates),
    failure: failureOf(operands),
  };
  if (IMPURE_FUNCTIONS.has(name)) {
    impureCalls.push({ name, literals: node.args.map((arg) => (arg.kind === 'literal' ? arg.value : undefined)) });
    return code;
  }
  return folded(code, operands, scope, (error) => withFailure(code, node, error, scope));
}

/** The name of the function as the tables have it, and its operands with the receiver first. */
function resolve({ name, receiver, args }: Call, scope: Scope): { name: string; nodes: Node[] } {
  if (!receiver) return { name, nodes: args };
  if (receiver.kind === 'name') {
    // A function of a namespace wins over a method of a value with that name.
    const qualified = `${receiver.name}.${name}`;
    const canBeValue = !globalNameOf(receiver, scope) || isValueName(receiver.name, scope);
    const isFunction = overloadsOf(qualified, args.length, scope.unit.declarations).length > 0;
    if (!canBeValue || isFunction) return { name: qualified, nodes: args };
  }
  return { name: `.${name}`, nodes: [receiver, ...args] };
}

function mayBeOrdered(types: Type[]): boolean {
  const known = types.filter(({ name }) => name !== 'dyn');
  return known.every(({ name }) => ORDERED_TYPES.includes(name)) && new Set(known.map(familyOf)).size <= 1;
}

function checkLiterals(name: string, [first, second]: Node[]): void {
  const pattern = TAKE_PATTERN.includes(name) ? stringOf(second) : undefined;
  if (pattern !== undefined) precompile(pattern);
  if (name !== '.format') return;
  const template = stringOf(first);
  if (template === undefined) throw new CompileError('format() needs a literal template');
  checkFormat(template);
}

/** Notes the conversion of a literal that cannot succeed, such as `quantity('4GB')`. */
function withFailure(code: Code, { name, receiver, args }: Call, error: CelError, { unit }: Scope): Code {
  const text = !receiver && args.length === 1 && /^\w+$/.test(name) ? stringOf(args[0]) : undefined;
  if (text === undefined) return code;
  const failure = `${name}(${JSON.stringify(text)}) always fails: ${error.message}`;
  if (CHECKED_CONVERSIONS.includes(name)) throw new CompileError(failure);
  unit.warnings.push(failure);
  return { ...code, failure };
}

function resultOf(name: string, overloads: Overload[], operands: Type[]): Type {
  if (name === 'parseServiceAccount') return SERVICE_ACCOUNT;
  const { result } = overloads[0]!;
  if (overloads.some((overload) => overload.result !== result)) return DYN;
  const joinsLists = name === '+' && operands.every((type) => type.name === 'list');
  return joinsLists ? eitherOf(operands) : { name: result };
}

function dispatch(name: string, overloads: Overload[], operands: Code[], everyOverload: Overload[]): Run {
  const runs = operands.map(({ run }) => run);
  return (frame) => {
    // Charge before the operands, so that a loop whose budget is spent enters no further loop.
    spend(1);
    const values = new Array<Value>(runs.length);
    for (let index = 0; index < runs.length; index++) values[index] = runs[index]!(frame);
    for (const { parameters, apply, readsAll } of overloads) {
      if (!accepts(parameters, values)) continue;
      if (!readsAll) return apply(...values);
      for (const value of values) spendOnSize(value);
      const result = apply(...values);
      if (Array.isArray(result)) spend(result.length / 10);
      return result;
    }
    return fail(describeMismatch(name, values.map(typeOf), everyOverload));
  };
}

function accepts(parameters: string[], values: Value[]): boolean {
  for (let index = 0; index < parameters.length; index++) {
    if (parameters[index] !== 'dyn' && parameters[index] !== typeOf(values[index]!)) return false;
  }
  return true;
}

function spendOnSize(value: Value): void {
  if (typeof value === 'string' || value instanceof Uint8Array) spendOnText(value.length);
  else if (Array.isArray(value)) spend(value.length);
}

/** A name without what marks a method or the unary minus. */
const bareNameOf = (name: string): string => name.replace(/^\.|_$/g, '');

/** Kubernetes' words for values that no overload takes. They depend on how it implements the function. */
function describeMismatch(name: string, types: string[], overloads: Overload[]): string {
  const bareName = bareNameOf(name);
  if (bareName === 'size') return `${NO_OVERLOAD}: size`;
  if (['in', 'contains', 'startsWith', 'endsWith'].includes(bareName)) return NO_OVERLOAD;
  if (/^\w/.test(bareName)) return `${NO_OVERLOAD}: ${bareName}(${types.join(', ')})`;
  // An operator is named if its first operand has no such operator at all.
  const [first = ''] = types;
  const isKnown = first === 'string' || overloads.some(({ parameters }) => parameters[0] === first);
  return isKnown ? NO_OVERLOAD : `${NO_OVERLOAD}: ${name === '-_' ? name : `_${name}_`}`;
}

/** `==` and `!=` take any two values, so they need no overloads. */
function compileEquality({ name, args }: Call, scope: Scope): Code {
  const operands = args.map((each) => scope.compile(each));
  const [{ type: leftType, run: left }, { type: rightType, run: right }] = operands as [Code, Code];
  if (areAtOdds(leftType, rightType, scope)) {
    throw new CompileError(`compares ${describe(leftType)} with ${describe(rightType)}; give both sides one type`);
  }
  const isNegated = name === '!=';
  const run: Run = (frame) => {
    spend(1);
    const isEqual = equals(left(frame), right(frame));
    return isNegated ? !isEqual : (isEqual ?? fail(NO_OVERLOAD));
  };
  return { type: BOOL, run, failure: failureOf(operands) };
}
