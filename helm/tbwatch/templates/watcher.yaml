{{- if eq .Values.mode "watcher" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "tbwatch.fullname" . }}-watcher
  labels: {{- include "tbwatch.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.shards }}
  podManagementPolicy: Parallel
  serviceName: {{ include "tbwatch.fullname" . }}-watcher
  selector:
    matchLabels:
      {{- include "tbwatch.labels" . | nindent 6 }}
      app.kubernetes.io/component: watcher
  template:
    {{- include "tbwatch.pod" (list . "watcher") | nindent 4 }}
      terminationGracePeriodSeconds: {{ include "tbwatch.gracePeriod" . }}
      containers:
        {{- include "tbwatch.container" . | nindent 8 }}
          {{- include "tbwatch.probes" (list . "watcher") | nindent 10 }}
      volumes: {{- include "tbwatch.volumes" . | nindent 8 }}
  {{- include "tbwatch.stateClaim" .Values.storage | nindent 2 }}
{{- else if and (eq .Values.mode "sidecar") .Chart.IsRoot .Values.sinks (not (.Values.inject).enabled) }}
  {{- fail "mode: a sidecar goes into your own chart. To install this one, choose watcher or backfill, or set inject.enabled." }}
{{- end }}
