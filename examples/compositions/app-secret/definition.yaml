# A key's credentials file goes into an application's own Secret, and follows each rotation.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: appidentities.example.org
spec:
  group: example.org
  names: {kind: AppIdentity, plural: appidentities}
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
            required: [serviceAccount]
            properties:
              serviceAccount: {type: string}
              keyVersion:
                description: Change this to rotate the key.
                type: string
              rotation:
                type: object
                properties:
                  every: {type: string}
                  settle: {type: string}
                  overlap: {type: string}
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: appidentities.example.org
spec:
  compositeTypeRef: {apiVersion: example.org/v1alpha1, kind: AppIdentity}
  mode: Pipeline
  pipeline:
  - step: compose
    functionRef: {name: function-patch-and-transform}
    input:
      apiVersion: pt.fn.crossplane.io/v1beta1
      kind: Resources
      resources:
      - name: key
        base:
          apiVersion: sakey.m.crossplane.io/v1alpha1
          kind: ServiceAccountKey
        patches:
        - {fromFieldPath: spec.serviceAccount, toFieldPath: spec.forProvider.serviceAccount}
        - {fromFieldPath: spec.keyVersion, toFieldPath: spec.forProvider.keepers.version}
        - {fromFieldPath: spec.rotation, toFieldPath: spec.forProvider.rotation}
        - fromFieldPath: metadata.name
          toFieldPath: spec.writeConnectionSecretToRef.name
          transforms: [{type: string, string: {type: Format, fmt: "%s-key"}}]
      - name: app-secret
        base:
          apiVersion: v1
          kind: Secret
          stringData: {GOOGLE_APPLICATION_CREDENTIALS: /etc/app/key.json}
        patches:
        - {fromFieldPath: metadata.name, toFieldPath: metadata.name}
        readinessChecks: [{type: None}]
  - step: patch-secrets
    functionRef: {name: function-connection-secret}
    input:
      apiVersion: connectionsecret.fn.crossplane.io/v1alpha1
      kind: Resources
      resources:
      - name: app-secret
        patches:
        - fromResource: key
          fromConnectionSecretKey: privateKey
          toFieldPath: data[key.json]
          policy: {fromFieldPath: Required}
