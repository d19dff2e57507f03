import { isRecord, recordOf } from '../base/json.js';
import { diff, type PatchOperation } from '../base/patch.js';
import { followPointer, pointerOf } from '../base/pointer.js';
import type { Path } from '../base/yaml.js';
import { holdsSecret, withheldKey } from '../kube/secrets.js';

/** One edit that the mutators make to a manifest. It holds no value of a Secret, so any output may show all of it. */
export interface Edit {
  op: PatchOperation['op'];
  /** Where, as a JSON Pointer. */
  pointer: string;
  /** The same place as a list of keys. */
  path: Path;
  /** The value that was there. Absent if there was none. */
  old?: unknown;
  /** The new value. Absent if the old one is removed. */
  value?: unknown;
  /** If set, every value in `old` and `value` is `null`. */
  isWithheld: boolean;
}

/**
 * The edits that turn one manifest into another. If either is a Secret or wraps one, only labels keep their values. If
 * the edits may be copied from a Secret, none do. Where values are withheld, so is each key that the manifest lacks.
 */
export function editsBetween(before: unknown, after: unknown, mayBeCopied: boolean): Edit[] {
  const patch = before === after ? [] : diff(before, after);
  if (patch.length === 0) return [];
  // The whole object is withheld, not only the Secret in it: other fields may hold what is merged into the Secret.
  const hasSecret = holdsSecret(before) || holdsSecret(after);
  const written = new Set(mayBeCopied || hasSecret ? keysIn(before) : []);
  const shownKey: ShownKey = (key) => (written.has(key) ? key : withheldKey(key));

  return patch.map((operation) => {
    const { path: steps, value: found } = followPointer(before, operation.path);
    const isWithheld = mayBeCopied || (hasSecret && !(steps[0] === 'metadata' && steps[1] === 'labels'));
    const path = isWithheld ? steps.map(shownKey) : steps;
    const shown = (value: unknown): unknown => (isWithheld ? withoutValues(value, shownKey) : value);
    const old = found == null ? undefined : shown(found);
    const value = operation.op === 'remove' ? undefined : shown(operation.value);
    return { op: operation.op, pointer: pointerOf(path), path, old, value, isWithheld };
  });
}

function keysIn(value: unknown): (string | number)[] {
  if (typeof value !== 'object' || value === null) return [];
  return [...(Array.isArray(value) ? [] : Object.keys(value)), ...Object.values(value).flatMap(keysIn)];
}

type ShownKey = typeof withheldKey;

function withoutValues(value: unknown, shownKey: ShownKey): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutValues(item, shownKey));
  if (!isRecord(value)) return null;
  return recordOf(Object.entries(value).map(([key, item]) => [String(shownKey(key)), withoutValues(item, shownKey)]));
}
