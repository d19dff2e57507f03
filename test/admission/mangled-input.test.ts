import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseReview, UnreadableReviewError } from '../../src/admission/review.js';
import { loadRegistry } from '../../src/cli/registry.js';
import { InputError } from '../../src/base/errors.js';
import { writeYaml } from '../../src/base/yaml.js';
import { kinds, parseQuantity } from '../../src/index.js';
import { folderWith } from '../support/cli.js';
import { engineFor } from '../support/engine.js';
import { podWith, recorded, requestFor, reviewOf } from '../support/requests.js';

const PREFIX = 'ghcr.io/cybozu';
const handlers = {
  'image-prefix': { mode: 'enforce', options: { prefixes: [PREFIX] }, objectSelector: { matchLabels: {} } },
  'ephemeral-storage': { options: { request: '1Mi' }, allowExisting: true },
  'delete-confirmation': {},
  'replica-count': { timeoutSeconds: 3 },
};
const exceptions = [{ handler: 'image-prefix', groups: ['ops'], names: ['a*'], reason: 'old', expires: '2999-01-01' }];

const junk = fc.constantFrom(
  undefined,
  null,
  true,
  0,
  -1,
  1e300,
  '',
  '*',
  '__proto__',
  [],
  [null],
  [[]],
  {},
  { a: {} },
);

/** `original` with up to three of its values replaced by junk. Shallow ones are the likeliest. */
const mangled = (original) =>
  fc
    .array(fc.tuple(fc.array(fc.nat(), { minLength: 1, maxLength: 7 }), junk), { minLength: 1, maxLength: 3 })
    .map((edits) => {
      const root = structuredClone(original);
      for (const [route, value] of edits) {
        let [parent, key] = [{ root }, 'root'];
        for (const step of route) {
          const keys = typeof parent[key] === 'object' ? Object.keys(parent[key] ?? {}) : [];
          if (keys.length > 0) [parent, key] = [parent[key], keys[step % keys.length]];
        }
        parent[key] = structuredClone(value);
      }
      return JSON.stringify(root);
    });

/** `text` with a few characters cut out or put in. */
const scratched = (text) =>
  fc
    .tuple(fc.nat(text.length), fc.nat(3), fc.constantFrom('', ...'"\'{}[]:,#&*!|>-%\\\t\n\0', '<<: ', '*a', '!!set '))
    .map(([at, cut, insert]) => text.slice(0, at) + insert + text.slice(at + cut));

test('a mangled review is refused as unreadable, or gets a well-formed answer', async () => {
  const engine = await engineFor({ handlers, exceptions });
  const reviews = ['pod-create', 'pod-debug-container', 'deployment-create', 'namespace-delete', 'scale-to-three'].map(
    (name) => reviewOf(recorded(name)),
  );
  const texts = fc.oneof(...reviews.flatMap((review) => [mangled(review), scratched(JSON.stringify(review))]));
  const seen = { refused: 0, answered: 0 };
  const property = fc.asyncProperty(texts, async (text) => {
    let request;
    try {
      ({ request } = parseReview(text));
    } catch (error) {
      expect(error).toBeInstanceOf(UnreadableReviewError);
      return void seen.refused++;
    }
    for (const { response } of [await engine.mutate(request), await engine.validate(request)]) {
      expect(response).toMatchObject({ uid: request.uid, allowed: response.status === undefined });
      expect([undefined, 400, 403, 500]).toContain(response.status?.code);
      expect('patch' in response).toBe('patchType' in response);
    }
    seen.answered++;
  });
  await fc.assert(property, { seed: 1, numRuns: 3000 });
  expect(Math.min(seen.refused, seen.answered)).toBeGreaterThan(500);
});

test('a mangled configuration loads, or is refused with its file name', async () => {
  const config = { version: 1, handlers, exceptions, excludeNamespaces: ['cni'] };
  let refused = 0;
  const property = fc.asyncProperty(fc.oneof(mangled(config), scratched(writeYaml([config]))), async (text) => {
    const file = `${folderWith({ 'usher.yaml': text })}/usher.yaml`;
    await loadRegistry({ config: file }, { env: {} }).catch((error) => {
      expect(error).toBeInstanceOf(InputError);
      expect(error.message).toMatch(new RegExp(`^${file}:`));
      expect(error.message).not.toMatch(/could not be set up|\n +at /);
      refused++;
    });
  });
  await fc.assert(property, { seed: 2, numRuns: 600 });
  expect(refused).toBeGreaterThan(300);
});

test('a quantity is read by its value, and anything else gives undefined', () => {
  const scales = { n: 1n, m: 10n ** 6n, '': 10n ** 9n, k: 10n ** 12n, e3: 10n ** 12n, Ki: 1024n * 10n ** 9n };
  const valid = fc.tuple(fc.bigInt(-(2n ** 63n), 2n ** 63n), fc.constantFrom(...Object.keys(scales)));
  fc.assert(
    fc.property(valid, ([count, suffix]) => parseQuantity(count + suffix) === count * scales[suffix]),
    { seed: 3 },
  );

  // The grammar in the API reference of Kubernetes.
  const grammar = /^[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,3})?$/;
  const noise = fc.string({ unit: fc.constantFrom(...'019.+-eEKkMim \n'), maxLength: 6 });
  const property = fc.property(noise, (text) => (parseQuantity(text) !== undefined) === grammar.test(text));
  fc.assert(property, { seed: 4, numRuns: 5000 });
});

test('a mangled image name is allowed only if its repository lies under the prefix', async () => {
  const engine = await engineFor({ handlers });
  const part = fc.constantFrom(PREFIX, 'evil.example', '/', ':', '@', '-', '.', '5000', 'sha256', 'a', ' ', '\n');
  let allowed = 0;
  const property = fc.asyncProperty(
    fc.constantFrom('', PREFIX),
    fc.array(part, { maxLength: 5 }),
    async (start, parts) => {
      const image = start + parts.join('');
      const decision = await engine.validate(requestFor(kinds.Pod, { object: podWith(image) }));
      if (!decision.allowed) return void expect(decision.code).toBe(403);
      allowed++;
      expect(`${image.replace(/[:@][^/]*$/, '')}/`.slice(0, PREFIX.length + 1)).toBe(`${PREFIX}/`);
    },
  );
  await fc.assert(property, { seed: 5, numRuns: 2000 });
  expect(allowed).toBeGreaterThan(200);
});
