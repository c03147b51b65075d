# A v1-style composite's own connection Secret, and its claim's, are filled from a cluster-scoped key.
# function-connection-secret never writes to a composite, and isn't needed: `connectionDetails` does it.
apiVersion: apiextensions.crossplane.io/v1
kind: CompositeResourceDefinition
metadata:
  name: xcloudlogins.example.org
spec:
  group: example.org
  names: {kind: XCloudLogin, plural: xcloudlogins}
  claimNames: {kind: CloudLogin, plural: cloudlogins}
  connectionSecretKeys: [key.json, email]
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
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: xcloudlogins.example.org
spec:
  compositeTypeRef: {apiVersion: example.org/v1alpha1, kind: XCloudLogin}
  writeConnectionSecretsToNamespace: crossplane-system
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
          apiVersion: sakey.crossplane.io/v1alpha1
          kind: ServiceAccountKey
        patches:
        - {fromFieldPath: spec.serviceAccount, toFieldPath: spec.forProvider.serviceAccount}
        # The config's `allow` judges a cluster-scoped key by this namespace, so it must be the claim's.
        - {fromFieldPath: spec.claimRef.namespace, toFieldPath: spec.writeConnectionSecretToRef.namespace}
        - fromFieldPath: metadata.name
          toFieldPath: spec.writeConnectionSecretToRef.name
          transforms: [{type: string, string: {type: Format, fmt: "%s-key"}}]
        connectionDetails:
        - {name: key.json, type: FromConnectionSecretKey, fromConnectionSecretKey: privateKey}
        - {name: email, type: FromConnectionSecretKey, fromConnectionSecretKey: clientEmail}
