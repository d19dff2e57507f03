// Pepr's `PeprUtils`: base64 for the data of a Secret.
import { setOwn } from '../base/json.js';
import { TEXT, type SecretData } from './secret.js';

export const isAscii = TEXT;
export const base64Encode = (text: string): string => Buffer.from(text).toString('base64');
export const base64Decode = (encoded: string): string => Buffer.from(encoded, 'base64').toString();

/** Encodes the values in place, except those of the keys in `skip`. */
export function convertToBase64Map(secret: SecretData, skip: string[]): void {
  const data = (secret.data ??= {});
  for (const [key, value] of Object.entries(data)) {
    if (!skip.includes(key)) setOwn(data, key, base64Encode(value));
  }
}

/** Decodes the values that are ASCII text in place. Gives the keys of the others. */
export function convertFromBase64Map(secret: SecretData): string[] {
  const data = (secret.data ??= {});
  const skipped: string[] = [];
  for (const [key, value] of Object.entries(data)) {
    const text = base64Decode(value ?? '');
    if (TEXT.test(text)) setOwn(data, key, text);
    else skipped.push(key);
  }
  return skipped;
}
