/** A value, or the promise of one. Most policies look nothing up, and a promise for each would slow every review. */
export type Awaitable<T> = T | Promise<T>;

/** Calls `next` with the value: at once if it is there, or else when it arrives. */
export function andThen<T, U>(value: Awaitable<T>, next: (value: T) => Awaitable<U>): Awaitable<U> {
  return value instanceof Promise ? value.then(next) : next(value);
}

/** The results for all items in one list. Each call starts only when the one before it has ended. */
export function collectInTurn<T, U>(items: T[], call: (item: T) => Awaitable<U[]>): Awaitable<U[]> {
  if (items.length === 1) return call(items[0]!);
  let all: Awaitable<U[]> = [];
  for (const item of items) {
    all = andThen(all, (earlier) => andThen(call(item), (more) => earlier.concat(more)));
  }
  return all;
}
