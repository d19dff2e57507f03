import { isRecord, recordOf, sameJson, type KindSchema, type Unstructured } from '../../../src/sdk.js';
import { valueUnder } from './path.js';

/** A value as it is, and as it would be with usher's defaults. */
interface Defaulted {
  plain: unknown;
  defaulted: unknown;
}

/**
 * `after` with the defaults that follow from the mutation that made it from `before`. The rest of the object gets none:
 * it has the cluster's own, which differ from usher's if its version or its admission plugins do.
 */
export function withNewDefaults(before: Unstructured, after: Unstructured, schema: KindSchema): Unstructured {
  function settled(old: Unstructured, edited: Unstructured): Unstructured {
    const defaulted = schema.withDefaults(edited);
    // An object comes with its defaults, so most edits call for none.
    if (sameJson(edited, defaulted)) return edited;
    return settle({ plain: old, defaulted: schema.withDefaults(old) }, { plain: edited, defaulted }) as Unstructured;
  }

  // The commonest edit is of a Pod's metadata. No default of its spec depends on that, so the spec can be left out.
  const { spec } = after;
  if (!schema.isBuiltIn || after.kind !== 'Pod' || spec !== before.spec) return settled(before, after);
  return { ...settled({ ...before, spec: undefined }, { ...after, spec: undefined }), spec };
}

function settle(before: Defaulted, after: Defaulted): unknown {
  if (after.plain === after.defaulted) return after.plain;
  if (sameJson(before.plain, after.plain) && sameJson(before.defaulted, after.defaulted)) return after.plain;
  if (Array.isArray(after.plain) && Array.isArray(after.defaulted)) {
    return after.defaulted.map((_item, index) => settle(under(before, index), under(after, index)));
  }
  if (!isRecord(after.plain) || !isRecord(after.defaulted)) return after.defaulted;

  const keys = new Set([...Object.keys(after.plain), ...Object.keys(after.defaulted)]);
  const entries = [...keys].map((key): [string, unknown] => [key, settle(under(before, key), under(after, key))]);
  return recordOf(entries.filter(([, value]) => value !== undefined));
}

function under({ plain, defaulted }: Defaulted, key: string | number): Defaulted {
  return { plain: valueUnder(plain, key), defaulted: valueUnder(defaulted, key) };
}
