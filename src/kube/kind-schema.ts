// One view of a kind's types and defaults for handlers, whether the kind is built in or has a definition.
import { isRecord, own } from '../base/json.js';
import { apiSchema, type Field } from './api-schema.js';
import { withDefaults } from './defaults.js';
import type { Unstructured } from './objects.js';
import { apiVersionOf, type Kind } from './resource.js';

/** What a value in an object may be, and how the API server merges it. */
export interface ValueSchema {
  /** `any` allows all JSON. `unknown` is a part of a kind that nothing describes. */
  type: 'map' | 'list' | 'string' | 'integer' | 'number' | 'boolean' | 'quantity' | 'intOrString' | 'any' | 'unknown';
  /** Set for a list or a map that can only be replaced as a whole. */
  isAtomic?: boolean;
  /** The fields that identify an item of a list. A list that has none and is not atomic is a set. */
  keys?: string[];
  default?: unknown;
  /** The schema of a declared field. */
  field?(name: string): ValueSchema | undefined;
  /** The schema of a list's items, or of a map's values under the keys that are not declared. */
  items?(): ValueSchema;
}

/** What the API server knows about a kind. */
export interface KindSchema {
  root: ValueSchema;
  isBuiltIn: boolean;
  /** A copy of an object with its defaults. Fields that its definition lacks are dropped. */
  withDefaults(object: Unstructured): Unstructured;
}

type KindName = Pick<Kind, 'group' | 'version' | 'kind'>;

/** The schema of a built-in kind, or of one whose CustomResourceDefinition is among `objects`. */
export function schemaOf(kind: KindName, objects: Unstructured[] = []): KindSchema {
  const builtIn = own(apiSchema().kinds, `${apiVersionOf(kind)} ${kind.kind}`);
  if (builtIn) {
    return {
      root: ofBuiltIn({ type: builtIn }),
      isBuiltIn: true,
      withDefaults: (object) => withDefaults(object, kind),
    };
  }

  const openAPIV3Schema = definedSchemaOf(kind, objects);
  return {
    root: asObject(openAPIV3Schema ? ofDefinition(openAPIV3Schema) : UNKNOWN),
    isBuiltIn: false,
    withDefaults: (object) => withDefaults(object, kind, { openAPIV3Schema, hasStatusSubresource: false }),
  };
}

const ANY: ValueSchema = { type: 'any', items: () => ANY };
const UNKNOWN: ValueSchema = { type: 'unknown', items: () => UNKNOWN };
const STRING: ValueSchema = { type: 'string' };

/** A merge asks for a field's schema once for each item of a list, so each is made only once. */
const builtInSchemas = new WeakMap<Field, ValueSchema>();

function ofBuiltIn(shape: Field): ValueSchema {
  let schema = builtInSchemas.get(shape);
  if (!schema) {
    schema = describeBuiltIn(shape);
    builtInSchemas.set(shape, schema);
  }
  return schema;
}

function describeBuiltIn(shape: Field): ValueSchema {
  const { type, of, listType = 'atomic', keys, mapType } = shape;
  if (of) {
    const isAtomic = (type === 'list' ? listType : mapType) === 'atomic';
    return { type: type === 'list' ? 'list' : 'map', isAtomic, keys, items: () => ofBuiltIn(of) };
  }
  const struct = own(apiSchema().types, type);
  if (struct) {
    const field = (name: string): ValueSchema | undefined => {
      const declared = own(struct.fields, name);
      return declared && ofBuiltIn(declared);
    };
    return { type: 'map', isAtomic: (mapType ?? struct.mapType) === 'atomic', field };
  }
  if (type === 'any') return ANY;
  const isText = type === 'bytes' || type === 'time' || type === 'microTime';
  return { type: isText ? 'string' : (type as ValueSchema['type']), default: shape.default };
}

function definedSchemaOf({ group, version, kind }: KindName, objects: Unstructured[]): unknown {
  for (const object of objects) {
    const { spec } = object;
    if (object.kind !== 'CustomResourceDefinition' || !isRecord(spec) || !Array.isArray(spec.versions)) continue;
    if (spec.group !== group || !isRecord(spec.names) || spec.names.kind !== kind) continue;
    const found = spec.versions.filter(isRecord).find(({ name }) => name === version);
    return isRecord(found?.schema) ? found.schema.openAPIV3Schema : undefined;
  }
  return undefined;
}

function ofDefinition(schema: unknown): ValueSchema {
  if (!isRecord(schema)) return ANY;
  if (schema['x-kubernetes-int-or-string']) return { type: 'intOrString', default: schema.default };
  const { type } = schema;
  if (type === 'string' || type === 'integer' || type === 'number' || type === 'boolean') {
    return { type, default: schema.default };
  }
  if (type === 'array') {
    const isAtomic = (schema['x-kubernetes-list-type'] ?? 'atomic') === 'atomic';
    const keys = schema['x-kubernetes-list-map-keys'] as string[] | undefined;
    return { type: 'list', isAtomic, keys, items: () => ofDefinition(schema.items) };
  }
  if (type !== 'object') return ANY;

  const properties = isRecord(schema.properties) ? schema.properties : undefined;
  const isOpen = !properties || schema.additionalProperties || schema['x-kubernetes-preserve-unknown-fields'];
  const map: ValueSchema = {
    type: 'map',
    isAtomic: schema['x-kubernetes-map-type'] === 'atomic',
    field: (name) => (own(properties, name) ? ofDefinition(own(properties, name)) : undefined),
    items: isOpen ? () => ofDefinition(schema.additionalProperties) : undefined,
  };
  return schema['x-kubernetes-embedded-resource'] ? asObject(map) : map;
}

/** Adds the fields that every object has, whatever its definition says. */
function asObject(schema: ValueSchema): ValueSchema {
  const field = (name: string): ValueSchema | undefined => {
    if (name === 'metadata') return ofBuiltIn({ type: 'meta.v1.ObjectMeta' });
    return name === 'apiVersion' || name === 'kind' ? STRING : schema.field?.(name);
  };
  return { ...schema, type: 'map', field };
}
