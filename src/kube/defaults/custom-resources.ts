import { isRecord, own, setOwn } from '../../base/json.js';
import { copyJson } from '../../base/json-copy.js';
import type { UnknownFieldListener } from './decode.js';

type Path = (string | number)[];

/** What a CustomResourceDefinition says about one version of its kind. */
export interface CustomSchema {
  openAPIV3Schema: unknown;
  /** If set, a write of the object itself cannot change its `status`. */
  hasStatusSubresource: boolean;
}

/** The fields that every object has, whatever its schema says. */
const COMMON_FIELDS = ['apiVersion', 'kind', 'metadata'];

/** Removes the fields that a custom resource's schema does not declare, and tells `onUnknownField` of each. */
export function prune(object: unknown, rootSchema: unknown, onUnknownField?: UnknownFieldListener): void {
  function visit(value: unknown, schema: unknown, path: Path, isInOpenList: boolean): void {
    if (!isRecord(schema)) return;
    const keepsUnknown = isInOpenList || schema['x-kubernetes-preserve-unknown-fields'] === true;
    if (Array.isArray(value)) value.forEach((item, index) => visit(item, schema.items, [...path, index], keepsUnknown));
    if (!isRecord(value)) return;
    const isObject = path.length === 0 || schema['x-kubernetes-embedded-resource'] === true;
    const properties = isRecord(schema.properties) ? schema.properties : {};
    for (const key of Object.keys(value)) {
      if (isObject && COMMON_FIELDS.includes(key)) continue;
      const field = own(properties, key) ?? schema.additionalProperties;
      if (field !== undefined) {
        visit(value[key], field, [...path, key], false);
      } else if (!keepsUnknown) {
        delete value[key];
        onUnknownField?.([...path, key]);
      }
    }
  }
  visit(object, rootSchema, [], false);
}

/** Fills in the defaults of a custom resource's schema, and removes the nulls that it does not allow. */
export function applyDefinition(value: unknown, schema: unknown): void {
  if (!isRecord(schema)) return;
  if (Array.isArray(value)) for (const item of value) applyDefinition(item, schema.items);
  if (!isRecord(value)) return;
  const properties = isRecord(schema.properties) ? schema.properties : {};
  for (const key of new Set([...Object.keys(value), ...Object.keys(properties)])) {
    const field = own(properties, key) ?? schema.additionalProperties;
    if (!isRecord(field)) continue;
    if (own(value, key) === null && !field.nullable) delete value[key];
    if (own(value, key) === undefined && field.default !== undefined) setOwn(value, key, copyJson(field.default));
    applyDefinition(own(value, key), field);
  }
}
