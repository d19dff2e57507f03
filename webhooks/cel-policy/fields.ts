import { isRecord, own } from '../../src/sdk.js';

/** The map that some keys lead to in a value that no schema has checked. It is empty if there is none. */
export function mapAt(root: unknown, ...keys: string[]): Record<string, unknown> {
  let value = root;
  for (const key of keys) value = isRecord(value) ? own(value, key) : undefined;
  return isRecord(value) ? value : {};
}
