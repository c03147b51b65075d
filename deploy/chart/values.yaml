# Where the packages were pushed, like registry.example.org/platform. `make dist REGISTRY=…` fills it in.
registry: ""
# The default is the chart's appVersion.
tag: ""
# The names of Secrets in the release's namespace.
pullSecrets: []

crossplane:
  # Have Crossplane run the provider. Install the chart in Crossplane's namespace then.
  enabled: false
  # Also install the composition function.
  function: false

# Install and upgrade the CRDs. Under Crossplane the package brings them, and this has no effect.
crds: true

roles:
  # Lets rotation.consumers.pods list Pods and restart workloads, in every namespace.
  consumers: false
  # Lets serviceAccountRef, clientIdRef and their selectors read other providers' resources.
  references: false

replicas: 1
# One replica works, and the others stand by. Without it they all work, which is safe but uses more quota.
leaderElection: true
# Evict one replica at a time. It is useful with two or more.
podDisruptionBudget: false

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  # It also turns on --resource-metrics, which the alerts for each team need.
  alerts: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  # For those three objects, if your Prometheus selects them by label.
  labels: {}

# Further flags, like --log-format=json. See `provider-sakey --help`.
args: []
env: []
volumes: []
volumeMounts: []
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {cpu: "2", memory: 512Mi}

# For workload identity, as on GKE and AKS.
serviceAccountAnnotations: {}
podLabels: {}
podAnnotations: {}

nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
