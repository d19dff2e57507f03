// On an update, takes back the mutators' edits that the API server would refuse. An edit of a fixed field stands only
// if it restores the stored value.
import { isRecord, own, setOwn } from '../base/json.js';
import { stringifyJson } from '../base/json-text.js';
import { sameJson } from '../base/patch.js';
import { mutabilityOf, type FieldMutability, type Mutability } from '../kube/immutable.js';
import type { Unstructured } from '../kube/objects.js';
import { parseQuantity } from '../kube/quantity.js';
import type { AdmissionRequest } from '../kube/request.js';
import type { Binding } from './binding.js';

/** One value in its three states. Each is `undefined` where the value is absent. */
interface States<T = unknown> {
  /** Before the mutators. */
  sent: T;
  /** After them. */
  edited: T;
  stored: T;
}

/** `edited` with only those of a rule's edits to `sent` that may stand in this request. */
export function withAllowedEdits(
  { rule, implied }: Binding,
  request: AdmissionRequest,
  sent: Unstructured,
  edited: Unstructured,
): Unstructured {
  const stored = request.operation === 'UPDATE' && request.oldObject;
  if (!stored || rule.exact) return edited;
  const mutability = implied === 'restore' ? 'fixed' : mutabilityOf(request, stored, edited);
  return settle({ sent, edited, stored }, mutability, false) as Unstructured;
}

/** The fields whose values are quantities, which the API server respells: `0.5` is stored as `500m`. */
const QUANTITY_FIELDS = new Set(['requests', 'limits', 'overhead', 'sizeLimit']);

/** The value that a field ends up with. */
function settle(states: States, mutability: Mutability, isQuantity: boolean): unknown {
  const { sent, edited, stored } = states;
  if (mutability === 'free' || sent === edited) return edited;
  // Most of a large object is in lists that no mutator touched. Comparing one is far cheaper than rebuilding it.
  if (Array.isArray(edited) && sameJson(sent, edited)) return sent;
  if (typeof mutability === 'function')
    return mutability(stored, edited) ? edited : settle(states, 'fixed', isQuantity);
  if (edited == null && stored == null) return undefined;

  const hasFreeFields = isRecord(mutability) && isRecord(sent) && edited == null;
  if (isRecord(edited) || hasFreeFields) {
    return settleMap(states, isRecord(mutability) ? mutability : { '*': 'fixed' }, isQuantity);
  }
  if (Array.isArray(edited)) return settleList(states, Array.isArray(mutability) ? mutability[0] : 'fixed');
  return restates(edited, stored, isQuantity) ? stored : sent;
}

function settleMap(states: States, fields: FieldMutability, isQuantity: boolean): unknown {
  const { sent, edited, stored } = mapStates(states, (value) => (isRecord(value) ? value : {}));
  const result: Record<string, unknown> = {};
  for (const key of new Set([...Object.keys(sent), ...Object.keys(edited)])) {
    const field = { sent: own(sent, key), edited: own(edited, key), stored: own(stored, key) };
    const mutability = own(fields, key) ?? fields['*'] ?? 'free';
    const value = settle(field, mutability, isQuantity || QUANTITY_FIELDS.has(key));
    if (value !== undefined) setOwn(result, key, value);
  }
  if (Object.keys(result).length > 0 || isRecord(states.sent)) return result;
  // The mutator made this map and none of its fields is kept. Drop it, unless the stored map is empty, as `emptyDir`
  // is.
  return isRecord(states.stored) && Object.keys(stored).length === 0 ? result : states.sent;
}

