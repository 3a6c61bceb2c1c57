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
{{- with first . -}}
metadata:
  labels:
    {{- include "tbwatch.labels" . | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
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
    {{- if hasKey .Values.securityContext "runAsGroup" }}
    fsGroup: {{ int64 .Values.securityContext.runAsGroup }}
    {{- end }}
    fsGroupChangePolicy: OnRootMismatch
    supplementalGroups: {{ .Values.securityContext.supplementalGroups | default list | toJson }}
{{- end }}
{{- end }}

{{/* Takes the port. Upgrading a large database may hold up a start for minutes. */}}
{{- define "tbwatch.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: {{ . }}}
  periodSeconds: 2
  failureThreshold: 900
readinessProbe:
  httpGet: {path: /readyz, port: {{ . }}}
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: {{ . }}}
  timeoutSeconds: 10
  failureThreshold: 6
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
