{{/* Short enough for the suffixes of a StatefulSet's and a Job's pods. */}}
{{- define "tbwatch.fullname" -}}
{{- $name := contains "tbwatch" .Release.Name | ternary .Release.Name (print .Release.Name "-tbwatch") }}
{{- if gt (len $name) 40 }}{{ $name = print (trunc 34 $name) (sha256sum $name | trunc 6) }}{{ end }}
{{- $name }}
{{- end }}

{{- define "tbwatch.labels" -}}
app.kubernetes.io/name: tbwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The start of a pod template. Takes the chart's context and the component's name. */}}
{{- define "tbwatch.pod" -}}
{{- $component := last . }}
{{- $ids := include "tbwatch.ids" . | fromYaml }}
{{- with first . -}}
metadata:
  labels:
    {{- include "tbwatch.labels" . | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
    {{- with omit (.Values.podLabels | default dict) "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/component" }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with .Values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  enableServiceLinks: false
  automountServiceAccountToken: false
  {{- if or .Values.serviceAccount.name .Values.serviceAccount.create }}
  serviceAccountName: {{ .Values.serviceAccount.name | default (include "tbwatch.fullname" .) | quote }}
  {{- end }}
  {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
  {{- with $value }}
  {{ $key }}: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  securityContext:
    {{- if hasKey $ids "runAsGroup" }}
    fsGroup: {{ int64 $ids.runAsGroup }}
    {{- end }}
    fsGroupChangePolicy: OnRootMismatch
    supplementalGroups: {{ .Values.securityContext.supplementalGroups | default list | toJson }}
{{- end }}
{{- end }}

{{/* How a probe asks. Takes the chart's context, the component's name and the route. */}}
{{- define "tbwatch.request" -}}
{{- $port := include "tbwatch.port" (first .) }}
{{- if eq (index . 1) "server" -}}
httpGet: {path: {{ last . }}, port: 9607}
{{- else if include "tbwatch.isOpen" (first .) -}}
httpGet: {path: {{ last . }}, port: {{ $port }}}
{{- else -}}
{{- /* The kubelet's own request cannot reach the pod's loopback. */ -}}
exec:
  command:
    - bash
    - -c
    - exec 3<>/dev/tcp/127.0.0.1/{{ $port }} && printf 'GET {{ last . }} HTTP/1.0\r\n\r\n' >&3 && grep -q '^HTTP/... 200' <&3
{{- end }}
{{- end }}

{{/* Takes the chart's context and the component's name. Upgrading a large database may hold up a start for minutes. */}}
{{- define "tbwatch.probes" -}}
startupProbe:
  {{- include "tbwatch.request" (append . "/healthz") | nindent 2 }}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 900
readinessProbe:
  {{- include "tbwatch.request" (append . "/readyz") | nindent 2 }}
  timeoutSeconds: 5
livenessProbe:
  {{- include "tbwatch.request" (append . "/healthz") | nindent 2 }}
  timeoutSeconds: 10
  failureThreshold: 18
{{- end }}

{{/* Takes a `storage` value. */}}
{{- define "tbwatch.stateClaim" -}}
volumeClaimTemplates:
  - metadata:
      name: tbwatch-state
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: {{ quote .size }}}}
      {{- with .className }}
      storageClassName: {{ quote . }}
      {{- end }}
{{- end }}
