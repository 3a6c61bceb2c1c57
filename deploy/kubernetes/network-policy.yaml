# To have the sidecar of job.yaml or job-exit-when.yaml scraped, apply this. Then, in the container tbwatch:
#   make the address --listen=0.0.0.0:9606
#   add the argument --sink=prometheus, if you want the latest values too
#   add ports: [{name: tbwatch, containerPort: 9606}]
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: train
spec:
  podSelector:
    matchLabels: {job-name: train}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
          podSelector: &prometheus
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [prometheus, prometheus-agent]}
        - podSelector: *prometheus
      ports: [{port: 9606}]
    # A policy covers the whole pod, and ranks reach each other on any port.
    - from: [{podSelector: {matchLabels: {job-name: train}}}]
