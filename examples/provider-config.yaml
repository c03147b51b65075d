# How the provider signs in to Google, and who may ask it for which keys.
#
#   kubectl -n crossplane-system create secret generic gcp --from-file=credentials.json
apiVersion: sakey.m.crossplane.io/v1alpha1
kind: ClusterProviderConfig
metadata:
  name: default
spec:
  credentials:
    source: Secret
    secretRef: {namespace: crossplane-system, name: gcp, key: credentials.json}
  # A key carries all of its account's power, so nothing is allowed until it is listed here.
  allow:
  - namespaces: ["team-*"]
    serviceAccounts: ["*@demo-project.iam.gserviceaccount.com"]
