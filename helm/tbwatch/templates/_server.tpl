{{- define "tbwatch.serverName" -}}
{{ include "tbwatch.fullname" . }}-server
{{- end }}

{{- define "tbwatch.serverLabels" -}}
{{ include "tbwatch.labels" . }}
app.kubernetes.io/component: server
{{- end }}

{{/* It holds in every namespace, whatever the cluster's domain. */}}
{{- define "tbwatch.serverSink" -}}
stats:http://{{ include "tbwatch.serverName" . }}.{{ .Release.Namespace }}.svc:9607
{{- end }}

{{- define "tbwatch.databaseOption" -}}
{{ include "tbwatch.literal" (print "--db=" (.Values.server.postgresql | default "tbwatch.db")) }}
{{- end }}
