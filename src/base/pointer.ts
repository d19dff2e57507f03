// JSON Pointers (RFC 6901), such as `/metadata/labels/example.com~1team`.
import { own } from './json.js';

/** The pointer that leads through these keys. */
export function pointerOf(keys: (string | number)[]): string {
  let pointer = '';
  for (const key of keys) pointer += `/${escapeKey(key)}`;
  return pointer;
}

function escapeKey(key: string | number): string | number {
  const needsEscape = typeof key === 'string' && /[~/]/.test(key);
  return needsEscape ? key.replaceAll('~', '~0').replaceAll('/', '~1') : key;
}

/** The keys that a pointer leads through, unescaped. */
export function keysOfPointer(pointer: string): string[] {
  const escaped = pointer.split('/').slice(1);
  if (!pointer.includes('~')) return escaped;
  return escaped.map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
}

/** Follows a pointer from `root`. Gives the value there, if any, and the path to it with list indexes as numbers. */
export function followPointer(root: unknown, pointer: string): { path: (string | number)[]; value: unknown } {
  const path: (string | number)[] = [];
  let value = root;
  for (const key of keysOfPointer(pointer)) {
    path.push(Array.isArray(value) ? Number(key) : key);
    value = own(value as Record<string, unknown>, key);
  }
  return { path, value };
}
