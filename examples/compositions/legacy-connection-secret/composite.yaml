apiVersion: example.org/v1alpha1
kind: CloudLogin
metadata:
  name: billing
  namespace: team-a
spec:
  serviceAccount: billing@demo-project.iam.gserviceaccount.com
  writeConnectionSecretToRef: {name: billing-login}
