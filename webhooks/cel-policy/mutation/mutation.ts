// One mutation of a policy: its expression, and what its result does to an object.
import type { Expression } from '../../../src/cel/compile.js';
import { CelError } from '../../../src/cel/errors.js';
import { toJson, type WriteLarge } from '../../../src/cel/to-json.js';
import { Struct, typeOf, type Value } from '../../../src/cel/values.js';
import { sameJson, type KindSchema, type Unstructured } from '../../../src/sdk.js';
import type { Program } from '../program.js';
import { filled, listOf, record } from '../schema.js';
import type { Source } from '../source.js';
import { withNewDefaults } from './defaults.js';
import { applyJsonPatch, type PatchOperation } from './json-patch.js';
import { applyConfiguration } from './merge.js';
import { newMisfitIn } from './misfits.js';

/** The key that holds the expression, and the type of its result. */
const PATCH_TYPES = {
  ApplyConfiguration: { key: 'applyConfiguration', result: 'Object' },
  JSONPatch: { key: 'jsonPatch', result: 'list(JSONPatch)' },
} as const;
type PatchType = keyof typeof PATCH_TYPES;

export interface MutatingSpec {
  mutations: {
    patchType: PatchType;
    applyConfiguration?: { expression: string };
    jsonPatch?: { expression: string };
  }[];
  reinvocationPolicy?: 'Never' | 'IfNeeded';
}

const withExpression = record({ expression: filled });
export const mutations = listOf(
  record(
    { patchType: { enum: Object.keys(PATCH_TYPES) } },
    { applyConfiguration: withExpression, jsonPatch: withExpression },
  ),
  1,
);
export const reinvocationPolicy = { enum: ['Never', 'IfNeeded'], description: 'Never or IfNeeded' };

export interface Mutation {
  type: PatchType;
  expression: Expression;
}

export type Dialect = 'kubernetes' | 'kyverno';

/** An error for which Kubernetes refuses the write even under `failurePolicy: Ignore`. */
export class FatalError extends CelError {}

export function compileMutations(source: Source<MutatingSpec>, program: Program): Mutation[] {
  return source.spec.mutations.flatMap(({ patchType: type, ...given }, index) => {
    const { key, result } = PATCH_TYPES[type];
    const path = ['spec', 'mutations', index];
    const text = given[key]?.expression;
    if (text === undefined || Object.keys(given).length > 1) {
      source.complain(path, `its patchType is ${type}; give it ${key} and nothing else`);
      return [];
    }
    if (/^\s*\[\s*\]\s*$/.test(text)) source.complain([...path, key], `is an empty list; it must give ${result}`);
    return { type, expression: program.compile([...path, key, 'expression'], text, [result], { structs: true }) };
  });
}

/** What a mutation is applied to. */
export interface Target {
  object: Unstructured;
  schema: KindSchema;
  dialect: Dialect;
}

/** The object after a mutation whose expression gave `result`. It is the same object if nothing changed. */
export function applyMutation({ type }: Mutation, result: Value, target: Target): Unstructured {
  const { object, schema, dialect } = target;
  const edited = type === 'JSONPatch' ? patched(result, target) : merged(result, target);
  // No mutation changes what kind of object it is.
  const after = { ...edited, apiVersion: object.apiVersion, kind: object.kind };
  if (sameJson(object, after)) return object;
  return dialect === 'kubernetes' ? withNewDefaults(object, after, schema) : after;
}

function merged(result: Value, { object, schema, dialect }: Target): Unstructured {
  if (typeOf(result) !== 'Object') throw new CelError(`the result is ${typeOf(result)}, not an Object`);
  const patch = jsonOf(result, dialect, BigInt) as Unstructured;
  if (dialect === 'kubernetes') checkScalars(result);
  return applyConfiguration(object, patch, schema.root, dialect === 'kubernetes');
}

/** The types that Kubernetes writes as JSON in a JSONPatch, but not in an ApplyConfiguration. */
const UNMERGEABLE = /^(uint|bytes|timestamp|duration)$/;

function checkScalars(value: Value): void {
  if (Array.isArray(value) || value instanceof Map) return value.forEach(checkScalars);
  const type = typeOf(value);
  if (UNMERGEABLE.test(type)) throw new CelError(`a ${type} cannot be merged; convert it with int() or string()`);
}

function patched(result: Value, { object, schema, dialect }: Target): Unstructured {
  if (!Array.isArray(result)) throw new CelError(`the result is ${typeOf(result)}, not a list of JSONPatch`);
  const operations = result.map((item) => operationOf(item, dialect));
  const after = applyJsonPatch(object, operations);
  // Kubernetes reads a built-in kind back strictly. A custom kind is pruned with its defaults, and validated later.
  const isChecked = dialect === 'kubernetes' && schema.isBuiltIn && after !== object;
  const misfit = isChecked && newMisfitIn(after, object, { schema: schema.root, allowsNull: true });
  if (misfit) throw new FatalError(`the patched object is not valid: ${misfit}`);
  return after;
}

function operationOf(item: Value, dialect: Dialect): PatchOperation {
  if (!(item instanceof Struct) || item.type !== 'JSONPatch') {
    throw new CelError(`an item of the result is ${typeOf(item)}, not a JSONPatch`);
  }
  const textOf = (field: string): string => {
    const text = toJson(item.get(field) ?? '');
    if (typeof text !== 'string') throw new CelError(`the ${field} of a JSONPatch must be a string`);
    return text;
  };
  // Kubernetes writes an integer beyond 2^53 as a string here.
  const value = jsonOf(item.get('value') ?? null, dialect, dialect === 'kubernetes' ? String : BigInt);
  return { op: textOf('op'), path: textOf('path'), from: textOf('from'), value };
}

function jsonOf(value: Value, dialect: Dialect, writeLarge: WriteLarge): unknown {
  // Converting comes first, since it stops at the budget if the value is huge.
  const json = toJson(value, writeLarge);
  if (dialect === 'kubernetes' && value instanceof Struct) checkNames(value, value.type);
  return json;
}

/** Kubernetes wants each literal inside another to be named by its path, as in `Object.spec.containers{…}`. */
function checkNames(value: Value, expected: string): void {
  if (value instanceof Struct && value.type !== expected) {
    throw new CelError(`type mismatch: unexpected type name "${value.type}", expected "${expected}"`);
  }
  if (Array.isArray(value)) for (const item of value) checkNames(item, expected);
  else if (value instanceof Map) for (const [key, item] of value) checkNames(item, `${expected}.${key as string}`);
}
