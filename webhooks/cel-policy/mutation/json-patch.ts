// Applies a JSON Patch as Kubernetes does. It departs from RFC 6902 where a comment says so.
import { spend, spendOnText } from '../../../src/cel/budget.js';
import { CelError } from '../../../src/cel/errors.js';
import { copyJson, isRecord, keysOfPointer, own, sameJson, setOwn } from '../../../src/sdk.js';

type JsonMap = Record<string, unknown>;

export interface PatchOperation {
  op: string;
  path: string;
  from: string;
  value: unknown;
}

/** Where a pointer leads: a key in a map, or an index in a list. */
interface Place {
  parent: JsonMap | unknown[];
  key: string;
}

/** Moving this many items of a list by one position takes about as long as one step of CEL. */
const SHIFTS_PER_STEP = 1000;

/**
 * A patched copy of `object`, which shares what did not change. If a `test` fails, the whole patch is dropped without
 * an error. Call it inside `budget.run`, since each `copy` can double the object.
 */
export function applyJsonPatch(object: JsonMap, operations: PatchOperation[]): JsonMap {
  if (operations.length === 0) return object;
  const document = new Document(object);
  for (const operation of operations) {
    try {
      if (operation.op !== 'test') document.edit(operation);
      else if (!document.passes(operation)) return object;
    } catch (error) {
      if (!(error instanceof CelError)) throw error;
      throw new CelError(`the JSON Patch does not apply: ${operation.op} ${operation.path}: ${error.message}`);
    }
  }
  return document.root;
}

class Document {
  root: JsonMap;
  /** The maps and lists that have been copied, and so may be edited. */
  readonly #copies = new Set<unknown>();

  constructor(object: JsonMap) {
    this.root = this.#editable(object);
  }

  passes({ path, value }: PatchOperation): boolean {
    const found = path === '' ? this.root : read(this.#find(path));
    return found !== undefined && sameJson(value, found);
  }

  edit({ op, path, from, value }: PatchOperation): void {
    switch (op) {
      case 'add':
        return this.#add(this.#find(path), value);
      case 'remove':
        this.#remove(this.#find(path));
        return;
      case 'replace':
        return this.#replace(path, value);
      case 'move': {
        const moved = this.#remove(this.#find(from));
        return this.#add(this.#find(path), moved);
      }
      case 'copy': {
        // A missing key is copied as null.
        const original = read(this.#find(from)) ?? null;
        spendOnCopy(original);
        return this.#add(this.#find(path), copyJson(original));
      }
      default:
        throw new CelError('unknown op; use add, remove, replace, move, copy or test');
    }
  }

  #find(pointer: string): Place {
    if (!pointer.startsWith('/')) throw new CelError('a path must start with /');
    const keys = keysOfPointer(pointer);
    const key = keys.pop() ?? '';
    let parent: Place['parent'] = this.root;
    for (const step of keys) {
      const child = read({ parent, key: step });
      if (!isRecord(child) && !Array.isArray(child)) throw new CelError(`${step} is missing; add it first`);
      const editable = this.#editable(child);
      write({ parent, key: step }, editable);
      parent = editable;
    }
    return { parent, key };
  }

  #editable<T extends Place['parent']>(value: T): T {
    if (this.#copies.has(value)) return value;
    const copy = (Array.isArray(value) ? [...value] : { ...value }) as T;
    this.#copies.add(copy);
    return copy;
  }

  #add({ parent, key }: Place, value: unknown): void {
    if (!Array.isArray(parent)) return setOwn(parent, key, value);
    const index = key === '-' ? parent.length : indexOf(key, parent.length + 1);
    spend((parent.length - index) / SHIFTS_PER_STEP);
    parent.splice(index, 0, value);
  }

  /** Gives the value that it removed. */
  #remove({ parent, key }: Place): unknown {
    if (Array.isArray(parent)) {
      const index = indexOf(key, parent.length);
      spend((parent.length - index) / SHIFTS_PER_STEP);
      return parent.splice(index, 1)[0];
    }
    const value = own(parent, key);
    if (value === undefined) throw new CelError(`${key} is missing`);
    Reflect.deleteProperty(parent, key);
    return value;
  }

  /** A missing key is added. */
  #replace(path: string, value: unknown): void {
    if (path === '') {
      if (!isRecord(value)) throw new CelError('the whole object can only be replaced by a map');
      this.root = value;
      return;
    }
    write(this.#find(path), value);
  }
}

function spendOnCopy(value: unknown): void {
  spend(1);
  if (typeof value === 'string') spendOnText(value.length);
  else if (Array.isArray(value)) value.forEach(spendOnCopy);
  else if (isRecord(value)) Object.entries(value).forEach(spendOnCopy);
}

function read({ parent, key }: Place): unknown {
  return Array.isArray(parent) ? parent[indexOf(key, parent.length)] : own(parent, key);
}

function write({ parent, key }: Place, value: unknown): void {
  if (Array.isArray(parent)) parent[indexOf(key, parent.length)] = value;
  else setOwn(parent, key, value);
}

/** One of `count` positions. A negative index counts from the end. */
function indexOf(key: string, count: number): number {
  const index = /^[+-]?\d+$/.test(key) ? Number(key) : NaN;
  if (!(index >= -count && index < count)) throw new CelError(`the list has no index ${key}`);
  return index < 0 ? index + count : index;
}