function settleList(states: States, ofItems: Mutability): unknown {
  const lists = mapStates(states, (value): unknown[] => (Array.isArray(value) ? value : []));
  const areNamed = [lists.sent, lists.edited].every((list) => list.every((item) => nameOf(item) !== undefined));
  if (!areNamed && lists.sent.length === lists.edited.length) {
    return lists.sent.map((sent, at) =>
      settle({ sent, edited: lists.edited[at], stored: lists.stored[at] }, ofItems, false),
    );
  }

  const { sent, edited, stored } = mapStates(lists, (list) => byIdentity(list, areNamed ? nameOf : contentOf));
  const storedKeys = [...stored.keys()];
  const kept = new Map<string, unknown>();
  let isAnyDropped = false;
  for (const [at, [key, item]] of [...edited].entries()) {
    if (sent.has(key)) {
      const one = { sent: sent.get(key), edited: item, stored: stored.get(key) };
      kept.set(key, areNamed ? settle(one, ofItems, false) : one.sent);
      continue;
    }
    if (typeof ofItems === 'function' && ofItems(stored.get(key), item)) {
      kept.set(key, item);
      continue;
    }
    // Keep an added item only if it restates a stored one. Look for that by its identity, and then at the same index,
    // since the API server's defaults change the identity of an item that has no name.
    const storedKey = stored.has(key) ? key : (storedKeys[at] ?? '');
    if (!sent.has(storedKey) && restates(item, stored.get(storedKey), false))
      kept.set(storedKey, stored.get(storedKey));
    else isAnyDropped = true;
  }

  // Undo all removals if an edit to a list of unnamed items was dropped, since an edited item looks like a removed one.
  const removalsStand = areNamed || !isAnyDropped;
  const staying = [...sent.keys()].filter((key) => kept.has(key) || stored.has(key) || !removalsStand);
  const added = [...kept.keys()].filter((key) => !sent.has(key));
  const hasStoredOrder = [...kept.keys()].every((key, at) => key === storedKeys[at]);
  const takesEditedOrder = staying.every((key) => kept.has(key)) && (added.length > 0 || hasStoredOrder);
  const keys = takesEditedOrder ? [...kept.keys()] : [...staying, ...added];
  if (keys.length === 0 && !Array.isArray(states.sent)) return states.sent;
  return keys.map((key) => (kept.has(key) ? kept.get(key) : sent.get(key)));
}

/** Whether a mutator wrote the stored value, but for the defaults and the spelling that the API server gives it. */
export function restates(value: unknown, stored: unknown, isQuantity: boolean): boolean {
  if (Array.isArray(value)) {
    const items: unknown[] = Array.isArray(stored) ? stored : [];
    return value.length === items.length && value.every((item, at) => restates(item, items[at], false));
  }
  if (isRecord(value)) {
    if (!isRecord(stored)) return false;
    // The API server stores no `false`, `0` or empty text for most fields.
    const isOmitted = (key: string): boolean => !value[key] && own(stored, key) === undefined;
    return Object.keys(value).every(
      (key) => isOmitted(key) || restates(value[key], own(stored, key), isQuantity || QUANTITY_FIELDS.has(key)),
    );
  }
  if (value === stored) return true;
  const amount = isQuantity ? parseQuantity(value) : undefined;
  return amount !== undefined && amount === parseQuantity(stored);
}

/** The items of a list, in order, by what tells them apart. Equal ones are numbered. */
function byIdentity(list: unknown[], identify: (item: unknown) => string | undefined): Map<string, unknown> {
  const counts = new Map<string | undefined, number>();
  const items = new Map<string, unknown>();
  for (const item of list) {
    const identity = identify(item);
    const count = (counts.get(identity) ?? 0) + 1;
    counts.set(identity, count);
    items.set(`${count} ${identity}`, item);
  }
  return items;
}

function nameOf(item: unknown): string | undefined {
  return isRecord(item) && typeof item.name === 'string' ? item.name : undefined;
}

/** An item as text, whatever the order of its keys. */
function contentOf(item: unknown): string {
  if (Array.isArray(item)) return `[${item.map(contentOf).join()}]`;
  if (!isRecord(item)) return stringifyJson(item);
  const fields = Object.keys(item).map((key) => `${JSON.stringify(key)}:${contentOf(item[key])}`);
  return `{${fields.sort().join()}}`;
}

function mapStates<From, To>({ sent, edited, stored }: States<From>, convert: (value: From) => To): States<To> {
  return { sent: convert(sent), edited: convert(edited), stored: convert(stored) };
}
