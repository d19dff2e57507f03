// Reading fields and items: `a.b`, `a.?b`, `a[b]`, `a[?b]` and `has(a.b)`.
import { own } from '../../base/json.js';
import { suggest } from '../../base/schema.js';
import { find, get } from '../access.js';
import { spend } from '../budget.js';
import { CompileError } from '../errors.js';
import { dottedNameOf, stringOf, type Call, type Index, type Node, type Select } from '../syntax/tree.js';
import { Optional, type Value } from '../values.js';
import type { Code, Run, Scope } from './code.js';
import { compileVariable, globalNameOf, typeConstant } from './names.js';
import { BOOL, describe, DYN, mayBe, memberOf, optionalOf, REQUEST, type Type } from './types.js';

const QUALIFIED_TYPES = new Map([
  ['google.protobuf.Duration', 'duration'],
  ['google.protobuf.Timestamp', 'timestamp'],
  ['net.IP', 'IP'],
  ['net.CIDR', 'CIDR'],
]);

/** The types that have neither fields nor items. */
const SCALARS = ['bool', 'bytes', 'double', 'int', 'string', 'uint'];

export function compileSelect(node: Select, scope: Scope): Code {
  const { operand, field, isOptional } = node;
  const typeName = /^[A-Z]/.test(field) && QUALIFIED_TYPES.get(dottedNameOf(node) ?? '');
  if (typeName) return typeConstant(typeName);
  if (globalNameOf(operand, scope) === 'variables') return variableOf(field, isOptional, scope);

  const { type, run: owner } = ownerOf(operand, field, scope);
  const fieldType = typeOfField(type, field, operand);
  const run: Run = isOptional
    ? (frame) => {
        spend(1);
        return Optional.of(findField(owner(frame), field));
      }
    : (frame) => {
        spend(1);
        const container = owner(frame);
        const value = container instanceof Map ? container.get(field) : undefined;
        return value === undefined ? get(container, field) : value;
      };
  return { type: resultOf(type, fieldType, isOptional), run };
}

export function compileHas({ args: [argument, surplus] }: Call, scope: Scope): Code {
  if (argument?.kind !== 'select' || argument.isOptional || surplus) {
    throw new CompileError("has() takes one field, as in has(a.b); for a key write 'b' in a");
  }
  const { operand, field } = argument;
  if (globalNameOf(operand, scope) === 'variables') {
    // A variable is always there, but its error counts.
    const { run: variable } = compileVariable(field, scope);
    const run: Run = (frame) => {
      variable(frame);
      return true;
    };
    return { type: BOOL, run };
  }
  const { type, run: owner } = ownerOf(operand, field, scope);
  typeOfField(type, field, operand);
  const run: Run = (frame) => {
    spend(1);
    return findField(owner(frame), field) !== undefined;
  };
  return { type: BOOL, run };
}

export function compileIndex({ operand, key, isOptional }: Index, scope: Scope): Code {
  const name = stringOf(key);
  if (name !== undefined && globalNameOf(operand, scope) === 'variables') return variableOf(name, isOptional, scope);

  const { type, run: owner } = ownerOf(operand, name, scope);
  const { type: keyType, run: keyOf } = scope.compile(key);
  const container = contentTypeOf(type);
  const isBadIndex = container.name === 'list' && !['int', 'uint', 'double'].some((each) => mayBe(keyType, each));
  if (isBadIndex || SCALARS.includes(container.name)) {
    throw new CompileError(`[] cannot be applied to ${describe(container)}, ${describe(keyType)}`);
  }
  const run: Run = (frame) => {
    spend(1);
    return isOptional ? Optional.of(find(owner(frame), keyOf(frame))) : get(owner(frame), keyOf(frame));
  };
  // Of an item in an unknown container, Kubernetes does not even know that it is an optional, and so allows any use.
  return { type: container.name === 'dyn' ? DYN : resultOf(type, memberOf(container), isOptional), run };
}

/** The same as `find`, but quicker for the commonest step of all: the field of a map. */
function findField(container: Value, field: string): Value | undefined {
  return container instanceof Map ? container.get(field) : find(container, field);
}

function variableOf(name: string, isOptional: boolean, scope: Scope): Code {
  const code = compileVariable(name, scope);
  return isOptional ? { type: optionalOf(code.type), run: (frame) => Optional.of(code.run(frame)) } : code;
}

/** Compiles what a field is read from, and notes which field of the request that is. */
function ownerOf(operand: Node, field: string | undefined, scope: Scope): Code {
  const code = scope.compile(operand);
  if (code.type === REQUEST && field !== undefined) scope.unit.reads.add(`request.${field}`);
  return code;
}

const contentTypeOf = (type: Type): Type => (type.name === 'optional_type' ? contentTypeOf(memberOf(type)) : type);

/** After one `.?`, the rest of a path is optional too. */
function resultOf(owner: Type, member: Type, isOptional: boolean): Type {
  return isOptional || owner.name === 'optional_type' ? optionalOf(member) : member;
}

/** Throws if no value of the owner's type has such a field. */
function typeOfField(owner: Type, field: string, operand: Node): Type {
  const container = contentTypeOf(owner);
  const { name, fields } = container;
  if (!fields && name !== 'list' && !SCALARS.includes(name)) return memberOf(container);
  const type = own(fields, field);
  if (type) return type;
  const advice = suggest(field, Object.keys(fields ?? {}));
  throw new CompileError(`${dottedNameOf(operand) ?? describe(container)} has no field ${field}; ${advice}`);
}
