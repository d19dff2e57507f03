/**
 * Has V8 make every object in its young generation. After a burst of reviews that wait, V8 would take such objects for
 * long-lived and make them in the old one, and each later review would cost a third more. `NODE_OPTIONS` refuses this flag.
 */
export function keepObjectsYoung(): void {
  process.getBuiltinModule('node:v8').setFlagsFromString('--no-allocation-site-pretenuring');
}
