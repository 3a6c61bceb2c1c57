{{/* For your own chart. Give each of these the context .Subcharts.tbwatch. */}}

{{/* An item of initContainers. */}}
{{- define "tbwatch.sidecar" -}}
{{- if ne .Values.mode "sidecar" }}
  {{- fail "mode: tbwatch.sidecar needs the mode sidecar, and the context .Subcharts.tbwatch." }}
{{- else if semverCompare "<1.29.0-0" .Capabilities.KubeVersion.Version }}
  {{- fail "A native sidecar needs Kubernetes 1.29. See deploy/kubernetes/job-exit-when.yaml." }}
{{- else if .Values.securityContext.supplementalGroups }}
  {{- fail "securityContext.supplementalGroups: a sidecar has its pod's groups. Set them there." }}
{{- end -}}
{{ include "tbwatch.container" . }}
  restartPolicy: Always
  {{- /* Wrong options show before the training starts. No later probe can disturb the trainer's pod. */}}
  startupProbe:
    {{- include "tbwatch.request" (list . "sidecar" "/readyz") | nindent 4 }}
    periodSeconds: 1
    timeoutSeconds: 5
    failureThreshold: 120
{{- end }}

{{/* Items of volumes. */}}
{{- define "tbwatch.volumes" -}}
{{- $volumes := .Values.volumes }}
{{- if ne .Values.mode "watcher" }}
  {{- $volumes = append $volumes (dict "name" "tbwatch-state" "emptyDir" dict) }}
{{- end }}
{{- if and .Values.logVolume (ne .Values.mode "sidecar") }}
  {{- /* Unless the claim itself is read-only, fsGroup changes the group of every file on it. */}}
  {{- $claim := dict "claimName" .Values.logVolume "readOnly" true }}
  {{- $volumes = append $volumes (dict "name" "tbwatch-logs" "persistentVolumeClaim" $claim) }}
{{- end }}
{{- with .Values.tokenSecret }}
  {{- $secret := dict "secretName" . "items" (list (dict "key" "write" "path" "write")) }}
  {{- $volumes = append $volumes (dict "name" "tbwatch-tokens" "secret" $secret) }}
{{- end }}
{{- toYaml $volumes }}
{{- end }}

{{/* tbwatch's share of terminationGracePeriodSeconds. Add what the trainer needs to stop. */}}
{{- define "tbwatch.gracePeriod" -}}
{{ include "tbwatch.drainSeconds" . | add 10 }}
{{- end }}

{{- define "tbwatch.podLabels" -}}
{{- $labels := dict }}
{{- range $key, $value := .Values.scrape.podLabels }}{{ $_ := set $labels $key (tpl $value $) }}{{ end }}
{{- toYaml $labels }}
{{- end }}
