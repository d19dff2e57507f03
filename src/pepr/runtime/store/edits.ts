/** A key's new value, or `null` to remove it. */
export type Edit = string | null;

/** More than any object can hold: the API server takes no request over 3 MiB. */
const MAX_CHARACTERS = 4 * 2 ** 20;

const sizeOf = (key: string, edit: Edit | undefined): number =>
  edit === undefined ? 0 : key.length + String(edit).length;

/** The last edit of each key. Its size is bounded, since a module may write a new key for each review. */
export class Edits {
  readonly byKey = new Map<string, Edit>();
  #characters = 0;

  /** Says whether there was room for it. */
  set(key: string, edit: Edit): boolean {
    const characters = this.#characters - sizeOf(key, this.byKey.get(key)) + sizeOf(key, edit);
    if (characters > MAX_CHARACTERS) return false;
    this.#characters = characters;
    this.byKey.set(key, edit);
    return true;
  }

  /** Forgets an edit, unless a different one has replaced it. */
  forget(key: string, edit: Edit): void {
    if (this.byKey.get(key) !== edit) return;
    this.#characters -= sizeOf(key, edit);
    this.byKey.delete(key);
  }
}
