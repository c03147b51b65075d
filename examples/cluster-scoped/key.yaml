# The kinds for Crossplane v1 and for cluster-scoped compositions. Their references carry a namespace.
apiVersion: sakey.crossplane.io/v1alpha1
kind: ProviderConfig
metadata:
  name: default
spec:
  credentials:
    source: Secret
    secretRef: {namespace: crossplane-system, name: gcp, key: credentials.json}
  allow:
  # For a cluster-scoped key, this is the namespace of its connection Secret.
  - namespaces: ["team-*"]
    serviceAccounts: ["*@demo-project.iam.gserviceaccount.com"]
---
apiVersion: sakey.crossplane.io/v1alpha1
kind: ServiceAccountKey
metadata:
  name: backups
spec:
  forProvider:
    serviceAccount: backups@demo-project.iam.gserviceaccount.com
  writeConnectionSecretToRef:
    namespace: team-a
    name: backups-key
