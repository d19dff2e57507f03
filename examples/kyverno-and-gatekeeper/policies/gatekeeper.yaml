apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: mostreplicas
spec:
  crd:
    spec:
      names: { kind: MostReplicas }
      validation:
        openAPIV3Schema:
          type: object
          properties:
            most: { type: integer }
  targets:
    - target: admission.k8s.gatekeeper.sh
      code:
        - engine: K8sNativeValidation
          source:
            validations:
              - expression: variables.anyObject.spec.?replicas.orValue(0) <= variables.params.most
                messageExpression: "'ask for at most %d replicas'.format([variables.params.most])"
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: MostReplicas
metadata:
  name: five
spec:
  match:
    kinds:
      - { apiGroups: [apps], kinds: [Deployment] }
      - { apiGroups: [autoscaling], kinds: [Scale] }
  parameters: { most: 5 }
