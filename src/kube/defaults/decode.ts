// What becomes of JSON when the API server reads it into Go's types, applies their defaults, and writes it out again.
import { isPlainObject, MAX_DEPTH, setOwn, TooDeepError } from '../../base/json.js';
import { copyJson } from '../../base/json-copy.js';
import { apiSchema, type Field, type Shape } from '../api-schema.js';
import { canonicalQuantity, roundedQuantity } from '../canonical-quantity.js';
import type { Defaulter, Fields } from './fields.js';
import { OTHER_DEFAULTS } from './others.js';
import { POD_DEFAULTS } from './pods.js';
import { WORKLOAD_DEFAULTS } from './workloads.js';

type Path = (string | number)[];
export type UnknownFieldListener = (path: Path) => void;

/** The defaults that are code in Kubernetes, by type. Each runs once the values inside its type have had theirs. */
export const CODED_DEFAULTS: Record<string, Defaulter> = { ...POD_DEFAULTS, ...WORKLOAD_DEFAULTS, ...OTHER_DEFAULTS };

/** What `null` becomes as an item of a list or a value of a map. For an `ApiType` it is `{}`. */
const ZERO_VALUES: Fields = { string: '', integer: 0, number: 0, boolean: false, quantity: '0', roundedQuantity: '0' };

/**
 * A copy of a value of the named type, which is at `path` in its object. A value of the wrong type is copied as it is,
 * for the API server to refuse.
 */
export function decode(value: unknown, type: string, path: Path, onUnknownField?: UnknownFieldListener): unknown {
  return new Decoder(path, onUnknownField).value(value, { type });
}

class Decoder {
  /** The path of the value that is being decoded. */
  readonly #path: Path;
  readonly #onUnknownField: UnknownFieldListener | undefined;

  constructor(path: Path, onUnknownField: UnknownFieldListener | undefined) {
    this.#path = [...path];
    this.#onUnknownField = onUnknownField;
  }

  value(value: unknown, { type, of }: Shape): unknown {
    if (typeof value !== 'object') return decodeScalar(value, type);
    if (of && type === 'list' && Array.isArray(value)) return value.map((item, index) => this.#child(index, item, of));
    if (of && type === 'map' && isPlainObject(value)) return this.#map(value, of);
    const layout = layoutOf(type);
    if (value === null) return layout ? this.#struct({}, layout) : (ZERO_VALUES[type] ?? null);
    return layout && isPlainObject(value) ? this.#struct(value, layout) : copyJson(value);
  }

  #child(step: string | number, value: unknown, shape: Shape): unknown {
    if (typeof value === 'string' && shape.type === 'string') return value;
    this.#path.push(step);
    if (this.#path.length > MAX_DEPTH) throw new TooDeepError(MAX_DEPTH);
    const decoded = this.value(value, shape);
    this.#path.pop();
    return decoded;
  }

  #map(map: Fields, of: Shape): Fields {
    const result: Fields = {};
    for (const key in map) {
      if (map[key] !== undefined) setOwn(result, key, this.#child(key, map[key], of));
    }
    return result;
  }

  #struct(struct: Fields, { fields, defaulted, defaulter }: Layout): Fields {
    const result: Fields = {};
    for (const key in struct) {
      const value = struct[key];
      if (value === undefined) continue;
      const field = fields.get(key);
      if (!field) {
        this.#onUnknownField?.([...this.#path, key]);
        if (value !== null) setOwn<unknown>(result, key, copyJson(value));
      } else if (value !== null && !isDropped(value, field)) {
        result[key] = this.#child(key, value, field);
      }
    }
    for (const { key, field } of defaulted) {
      if (result[key] === undefined) result[key] = field.default === null ? null : this.value(field.default, field);
    }
    defaulter?.(result, struct);
    return result;
  }
}

/** An `ApiType` in the form that is quickest to decode with. */
interface Layout {
  fields: Map<string, Field>;
  /** The fields that have a value even if they are left out. */
  defaulted: { key: string; field: Field }[];
  defaulter: Defaulter | undefined;
}

const layouts = new Map<string, Layout>();

/** `undefined` for a type that has no fields, such as `list`. */
function layoutOf(name: string): Layout | undefined {
  let layout = layouts.get(name);
  if (layout) return layout;
  const type = apiSchema().types[name];
  if (!type) return undefined;

  const fields = new Map<string, Field>();
  const defaulted: Layout['defaulted'] = [];
  for (const [key, declared] of Object.entries(type.fields)) {
    // In the core group, Kubernetes rounds a map of quantities up to thousandths.
    const isRounded = declared.of?.type === 'quantity' && name.startsWith('core.');
    const of = isRounded ? { type: 'roundedQuantity' } : declared.of;
    // Give every field the same four keys, even unset ones, since V8 reads objects of one shape much faster.
    const field = { type: declared.type, of, default: declared.default, dropsEmpty: declared.dropsEmpty };
    fields.set(key, field);
    if (field.default !== undefined && !isDropped(field.default, field)) defaulted.push({ key, field });
  }
  layout = { fields, defaulted, defaulter: CODED_DEFAULTS[name] };
  layouts.set(name, layout);
  return layout;
}

function isDropped(value: unknown, { type, dropsEmpty }: Field): boolean {
  if (!dropsEmpty) return false;
  if (typeof value !== 'object') return !value && value === (type === 'bytes' ? '' : ZERO_VALUES[type]);
  if (type === 'list') return Array.isArray(value) && value.length === 0;
  return type === 'map' && isPlainObject(value) && Object.values(value).every((item) => item === undefined);
}

function decodeScalar(value: unknown, type: string): unknown {
  if (type === 'quantity') return canonicalQuantity(value);
  if (type === 'roundedQuantity') return roundedQuantity(value);
  if (typeof value !== 'string') return copyJson(value);
  // Go reads base64 that is broken into lines, and writes it as one.
  if (type === 'bytes') return value.replace(/[\r\n]/g, '');
  if (type === 'time' || type === 'microTime') return inUtc(value, type === 'microTime');
  return value;
}

const TIME = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d+)?(Z|[+-]\d\d:\d\d)$/;

/** A time as the API server writes it. Text that is no time is left. */
function inUtc(text: string, keepsFraction: boolean): string {
  const [, seconds, fraction = '', zone] = TIME.exec(text) ?? [];
  const time = new Date(`${seconds}${zone}`);
  if (Number.isNaN(time.getTime())) return text;
  return time.toISOString().replace('.000', keepsFraction ? fraction : '');
}
