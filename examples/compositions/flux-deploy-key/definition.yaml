# A Terraform workspace makes a P-256 deploy key pair, which reaches the Helm release that points Flux at a
# repository. The release reads its values from a Secret, so the key is never in the Release itself.
#
# The tests run neither provider-terraform nor provider-helm: plain CRDs stand in for their kinds, and the
# test writes the Workspace's connection Secret.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: gitsyncs.example.org
spec:
  group: example.org
  names: {kind: GitSync, plural: gitsyncs}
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
            required: [url, knownHosts]
            properties:
              url: {type: string}
              knownHosts: {type: string}
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: gitsyncs.example.org
spec:
  compositeTypeRef: {apiVersion: example.org/v1alpha1, kind: GitSync}
  mode: Pipeline
  pipeline:
  - step: compose
    functionRef: {name: function-patch-and-transform}
    input:
      apiVersion: pt.fn.crossplane.io/v1beta1
      kind: Resources
      resources:
      - name: deploy-key
        base:
          apiVersion: tf.m.upbound.io/v1beta1
          kind: Workspace
          spec:
            forProvider:
              source: Inline
              module: |
                resource "tls_private_key" "flux" {
                  algorithm   = "ECDSA"
                  ecdsa_curve = "P256"
                }
                output "private_key" {
                  value     = tls_private_key.flux.private_key_pem
                  sensitive = true
                }
                output "public_key" {
                  value = tls_private_key.flux.public_key_openssh
                }
        patches:
        - fromFieldPath: metadata.name
          toFieldPath: spec.writeConnectionSecretToRef.name
          transforms: [{type: string, string: {type: Format, fmt: "%s-deploy-key"}}]
      - name: values
        base: {apiVersion: v1, kind: Secret}
        patches:
        - fromFieldPath: metadata.name
          toFieldPath: metadata.name
          transforms: [{type: string, string: {type: Format, fmt: "%s-values"}}]
        readinessChecks: [{type: None}]
      - name: release
        base:
          apiVersion: helm.m.crossplane.io/v1beta1
          kind: Release
          spec:
            forProvider:
              chart: {repository: "https://charts.example.org/flux", name: flux2-sync}
              values: {secret: {create: true}}
              valuesFrom: [{secretKeyRef: {key: values.yaml}}]
        patches:
        - {fromFieldPath: spec.url, toFieldPath: spec.forProvider.values.gitRepository.spec.url}
        - {fromFieldPath: spec.knownHosts, toFieldPath: spec.forProvider.values.secret.data.known_hosts}
        - fromFieldPath: metadata.name
          toFieldPath: spec.forProvider.valuesFrom[0].secretKeyRef.name
          transforms: [{type: string, string: {type: Format, fmt: "%s-values"}}]
  - step: patch-secrets
    functionRef: {name: function-connection-secret}
    input:
      apiVersion: connectionsecret.fn.crossplane.io/v1alpha1
      kind: Resources
      resources:
      - name: values
        patches:
        - type: CombineFromSecretKeys
          combine:
            strategy: string
            # ToJson makes each key one quoted YAML string, line breaks and all.
            variables:
            - fromResource: deploy-key
              fromConnectionSecretKey: private_key
              transforms: [{type: string, string: {type: Convert, convert: ToJson}}]
            - fromResource: deploy-key
              fromConnectionSecretKey: public_key
              transforms: [{type: string, string: {type: Convert, convert: ToJson}}]
            string:
              fmt: |
                secret:
                  data:
                    identity: %s
                    identity.pub: %s
          toFieldPath: data[values.yaml]
          policy: {fromFieldPath: Required}
