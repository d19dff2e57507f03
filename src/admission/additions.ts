// Finds what a mutator put into an object, in a form that can be found again after others have edited the object too.
import { isRecord, own } from '../base/json.js';
import { stringifyJson } from '../base/json-text.js';
import { getOrCreate } from '../base/maps.js';
import { keysOfPointer } from '../base/pointer.js';
import type { MutatorChange } from './decision.js';

/** One step of a path: a map's key, a list's index, or a list item's name, which stays right when the items move. */
export type Step = string | number | { name: string };

/** One item that was added to a list, or one plain value that was set. */
export interface Addition {
  steps: Step[];
  isItem: boolean;
  value: unknown;
}

export function stepTo(item: unknown, index: number): Step {
  const name = nameOf(item);
  return name === undefined ? index : { name };
}

/** The value that some steps lead to, if any. */
export function followSteps(root: unknown, steps: Step[]): unknown {
  let value = root;
  for (const step of steps) {
    if (typeof step !== 'object') value = childOf(value, step);
    else value = Array.isArray(value) ? value.find((item) => nameOf(item) === step.name) : undefined;
  }
  return value;
}

/**
 * What a mutator's change added, up to `limit` things. A new map counts as its values, since a mutator that adds one
 * label has no part in another label's absence. This runs on every mutated write, so it looks only where the patch points.
 */
export function additionsOf({ before, object, patch }: MutatorChange, limit: number): Addition[] {
  const finder = new AdditionFinder(limit);
  for (const { op, path } of patch) {
    if (finder.isFull) break;
    if (op !== 'remove') finder.compareAt(keysOfPath(path), before, object);
  }
  return finder.additions;
}

/** The keys of the latest short paths. Mutators change the same few paths each time, and splitting one is slow. */
const keysByPath = new Map<string, readonly string[]>();
const MAX_KEPT_PATHS = 500;
const MAX_KEPT_PATH_LENGTH = 200;

function keysOfPath(path: string): readonly string[] {
  if (path.length > MAX_KEPT_PATH_LENGTH) return keysOfPointer(path);
  if (keysByPath.size === MAX_KEPT_PATHS) keysByPath.clear();
  return getOrCreate(keysByPath, path, () => keysOfPointer(path));
}

/** A list whose items moved: what it held before, and the places that have been compared with that. */
interface MovedList {
  earlierByIdentity: Map<string, unknown>;
  compared: Set<number>;
}

class AdditionFinder {
  readonly additions: Addition[] = [];
  readonly #movedLists = new Map<unknown[], MovedList>();

  constructor(private readonly limit: number) {}

  get isFull(): boolean {
    return this.additions.length >= this.limit;
  }

  /**
   * Compares the values that `keys` lead to in the two objects. If a list item on the way has moved or is new, it
   * compares that whole item instead.
   */
  compareAt(keys: readonly string[], before: unknown, after: unknown): void {
    const steps: Step[] = [];
    let from = before;
    let to = after;
    for (const key of keys) {
      if (Array.isArray(to)) {
        const index = Number(key);
        if (!hasStayed(from, to, index)) return this.#compareMoved(steps, from, to, index);
        steps.push(stepTo(to[index], index));
      } else {
        steps.push(key);
      }
      from = childOf(from, key);
      to = childOf(to, key);
    }
    this.#compare(steps, from, to);
  }

  #compare(steps: Step[], from: unknown, to: unknown): void {
    if (from === to || to === undefined || this.isFull) return;
    if (isRecord(to)) {
      for (const key in to) this.#compare([...steps, key], childOf(from, key), to[key]);
    } else if (Array.isArray(to) && (Array.isArray(from) || to.some(isRecord))) {
      for (const [index, item] of to.entries()) {
        if (hasStayed(from, to, index)) this.#compare([...steps, stepTo(item, index)], childOf(from, index), item);
        else this.#compareMoved(steps, from, to, index);
      }
    } else {
      this.additions.push({ steps, isItem: false, value: to });
    }
  }

  /**
   * Finds the item's old version elsewhere in the list, and compares the two. An item with no old version was added.
   */
  #compareMoved(steps: Step[], from: unknown, to: unknown[], index: number): void {
    if (index >= to.length || this.isFull) return;
    const { earlierByIdentity, compared } = getOrCreate(this.#movedLists, to, () => {
      const earlier: unknown[] = Array.isArray(from) ? from : [];
      return { earlierByIdentity: new Map(earlier.map((one) => [identityOf(one), one])), compared: new Set<number>() };
    });
    if (compared.has(index)) return;
    compared.add(index);

    const item = to[index];
    const toItem = [...steps, stepTo(item, index)];
    const identity = identityOf(item);
    if (earlierByIdentity.has(identity)) this.#compare(toItem, earlierByIdentity.get(identity), item);
    else this.additions.push({ steps: toItem, isItem: true, value: item });
  }
}

function childOf(parent: unknown, key: string | number): unknown {
  if (Array.isArray(parent)) return parent[Number(key)];
  return typeof parent === 'object' ? own(parent as Record<string, unknown>, String(key)) : undefined;
}

/**
 * Whether a list item is at its old index. For an item without a name, that is assumed if the list's length is the
 * same.
 */
function hasStayed(from: unknown, to: unknown[], index: number): boolean {
  if (!Array.isArray(from)) return false;
  const name = nameOf(to[index]);
  return name === undefined ? from.length === to.length : name === nameOf(from[index]);
}

function nameOf(item: unknown): string | undefined {
  return isRecord(item) && typeof item.name === 'string' ? item.name : undefined;
}

/** What tells an item from the others in its list: its name, or else all of it. */
function identityOf(item: unknown): string {
  const step = stepTo(item, 0);
  return stringifyJson(typeof step === 'object' ? step : (item ?? null));
}
