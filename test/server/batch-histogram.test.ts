import fc from 'fast-check';
import { Histogram, Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { BatchHistogram } from '../../src/server/batch-histogram.js';

const BOUNDS = [0.001, 0.5, 30];
const labels = fc.record({ handler: fc.constantFrom('a', 'b"\\\n'), phase: fc.constantFrom('mutate', 'validate') });
const seconds = fc.oneof(fc.constantFrom(0, ...BOUNDS), fc.double({ min: 0, max: 60, noNaN: true }));
const batches = fc.array(fc.tuple(labels, fc.array(seconds, { minLength: 1 })));

test("a scrape gives the same text as with prom-client's own histogram", () =>
  fc.assert(
    fc.asyncProperty(batches, async (batches) => {
      const [ours, theirs] = [new Registry(), new Registry()];
      const labelNames = ['handler', 'phase'];
      const batched = new BatchHistogram('seconds', 'Time.', labelNames, BOUNDS, ours);
      const plain = new Histogram({ name: 'seconds', help: 'Time.', labelNames, buckets: BOUNDS, registers: [theirs] });
      for (const [labels, values] of batches) {
        batched.observeAll({ ...labels }, values);
        for (const value of values) plain.observe({ ...labels }, value);
      }
      expect(await ours.metrics()).toBe(await theirs.metrics());
    }),
    { seed: 1 },
  ));
