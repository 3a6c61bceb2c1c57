{{/* Values that the schema lets pass, but that would lose points, store them twice or show a secret. */}}
{{- define "tbwatch.check" }}
{{- $mode := .Values.mode }}
{{- $shards := int .Values.shards }}
{{- if and (eq $mode "sidecar") (gt $shards 1) }}
  {{- fail "shards: only a watcher or a backfill has shards." }}
{{- end }}

{{- $logdir := tpl .Values.logdir . }}
{{- include "tbwatch.refuseSecret" (list "logdir" $logdir) }}
{{- if not (include "tbwatch.isUrl" $logdir) }}
  {{- $mounts := .Values.volumeMounts }}
  {{- if .Values.logVolume }}{{ $mounts = append $mounts (dict "mountPath" "/logs") }}{{ end }}
  {{- if not (include "tbwatch.isMounted" (list (trimPrefix "file://" $logdir) $mounts)) }}
    {{- fail (printf "logdir: %s is on no volume. Set logVolume, which is mounted at /logs." $logdir) }}
  {{- else if and (ne $mode "sidecar") (not .Values.name) }}
    {{- fail "name: name the source. Every volume has the same path, so the path cannot tell them apart." }}
  {{- end }}
{{- end }}

{{- include "tbwatch.checkNotify" (list "" .Values) }}

{{- if not .Values.sinks }}
  {{- fail "sinks: name one at least, as in stats:URL, postgresql://USER@HOST/DATABASE or prometheus." }}
{{- end }}
{{- $writable := list }}
{{- range .Values.volumeMounts }}{{ if not .readOnly }}{{ $writable = append $writable . }}{{ end }}{{ end }}
{{- range .Values.sinks }}
  {{- $sink := tpl . $ }}
  {{- include "tbwatch.refuseSecret" (list "sinks" $sink) }}
  {{- $file := regexReplaceAll "^[^:]*:?" $sink "" }}
  {{- $isDirectory := and (regexMatch "(?i)^parquet:" $sink) (not (contains "://" $file)) }}
  {{- $isFile := or $isDirectory (and (regexMatch "(?i)^(sqlite|jsonl|csv):" $sink) (ne $file "-")) }}
  {{- if and (eq $mode "backfill") (eq (lower $sink) "prometheus") }}
    {{- fail "sinks: a backfill serves no metrics. Remove prometheus." }}
  {{- else if or (not $isFile) (and (eq $mode "watcher") (not (isAbs $file))) }}
    {{- /* A watcher's working directory is a volume of its own. */}}
  {{- else if and (gt $shards 1) (not $isDirectory) }}
    {{- fail (printf "sinks: shards cannot share the file of %s. Use stats or postgresql." $sink) }}
  {{- else if not (include "tbwatch.isMounted" (list $file $writable)) }}
    {{- fail (printf "sinks: %s would go with the pod. Put it on a writable one of volumeMounts." $sink) }}
  {{- end }}
{{- end }}

{{- if and (eq $mode "sidecar") .Values.scrape.enabled .Values.scrape.networkPolicy }}
  {{- if not .Values.scrape.podLabels }}
    {{- $remedy := "Or set scrape.networkPolicy=false, and leave that to policies of your own." }}
    {{- fail (print "scrape.podLabels: give your pod's labels, to keep other namespaces from its ports. " $remedy) }}
  {{- end }}
{{- end }}

{{- range .Values.args }}
  {{- if regexMatch "^--(logdir|name|sink|state|drain-timeout|shard|once|listen)(=|$)" . }}
    {{- fail (printf "args: the chart sets %s. See values.yaml." (splitList "=" . | first)) }}
  {{- else if regexMatch "^--notify(=|$)" . }}
    {{- fail "args: the URL of --notify is a secret. Put it in a Secret, and name that in notify.secret." }}
  {{- else if and (eq $mode "watcher") (regexMatch "^--(final-drain|exit-when)(=|$)" .) }}
    {{- fail (printf "args: %s would make the watcher act as a sidecar. Remove it." (splitList "=" . | first)) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Values with which an added sidecar would not work, or would keep its pod from starting. */}}
{{- define "tbwatch.checkInject" }}
{{- if not (include "tbwatch.policyVersion" .) }}
  {{- fail (print
    "inject.enabled: this cluster has no MutatingAdmissionPolicy. It comes with Kubernetes 1.36, and in 1.34 and 1.35 with "
    "--feature-gates=MutatingAdmissionPolicy=true and --runtime-config=admissionregistration.k8s.io/v1beta1=true. "
    "Else see docs/guides/kubernetes-chart.md for a sidecar without it. "
    "Give `helm template` --api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy, or v1beta1.") }}
{{- else if ne .Values.mode "sidecar" }}
  {{- fail "inject.enabled: this release's values are a watcher's or a backfill's. Make a release for each." }}
{{- else if or .Values.name .Values.logVolume (ne .Values.logdir "/logs") }}
  {{- fail "inject.enabled: each pod's annotations give its name, logdir and logVolume. Remove those values." }}
{{- end }}
{{- range .Values.sinks }}
  {{- if eq (lower .) "prometheus" }}
    {{- fail "sinks: an added sidecar has no port. Remove prometheus, or use remote-write." }}
  {{- else if regexMatch "://([^/]*@)?[\\w-]+(:[0-9]+)?(/|$)" (tpl . $) | and (not (regexMatch "(?i)^parquet:" .)) }}
    {{- fail "sinks: a Service's short name holds only in its own namespace. Write NAME.NAMESPACE.svc." }}
  {{- end }}
{{- end }}
{{- $names := list }}
{{- range .Values.volumes }}
  {{- if not (pick . "secret" "configMap" "emptyDir") }}
    {{- fail (printf "volumes: a pod would wait for %s where that is missing. Use a secret or a configMap." .name) }}
  {{- end }}
  {{- $names = append $names .name }}
{{- end }}
{{- range .Values.volumeMounts }}
  {{- if or (not (has .name $names)) (has (clean .mountPath) (list "/logs" "/var/lib/tbwatch" "/etc/tbwatch/tokens")) .subPath }}
    {{- fail (printf "volumeMounts: %s must be one of volumes, at a path of its own, with no subPath." .name) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes a prefix for the field's name, and the values that hold it. The schema's message would quote a URL. */}}
{{- define "tbwatch.checkNotify" }}
{{- if not (regexMatch "^$|^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$" (((last .).notify).secret | default "")) }}
  {{- fail (printf "%snotify.secret: give the name of a Secret that has the URLs under the key urls." (first .)) }}
{{- end }}
{{- end }}

{{/* Takes a path and a list of mounts. */}}
{{- define "tbwatch.isMounted" }}
{{- $path := print (clean (first .)) "/" }}
{{- range last . }}{{ if hasPrefix (print (clean .mountPath) "/") $path }}true{{ end }}{{ end }}
{{- end }}

{{/* Takes a field's name and its URL. */}}
{{- define "tbwatch.refuseSecret" }}
{{- if regexMatch "://[^/]*:[^/]*@|^s3a?://[^/]*:.*@|[?&\x02](password|key|sig)=" (last .) }}
  {{- fail (printf "%s: the URL holds a secret. Give that in env, by secretKeyRef." (first .)) }}
{{- end }}
{{- end }}
