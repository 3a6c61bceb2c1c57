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
{{- if regexMatch "://[^/]*:[^/]*@|^s3a?://[^/]*:.*@|[?&\x02](password|key)=" (last .) }}
  {{- fail (printf "%s: the URL holds a secret. Give that in env, by secretKeyRef." (first .)) }}
{{- end }}
{{- end }}
