{{/* What the sidecar, the watcher and the backfill have in common. */}}
{{- define "tbwatch.container" -}}
{{- include "tbwatch.check" . }}
{{- $mode := .Values.mode -}}
- name: tbwatch
  {{- include "tbwatch.image" (list . $mode) | nindent 2 }}
  args:
    {{- range .Values.args }}
    - {{ include "tbwatch.literal" . }}
    {{- end }}
    - {{ include "tbwatch.literal" (print "--logdir=" (tpl .Values.logdir .)) }}
    {{- if .Values.name }}
    - {{ include "tbwatch.literal" (print "--name=" (tpl .Values.name .)) }}
    {{- else if not (include "tbwatch.isUrl" (tpl .Values.logdir .)) }}
    - --name=$(POD_NAMESPACE)/$(POD_NAME){{ if .Values.uidInName }}/$(POD_UID){{ end }}
    {{- end }}
    {{- range .Values.sinks }}
    - {{ include "tbwatch.literal" (print "--sink=" (tpl . $)) }}
    {{- end }}
    - --state=/var/lib/tbwatch/state
    - --termination-log=/dev/termination-log
    - --drain-timeout={{ include "tbwatch.drainSeconds" . }}s
    {{- if eq $mode "sidecar" }}
    - --final-drain
    {{- else }}
    - --shard=$(POD_INDEX)/{{ int .Values.shards }}
    {{- end }}
    {{- if eq $mode "backfill" }}
    - --once
    {{- else }}
    {{- if include "tbwatch.isOpen" . }}
    - --listen={{ .Values.listen }}
    {{- else }}
    - --listen=127.0.0.1:{{ include "tbwatch.port" . }}
    {{- end }}
    {{- /* Also where it stays closed: a scrape that fails raises an alert, and one that is not tried does not. */}}
    {{- if include "tbwatch.wantsScrapes" . }}
  ports:
    - {name: tbwatch, containerPort: {{ include "tbwatch.port" . }}}
    {{- end }}
    {{- end }}
  env:
    {{- if eq $mode "sidecar" }}
    - name: POD_NAMESPACE
      valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
    - name: POD_NAME
      valueFrom: {fieldRef: {fieldPath: metadata.name}}
    - name: POD_UID
      valueFrom: {fieldRef: {fieldPath: metadata.uid}}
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
    {{- if ne $mode "backfill" }}
    {{- include "tbwatch.notifyEnv" .Values | nindent 4 }}
    {{- end }}
    {{- with .Values.stallAfter }}
    - {name: TBWATCH_STALL_AFTER, value: {{ quote . }}}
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

{{/* Items of env. Takes the values that hold `notify`. */}}
{{- define "tbwatch.notifyEnv" -}}
{{- with (.notify).secret }}
- name: TBWATCH_NOTIFY
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: urls}}
{{- end }}
{{- with (.notify).events }}
- {name: TBWATCH_NOTIFY_ON, value: {{ join "," . | quote }}}
{{- end }}
{{- end }}

{{/* The image, and how every container runs it. Takes the chart's context and the component's name. */}}
{{- define "tbwatch.image" -}}
{{- $ids := include "tbwatch.ids" . | fromYaml -}}
image: {{ (first .).Values.image | required "image: build deploy/Containerfile, push it, and name it here." | quote }}
workingDir: /var/lib/tbwatch
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- range $key, $id := $ids }}
  {{ $key }}: {{ int64 $id }}
  {{- end }}
  {{- if hasKey $ids "runAsUser" }}
  runAsNonRoot: {{ ne (int64 $ids.runAsUser) 0 }}
  {{- else if ne (last .) "sidecar" }}
  {{- /* In a sidecar whose pod runs as root, this would keep it and the trainer from starting. */}}
  runAsNonRoot: true
  {{- end }}
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* The user and the group that a container sets. Takes the same. */}}
{{- define "tbwatch.ids" -}}
{{- $component := last . }}
{{- range $key, $id := pick (first .).Values.securityContext "runAsUser" "runAsGroup" }}
  {{- /* Root is for reading root's logs, and the database's pods read none. */}}
  {{- if and (has $component (list "server" "retention")) (eq $key "runAsUser") (eq (toString $id) "0") }}{{ $id = "auto" }}{{ end }}
  {{- if ne (toString $id) "auto" }}
{{ $key }}: {{ int64 $id }}
  {{- else if ne $component "sidecar" }}
{{ $key }}: 65532
  {{- end }}
{{- end }}
{{- end }}

{{- define "tbwatch.drainSeconds" -}}
{{- if ne (toString .Values.drainSeconds) "auto" }}{{ int .Values.drainSeconds }}
{{- else }}{{ eq .Values.mode "backfill" | ternary 600 20 }}
{{- end }}
{{- end }}

{{- define "tbwatch.wantsScrapes" -}}
{{ if or .Values.scrape.enabled .Values.podMonitor.enabled (has "prometheus" .Values.sinks) }}true{{ end }}
{{- end }}

{{/* Whether other pods can reach the metrics. A sidecar's policy needs the labels of its pod. */}}
{{- define "tbwatch.isOpen" -}}
{{- $isGuarded := or (ne .Values.mode "sidecar") .Values.scrape.podLabels (not .Values.scrape.networkPolicy) -}}
{{ if and (include "tbwatch.wantsScrapes" .) $isGuarded }}true{{ end }}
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
