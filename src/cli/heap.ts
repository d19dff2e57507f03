/** Sets V8's garbage collector up for many short reviews. `NODE_OPTIONS` refuses these flags. */
export function tuneHeap(): void {
  const { setFlagsFromString } = process.getBuiltinModule('node:v8');
  // Make every object in the young generation. After a burst of reviews that wait, V8 would take such objects for
  // long-lived and make them in the old one, and each later review would cost a third more.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // Collect the young generation on one thread. After ordinary reviews, waking others costs more than it saves.
  setFlagsFromString('--no-parallel-scavenge');
}
