apiVersion: meta.pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-sakey
  annotations:
    meta.crossplane.io/license: Apache-2.0
    meta.crossplane.io/description: Google Cloud service-account keys that are saved before the cloud sees them.
    meta.crossplane.io/readme: |
      Generates a service-account key in the cluster, saves the private key, uploads only the public key,
      publishes the credentials, and only then reports Ready. Keys rotate with an overlap, so that consumers
      never hold one that has stopped working.
spec:
  crossplane:
    version: ">=v1.20.0-0"
