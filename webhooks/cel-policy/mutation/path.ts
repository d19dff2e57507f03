import { own, shorten } from '../../../src/sdk.js';

export type Path = (string | number)[];

/** How much of a key a message quotes. A tenant chooses some keys. */
const MAX_KEY_LENGTH = 100;

/**
 * A path as Kubernetes writes it in the errors of a merge: `.spec.containers[0].args`. Put it after a colon, so
 * that `withoutValues` can cut it off: a key may be computed from a Secret.
 */
export function describePath(path: Path): string {
  return path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${shorten(step, MAX_KEY_LENGTH)}`)).join('');
}

/** The member of a map or the item of a list, if there is one. */
export function valueUnder(parent: unknown, step: Path[number]): unknown {
  return typeof parent === 'object' ? own(parent as Record<string, unknown> | null, String(step)) : undefined;
}
