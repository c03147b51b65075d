apiVersion: sakey.m.crossplane.io/v1alpha1
kind: ClusterProviderConfig
metadata:
  name: federation
spec:
  credentials:
    source: Secret
    secretRef: {namespace: crossplane-system, name: gcp, key: credentials.json}
  # A key in a provider's set can sign for any subject of its pool, so each namespace has its own pool.
  allow:
  - namespaces: ["team-*"]
    workloadIdentityPoolProviders:
    - "projects/123456789012/locations/global/workloadIdentityPools/{namespace}/providers/*"
