# A key for an account that provider-upjet-gcp manages. The key waits until the account has its email.
# The provider needs one more role to read it: kubectl apply -f deploy/references/
apiVersion: cloudplatform.gcp.m.upbound.io/v1beta1
kind: ServiceAccount
metadata:
  name: reports
  namespace: team-a
spec:
  forProvider:
    displayName: Reports
---
apiVersion: sakey.m.crossplane.io/v1alpha1
kind: ServiceAccountKey
metadata:
  name: reports
  namespace: team-a
spec:
  forProvider:
    serviceAccountRef:
      name: reports
  writeConnectionSecretToRef:
    name: reports-key
