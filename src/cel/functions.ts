// The library's own functions and operators cannot be replaced, and many differ from Kubernetes'. So the rewritten
// expression calls those here instead, through one macro: `call("name/arity", [arguments])`.
import type { ASTNode } from '@marcbachmann/cel-js';
import { ACCESS } from './access.js';
import { fail, spend, spendOnText } from './budget.js';
import { NO_OVERLOAD, CompileError } from './errors.js';
import { librariesOf, type Dialect } from './libraries.js';
import { typeOf, type Functions, type Value } from './values.js';

interface Overload {
  /** The receiver's type first. */
  parameters: string[];
  result: string;
  apply: (...args: Value[]) => Value;
  /** Whether a call is charged for the size of its arguments and result. */
  readsAll: boolean;
}

/** By name and number of arguments, the receiver included. A method's name starts with a dot. */
const OVERLOADS = new Map<string, Overload[]>();

/** The keys of `OVERLOADS` that each table gives. */
const KEYS = new Map<Functions, Set<string>>();

const DIALECTS: Dialect[] = [{}, { dialect: 'kyverno' }, { dialect: 'kyverno', namespaced: true }];

for (const table of new Set([ACCESS, ...DIALECTS.flatMap(librariesOf)])) {
  KEYS.set(table, new Set());
  for (const [signature, apply] of Object.entries(table)) {
    const [, receiver, name = '', list = '', result = ''] = /^(\w+(?=\.))?(.+)\((.*)\): (\w+)$/.exec(signature)!;
    const parameters = [receiver ?? '', ...list.split(', ')].filter(Boolean);
    const key = `${name.replace('::', '.')}/${parameters.length}`;
    const overload = { parameters, result, apply: apply as Overload['apply'], readsAll: table !== ACCESS };
    OVERLOADS.set(key, [...(OVERLOADS.get(key) ?? []), overload]);
    KEYS.get(table)!.add(key);
  }
}

export function isFunction(name: string, arity: number, dialect: Dialect = {}): boolean {
  return [ACCESS, ...librariesOf(dialect)].some((table) => KEYS.get(table)!.has(`${name}/${arity}`));
}

interface Checker {
  check(node: ASTNode, scope: unknown): { kind: string; type: string };
  getType(name: string): unknown;
}

interface Evaluator {
  run(node: ASTNode, scope: unknown): Value;
}

type Operand = (evaluator: Evaluator, macro: unknown, scope: unknown) => Value;

/** Most operands are literals or other calls, and reaching those through the library is slow. */
const CALLS = new WeakMap<ASTNode, Operand>();

function operandOf(node: ASTNode): Operand {
  if (node.op !== 'value') return CALLS.get(node) ?? ((evaluator, _macro, scope) => evaluator.run(node, scope));
  const value = node.args as Value;
  return () => value;
}

export function expandCall({ ast, args: [name, list] }: { ast: ASTNode; args: ASTNode[] }): object {
  const key = name!.args as string;
  const nodes = list!.args as ASTNode[];
  const operands = nodes.map(operandOf);
  let overloads = OVERLOADS.get(key)!;

  function typeCheck(checker: Checker, _macro: unknown, scope: unknown): unknown {
    const types = nodes
      .map((node) => checker.check(node, scope))
      .map(({ kind, type }) => (kind === 'param' ? 'dyn' : type));
    overloads = overloads.filter(({ parameters }) =>
      parameters.every((type, index) => type === 'dyn' || types[index] === 'dyn' || types[index] === type),
    );
    if (overloads.length === 0) {
      throw new CompileError(`${nameOf(key)} cannot be applied to ${types.join(', ')}`);
    }
    const results = new Set(overloads.map(({ result }) => result));
    return checker.getType(results.size === 1 ? overloads[0]!.result : 'dyn');
  }

  function evaluate(evaluator: Evaluator, macro: unknown, scope: unknown): Value {
    // Before the operands, so that a loop whose budget is spent enters no further loop.
    spend(1);
    const values = new Array<Value>(operands.length);
    for (let index = 0; index < values.length; index++) values[index] = operands[index]!(evaluator, macro, scope);
    for (const { parameters, apply, readsAll } of overloads) {
      if (!accepts(parameters, values)) continue;
      if (!readsAll) return apply(...values);
      values.forEach(spendOnSize);
      const result = apply(...values);
      if (Array.isArray(result)) spend(result.length / 10);
      return result;
    }
    return fail(describeMismatch(key, values.map(typeOf)));
  }

  CALLS.set(ast, evaluate);
  return { async: false, typeCheck, evaluate };
}

const nameOf = (key: string): string => key.replace(/^[.#]|_?\/\d+$/g, '');

/** Kubernetes names the function and the types, except for operators and the oldest string functions. */
function describeMismatch(key: string, types: string[]): string {
  const name = nameOf(key);
  if (name === 'range') {
    const type = types[0]!.replace('_type', '').replace(/^./, (letter) => letter.toUpperCase());
    return `got 'types.${type}', expected iterable type`;
  }
  return /^(\W+|in|condition|entries|contains|startsWith|endsWith)$/.test(name)
    ? NO_OVERLOAD
    : `${NO_OVERLOAD}: ${name}(${types.join(', ')})`;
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
