# Rotation from Git: any change under `keepers` makes one new key.
apiVersion: sakey.m.crossplane.io/v1alpha1
kind: ServiceAccountKey
metadata:
  name: deployer
  namespace: team-a
spec:
  forProvider:
    serviceAccount: deployer@demo-project.iam.gserviceaccount.com
    keepers:
      release: "2026.4"
  writeConnectionSecretToRef:
    name: deployer-key
