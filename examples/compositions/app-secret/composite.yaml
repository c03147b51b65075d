apiVersion: example.org/v1alpha1
kind: AppIdentity
metadata:
  name: billing
  namespace: team-a
spec:
  serviceAccount: billing@demo-project.iam.gserviceaccount.com
  keyVersion: "1"
  rotation: {every: 30d}
