// Reads a finding's `field`, such as `a.b[0]["c.d"]`. It is free text, so it may be a path only in part, or not at all.

export interface FieldStep {
  key: string;
  /** The key to try if a map lacks `key`. Handlers also write a key with dots bare, as in `labels.example.com/team`. */
  dottedKey: string;
}

/** One step: `.name`, `[0]` or `["name"]`. */
const STEP = /\[["']?([^\]]*?)["']?\]|\.?([^.[]+)/y;

/** The steps of a field, up to the first text that is no step. */
export function* stepsOfField(field: string): Generator<FieldStep> {
  for (let at = 0; at < field.length;) {
    STEP.lastIndex = at;
    const match = STEP.exec(field);
    if (!match) return;
    const [text, inBrackets = '', name] = match;
    at += text.length;
    yield name ? { key: name, dottedKey: field.slice(at - name.length) } : { key: inBrackets, dottedKey: inBrackets };
  }
}
