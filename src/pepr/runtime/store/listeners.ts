export type Items = Record<string, string>;
export type Listener = (items: Items) => unknown;

/** Subscribers hear of changes at most this often, as in Pepr. One that writes would otherwise spin. */
const GAP_MILLISECONDS = 1000;

/** Those who have asked to hear of a Store's items, by `onReady` or `subscribe`. */
export class Listeners {
  readonly #onReady: Listener[] = [];
  readonly #subscriptions = new Set<{ listener: Listener }>();
  #toldAt: number | undefined;
  #timer: NodeJS.Timeout | undefined;

  onReady(listener: Listener): void {
    // As in Pepr, one that comes after the first load is never called.
    if (this.#toldAt === undefined) this.#onReady.push(listener);
  }

  subscribe(listener: Listener): () => void {
    const subscription = { listener };
    this.#subscriptions.add(subscription);
    return () => void this.#subscriptions.delete(subscription);
  }

  /** Has `call` run for each listener: at once for the first load, and otherwise soon. */
  tell(call: (listener: Listener) => void): void {
    const tellSubscribers = (): void => {
      this.#timer = undefined;
      this.#toldAt = performance.now();
      for (const { listener } of [...this.#subscriptions]) call(listener);
    };
    if (this.#toldAt === undefined) {
      this.#toldAt = performance.now();
      for (const listener of this.#onReady.splice(0)) call(listener);
      tellSubscribers();
    } else if (this.#subscriptions.size > 0) {
      const wait = Math.max(0, this.#toldAt + GAP_MILLISECONDS - performance.now());
      this.#timer ??= setTimeout(tellSubscribers, wait).unref();
    }
  }
}
