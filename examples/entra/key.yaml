# A certificate for an application in Microsoft Entra ID. The entry privateKey is the PEM file that azure-identity reads.
apiVersion: sakey.m.crossplane.io/v1alpha1
kind: ServiceAccountKey
metadata:
  name: mailer
  namespace: team-a
spec:
  forProvider:
    entraApplication:
      clientId: 22222222-2222-2222-2222-222222222222
    lifetime: 180d
    rotation:
      # A new certificate must keep signing in for this long before it is published. A minute is the default.
      settle: 10s
      # azure-identity reads its file once.
      consumers: {pods: Restart}
  providerConfigRef: {kind: ClusterProviderConfig, name: entra}
  writeConnectionSecretToRef:
    name: mailer-key
