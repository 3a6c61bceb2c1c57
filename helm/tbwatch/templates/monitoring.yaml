{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "tbwatch.fullname" . }}
  labels:
    {{- include "tbwatch.labels" . | fromYaml | merge dict .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  {{- /* The port's name picks the pods, so a trainer's needs no label. Init containers' ports count too. */}}
  selector: {}
  podMetricsEndpoints:
    - port: tbwatch
  {{- if .Values.podMonitor.allNamespaces }}
  namespaceSelector: {any: true}
  {{- end }}
{{- end }}
{{- with .Values.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "tbwatch.fullname" $ }}
  labels: {{- include "tbwatch.labels" $ | fromYaml | merge dict .labels | toYaml | nindent 4 }}
spec: {{- $.Files.Get "alerts.yaml" | required "The chart has lost its alerts.yaml." | nindent 2 }}
{{- end }}
{{- end }}
