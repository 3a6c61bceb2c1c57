{{- $server := .Values.server }}
{{- if and $server.enabled $server.disruptionBudget }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "tbwatch.serverName" . }}
  labels: {{- include "tbwatch.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "tbwatch.serverLabels" . | nindent 6 }}
  {{- /* Neither a lone server nor one that is down holds up a drain. Watchers wait for it. */}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
{{- end }}
{{- if and $server.enabled ($server.networkPolicy).enabled }}
{{- $peers := $server.networkPolicy.from | default list }}
{{- if and ($server.ingress).enabled (not $peers) }}
  {{- fail "server.networkPolicy.from: name the pods of your Ingress controller, or the policy keeps them out." }}
{{- end }}
{{- $peers = append $peers (dict "podSelector" dict) }}
{{- if (.Values.inject).enabled }}
  {{- $peers = append $peers (dict "namespaceSelector" (.Values.inject.namespaceSelector | default dict)) }}
{{- end }}
{{- if include "tbwatch.wantsScrapes" . }}{{ $peers = concat $peers .Values.scrape.from }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "tbwatch.serverName" . }}
  labels: {{- include "tbwatch.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "tbwatch.serverLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{- toYaml $peers | nindent 8 }}
      ports: [{port: 9607}]
{{- end }}
