# A P-256 key in the uploaded key set of a Workload Identity Federation provider. docs/federation.md
# shows how to create the pool and the provider.
apiVersion: sakey.m.crossplane.io/v1alpha1
kind: ServiceAccountKey
metadata:
  name: reports
  namespace: team-a
spec:
  providerConfigRef: {kind: ClusterProviderConfig, name: federation}
  forProvider:
    keyAlgorithm: KEY_ALG_EC_P256
    workloadIdentityPoolProvider:
      name: projects/123456789012/locations/global/workloadIdentityPools/team-a/providers/reports
      issuer: https://reports.team-a.invalid
      subject: reports
      # Where the Pod's sidecar keeps a token.
      credentialSource: {file: /var/run/sakey/token}
    rotation: {every: 7d}
  writeConnectionSecretToRef:
    name: reports-key
