{{- with .Values.server.ingress }}
{{- if .enabled }}
{{- if not $.Values.server.enabled }}
  {{- fail "server.ingress: it needs server.enabled." }}
{{- else if not $.Values.server.auth }}
  {{- fail "server.ingress: with server.auth=false, anyone outside could read and write. Give the server tokens." }}
{{- else if not .hosts }}
  {{- fail "server.ingress.hosts: name one at least, as in tbwatch.example.com." }}
{{- end }}
{{- $name := include "tbwatch.serverName" $ }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "tbwatch.labels" $ | nindent 4 }}
  {{- /* The server takes 4 MiB, and ingress-nginx only 1 unless it is told. */}}
  {{- $size := dict "nginx.ingress.kubernetes.io/proxy-body-size" "4m" }}
  annotations: {{- merge dict (.annotations | default dict) $size | toYaml | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if dig "tls" true . }}
  tls:
    - hosts: {{ toJson .hosts }}
      {{- with .tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  {{- end }}
  rules:
    {{- range .hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: {{ $name }}, port: {name: http}}}}
    {{- end }}
{{- end }}
{{- end }}
