// Seeded expressions on `s`, the spec in fixtures/cel/widget.json. Every part is `dyn`, so that all of them load. Many
// parts fail, which shows where an error is absorbed and where it is not.
import fc from 'fast-check';

// The map has one key, since Kubernetes loops over a map in any order.
const VALUES = ['s.n', 's.text', 's.flag', 's.missing', 's.nothing', 's.list', 's.none', 's.items', 's.items[0]'];
const LITERALS = ['0', '2', 'false', "'name'"];

// `A` is any value, `B` is likely a bool and `L` likely a list. After `x,` the loop's variable is in scope.
const FORMS = {
  B: [
    'B && B',
    'B || B',
    'B && B || B',
    '!B',
    'A == A',
    'A != A',
    'A < A',
    'A in L',
    'has(A.name)',
    'A.?port.hasValue()',
  ]
    .concat(['all', 'exists', 'exists_one'].map((loop) => `L.${loop}(x, B)`))
    .concat(['L.all(i, x, B)', 'L.exists(i, x, B)']),
  L: [
    'L + L',
    '[A, A]',
    '[?A.?name, ?A.?port]',
    'L.filter(x, B)',
    'L.map(x, A)',
    'L.map(x, B, A)',
    'L.transformList(i, x, A)',
  ],
  A: [
    'B',
    'L',
    'B ? A : A',
    'A + A',
    'A.name',
    'L[0]',
    'size(A)',
    'A.?name.orValue(A)',
    "{'name': A}",
    'L[?2].optMap(x, A).orValue(A)',
  ],
};
const LEAVES = {
  B: ['s.flag', 'true', 'false', 'false', 's.missing', 's.n'],
  L: ['s.list', 's.list', 's.items', 's.none', 's.items[0]', 's.missing'],
  A: [...VALUES, ...LITERALS],
};

export function generateExpressions(count, seed) {
  const numbers = fc.sample(fc.nat(), { numRuns: count * 100, seed, unbiased: true });
  const pick = (choices) => choices[numbers.pop() % choices.length];

  function generate(sort, depth, hasVariable) {
    if (depth === 0) return `dyn(${pick(hasVariable && sort === 'A' ? ['x', pick(LEAVES.A)] : LEAVES[sort])})`;
    const form = pick(FORMS[sort]);
    const isInScope = (index) => hasVariable || /x, [^)]*$/.test(form.slice(0, index));
    return `dyn(${form.replace(/\b[ABL]\b/g, (part, index) => generate(part, pick([0, depth - 1, depth - 1]), isInScope(index)))})`;
  }
  return Array.from({ length: count }, () => generate(pick(['A', 'B', 'L']), 3, false));
}
