// Merges an apply configuration into an object. It follows Kubernetes' structured-merge-diff.
import { spend } from '../../../src/cel/budget.js';
import { CelError } from '../../../src/cel/errors.js';
import { isRecord, own, sameJson, setOwn, type ValueSchema } from '../../../src/sdk.js';
import { newMisfitIn, schemaUnder } from './misfits.js';
import { describePath, type Path } from './path.js';

type JsonMap = Record<string, unknown>;

/** Merging one item of a list, with its checks and defaults, takes about as long as this many steps of CEL. */
const STEPS_PER_ITEM = 20;

/** How many atomic values an error names. */
const MAX_NAMED_ATOMICS = 10;

/**
 * A new object with `patch` merged in. It shares what did not change with `object`, which is left as it is. A strict
 * merge refuses atomic values, and two items with one key. A lenient one replaces an atomic value, and takes the
 * last item of a key. Call it inside `budget.run`, since a tenant chooses how long the lists are.
 */
export function applyConfiguration(object: JsonMap, patch: JsonMap, schema: ValueSchema, isStrict: boolean): JsonMap {
  const misfit = newMisfitIn(patch, object, { schema, allowsNull: false });
  if (misfit) throw new CelError(misfit);
  const refused = isStrict ? atomicsIn(patch, schema) : [];
  if (refused.length > 0) {
    throw new CelError(`may not mutate atomic arrays, maps or structs: ${refused.join(', ')}`);
  }
  return merge(object, patch, schema, { isStrict }) as JsonMap;
}

/** The paths of the atomic values in a patch. As in Kubernetes, only declared fields and list items are searched. */
function atomicsIn(patch: JsonMap, root: ValueSchema): string[] {
  const found: string[] = [];
  function visit(value: unknown, schema: ValueSchema | undefined, path: Path): void {
    if (!schema || typeof value !== 'object' || found.length === MAX_NAMED_ATOMICS) return;
    if (schema.isAtomic) found.push(describePath(path));
    if (Array.isArray(value) && schema.type === 'list') {
      value.forEach((item, index) => visit(item, schema.items?.(), [...path, index]));
    } else if (isRecord(value)) {
      for (const key in value) visit(value[key], schema.field?.(key), [...path, key]);
    }
  }
  visit(patch, root, []);
  return found;
}

/** A field that the schema lacks but the object has. */
const UNKNOWN: ValueSchema = { type: 'unknown' };

/** Where a merge is in the patch. */
interface Place {
  /** The place that holds this one, and the step from there. The root has none. */
  from?: [Place, Path[number]];
  isStrict: boolean;
}

const below = (place: Place, step: Path[number]): Place => ({ from: [place, step], isStrict: place.isStrict });
const pathOf = ({ from }: Place): Path => (from ? [...pathOf(from[0]), from[1]] : []);

function merge(current: unknown, patch: unknown, schema: ValueSchema, place: Place): unknown {
  if (schema.isAtomic) return patch;
  if (isRecord(patch)) return mergeMap(isRecord(current) ? current : {}, patch, schema, place);
  if (!Array.isArray(patch)) return patch;

  const items = Array.isArray(current) ? current : [];
  // A list that is passed through keeps the items that repeat a key.
  if (!place.isStrict && sameJson(items, patch)) return patch;
  if (schema.type === 'list') return mergeList(items, patch, schema, place);
  if (schema.type === 'unknown' && !keepsEveryItem(items, patch)) {
    const remedy = 'add its CustomResourceDefinition to the files, or use a JSONPatch';
    throw new CelError(`it is not known how a list merges; ${remedy}: ${describePath(pathOf(place))}`);
  }
  return patch;
}

function mergeMap(current: JsonMap, patch: JsonMap, schema: ValueSchema, place: Place): JsonMap {
  const merged = { ...current };
  for (const key in patch) {
    const value = patch[key];
    const [existing, field] = [own(current, key), schemaUnder(schema, key) ?? UNKNOWN];
    // An empty list adds no item, and so not the list either.
    const addsNothing = existing === undefined && field.type === 'list' && (value as unknown[] | null)?.length === 0;
    if (!addsNothing) setOwn(merged, key, merge(existing, value, field, below(place, key)));
  }
  return merged;
}

/** Whether a patch repeats all of a list. Every way of merging then gives the patch itself. */
function keepsEveryItem(current: unknown[], patch: unknown[]): boolean {
  const kept = new Set(patch.map(textOf));
  return current.every((item) => kept.has(textOf(item)));
}

/**
 * The patch's items keep their order, and so do the untouched ones. A new item lands just before the next item of the
 * patch that already exists, or else last. If the object repeats a key that the patch has, the last item stands for all.
 */
function mergeList(current: unknown[], patch: unknown[], schema: ValueSchema, place: Place): unknown[] {
  spend(Math.max(current.length, patch.length) * STEPS_PER_ITEM);
  const itemSchema = schema.items?.() ?? UNKNOWN;
  const identify = identifier(schema.keys, itemSchema);
  const currentIds = current.map(identify);
  const existing = new Map(currentIds.map((id, index) => [id, current[index]]));

  /** The index in the patch of each item that counts. */
  const patched = new Map<string | undefined, number>();
  for (const [index, item] of patch.entries()) {
    const id = identify(item);
    const refuse = (problem: string): never => {
      throw new CelError(`${problem}: ${describePath([...pathOf(place), index])}`);
    };
    if (id === undefined) refuse(`an item lacks its key; give it ${schema.keys?.join(' and ')}`);
    if (place.isStrict && patched.has(id)) refuse(`duplicate entries for one ${schema.keys?.join(' and ') ?? 'value'}`);
    patched.set(id, index);
  }

  // Cut the patch into stretches that each end with an item that exists, and a rest of new ones.
  const stretches: { last: string | undefined; items: unknown[] }[] = [];
  let rest: unknown[] = [];
  for (const [id, index] of patched) {
    rest.push(merge(existing.get(id), patch[index], itemSchema, below(place, index)));
    if (!existing.has(id)) continue;
    stretches.push({ last: id, items: rest });
    rest = [];
  }

  const parts: unknown[][] = [];
  let placed = 0;
  for (const [index, id] of currentIds.entries()) {
    const next = stretches[placed];
    if (!patched.has(id)) {
      parts.push([current[index]]);
    } else if (next && next.last === id) {
      parts.push(next.items);
      placed++;
    }
  }
  return [...parts, ...stretches.slice(placed).map(({ items }) => items), rest].flat();
}

/** Gives a function that tells a list's items apart: by their keys, or in a set by their value. */
function identifier(keys: string[] | undefined, itemSchema: ValueSchema): (item: unknown) => string | undefined {
  if (!keys) return textOf;
  const defaults = keys.map((key) => itemSchema.field?.(key)?.default);
  return (item) => {
    if (!isRecord(item)) return undefined;
    const values = keys.map((key, index) => own(item, key) ?? defaults[index]);
    return values.every((value) => value === undefined) ? undefined : textOf(values);
  };
}

/** A text that is the same for equal values, whatever the order of their keys. */
function textOf(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(textOf).join()}]`;
  if (!isRecord(value)) return typeof value === 'string' ? JSON.stringify(value) : String(value);
  const members = Object.keys(value).map((key) => `${JSON.stringify(key)}:${textOf(value[key])}`);
  return `{${members.sort().join()}}`;
}
