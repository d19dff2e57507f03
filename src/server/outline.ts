// Reads a review that is too large or too deep to parse, and keeps an outline of it that is small enough.
import { createHash, randomUUID } from 'node:crypto';
import { isRecord, recordOf } from '../base/json.js';

const SPACE = 0x20;
const QUOTE = 0x22;
const COMMA = 0x2c;
const OPEN_LIST = 0x5b;
const BACKSLASH = 0x5c;
const CLOSE_LIST = 0x5d;
const OPEN_MAP = 0x7b;
const CLOSE_MAP = 0x7d;

/** The most that is kept of one list or map. It is enough for an object's annotations, which may take 256 KiB. */
const MAX_RUN_BYTES = 300 * 1024;

/** The most that is held at once. One text of a stored object can take 9 MiB with its escapes. */
const CAPACITY_BYTES = 12 * 1024 * 1024;

/** Room for a stand-in that is longer than what it replaces. */
const MARGIN_BYTES = 256;

// How deep the fields of the review's `request` are nested, and those of that request's objects.
const REQUEST_DEPTH = 2;
const OBJECT_DEPTH = 3;
/** A list or map below this depth is left out whole. */
const KEPT_DEPTH = 100;

const METADATA_KEY = '"metadata":';

/** The prefix of the string that replaces left-out members. It is random, so that input cannot forge it. */
const GAP = `omitted-${randomUUID()}:`;

/** A list or map whose end has not come yet. */
interface Container {
  isMap: boolean;
  isMetadata: boolean;
  /** Where the run of members begins that may still be replaced. */
  runStart: number;
}

/**
 * Copies JSON as it arrives, but replaces each long run of members by one member that holds their hash. So two objects
 * have equal outlines only if they are equal. Each object keeps the fields of its `metadata`.
 */
export class Outline {
  readonly #kept: Buffer;
  readonly #open: Container[] = [];
  #length = 0;
  #depth = 0;
  #isInText = false;
  #isEscaped = false;
  #isFull = false;
  #hasJustClosedMetadata = false;
  /** Where the last whole field of the request ends. */
  #headLength = 0;

  /** `bytes` is the length of the input, if that is known. A short one then takes less memory. */
  constructor(bytes: number = Infinity) {
    this.#kept = Buffer.allocUnsafe(Math.min(2 * bytes + 64 * MARGIN_BYTES, CAPACITY_BYTES));
  }

  write(chunk: Uint8Array): this {
    for (let index = 0; index < chunk.length && !this.#isFull; index++) {
      const byte = chunk[index]!;
      if (this.#isInText) {
        if (this.#isEscaped) this.#isEscaped = false;
        else if (byte === BACKSLASH) this.#isEscaped = true;
        else if (byte === QUOTE) this.#isInText = false;
      } else if (byte <= SPACE) continue;
      else if (byte === QUOTE) this.#isInText = true;
      else if (byte === COMMA) this.#endMember();
      else if (byte === OPEN_MAP || byte === OPEN_LIST) this.#enter(byte === OPEN_MAP);
      else if (byte === CLOSE_MAP || byte === CLOSE_LIST) this.#leave();
      this.#kept[this.#length++] = byte;
      if (this.#length > this.#kept.length - MARGIN_BYTES) this.#isFull = true;
    }
    return this;
  }

  /** The outline of the whole review. `undefined` if even that is too large. */
  whole(): Buffer | undefined {
    return this.#isFull ? undefined : this.#kept.subarray(0, this.#length);
  }

  /** The review with the first fields of its request. The API server sends the objects after the rest. */
  head(): string {
    return `${this.#kept.toString('utf8', 0, this.#headLength)}}}`;
  }

  #enter(isMap: boolean): void {
    this.#depth++;
    if (this.#depth > KEPT_DEPTH + 1) return;
    const isField = this.#depth === OBJECT_DEPTH + 1;
    const before = isField ? this.#kept.toString('latin1', this.#length - METADATA_KEY.length, this.#length) : '';
    this.#open.push({ isMap, isMetadata: before === METADATA_KEY, runStart: this.#length + 1 });
  }

  #endMember(): void {
    const container = this.#open.at(-1);
    if (!container) return;
    if (this.#depth === REQUEST_DEPTH && this.#length <= MAX_RUN_BYTES) this.#headLength = this.#length;
    const mustStay = this.#depth <= REQUEST_DEPTH || container.isMetadata || this.#hasJustClosedMetadata;
    this.#hasJustClosedMetadata = false;
    if (mustStay) container.runStart = this.#length + 1;
    else if (this.#length - container.runStart > MAX_RUN_BYTES) this.#replaceRun(container);
  }

  #leave(): void {
    const container = this.#open.at(-1);
    if (container && this.#depth <= KEPT_DEPTH + 1) {
      if (this.#depth > KEPT_DEPTH) this.#replaceRun(container);
      else this.#endMember();
      this.#open.pop();
      this.#hasJustClosedMetadata = container.isMetadata;
    }
    if (container) this.#depth--;
  }

  #replaceRun({ isMap, runStart }: Container): void {
    const hash = createHash('sha256').update(this.#kept.subarray(runStart, this.#length)).digest('hex');
    const standIn = isMap ? `"${GAP}${hash}":null` : `"${GAP}${hash}"`;
    this.#length = runStart + this.#kept.write(standIn, runStart);
  }
}

/**
 * A frozen copy of a parsed outline that calls `onGap` whenever code reads where members were left out. Code that never
 * causes that call has seen just what it would have seen in the whole review.
 */
export function watchGaps<T>(value: T, onGap: () => void): T {
  if (Array.isArray(value)) {
    const list = Object.freeze(value.map((item: unknown) => watchGaps(item, onGap)));
    const hasGap = typeof list[0] === 'string' && list[0].startsWith(GAP);
    return (hasGap ? reporting(list, () => false, onGap) : list) as T;
  }
  if (!isRecord(value)) return value;
  const map = Object.freeze(recordOf(Object.entries(value).map(([key, item]) => [key, watchGaps(item, onGap)])));
  const hasGap = Object.keys(map).some((key) => key.startsWith(GAP));
  return (hasGap ? reporting(map, (key) => Object.hasOwn(map, key), onGap) : map) as T;
}

/** Calls `onGap` when the keys of `target` are listed, or one is used whose value is not known. */
function reporting<T extends object>(target: T, isKnown: (key: string | symbol) => boolean, onGap: () => void): T {
  const use = <Result>(key: string | symbol, result: Result): Result => {
    if (!isKnown(key)) onGap();
    return result;
  };
  return new Proxy(target, {
    get: (_target, key) => use(key, Reflect.get(target, key)),
    has: (_target, key) => use(key, Reflect.has(target, key)),
    getOwnPropertyDescriptor: (_target, key) => use(key, Reflect.getOwnPropertyDescriptor(target, key)),
    ownKeys() {
      onGap();
      return Reflect.ownKeys(target);
    },
  });
}
