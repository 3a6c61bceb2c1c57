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
  backoffLimitPerIndex: 6
  {{- /* Only a pod that was evicted or killed is replaced. A second pass could hide what the first one lost. */}}
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: FailIndex
        onExitCodes: {containerName: tbwatch, operator: In, values: [1, 2, 3]}
  template:
    {{- include "tbwatch.pod" (list . "backfill") | nindent 4 }}
      restartPolicy: Never
      containers: {{- include "tbwatch.container" . | nindent 8 }}
      volumes: {{- include "tbwatch.volumes" . | nindent 8 }}
{{- end }}
