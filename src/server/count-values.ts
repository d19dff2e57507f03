const QUOTE = 0x22;
const COMMA = 0x2c;
const ZERO = 0x30;
const NINE = 0x39;
const COLON = 0x3a;
const BRACKET = 0x5b;
const BACKSLASH = 0x5c;
const BRACE = 0x7b;

/** How many values a key counts for. A new key is costly, since V8 makes a hidden class or a table for it. */
const KEY_WEIGHT = 5;

/** How many values a key such as `1000` counts for. V8 takes it for an index, which makes its map slow to copy. */
const NUMERIC_KEY_WEIGHT = 25;

/** Whether the text from `start` to `end` is a number: one digit or more, and nothing else. */
function isNumeric(json: Uint8Array, start: number, end: number): boolean {
  for (let index = start; index < end; index++) {
    if (json[index]! < ZERO || json[index]! > NINE) return false;
  }
  return end > start;
}

/** How many values a list or map counts for. Each is frozen, and copied and compared for every mutator. */
const CONTAINER_WEIGHT = 3;

/** Estimates how many values a JSON body holds, without parsing it. It stops counting once it is past `limit`. */
export function countValues(json: Uint8Array, limit: number): number {
  const { length } = json;
  let count = 0;
  // Where the text of the last string starts and ends. At a colon, that string is a key.
  let start = 0;
  let end = 0;
  for (let index = 0; index < length && count <= limit; index++) {
    const byte = json[index];
    if (byte === QUOTE) {
      start = index + 1;
      // Skip to the end of the string. A backslash also skips the byte that it escapes.
      for (index++; index < length && json[index] !== QUOTE; index++) {
        if (json[index] === BACKSLASH) index++;
      }
      end = index;
    } else if (byte === COLON) {
      count += isNumeric(json, start, end) ? NUMERIC_KEY_WEIGHT : KEY_WEIGHT;
      // Forget the key, or a run of colons would have a long one read again for each.
      end = start;
    } else if (byte === BRACKET || byte === BRACE) {
      count += CONTAINER_WEIGHT;
    } else if (byte === COMMA) {
      count++;
    }
  }
  return count;
}
