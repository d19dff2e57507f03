// Finds the values that do not fit a kind's schema.
import { isRecord, parseQuantity, type ValueSchema } from '../../../src/sdk.js';
import { describePath, valueUnder, type Path } from './path.js';

/** The schema of the value under a key of a map, or `undefined` if the map may not have that key. */
export function schemaUnder(map: ValueSchema, key: string): ValueSchema | undefined {
  return map.field?.(key) ?? map.items?.();
}

const isInteger = (value: unknown): boolean => typeof value === 'bigint' || Number.isInteger(value);

const FITS: Record<ValueSchema['type'], (value: unknown) => boolean> = {
  map: isRecord,
  list: Array.isArray,
  string: (value) => typeof value === 'string',
  integer: isInteger,
  number: (value) => typeof value === 'number' || typeof value === 'bigint',
  boolean: (value) => typeof value === 'boolean',
  quantity: (value) => typeof value === 'bigint' || parseQuantity(value) !== undefined,
  intOrString: (value) => typeof value === 'string' || isInteger(value),
  any: () => true,
  unknown: () => true,
};

interface Search {
  schema: ValueSchema;
  allowsNull: boolean;
}

/**
 * Describes the first misfit in `written` of a sort that `object` does not have. The object's own are left alone: it has
 * fields that the schema lacks if the cluster is newer than usher.
 */
export function newMisfitIn(written: unknown, object: unknown, search: Search): string | undefined {
  const found = misfitsIn(written, search, object);
  if (found.size === 0) return undefined;
  const known = misfitsIn(object, search);
  return [...found].find(([sort]) => !known.has(sort))?.[1];
}

/**
 * The description of the first misfit of each sort. Misfits are of one sort if they differ only in list indexes. What
 * `root` shares with `original` is not searched.
 */
function misfitsIn(root: unknown, { schema: rootSchema, allowsNull }: Search, original?: unknown): Map<string, string> {
  const misfits = new Map<string, string>();
  const path: Path = [];

  function note(problem: string): void {
    const sort = `${problem}: ${describePath(path.filter((step) => typeof step === 'string'))}`;
    if (!misfits.has(sort)) misfits.set(sort, `${problem}: ${describePath(path)}`);
  }

  function descend(step: string | number, value: unknown, schema: ValueSchema | undefined, oldParent: unknown): void {
    const old = valueUnder(oldParent, step);
    if (value === old) return;
    path.push(step);
    if (schema) visit(value, schema, old);
    else note('field not declared in schema');
    path.pop();
  }

  function visit(value: unknown, schema: ValueSchema, old: unknown): void {
    if (value === null) {
      if (!allowsNull) note('null removes nothing; use a JSONPatch');
    } else if (!FITS[schema.type](value)) {
      note(`expected ${schema.type}`);
    } else if (Array.isArray(value)) {
      const items = schema.items?.();
      value.forEach((item, index) => descend(index, item, items, old));
    } else if (isRecord(value)) {
      for (const key in value) descend(key, value[key], schemaUnder(schema, key), old);
    }
  }

  visit(root, rootSchema, original);
  return misfits;
}
