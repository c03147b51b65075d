# A new key at least every 30 days. The old one works for two more days, is disabled for a week, and is
# then deleted.
apiVersion: sakey.m.crossplane.io/v1alpha1
kind: ServiceAccountKey
metadata:
  name: ledger
  namespace: team-a
spec:
  forProvider:
    serviceAccount: ledger@demo-project.iam.gserviceaccount.com
    rotation:
      every: 30d
      overlap: 2d
      keepDisabled: 7d
  writeConnectionSecretToRef:
    name: ledger-key
