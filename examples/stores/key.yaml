# One key in four places, each in the shape that its readers want. It needs no connection Secret.
apiVersion: sakey.m.crossplane.io/v1alpha1
kind: ServiceAccountKey
metadata:
  name: reports
  namespace: team-a
spec:
  forProvider:
    serviceAccount: reports@demo-project.iam.gserviceaccount.com
    rotation: {every: 30d}
  providerConfigRef: {kind: ClusterProviderConfig, name: stores}
  publishTo:
  - store: here
    scope: team-a-ci
    name: reports-key
  - store: edge
    name: reports-key
    secretTemplate:
      type: Opaque
      labels: {app: reports}
      entries:
      - {name: key.json, from: privateKey}
  - store: gke
    name: reports-pull
    secretTemplate:
      type: kubernetes.io/dockerconfigjson
      entries:
      - name: .dockerconfigjson
        dockerConfigJson: {registries: [europe-docker.pkg.dev]}
  # vault kv get -mount=secret -field=privateKey team-a/reports
  - store: vault
    scope: team-a
    name: reports
