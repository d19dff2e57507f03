// Hostile objects and broken handlers, while ordinary reviews go on. Peak memory is the server's since its start.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { padded, podWithSpec, times, withCapabilities } from '../../test/fixtures/hostile-pods.js';
import { beside, inContainer, MEMORY_LIMITS_MIB, memoryRow, waitRow } from '../support/bystander.js';
import { podReview, POLICIES, ROOT, withLab } from '../support/lab.js';

const POLICY = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingAdmissionPolicy',
  metadata: { name: 'distinct' },
  spec: {
    matchConstraints: {
      resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
    },
    validations: [
      { expression: 'object.spec.containers.all(a, object.spec.containers.exists_one(b, a.name == b.name))' },
      { expression: "object.spec.?tolerations.orValue([]).all(t, t.?key.orValue('') != 'x')" },
      { expression: "object.metadata.?labels.orValue({}).all(key, key.matches('^[a-z0-9]+$'))" },
    ],
  },
};
const BINDING = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingAdmissionPolicyBinding',
  metadata: { name: 'distinct' },
  spec: { policyName: 'distinct', validationActions: ['Deny'] },
};

/** The mutating policies select by this label, so that the other inputs do not stop at them. */
const TO_MUTATE = { mutated: 'yes' };
const matchConstraints = { ...POLICY.spec.matchConstraints, objectSelector: { matchLabels: TO_MUTATE } };
const MERGE =
  'Object{spec: Object.spec{containers: object.spec.containers.map(c, Object.spec.containers{name: c.name, tty: true})}}';
const PATCH =
  "object.spec.containers.transformList(i, c, JSONPatch{op: 'add', path: '/spec/containers/%d/stdin'.format([i]), value: true})";
const MUTATING_POLICIES = [
  {
    ...POLICY,
    kind: 'MutatingAdmissionPolicy',
    spec: {
      matchConstraints,
      reinvocationPolicy: 'IfNeeded',
      mutations: [{ patchType: 'ApplyConfiguration', applyConfiguration: { expression: MERGE } }],
    },
  },
  { ...BINDING, kind: 'MutatingAdmissionPolicyBinding', spec: { policyName: POLICY.metadata.name } },
  {
    apiVersion: 'policies.kyverno.io/v1',
    kind: 'MutatingPolicy',
    metadata: { name: 'patch' },
    spec: { matchConstraints, mutations: [{ patchType: 'JSONPatch', jsonPatch: { expression: PATCH } }] },
  },
];

function reviewOf(object, rest = {}) {
  const review = podReview();
  return Buffer.from(JSON.stringify({ ...review, request: { ...review.request, object, ...rest } }));
}

const containers = (count, metadata) =>
  podWithSpec({ containers: times(count, (index) => ({ name: `c${index}` })) }, metadata);
const toMutate = (count) => reviewOf(containers(count, { labels: TO_MUTATE }));
const labels = (count) => podWithSpec({}, { labels: Object.fromEntries(times(count, (index) => [`k${index}`, ''])) });
const misbehaving = (who, act) =>
  reviewOf(
    { metadata: { name: 'a' }, data: { who, do: act, password: 'x' } },
    { resource: { group: '', version: 'v1', resource: 'configmaps' } },
  );

const isDenied = ({ allowed }) => !allowed;
const isAllowed = ({ allowed }) => allowed;
const isVerdict = ({ allowed }) => typeof allowed === 'boolean';

/** Each has a label, the routes to send it to, a body, how many at once, and what makes an answer right. */
const attacks = () => [
  ['750,000 capabilities', ['validate'], reviewOf(withCapabilities(750_000)), 1, isDenied],
  ['50 Pods with 20,000 violations', ['validate'], reviewOf(withCapabilities(20_000)), 50, isDenied],
  ['a name of 1 MiB in each finding', ['validate'], reviewOf(withCapabilities(1e5, 'a'.repeat(2 ** 20))), 1, isDenied],
  ['20 Pods that use up a CEL budget', ['validate'], reviewOf(containers(1000)), 20, isDenied],
  ['20 Pods with 2,000 containers for mutating policies', ['mutate'], toMutate(2000), 20, isVerdict],
  ['at the limit: containers for mutating policies', ['mutate'], toMutate(165_000), 1, isDenied],
  ['at the limit: containers', ['mutate', 'validate'], reviewOf(containers(165_000)), 1, isVerdict],
  ['at the limit: keys', ['mutate', 'validate'], reviewOf(labels(245_000)), 1, isVerdict],
  [
    'at the limit: numeric keys',
    ['mutate', 'validate'],
    reviewOf(podWithSpec({ tolerations: Array(51_000).fill({ 1000: '' }) })),
    1,
    isVerdict,
  ],
  ['a padded Pod', ['mutate', 'validate'], reviewOf(padded()), 2, isDenied],
  ['a loop', ['validate'], misbehaving('closed', 'loop'), 1, isDenied],
  ['a pattern that backtracks', ['mutate'], misbehaving('mutator', 'backtrack'), 1, isDenied],
  ['process.exit', ['validate'], misbehaving('closed', 'exit'), 1, isDenied],
  ['a throw from a timer', ['validate'], misbehaving('closed', 'throw from a timer'), 1, isAllowed],
];

export default () =>
  withLab(async (lab) => {
    lab.write('broken.js', readFileSync(join(ROOT, 'test/fixtures/broken-handlers.js'), 'utf8'));
    lab.write(
      'policy.yaml',
      [POLICY, BINDING, ...MUTATING_POLICIES].map((object) => JSON.stringify(object)).join('\n---\n'),
    );
    const handlers = {
      ...POLICIES,
      'cpu-request-reduce': {},
      'pod-security': { options: { level: 'restricted' } },
      'cel-policy': { options: { paths: ['policy.yaml'] } },
      './broken.js': {},
    };
    const rows = [];
    for (const limit of MEMORY_LIMITS_MIB) {
      const usher = await lab.usher(handlers, [], inContainer(limit));
      let wrongAnswers = 0;
      for (const [name, routes, body, copies, isRight] of attacks()) {
        const send = () => Promise.all(routes.flatMap((route) => times(copies, () => usher.post(route, body))));
        const { result, slowest, wrong } = await beside(usher, send);
        const right = result.filter(({ status, text }) => status === 200 && isRight(JSON.parse(text).response));
        wrongAnswers += wrong + result.length - right.length;
        const label = `${limit} MiB, ${name}`;
        rows.push(waitRow(label, slowest), await memoryRow(label, usher, limit));
      }
      rows.push({ measure: `${limit} MiB: wrong answers`, value: wrongAnswers, atMost: 0 });
    }
    return [...rows, await timeToEnd(await lab.usher(handlers))];
  });

async function timeToEnd(usher) {
  const started = performance.now();
  const hasEnded = await usher.post('validate', misbehaving('closed', 'loop after its own timer')).then(
    () => false,
    () => true,
  );
  const value = hasEnded ? performance.now() - started : Infinity;
  return { measure: 'a loop that cannot be stopped: time until the replica ends', value, atMost: 1000, unit: 'ms' };
}
