// Does for a constraint's parameters what the API server does with the definition that Gatekeeper makes of a template.
import { isRecord, own, recordOf } from '../../../src/sdk.js';
import { mapAt } from '../fields.js';
import type { Path, Source } from '../source.js';

const TYPES: Record<string, [name: string, fits: (value: unknown) => boolean]> = {
  string: ['text', (value) => typeof value === 'string'],
  boolean: ['true or false', (value) => typeof value === 'boolean'],
  integer: ['a whole number', (value) => Number.isInteger(value) || typeof value === 'bigint'],
  number: ['a number', (value) => typeof value === 'number' || typeof value === 'bigint'],
  array: ['a list', Array.isArray],
  object: ['a map', isRecord],
};

/**
 * A value of a constraint with the defaults of its template's schema, and without nulls. A value of the wrong type draws
 * a complaint, since it would make the template fail on every request.
 */
export function parametersOf(given: unknown, schema: Record<string, unknown>, constraint: Source, path: Path): unknown {
  const value = given ?? schema.default;
  if (value == null) return undefined;
  const [typeName, fits] = own(TYPES, String(schema.type)) ?? [];
  if (fits && !fits(value)) constraint.complain(path, `its template wants ${typeName}; correct it`);
  if (Array.isArray(value)) {
    return value.map((item, index) => parametersOf(item, mapAt(schema, 'items'), constraint, [...path, index]));
  }
  if (!isRecord(value)) return value;

  const properties = mapAt(schema, 'properties');
  const declared = Object.keys(properties);
  const isClosed =
    declared.length > 0 && !schema.additionalProperties && !schema['x-kubernetes-preserve-unknown-fields'];
  const entries: [string, unknown][] = [];
  for (const key of new Set([...Object.keys(value), ...declared])) {
    if (isClosed && !declared.includes(key)) {
      constraint.warn([...path, key], `is not in its template's schema; use one of: ${declared.join(', ')}`);
    }
    const field = mapAt(own(properties, key) ?? schema.additionalProperties);
    const result = parametersOf(own(value, key), field, constraint, [...path, key]);
    if (result !== undefined) entries.push([key, result]);
  }
  return recordOf(entries);
}
