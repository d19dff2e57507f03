// cel-go's base64, and Kyverno's JSON and hashes.
import { createHash } from 'node:crypto';
import { fail, spend } from '../../budget.js';
import { toJson } from '../../to-json.js';
import type { Functions, Value } from '../../values.js';

/** Making a hash takes about as long as this many other steps, however short the text. */
const HASH_STEPS = 20;
const MAX_JSON_DEPTH = 100;

/** Like Go, skips line breaks, and takes the padding or leaves it. `Buffer` alone would skip any other character too. */
function decodeBase64(text: string): Uint8Array {
  const code = text.replace(/[\r\n]+/g, '');
  const hasValidLength = code.endsWith('=') ? code.length % 4 === 0 : code.length % 4 !== 1;
  return hasValidLength && /^[A-Za-z0-9+/]*={0,2}$/.test(code)
    ? Buffer.from(code, 'base64')
    : fail('illegal base64 data');
}

function unmarshal(text: string): Value {
  // Charge before parsing: every second character can be a value.
  spend(text.length / 2);
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    // The parser's own message quotes the text.
    fail('json.unmarshal was given text that is no JSON');
  }
  return valueOf(json, 0);
}

/** Every number is a double, as in Go. */
function valueOf(json: unknown, depth: number): Value {
  if (typeof json !== 'object' || json === null) return json as Value;
  if (depth === MAX_JSON_DEPTH) fail(`json.unmarshal was given more than ${MAX_JSON_DEPTH} levels`);
  if (Array.isArray(json)) return json.map((item) => valueOf(item, depth + 1));
  return new Map(Object.entries(json).map(([key, item]) => [key, valueOf(item, depth + 1)]));
}

/** Writes JSON as Go does, so that a hash of it agrees: with sorted keys, and with HTML's characters escaped. */
function marshal(json: unknown): string {
  if (Array.isArray(json)) return `[${json.map(marshal).join(',')}]`;
  if (typeof json !== 'object' || json === null) {
    return JSON.stringify(json).replace(/[<>&\u2028\u2029]/g, (character) => {
      spend(1);
      return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
    });
  }
  const entries = Object.entries(json).sort(([a], [b]) => (a < b ? -1 : 1));
  spend(entries.length * Math.log2(entries.length + 1));
  return `{${entries.map(([key, item]) => `${marshal(key)}:${marshal(item)}`).join(',')}}`;
}

const HASHES: Functions = {};
for (const algorithm of ['md5', 'sha1', 'sha256']) {
  const hash = (text: string): string => {
    spend(HASH_STEPS);
    return createHash(algorithm).update(text).digest('hex');
  };
  HASHES[`${algorithm}(string): string`] = hash;
  HASHES[`hash::${algorithm}(string): string`] = hash;
}

export const ENCODERS: Functions = {
  'base64::encode(bytes): string': (bytes: Uint8Array) => Buffer.from(bytes).toString('base64'),
  'base64::decode(string): bytes': decodeBase64,
  'json::unmarshal(string): dyn': unmarshal,
  'json::marshal(dyn): string': (value: Value) => marshal(toJson(value)),
  ...HASHES,
};
