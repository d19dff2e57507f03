apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: no-host-pid
  annotations:
    policies.kyverno.io/title: No host PID namespace
    policies.kyverno.io/severity: high
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules:
      - { apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods] }
  validations:
    - expression: '!object.spec.?hostPID.orValue(false)'
      message: remove hostPID
