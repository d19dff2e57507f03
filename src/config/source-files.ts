import { readdirSync, realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';

/** The files that one load of a configuration depends on, so that a caller can tell when to load it again. */
export class SourceFiles {
  /** What each path looked like when it was added. */
  readonly #stamps = new Map<string, string>();
  /** The files of handlers' code. They are read side by side, so their order among the paths means nothing. */
  readonly code = new Set<string>();

  /**
   * Notes a file, or the list of names in a folder. The path need not exist. Call this before reading the path, so that
   * an edit during the load counts as a change.
   */
  add(path: string): void {
    if (!this.#stamps.has(path)) this.#stamps.set(path, stampOf(path));
  }

  addCode(path: string): void {
    this.code.add(path);
    this.add(path);
  }

  /** Notes a file, or a folder with all that is in it. */
  addTree(path: string, visited: Set<string> = new Set()): void {
    this.add(path);
    try {
      const real = realpathSync(path);
      // A symbolic link can lead back to a folder above it.
      if (visited.has(real)) return;
      visited.add(real);
      for (const name of namesIn(path)) this.addTree(join(path, name), visited);
    } catch {
      // The path is not a folder that can be listed, so its own stamp is all there is to compare.
    }
  }

  get paths(): string[] {
    return [...this.#stamps.keys()];
  }

  /**
   * Whether a path has changed. It compares stamps, since a file watch is lost when an editor saves by replacing the
   * file.
   */
  hasChanged(): boolean {
    return [...this.#stamps].some(([path, stamp]) => stampOf(path) !== stamp);
  }
}

/** A text that changes whenever the file does, or the list of names in the folder. */
function stampOf(path: string): string {
  try {
    const stats = statSync(path);
    return stats.isDirectory() ? namesIn(path).join('/') : `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
  } catch {
    return 'unreadable';
  }
}

function namesIn(folder: string): string[] {
  return readdirSync(folder).filter((name) => !name.startsWith('.') && name !== 'node_modules');
}
