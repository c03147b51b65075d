---
# Generated from src/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providerconfigusages.sakey.m.crossplane.io
spec:
  group: sakey.m.crossplane.io
  names:
    categories:
    - crossplane
    - provider
    - sakey
    kind: ProviderConfigUsage
    listKind: ProviderConfigUsageList
    plural: providerconfigusages
    singular: providerconfigusage
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .providerConfigRef.name
      name: CONFIG-NAME
      type: string
    - jsonPath: .resourceRef.kind
      name: RESOURCE-KIND
      type: string
    - jsonPath: .resourceRef.name
      name: RESOURCE-NAME
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Records that a resource uses a provider config.
        properties:
          apiVersion:
            description: The object's API group and version.
            type: string
          kind:
            description: The object's kind.
            type: string
          metadata:
            type: object
          providerConfigRef:
            description: The config that is used.
            properties:
              kind:
                description: >-
                  ClusterProviderConfig, or ProviderConfig for one in the resource's own
                  namespace.
                enum:
                - ClusterProviderConfig
                - ProviderConfig
                type: string
              name:
                description: The config's name.
                maxLength: 253
                minLength: 1
                type: string
              policy:
                description: >-
                  Accepted because Crossplane's cluster-scoped resources have it. The config is
                  always required, and always read afresh.
                properties:
                  resolution:
                    description: >-
                      Required (the default) reports a reference that finds nothing. Optional keeps
                      the last result then, if there is one.
                    enum:
                    - Required
                    - Optional
                    type: string
                  resolve:
                    description: >-
                      IfNotPresent (the default) keeps the first result until the reference is
                      edited. Always looks again at every poll.
                    enum:
                    - IfNotPresent
                    - Always
                    type: string
                type: object
            required:
            - name
            type: object
          resourceRef:
            description: The resource that uses it.
            properties:
              apiVersion:
                description: The resource's apiVersion.
                type: string
              kind:
                description: The resource's kind.
                type: string
              name:
                description: The resource's name.
                type: string
            required:
            - apiVersion
            - kind
            - name
            type: object
        required:
        - providerConfigRef
        - resourceRef
        type: object
    served: true
    storage: true
    subresources: {}
