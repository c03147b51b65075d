# One key in four places, each in the shape that its readers want. It needs no connection Secret.
apiVersion: sakey.m.crossplane.io/v1alpha1
kind: ServiceAccountKey
metadata:
  name: orders
  namespace: team-a
spec:
  forProvider:
    serviceAccount: orders@demo-project.iam.gserviceaccount.com
    rotation: {every: 30d}
  providerConfigRef: {kind: ClusterProviderConfig, name: stores}
  publishTo:
  - store: here
    scope: team-a-ci
    name: orders-key
  - store: edge
    name: orders-key
    secretTemplate:
      type: Opaque
      labels: {app: orders}
      entries:
      - {name: key.json, from: privateKey}
  - store: gke
    name: orders-pull
    secretTemplate:
      type: kubernetes.io/dockerconfigjson
      entries:
      - name: .dockerconfigjson
        dockerConfigJson: {registries: [europe-docker.pkg.dev]}
  # vault kv get -mount=secret -field=privateKey team-a/orders
  - store: vault
    scope: team-a
    name: orders
