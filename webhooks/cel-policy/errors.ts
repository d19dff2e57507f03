// An error of CEL can quote the value that caused it. This takes the value out where the caller may not see it.

/** Finds the variables that an error has passed through, at its start. They are the policy's own names, so they stay. */
const VARIABLE_PREFIX = /^(composited variable "\w+" fails to evaluate: )*/;

/**
 * An error's message without the values that it quotes. `whose` says what they may be from. A missing key is kept if
 * `source` spells it out, since it then comes from the policy's author.
 */
export function withoutValues(message: string, whose: string, source: string = ''): string {
  const [prefix = ''] = VARIABLE_PREFIX.exec(message) ?? [];
  const error = message.slice(prefix.length);

  // The error for an exceeded budget is fixed text.
  if (error.startsWith('operation cancelled: actual cost limit exceeded')) return message;

  const [, key] = /^no such key: ([\w./-]+)$/.exec(error) ?? [];
  if (key && spellsOut(source, key)) return message;

  // An error quotes a value only after a colon or in quotes.
  const [start = ''] = error.split(/[:"]/, 1);
  return start === error ? message : `${prefix}${start.trim()} (the rest is withheld, since it may quote ${whose})`;
}

/** Whether an expression has the key as a field, as in `a.key`, or as a whole string, as in `a['key']`. */
function spellsOut(source: string, key: string): boolean {
  const fields = [...source.matchAll(/\.\??(\w+)/g)].map(([, field]) => field);
  return fields.includes(key) || source.includes(`'${key}'`) || source.includes(`"${key}"`);
}
