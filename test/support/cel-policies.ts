// ValidatingAdmissionPolicies and their bindings, in few words.

const apiVersion = 'admissionregistration.k8s.io/v1';

export const resourceRule = (resources, rest = {}) => ({
  apiGroups: ['*'],
  apiVersions: ['*'],
  operations: ['CREATE', 'UPDATE'],
  resources: [resources].flat(),
  ...rest,
});

/** A validation may be given as its expression alone. */
export const policyOf = (name, { validations, ...spec }) => ({
  apiVersion,
  kind: 'ValidatingAdmissionPolicy',
  metadata: { name },
  spec: {
    matchConstraints: { resourceRules: [resourceRule('pods')] },
    validations: validations?.map((each) => (typeof each === 'string' ? { expression: each } : each)),
    ...spec,
  },
});

/** The same as a ValidatingPolicy of Kyverno that denies. With a `namespace`, it is the namespaced twin. */
export const kyvernoPolicyOf = (name, spec, namespace) => ({
  apiVersion: 'policies.kyverno.io/v1',
  kind: namespace ? 'NamespacedValidatingPolicy' : 'ValidatingPolicy',
  metadata: { name, namespace },
  spec: { validationActions: ['Deny'], ...policyOf(name, spec).spec },
});

export const bindingOf = (policyName, spec = {}, name = policyName) => ({
  apiVersion,
  kind: 'ValidatingAdmissionPolicyBinding',
  metadata: { name },
  spec: { policyName, validationActions: ['Deny'], ...spec },
});

export const named = (expressions) => Object.entries(expressions).map(([name, expression]) => ({ name, expression }));

/** The `config` and `files` with which cel-policy runs these objects. */
export const celProject = (objects, entry = {}) => ({
  config: { handlers: { 'cel-policy': { options: { paths: ['policies.yaml'] }, ...entry } } },
  files: { 'policies.yaml': objects.map((object) => JSON.stringify(object)).join('\n---\n') },
});
