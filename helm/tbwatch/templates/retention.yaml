{{- $server := .Values.server }}
{{- range $name, $rule := ($server.retention).rules }}
{{- if not $server.enabled }}
  {{- fail "server.retention: it needs server.enabled." }}
{{- else if not (regexMatch "^[1-9][0-9]*[hd]$" (toString $rule.olderThan)) }}
  {{- $why := "Without an age, a rule could delete every run, and those that are still going." }}
  {{- fail (printf "server.retention.rules.%s.olderThan: give hours or days, as in 12h or 90d. %s" $name $why) }}
{{- end }}
{{- $job := printf "%s-prune-%s" (include "tbwatch.fullname" $) $name }}
{{- if gt (len $job) 52 }}{{ $job = print (trunc 46 $job) (sha256sum $job | trunc 6) }}{{ end }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $job }}
  labels: {{- include "tbwatch.labels" $ | nindent 4 }}
spec:
  schedule: {{ $rule.schedule | default $server.retention.schedule | default "17 3 * * *" | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      {{- /* A pod that finds no node must not hold up all later ones. */}}
      activeDeadlineSeconds: 21600
      template:
        {{- include "tbwatch.pod" (list $ "retention") | nindent 8 }}
          restartPolicy: Never
          {{- if not $server.postgresql }}
          {{- /* Only the server's node can mount its volume, and share SQLite's locks. */}}
          affinity:
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {{- include "tbwatch.serverLabels" $ | nindent 22 }}
          {{- end }}
          containers:
            - name: prune
              {{- include "tbwatch.image" (list $ "retention") | nindent 14 }}
              args:
                - prune
                - {{ include "tbwatch.databaseOption" $ }}
                - --older-than={{ $rule.olderThan }}
                {{- range $rule.sources }}
                - {{ include "tbwatch.literal" (print "--source=" .) }}
                {{- end }}
                {{- range $rule.runs }}
                - {{ include "tbwatch.literal" (print "--run=" .) }}
                {{- end }}
                {{- range $key, $value := $rule.labels }}
                - {{ include "tbwatch.literal" (printf "--label=%s=%s" $key $value) }}
                {{- end }}
                {{- range $key, $value := $rule.keepLabels }}
                - {{ include "tbwatch.literal" (printf "--keep-label=%s=%s" $key $value) }}
                {{- end }}
                {{- if $rule.dryRun }}
                - --dry-run
                {{- end }}
              {{- with $server.env }}
              env: {{- toYaml . | nindent 16 }}
              {{- end }}
              volumeMounts:
                - {name: tbwatch-state, mountPath: /var/lib/tbwatch}
                {{- with $server.volumeMounts }}{{ toYaml . | nindent 16 }}{{ end }}
              {{- /* Small requests, since it may have to fit on one node. */}}
              resources: {{- toYaml $.Values.resources | nindent 16 }}
          volumes:
            - name: tbwatch-state
              {{- if $server.postgresql }}
              emptyDir: {}
              {{- else }}
              persistentVolumeClaim: {claimName: tbwatch-state-{{ include "tbwatch.serverName" $ }}-0}
              {{- end }}
            {{- with $server.volumes }}{{ toYaml . | nindent 12 }}{{ end }}
{{- end }}
