{{- $isWatcher := eq .Values.mode "watcher" }}
{{- $isSidecar := and (eq .Values.mode "sidecar") .Values.scrape.podLabels }}
{{- if and (or $isWatcher $isSidecar) (include "tbwatch.isOpen" .) .Values.scrape.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "tbwatch.fullname" . }}-{{ .Values.mode }}
  labels: {{- include "tbwatch.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- if $isWatcher }}
      {{- include "tbwatch.labels" . | nindent 6 }}
      app.kubernetes.io/component: watcher
      {{- else }}
      {{- include "tbwatch.podLabels" . | nindent 6 }}
      {{- end }}
  policyTypes: [Ingress]
  ingress:
    - from: {{- toYaml .Values.scrape.from | nindent 8 }}
      ports: [{port: {{ include "tbwatch.port" . }}}]
    {{- if $isSidecar }}
    {{- /* A policy covers the whole pod, and ranks reach each other on any port. Not every plugin knows ranges. */}}
    - from:
        - podSelector:
            matchLabels: {{- include "tbwatch.podLabels" . | nindent 14 }}
    {{- end }}
{{- end }}
