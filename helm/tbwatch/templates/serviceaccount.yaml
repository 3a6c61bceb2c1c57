{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Values.serviceAccount.name | default (include "tbwatch.fullname" .) | quote }}
  labels: {{- include "tbwatch.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
{{- else if .Values.serviceAccount.annotations }}
  {{- fail "serviceAccount.annotations: they need serviceAccount.create." }}
{{- end }}
