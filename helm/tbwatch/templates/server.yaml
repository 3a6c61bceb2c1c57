{{- if .Values.server.enabled }}
{{- $server := .Values.server }}
{{- $name := include "tbwatch.serverName" . }}
{{- $hasTwoTokens := and $server.auth .Values.tokenSecret }}
{{- include "tbwatch.refuseSecret" (list "server.postgresql" $server.postgresql) }}
{{- include "tbwatch.checkNotify" (list "server." $server) }}
{{- if and $server.auth (not .Values.tokenSecret) (not $server.teamsSecret) }}
  {{- fail "tokenSecret: the server needs a Secret with the keys write and read, or server.teamsSecret, or server.auth=false." }}
{{- else if and $server.teamsSecret (not $server.auth) }}
  {{- fail "server.teamsSecret: tokens keep no one out with server.auth=false. Remove one of the two." }}
{{- else if and (gt (int $server.replicas) 1) (not $server.postgresql) }}
  {{- fail "server.replicas: SQLite has one server. For more, set server.postgresql." }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "tbwatch.labels" . | nindent 4 }}
spec:
  selector: {{- include "tbwatch.serverLabels" . | nindent 4 }}
  ports:
    - {name: http, port: 9607}
---
apiVersion: apps/v1
kind: {{ if $server.postgresql }}Deployment{{ else }}StatefulSet{{ end }}
metadata:
  name: {{ $name }}
  labels: {{- include "tbwatch.labels" . | nindent 4 }}
spec:
  replicas: {{ int $server.replicas }}
  selector:
    matchLabels: {{- include "tbwatch.serverLabels" . | nindent 6 }}
  template:
    {{- include "tbwatch.pod" (list . "server") | nindent 4 }}
      containers:
        - name: server
          {{- include "tbwatch.image" (list . "server") | nindent 10 }}
          args:
            - serve
            - {{ include "tbwatch.databaseOption" . }}
            - --listen={{ regexReplaceAll "[0-9]+$" .Values.listen "9607" }}
            {{- $full := print $name "." .Release.Namespace }}
            {{- $hosts := list $name $full (print $full ".svc") (print $full ".svc.cluster.local") }}
            {{- if ($server.ingress).enabled }}{{ $hosts = concat $hosts ($server.ingress.hosts | default list) }}{{ end }}
            {{- range concat $hosts $server.allowHosts }}
            - --allow-host={{ . }}
            {{- end }}
            {{- if $server.teamsSecret }}
            - --tokens=/etc/tbwatch/teams/tokens.toml
            {{- end }}
            {{- if $hasTwoTokens }}
            - --read-token-file=/etc/tbwatch/tokens/read
            - --write-token-file=/etc/tbwatch/tokens/write
            {{- else if not $server.auth }}
            - --no-auth
            {{- end }}
          ports:
            - {name: tbwatch, containerPort: 9607}
          {{- $notify := include "tbwatch.notifyEnv" $server }}
          {{- if or $notify $server.env }}
          env:
            {{- $notify | nindent 12 }}
            {{- with $server.env }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- end }}
          volumeMounts:
            - {name: tbwatch-state, mountPath: /var/lib/tbwatch}
            {{- if $server.teamsSecret }}
            - {name: tbwatch-teams, mountPath: /etc/tbwatch/teams, readOnly: true}
            {{- end }}
            {{- if $hasTwoTokens }}
            - {name: tbwatch-tokens, mountPath: /etc/tbwatch/tokens, readOnly: true}
            {{- end }}
            {{- with $server.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
          resources: {{- toYaml $server.resources | nindent 12 }}
          {{- include "tbwatch.probes" (list . "server") | nindent 10 }}
      volumes:
        {{- if $server.postgresql }}
        - {name: tbwatch-state, emptyDir: {}}
        {{- end }}
        {{- with $server.teamsSecret }}
        - {name: tbwatch-teams, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if $hasTwoTokens }}
        - {name: tbwatch-tokens, secret: {secretName: {{ quote .Values.tokenSecret }}}}
        {{- end }}
        {{- with $server.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
  {{- if not $server.postgresql }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  {{- include "tbwatch.stateClaim" $server.storage | nindent 2 }}
  {{- end }}
{{- end }}
