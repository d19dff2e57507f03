// Mutating policies of Kubernetes and Kyverno, in few words.
import { resourceRule } from './cel-policies.js';

const apiVersion = 'admissionregistration.k8s.io/v1beta1';

/** A mutation is given as its expression. One that mentions `JSONPatch` is of that type. */
export const mutationOf = (expression) => {
  if (typeof expression !== 'string') return expression;
  return expression.includes('JSONPatch')
    ? { patchType: 'JSONPatch', jsonPatch: { expression } }
    : { patchType: 'ApplyConfiguration', applyConfiguration: { expression } };
};

/** A MutatingAdmissionPolicy on Pods, and its binding. */
export const boundMutator = (name, { mutations, ...spec }, binding = {}) => [
  {
    apiVersion,
    kind: 'MutatingAdmissionPolicy',
    metadata: { name },
    spec: {
      matchConstraints: { resourceRules: [resourceRule('pods')] },
      reinvocationPolicy: 'Never',
      mutations: [mutations].flat().map(mutationOf),
      ...spec,
    },
  },
  { apiVersion, kind: 'MutatingAdmissionPolicyBinding', metadata: { name }, spec: { policyName: name, ...binding } },
];

/** Kyverno's MutatingPolicy on Pods. */
export const kyvernoMutator = (name, { mutations, ...spec }, rest = {}) => ({
  apiVersion: 'policies.kyverno.io/v1',
  kind: 'MutatingPolicy',
  metadata: { name },
  spec: {
    matchConstraints: { resourceRules: [resourceRule('pods', { apiGroups: [''], apiVersions: ['v1'] })] },
    mutations: [mutations].flat().map(mutationOf),
    ...spec,
  },
  ...rest,
});

/** An apply configuration that sets these fields of `spec`. */
export const inSpec = (fields) => `Object{spec: Object.spec{${fields}}}`;

/** An apply configuration that sets one annotation to the value of an expression. */
export const annotate = (key, value) => `Object{metadata: Object.metadata{annotations: {'${key}': ${value}}}}`;

/** A JSONPatch. Each operation is `op path`, followed by the expression of its value or by the path that it is from. */
export function patchOf(...operations) {
  const literals = operations.map((operation) => {
    const [op, path, ...rest] = operation.split(' ');
    const argument = ['move', 'copy'].includes(op)
      ? `from: '${rest[0]}'`
      : rest.length > 0 && `value: ${rest.join(' ')}`;
    return `JSONPatch{${[`op: '${op}'`, `path: '${path}'`, argument].filter(Boolean).join(', ')}}`;
  });
  return `[${literals.join(', ')}]`;
}
