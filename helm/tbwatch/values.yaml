# sidecar: by inject, or from the templates in your own chart. watcher: a StatefulSet. backfill: an Indexed Job.
mode: sidecar
# How many pods share the runs, in a watcher or a backfill.
shards: 1

# Build deploy/Containerfile, push it, and name it here with its tag.
image: ""
imagePullSecrets: []

# Adds the sidecar to each new pod with the annotation tbwatch/logs: VOLUME. It sends to this release's server.
# Needs MutatingAdmissionPolicy, and the right to make one.
inject:
  enabled: false
  # A label selector. Empty means all namespaces.
  namespaceSelector: {}

# logdir, name and sinks are templates, so they may hold {{ .Release.Name }}.
# A path on a volume, or a bucket's URL.
logdir: /logs
# Mounted read-only at /logs. For a sidecar, a volume of your pod; else a PersistentVolumeClaim.
logVolume: ""
# The source's name. Without one, a bucket is named by its URL, and a sidecar's path by NAMESPACE/POD/UID.
# Name a shared volume, so that every pod that reads it stores the same points.
name: ""
# false makes that NAMESPACE/POD, for a pod that comes again with its name and its logs, as with volumeClaimTemplates.
uidInName: true
# As in stats:http://tbwatch-server:9607, postgresql://USER@HOST/DATABASE or prometheus.
sinks: []
# A Secret with the stats server's tokens, under the keys write and read. Only the server needs read.
# With inject, each namespace has its own Secret of this name, which is tbwatch-tokens if this is empty.
tokenSecret: ""
# Whom a sidecar or a watcher tells of its runs. With a server, prefer server.notify, which tells for all.
notify:
  # A Secret with the URLs under the key urls, separated by white space.
  secret: ""
  # States and kinds of incident, as in [failed, stalled, nonfinite]. Empty means the default ones.
  events: []
# A fixed limit for a run's silence, as in 2h. Empty lets it follow each job's own pauses.
stallAfter: ""
# Time to deliver after SIGTERM; auto is 20. In a backfill, how long a sink or a bucket may fail; auto is 600.
drainSeconds: auto
# Metrics and probes, if they are scraped; else only the port counts. On an IPv6-only cluster, "[::]:9606".
# The server takes this host, and port 9607.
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
# auto is the pod's id for a sidecar, and 65532 in the chart's own pods. null leaves it to the cluster.
securityContext:
  runAsUser: auto
  runAsGroup: auto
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
podLabels: {}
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
  # A Secret with each team's tokens under the key tokens.toml. A change needs no restart.
  teamsSecret: ""
  # Names besides those of the Service and the Ingress.
  allowHosts: []
  ingress:
    enabled: false
    className: ""
    hosts: []
    # Without tlsSecret, the controller picks the certificate. false is for TLS that ends in front of it.
    tls: true
    tlsSecret: ""
    annotations: {}
  # Lets in only this namespace, those of inject, scrape.from if it is scraped, and these peers.
  networkPolicy:
    enabled: false
    from: []
  # A PodDisruptionBudget, so that drains take one replica at a time.
  disruptionBudget: false
  # Each rule is a CronJob that deletes the runs which match all of it, as in
  #   debug: {olderThan: 7d, sources: ["vision/*"], runs: ["debug/*"], labels: {team: vision}, keepLabels: {keep: "true"}}
  # Only olderThan is required. A rule may also have dryRun and its own schedule.
  retention:
    schedule: "17 3 * * *"
    rules: {}
  # As above, for the runs of all its watchers.
  notify:
    secret: ""
    events: []
  env: []
  volumes: []
  volumeMounts: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# /metrics has the runs' names and values, so it is on the pod's loopback. This, podMonitor or the sink
# prometheus opens it, behind a policy.
scrape:
  enabled: false
  # false leaves the port to the namespace's own policies. With none, the whole cluster reaches it.
  networkPolicy: true
  # Whom the NetworkPolicy lets in: Prometheus, in the namespace monitoring or in this one.
  from:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
      podSelector: &prometheus
        matchExpressions:
          - {key: app.kubernetes.io/name, operator: In, values: [prometheus, prometheus-agent]}
    - podSelector: *prometheus
  # For a sidecar: labels that all pods of your job have, which are templates. The policy also keeps other pods
  # from the trainer's ports.
  podLabels: {}

# For the Prometheus operator, with the labels that your Prometheus selects. Both also cover other releases
# whose metrics are open, so enable them once.
podMonitor:
  enabled: false
  labels: {}
  allNamespaces: false
prometheusRule:
  enabled: false
  labels: {}
