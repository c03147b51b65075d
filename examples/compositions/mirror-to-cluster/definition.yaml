# A database's connection Secret is mirrored into a provider-kubernetes Object, bound for a workload cluster.
#
# The tests run neither provider-sql nor provider-kubernetes: plain CRDs stand in for their kinds, and the
# test writes the Role's connection Secret.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: appdatabases.example.org
spec:
  group: example.org
  names: {kind: AppDatabase, plural: appdatabases}
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    referenceable: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [cluster]
            properties:
              cluster:
                description: The provider-kubernetes ProviderConfig of the workload cluster.
                type: string
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: appdatabases.example.org
spec:
  compositeTypeRef: {apiVersion: example.org/v1alpha1, kind: AppDatabase}
  mode: Pipeline
  pipeline:
  - step: compose
    functionRef: {name: function-patch-and-transform}
    input:
      apiVersion: pt.fn.crossplane.io/v1beta1
      kind: Resources
      resources:
      - name: db
        base:
          apiVersion: postgresql.sql.m.crossplane.io/v1alpha1
          kind: Role
          spec:
            forProvider: {privileges: {login: true}}
        patches:
        - fromFieldPath: metadata.name
          toFieldPath: spec.writeConnectionSecretToRef.name
          transforms: [{type: string, string: {type: Format, fmt: "%s-db"}}]
      - name: mirror
        base:
          apiVersion: kubernetes.m.crossplane.io/v1alpha1
          kind: Object
          spec:
            providerConfigRef: {kind: ProviderConfig}
            forProvider:
              manifest: {apiVersion: v1, kind: Secret}
        patches:
        - {fromFieldPath: spec.cluster, toFieldPath: spec.providerConfigRef.name}
        - {fromFieldPath: metadata.name, toFieldPath: spec.forProvider.manifest.metadata.name}
        - {fromFieldPath: metadata.namespace, toFieldPath: spec.forProvider.manifest.metadata.namespace}
  - step: patch-secrets
    functionRef: {name: function-connection-secret}
    input:
      apiVersion: connectionsecret.fn.crossplane.io/v1alpha1
      kind: Resources
      resources:
      # An Object is no Secret: whoever can read it sees these values, and nothing is encoded for us.
      - name: mirror
        patches:
        - fromResource: db
          fromConnectionSecretKey: password
          toFieldPath: spec.forProvider.manifest.data.password
          transforms: [{type: string, string: {type: Convert, convert: ToBase64}}]
          policy: {fromFieldPath: Required, allowNonSecretTarget: true}
        - type: CombineFromSecretKeys
          combine:
            strategy: string
            variables:
            - fromResource: db
              fromConnectionSecretKey: username
              transforms: [{type: string, string: {type: Convert, convert: ToUrlEncoded}}]
            - fromResource: db
              fromConnectionSecretKey: password
              transforms: [{type: string, string: {type: Convert, convert: ToUrlEncoded}}]
            - {fromResource: db, fromConnectionSecretKey: endpoint}
            - {fromResource: db, fromConnectionSecretKey: port}
            string: {fmt: "postgres://%s:%s@%s:%s"}
          toFieldPath: spec.forProvider.manifest.data.url
          transforms: [{type: string, string: {type: Convert, convert: ToBase64}}]
          policy: {fromFieldPath: Required, allowNonSecretTarget: true}
