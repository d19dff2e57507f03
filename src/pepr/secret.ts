import { own, setOwn } from '../base/json.js';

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
