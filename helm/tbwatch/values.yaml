# sidecar: only the templates for your own chart. watcher: a StatefulSet. backfill: an Indexed Job.
mode: sidecar
# How many pods share the runs, in a watcher or a backfill.
shards: 1

# Build deploy/Containerfile, push it, and name it here with its tag.
image: ""
imagePullSecrets: []

# logdir, name and sinks are templates, so they may hold {{ .Release.Name }}.
# A path on a volume, or a bucket's URL.
logdir: /logs
# Mounted read-only at /logs. For a sidecar, a volume of your pod; else a PersistentVolumeClaim.
logVolume: ""
# The source's name. Without one, a bucket is named by its URL, and a sidecar's path by NAMESPACE/POD.
# Name a shared volume, so that every pod that reads it stores the same points.
name: ""
# As in stats:http://tbwatch-server:9607, postgresql://USER@HOST/DATABASE or prometheus.
sinks: []
# A Secret with the stats server's tokens, under the keys write and read. Only the server needs read.
tokenSecret: ""
# Time to deliver after SIGTERM. In a backfill, how long a sink or a bucket may fail.
drainSeconds: 20
# Metrics and probes. On an IPv6-only cluster, "[::]:9606". The server takes this host, and port 9607.
listen: 0.0.0.0:9606
# More options, as in --label=team=vision. They reach tbwatch letter for letter.
args: []

# These are as in a pod. Give passwords and keys in env, by secretKeyRef.
env: []
volumes: []
volumeMounts: []
resources:
  requests: {cpu: 50m, memory: 96Mi}
  limits: {memory: 512Mi}
securityContext:
  runAsUser: 65532
  runAsGroup: 65532
  supplementalGroups: []

# Each watcher's volume for its cursors.
storage:
  size: 1Gi
  className: ""

# For the chart's own pods. A sidecar has your pod's.
serviceAccount:
  create: false
  name: ""
  annotations: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []

server:
  enabled: false
  # postgresql://USER@HOST/DATABASE. Without it: SQLite on a volume, and one replica.
  postgresql: ""
  replicas: 1
  storage:
    size: 10Gi
    className: ""
  # false lets anyone who reaches the Service read and write.
  auth: true
  # Names besides the Service's own, such as an Ingress's.
  allowHosts: []
  env: []
  volumes: []
  volumeMounts: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# For the Prometheus operator, with the labels that your Prometheus selects. Both cover every tbwatch, also
# those of other releases, so enable them once.
podMonitor:
  enabled: false
  labels: {}
  allNamespaces: false
prometheusRule:
  enabled: false
  labels: {}
