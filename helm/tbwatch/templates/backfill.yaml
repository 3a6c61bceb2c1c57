{{- if eq .Values.mode "backfill" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so each upgrade makes a new one. */}}
  name: {{ include "tbwatch.fullname" . }}-backfill-{{ .Release.Revision }}
  labels: {{- include "tbwatch.labels" . | nindent 4 }}
spec:
  completionMode: Indexed
  completions: {{ int .Values.shards }}
  parallelism: {{ int .Values.shards }}
  backoffLimit: {{ mul .Values.shards 6 }}
  template:
    {{- include "tbwatch.pod" (list . "backfill") | nindent 4 }}
      {{- /* A restart keeps the cursors: it goes on after a fault, and exits 0 after status 3 (damage). */}}
      restartPolicy: OnFailure
      containers: {{- include "tbwatch.container" . | nindent 8 }}
      volumes: {{- include "tbwatch.volumes" . | nindent 8 }}
{{- end }}
