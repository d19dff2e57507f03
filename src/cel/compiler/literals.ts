// Literals of lists, maps and structs. Their members may be of mixed types.
import { own } from '../../base/json.js';
import { suggest } from '../../base/schema.js';
import { fail, LIGHT_STEP, spend, spendOnKey } from '../budget.js';
import { CompileError } from '../errors.js';
import type { ListLiteral, MapLiteral, Member, StructLiteral } from '../syntax/tree.js';
import { Optional, Struct, typeOf, type CelMap, type Value } from '../values.js';
import { folded, type Code, type Frame, type Run, type Scope } from './code.js';
import { describe, eitherOf, JSON_PATCH, listOf, mapOf, mayBe, memberOf, type Type } from './types.js';

const KEY_TYPES = ['string', 'int', 'bool'];

interface MemberCode {
  /** As it is written: an optional, if it follows a `?`. */
  code: Code;
  type: Type;
  /** Gives `undefined` for a member that is left out. */
  read: (frame: Frame) => Value | undefined;
}

function compileMember({ value, isOptional }: Member, scope: Scope): MemberCode {
  const code = scope.compile(value);
  const { type, run } = code;
  if (!isOptional) return { code, type, read: run };
  if (!mayBe(type, 'optional_type')) {
    throw new CompileError(`a member after ? must be an optional, not ${describe(type)}; remove the ?`);
  }
  const read = (frame: Frame): Value | undefined => {
    const optional = run(frame);
    return optional instanceof Optional
      ? optional.content
      : fail('cannot initialize optional entry from non-optional value');
  };
  return { code, type: memberOf(type), read };
}

export function compileList(node: ListLiteral, scope: Scope): Code {
  const items = node.items.map((item) => compileMember(item, scope));
  const readers = items.map(({ read }) => read);
  const run: Run = (frame) => {
    spend(readers.length * LIGHT_STEP);
    const list: Value[] = [];
    for (const read of readers) {
      const value = read(frame);
      if (value !== undefined) list.push(value);
    }
    return list;
  };
  const type = listOf(eitherOf(items.map((item) => item.type)));
  return folded(
    { type, run },
    items.map(({ code }) => code),
    scope,
  );
}

const unsupportedKey = (type: string): string => `usher does not support map keys of type ${type}`;

/** Charges for putting a key into a map, and fails if it cannot be one. */
export function checkedKey(key: Value): Value {
  spendOnKey(key);
  return KEY_TYPES.includes(typeOf(key)) ? key : fail(unsupportedKey(typeOf(key)));
}

export function compileMap(node: MapLiteral, scope: Scope): Code {
  const entries = node.entries.map((entry) => ({ key: scope.compile(entry.key), ...compileMember(entry, scope) }));
  for (const { key } of entries) {
    if (!KEY_TYPES.some((name) => mayBe(key.type, name))) throw new CompileError(unsupportedKey(describe(key.type)));
  }
  const run: Run = (frame) => {
    spend(1 + entries.length * LIGHT_STEP);
    const map: CelMap = new Map();
    for (const entry of entries) {
      const key = checkedKey(entry.key.run(frame));
      const value = entry.read(frame);
      if (value === undefined) map.delete(key);
      else map.set(key, value);
    }
    return map;
  };
  const type = mapOf(eitherOf(entries.map((entry) => entry.type)));
  return folded(
    { type, run },
    entries.flatMap(({ key, code }) => [key, code]),
    scope,
  );
}

export function compileStruct(node: StructLiteral, scope: Scope): Code {
  const type = typeOfStruct(node.type, scope);
  const fields = node.fields.map((field) => ({ name: field.name, ...compileMember(field, scope) }));
  for (const field of fields) checkField(type, field.name, field.type);
  const run: Run = (frame) => {
    spend(1 + fields.length * LIGHT_STEP);
    const struct = new Struct(type.name);
    for (const { name, read } of fields) {
      const value = read(frame);
      if (value !== undefined) struct.set(name, value);
    }
    return struct;
  };
  return folded(
    { type, run },
    fields.map(({ code }) => code),
    scope,
  );
}

function typeOfStruct(name: string, { unit }: Scope): Type {
  if (!/^(JSONPatch$|Object($|\.))/.test(name)) {
    throw new CompileError(`there is no type ${name}; a mutation can build Object{…}, Object.FIELD{…} or JSONPatch{…}`);
  }
  if (!unit.declarations.structs) throw new CompileError(`only a mutation can build ${name}{…}; use a map here`);
  return name === 'JSONPatch' ? JSON_PATCH : { name };
}

/** The fields of an `Object` depend on the kind, so only a request shows whether they are right. */
function checkField({ name: owner, fields }: Type, name: string, type: Type): void {
  if (!fields) return;
  const wanted = own(fields, name);
  if (!wanted) throw new CompileError(`${owner} has no field ${name}; ${suggest(name, Object.keys(fields))}`);
  if (!mayBe(type, wanted.name))
    throw new CompileError(`${name} of ${owner} is ${describe(type)}; it must be ${wanted.name}`);
}
