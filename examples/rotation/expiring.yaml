# For an organisation that sets constraints/iam.serviceAccountKeyExpiryHours to 168. Each key expires after
# 7 days, and is renewed after 4 days and 16 hours.
apiVersion: sakey.m.crossplane.io/v1alpha1
kind: ServiceAccountKey
metadata:
  name: exports
  namespace: team-a
spec:
  forProvider:
    serviceAccount: exports@demo-project.iam.gserviceaccount.com
    lifetime: 7d
  writeConnectionSecretToRef:
    name: exports-key
