import { own, setOwn } from '../base/json.js';
import type { KubeObject } from '../kube/objects.js';

export interface SecretData {
  data?: Record<string, string>;
}

/** What Pepr takes for text. Any other value stays in base64. */
export const TEXT = /^[\s\x20-\x7e]*$/;

/** Decodes a Secret's text values in place. Gives the function that encodes them again after an action's edits. */
export function decodeSecret(secret: SecretData): (edited: SecretData) => void {
  const stored = secret.data;
  const texts = new Map<string, string>();
  secret.data = { ...stored };
  for (const [key, value] of Object.entries(secret.data)) {
    const text = Buffer.from(value ?? '', 'base64').toString();
    if (!TEXT.test(text)) continue;
    texts.set(key, text);
    setOwn(secret.data, key, text);
  }

  return (edited) => {
    const data = edited.data ?? {};
    for (const [key, value] of Object.entries(data)) {
      const before = own(stored, key);
      if (before !== undefined && !texts.has(key)) continue;
      setOwn(
        data,
        key,
        before !== undefined && value === texts.get(key) ? before : Buffer.from(value).toString('base64'),
      );
    }
    if (!stored && Object.keys(data).length === 0) delete edited.data;
  };
}

/** Deep enough for a Secret in a list, or in the request of an action, among the fields of a line. */
const MAX_LOGGED_DEPTH = 4;

/** A value for the log, in which each Secret has only its names. A value that holds no Secret is given back as it is. */
export function withoutSecretData(value: unknown, depth: number = 0): unknown {
  if (typeof value !== 'object' || !value || ArrayBuffer.isView(value) || depth > MAX_LOGGED_DEPTH) return value;
  const { apiVersion, kind, metadata, items } = value as KubeObject & { items?: unknown };
  if (kind === 'Secret' && metadata) return { apiVersion, kind, metadata: namesIn(value) };
  // The items of a list do not say what they are.
  if (kind === 'SecretList' && Array.isArray(items)) {
    return { apiVersion, kind, items: (items as KubeObject[]).map((item) => ({ metadata: namesIn(item) })) };
  }
  if (value instanceof Error) return value;
  const fields = Object.entries(value as Record<string, unknown>);
  const shown = fields.map(([, field]) => withoutSecretData(field, depth + 1));
  if (fields.every(([, field], index) => Object.is(field, shown[index]))) return value;
  return Array.isArray(value) ? shown : Object.fromEntries(fields.map(([key], index) => [key, shown[index]]));
}

/** Annotations are left out, since kubectl keeps a copy of the whole Secret in one. */
function namesIn({ metadata: { name, namespace, labels } = {} }: KubeObject): object {
  return { name, namespace, labels };
}
