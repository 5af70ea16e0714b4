image:
  # Build the image, and load or push it (docs/install.md). The chart of a release names a published one.
  repository: stowage
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads. The others keep a warm cache and take over.
replicas: 2

# Each key is a flag of `stowage operator`.
operator:
  # The port for /metrics, /healthz and /readyz.
  httpPort: 8080
  # The address to serve them on. Default: all addresses in a pod, else loopback.
  httpAddress: ""
  # Where the leader's Lease is. Default: the pod's or the context's namespace.
  leaseNamespace: ""
  # How long a standby waits for a silent leader.
  leaseDuration: 15s
  # The least severe messages to log.
  logLevel: info
  # How to write the log.
  logFormat: json
  # The most Pending pods that a group keeps while they fit nowhere. The rest are only counted.
  maxWaitingPods: 100
  # Let work that fits nowhere evict work of a lower priority.
  preemption: true
  # How much lower a victim's priority must be.
  preemptionGap: 10
  # How many failed pods, and how many completed ones, each group keeps for their logs.
  keptPods: 5
  # How many versions each workload keeps, beside the last stable one and those still running.
  keptVersions: 10
  # Honour ephemeralDisk.sticky and migrate. This adds an agent to every node, which runs as root (docs/disks.md).
  stickyDisks: false
  # Where the disk agents and the disks' Leases are. The chart creates it.
  diskNamespace: stowage-disks
  # The image of the helper that renders templates and fetches artifacts in pods. Default: the operator's own.
  helperImage: ""
  # The Prometheus that answers the queries of update.analysis. Without it, none passes.
  prometheusUrl: ""
  # The most writes to the API server in flight.
  writeConcurrency: 32
  # Create pods already bound, once an earlier pod has shown that admission leaves them as planned.
  directBinding: true
  # How often Stowage's own kinds are checked against a full list.
  resyncPeriod: 1m
  # The most processor time that one evaluation may take. It never gets more than a third of the Lease's duration.
  evaluationLimit: 1s

# Memory grows with the number of pods in the cluster, so there is no default limit.
resources:
  requests:
    cpu: 100m
    memory: 256Mi

# Empty: the chart makes a class above those of workloads, so that a full cluster cannot lock out its scheduler.
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}

# Where the platform assigns user ids, as OpenShift does, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# Runs only with operator.stickyDisks.
diskAgent:
  # Where each node keeps the disks. It belongs on the same file system as the kubelet's folder.
  folder: /var/lib/stowage
  # The kubelet's --root-dir.
  kubeletFolder: /var/lib/kubelet
  # How long to keep asking another node for a disk's files before the pod starts without them.
  patience: 30s
  # How often disks are measured, and abandoned ones removed.
  checkPeriod: 10s
  resources:
    requests:
      cpu: 10m
      memory: 128Mi

routes:
  # Let the operator create the HTTPRoute and the Services of a routeTemplate (docs/weights.md). Whoever may create a
  # Stowage workload can then have a route made in its namespace.
  enabled: false

podDisruptionBudget:
  enabled: true

rbac:
  # Add Stowage's namespaced kinds to the built-in roles view, edit and admin.
  aggregate: true

crdUpgrade:
  # Before an install or upgrade, apply the image's CRDs where they are newer than the cluster's.
  enabled: true
  resources:
    requests:
      cpu: 10m
      memory: 128Mi

metrics:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
