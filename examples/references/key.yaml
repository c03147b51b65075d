# A key for an account that provider-upjet-gcp manages. The key waits until the account has its email.
# The provider needs one more role to read it: kubectl apply -f deploy/references/
apiVersion: cloudplatform.gcp.m.upbound.io/v1beta1
kind: ServiceAccount
metadata:
  name: invoices
  namespace: team-a
spec:
  forProvider:
    displayName: Invoices
---
apiVersion: sakey.m.crossplane.io/v1alpha1
kind: ServiceAccountKey
metadata:
  name: invoices
  namespace: team-a
spec:
  forProvider:
    serviceAccountRef:
      name: invoices
  writeConnectionSecretToRef:
    name: invoices-key
