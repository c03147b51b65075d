# Four places to publish to, and who may use them. See docs/stores.md.
#
#   kubectl -n crossplane-system create secret generic edge --from-file=kubeconfig
#   kubectl -n crossplane-system create secret generic gke --from-file=kubeconfig
#   kubectl -n crossplane-system create secret generic vault-ca --from-file=ca.crt
apiVersion: sakey.m.crossplane.io/v1alpha1
kind: ClusterProviderConfig
metadata:
  name: stores
spec:
  credentials:
    source: Secret
    secretRef: {namespace: crossplane-system, name: gcp, key: credentials.json}
  stores:
  # Other namespaces of this cluster.
  - name: here
    kubernetes: {}
  # Another cluster, as the kubeconfig's user. edge-rbac.yaml has all that this user needs.
  - name: edge
    defaultScope: apps
    kubernetes:
      auth:
        secretRef: {namespace: crossplane-system, name: edge, key: kubeconfig}
  # GKE, as the Google identity above. The kubeconfig gives only the server and its CA.
  - name: gke
    defaultScope: apps
    kubernetes:
      identity: Google
      auth:
        secretRef: {namespace: crossplane-system, name: gke, key: kubeconfig}
  # Vault, as the provider's own ServiceAccount. vault-policy.hcl has all that the role needs.
  - name: vault
    vault:
      server: https://vault.example.org:8200
      mountPath: secret
      caBundleSecretRef: {namespace: crossplane-system, name: vault-ca, key: ca.crt}
      auth:
        kubernetes: {role: sakey}
  allow:
  - namespaces: ["team-*"]
    serviceAccounts: ["*@demo-project.iam.gserviceaccount.com"]
    stores:
    - {name: here, scopes: ["{namespace}-ci"]}
    - {name: edge, scopes: [apps]}
    - {name: gke, scopes: [apps]}
    - {name: vault, scopes: ["{namespace}"]}
