# An outside vault syncs a password into the namespace. provider-sql wants it in one Secret with the
# server's address, so the composition makes that Secret, and a ProviderConfig that signs in with it.
#
# The tests run neither a syncing operator nor provider-sql: the test writes the synced Secret, and a plain
# CRD stands in for the ProviderConfig.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: databaseservers.example.org
spec:
  group: example.org
  names: {kind: DatabaseServer, plural: databaseservers}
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
            required: [host, dbSecret]
            properties:
              host: {type: string}
              dbSecret:
                description: A Secret in this namespace, with the administrator's password.
                type: string
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: databaseservers.example.org
spec:
  compositeTypeRef: {apiVersion: example.org/v1alpha1, kind: DatabaseServer}
  mode: Pipeline
  pipeline:
  - step: compose
    functionRef: {name: function-patch-and-transform}
    input:
      apiVersion: pt.fn.crossplane.io/v1beta1
      kind: Resources
      resources:
      - name: login
        base:
          apiVersion: v1
          kind: Secret
          stringData: {username: postgres, port: "5432"}
        patches:
        - {fromFieldPath: spec.host, toFieldPath: stringData.endpoint}
        - fromFieldPath: metadata.name
          toFieldPath: metadata.name
          transforms: [{type: string, string: {type: Format, fmt: "%s-login"}}]
        readinessChecks: [{type: None}]
      - name: config
        base:
          apiVersion: postgresql.sql.m.crossplane.io/v1alpha1
          kind: ProviderConfig
          spec:
            credentials: {source: PostgreSQLConnectionSecret}
        patches:
        - {fromFieldPath: metadata.name, toFieldPath: metadata.name}
        - fromFieldPath: metadata.name
          toFieldPath: spec.credentials.connectionSecretRef.name
          transforms: [{type: string, string: {type: Format, fmt: "%s-login"}}]
        readinessChecks: [{type: None}]
  - step: patch-secrets
    functionRef: {name: function-connection-secret}
    input:
      apiVersion: connectionsecret.fn.crossplane.io/v1alpha1
      kind: Resources
      resources:
      - name: login
        patches:
        - type: FromSecretKey
          fromSecretRef: {nameFromFieldPath: spec.dbSecret}
          fromSecretKey: password
          toFieldPath: data.password
          policy: {fromFieldPath: Required}
