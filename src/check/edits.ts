import { isRecord, recordOf } from '../base/json.js';
import { diff, type PatchOperation } from '../base/patch.js';
import { followPointer } from '../base/pointer.js';
import type { Path } from '../base/yaml.js';
import { holdsSecret } from '../kube/secrets.js';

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
  /** If set, `old` and `value` keep their keys, but every value in them is `null`. */
  isWithheld: boolean;
}

/**
 * The edits that turn one manifest into another. If either is a Secret or wraps one, only labels keep their values. If
 * the edits may be copied from a Secret, none do.
 */
export function editsBetween(before: unknown, after: unknown, mayBeCopied: boolean): Edit[] {
  const patch = before === after ? [] : diff(before, after);
  if (patch.length === 0) return [];
  // The whole object is withheld, not only the Secret in it: other fields may hold what is merged into the Secret.
  const hasSecret = holdsSecret(before) || holdsSecret(after);

  return patch.map((operation) => {
    const { op, path: pointer } = operation;
    const { path, value: found } = followPointer(before, pointer);
    const isWithheld = mayBeCopied || (hasSecret && !(path[0] === 'metadata' && path[1] === 'labels'));
    const shown = (value: unknown): unknown => (isWithheld ? withoutValues(value) : value);
    const old = found == null ? undefined : shown(found);
    const value = operation.op === 'remove' ? undefined : shown(operation.value);
    return { op, pointer, path, old, value, isWithheld };
  });
}

function withoutValues(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutValues);
  if (!isRecord(value)) return null;
  return recordOf(Object.entries(value).map(([key, item]) => [key, withoutValues(item)]));
}
