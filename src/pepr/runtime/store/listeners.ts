export type Items = Record<string, string>;
export type Listener = (items: Items) => unknown;

/** Subscribers hear of changes at most this often. One that writes would otherwise spin. */
const GAP_MILLISECONDS = 200;

/** Those who have asked to hear of a Store's items, by `onReady` or `subscribe`. */
export class Listeners {
  readonly #onReady: Listener[] = [];
  readonly #subscriptions = new Set<{ listener: Listener }>();
  #toldAt: number | undefined;
  /** Present while the subscribers have yet to hear of a change. It holds what is to run once they have. */
  #afterTelling: (() => void)[] | undefined;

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
    if (this.#toldAt === undefined) {
      this.#toldAt = performance.now();
      for (const listener of this.#onReady.splice(0)) call(listener);
      for (const { listener } of [...this.#subscriptions]) call(listener);
      return;
    }
    if (this.#subscriptions.size === 0 || this.#afterTelling) return;
    const waiting = (this.#afterTelling = [] as (() => void)[]);
    const tellSubscribers = (): void => {
      this.#afterTelling = undefined;
      this.#toldAt = performance.now();
      for (const { listener } of [...this.#subscriptions]) call(listener);
      for (const resume of waiting) resume();
    };
    setTimeout(tellSubscribers, Math.max(0, this.#toldAt + GAP_MILLISECONDS - performance.now())).unref();
  }

  /** Calls `resume` once the subscribers have heard of every change so far. */
  whenTold(resume: () => void): void {
    if (this.#afterTelling) this.#afterTelling.push(resume);
    else resume();
  }
}
