{{/* What the sidecar, the watcher and the backfill have in common. */}}
{{- define "tbwatch.container" -}}
{{- include "tbwatch.check" . }}
{{- $mode := .Values.mode -}}
- name: tbwatch
  {{- include "tbwatch.image" . | nindent 2 }}
  args:
    {{- range .Values.args }}
    - {{ include "tbwatch.literal" . }}
    {{- end }}
    - {{ include "tbwatch.literal" (print "--logdir=" (tpl .Values.logdir .)) }}
    {{- if .Values.name }}
    - {{ include "tbwatch.literal" (print "--name=" (tpl .Values.name .)) }}
    {{- else if not (include "tbwatch.isUrl" (tpl .Values.logdir .)) }}
    - --name=$(POD_NAMESPACE)/$(POD_NAME)
    {{- end }}
    {{- range .Values.sinks }}
    - {{ include "tbwatch.literal" (print "--sink=" (tpl . $)) }}
    {{- end }}
    - --state=/var/lib/tbwatch/state
    - --drain-timeout={{ int .Values.drainSeconds }}s
    {{- if eq $mode "sidecar" }}
    - --final-drain
    {{- else }}
    - --shard=$(POD_INDEX)/{{ int .Values.shards }}
    {{- end }}
    {{- if eq $mode "backfill" }}
    - --once
    {{- else }}
    - --listen={{ .Values.listen }}
  ports:
    - {name: tbwatch, containerPort: {{ include "tbwatch.port" . }}}
    {{- end }}
  env:
    {{- if eq $mode "sidecar" }}
    - name: POD_NAMESPACE
      valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
    - name: POD_NAME
      valueFrom: {fieldRef: {fieldPath: metadata.name}}
    {{- else if eq $mode "watcher" }}
    - name: POD_INDEX
      valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
    {{- else }}
    - name: POD_INDEX
      valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
    {{- end }}
    {{- if .Values.tokenSecret }}
    - {name: TBWATCH_STATS_TOKEN_FILE, value: /etc/tbwatch/tokens/write}
    {{- end }}
    {{- with .Values.env }}{{ toYaml . | nindent 4 }}{{ end }}
  volumeMounts:
    - {name: tbwatch-state, mountPath: /var/lib/tbwatch}
    {{- with .Values.logVolume }}
    - {name: {{ eq $mode "sidecar" | ternary . "tbwatch-logs" | quote }}, mountPath: /logs, readOnly: true}
    {{- end }}
    {{- if .Values.tokenSecret }}
    - {name: tbwatch-tokens, mountPath: /etc/tbwatch/tokens, readOnly: true}
    {{- end }}
    {{- with .Values.volumeMounts }}{{ toYaml . | nindent 4 }}{{ end }}
  resources: {{- toYaml .Values.resources | nindent 4 }}
{{- end }}

{{/* The image, and how every container runs it. */}}
{{- define "tbwatch.image" -}}
image: {{ required "image: build deploy/Containerfile, push it, and name it here." .Values.image | quote }}
workingDir: /var/lib/tbwatch
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- range $key, $id := pick .Values.securityContext "runAsUser" "runAsGroup" }}
  {{ $key }}: {{ int64 $id }}
  {{- end }}
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* An argument that the kubelet's expansion of $(VAR) and $$ gives back unchanged. */}}
{{- define "tbwatch.literal" -}}
{{ replace "$" "$$" . | toJson }}
{{- end }}

{{- define "tbwatch.port" -}}
{{ splitList ":" .Values.listen | last }}
{{- end }}

{{- define "tbwatch.isUrl" -}}
{{ if trimPrefix "file://" . | contains "://" }}true{{ end }}
{{- end }}
