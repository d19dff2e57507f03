// Names: those that macros bind, types, globals and a policy's variables.
import { ERROR_STEPS, spend } from '../budget.js';
import { CompileError } from '../errors.js';
import type { Name, Node } from '../syntax/tree.js';
import { Opaque } from '../values.js';
import { constant, type Code, type Run, type Scope } from './code.js';
import { AUTHORIZER, DYN, EXCEPTIONS, mapOf, NAMESPACE, REQUEST, type Type } from './types.js';

const TYPES = 'bool bytes double int list map null_type optional_type string type uint'.split(' ');

const GLOBAL_TYPES = new Map([
  ['request', REQUEST],
  ['namespaceObject', NAMESPACE],
  ['authorizer', AUTHORIZER],
  ['exceptions', EXCEPTIONS],
]);

/** What to do about a global that this expression may not use. */
const MISSING_GLOBALS = new Map([
  ['authorizer', 'a namespaced policy has no authorizer; make the policy cluster-wide'],
  ['params', 'params needs a spec.paramKind'],
  ['variables', 'write variables.NAME, and not in matchConditions'],
]);

export const typeConstant = (name: string): Code => constant(new Opaque('type', name, undefined));

/** The name in `node`, unless it is no name or a macro binds it. */
export function globalNameOf(node: Node | undefined, { locals }: Scope): string | undefined {
  return node?.kind === 'name' && !locals.has(node.name) ? node.name : undefined;
}

/** Whether a name can stand for a value in some expression, unlike the namespace of a function. */
export function isValueName(name: string, { unit }: Scope): boolean {
  return unit.declarations.globals.includes(name) || MISSING_GLOBALS.has(name);
}

export function compileName(node: Name, scope: Scope): Code {
  const { name } = node;
  const { declarations, reads } = scope.unit;
  if (!globalNameOf(node, scope)) return scope.locals.get(name)!;
  if (TYPES.includes(name)) return typeConstant(name);
  if (name === 'variables' && declarations.variables?.size) return allVariables(scope);
  if (!declarations.globals.includes(name)) {
    const choices = declarations.globals.join(', ');
    throw new CompileError(MISSING_GLOBALS.get(name) ?? `${name} is not defined; use one of: ${choices}`);
  }
  reads.add(name);
  return { type: GLOBAL_TYPES.get(name) ?? DYN, run: ({ globals }) => globals[name] ?? null };
}

/** Reading a variable evaluates it on the same stack, and takes as much of that as a few operations. */
const VARIABLE_DEPTH = 4;
const MAX_DEPTH_WITH_VARIABLES = 1000;

/** `variables.NAME`. */
export function compileVariable(name: string, { unit }: Scope): Code {
  const variable = unit.declarations.variables?.get(name);
  if (!variable) {
    throw new CompileError(`variables.${name} is not defined here; it must come earlier, and not in matchConditions`);
  }
  unit.greatestDepth = Math.max(unit.greatestDepth, unit.depth + VARIABLE_DEPTH + variable.depth);
  if (unit.greatestDepth > MAX_DEPTH_WITH_VARIABLES) {
    throw new CompileError(`is too deep together with variables.${name}; shorten the chain of variables`);
  }
  unit.reads.add(`variables.${name}`);
  const run: Run = (frame) => {
    spend(1);
    try {
      return frame.variable(name);
    } catch (error) {
      // A loop can meet the error of a variable on each turn.
      spend(ERROR_STEPS);
      throw error;
    }
  };
  return { type: asVariableType(variable.type), run, failure: variable.failure };
}

const VARIABLE_TYPES = ['bool', 'bytes', 'double', 'int', 'list', 'map', 'string', 'uint'];

/** Kubernetes remembers only the basic types of a variable, so it allows any use of the others. */
function asVariableType({ name, member }: Type): Type {
  return VARIABLE_TYPES.includes(name) ? { name, member: member && asVariableType(member) } : DYN;
}

/** `variables` as a whole is a map of those declared so far, so it evaluates them all. */
function allVariables(scope: Scope): Code {
  const names = [...(scope.unit.declarations.variables?.keys() ?? [])];
  const variables = names.map((name) => ({ name, code: compileVariable(name, scope) }));
  return { type: mapOf(DYN), run: (frame) => new Map(variables.map(({ name, code }) => [name, code.run(frame)])) };
}

export interface Local {
  /** The macro writes the value into `frame.slots[slot]`. */
  slot: number;
  /** For `Scope.compile`. */
  binding: [name: string, code: Code];
}

/** Makes room for a name that a macro binds. */
export function declareLocal(node: Node | undefined, type: Type, { unit }: Scope): Local {
  if (node?.kind !== 'name') throw new CompileError('the variable of a loop must be a plain name');
  const slot = unit.slotCount++;
  return { slot, binding: [node.name, { type, run: ({ slots }) => slots[slot] as ReturnType<Run> }] };
}
