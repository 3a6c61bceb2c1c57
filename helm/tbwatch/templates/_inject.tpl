{{/* The parts of the policies that add the sidecar to an annotated pod. */}}

{{- define "tbwatch.policyVersion" -}}
{{- $served := list }}
{{- range list "admissionregistration.k8s.io/v1" "admissionregistration.k8s.io/v1beta1" }}
  {{- if $.Capabilities.APIVersions.Has (print . "/MutatingAdmissionPolicy") }}{{ $served = append $served . }}{{ end }}
{{- end }}
{{- first $served | default "" }}
{{- end }}

{{/* The Secret that each namespace keeps its token in. An open server needs none. */}}
{{- define "tbwatch.injectedSecret" -}}
{{- $isOpen := and .Values.server.enabled (not .Values.server.auth) }}
{{- .Values.tokenSecret | default ($isOpen | ternary "" "tbwatch-tokens") }}
{{- end }}

{{/* The chart's sidecar and its volumes as JSON, less all that could keep a pod from starting. */}}
{{- define "tbwatch.injected" -}}
{{- include "tbwatch.checkInject" . }}
{{- $values := deepCopy .Values }}
{{- $sinks := .Values.sinks | default list }}
{{- if and .Values.server.enabled (not (regexMatch "(?im)^stats:" (join "\n" $sinks))) }}
  {{- $sinks = prepend $sinks (include "tbwatch.serverSink" .) }}
{{- end }}
{{- $_ := set $values "sinks" $sinks }}
{{- $_ := set $values "tokenSecret" (include "tbwatch.injectedSecret" .) }}
{{- $_ := set $values "logVolume" "logs" }}
{{- /* The pod gives the ids, and nothing is scraped. */}}
{{- range list "securityContext" "scrape" "podMonitor" }}{{ $_ := set $values . dict }}{{ end }}
{{- $chart := set (omit . "Values") "Values" $values }}
{{- $sidecar := omit (include "tbwatch.sidecar" $chart | fromYamlArray | first) "startupProbe" }}
{{- $volumes := include "tbwatch.volumes" $chart | fromYamlArray }}

{{- range $sidecar.env }}
  {{- range pick (.valueFrom | default dict) "secretKeyRef" "configMapKeyRef" }}{{ $_ := set . "optional" true }}{{ end }}
{{- end }}
{{- range $volumes }}
  {{- range pick . "secret" "configMap" }}{{ $_ := set . "optional" true }}{{ end }}
{{- end }}
{{- dict "sidecar" $sidecar "volumes" $volumes | toJson }}
{{- end }}

{{/* Any value as CEL, where the items of a list or a map need one type. {cel: TEXT} stands for that expression. */}}
{{- define "tbwatch.cel" -}}
{{- $items := list }}
{{- if kindIs "slice" . }}
  {{- range . }}{{ $items = append $items (printf "dyn(%s)" (include "tbwatch.cel" .)) }}{{ end }}
  {{- printf "[%s]" (join ", " $items) }}
{{- else if not (kindIs "map" .) }}
  {{- toJson . }}
{{- else if hasKey . "cel" }}
  {{- .cel }}
{{- else }}
  {{- range $key, $value := . }}
    {{- $items = append $items (printf "%q: dyn(%s)" $key (include "tbwatch.cel" $value)) }}
  {{- end }}
  {{- printf "{%s}" (join ", " $items) }}
{{- end }}
{{- end }}

{{/* CEL: whether these metadata have an annotation that is meant for tbwatch, even if misspelt. */}}
{{- define "tbwatch.isAnnotated" -}}
{{ . }}.?annotations.orValue({}).exists(key, key.matches('^tbwatch[./]'))
{{- end }}

{{/*
Variables that read `variables.pod`, which is a pod or a template of one. Takes tbwatch.injected.
A `problem` keeps the sidecar out, and a `doubt` does not.
*/}}
{{- define "tbwatch.podVariables" -}}
{{- $volumeNames := list }}
{{- range .volumes }}{{ $volumeNames = append $volumeNames .name }}{{ end -}}
- name: annotations
  expression: variables.pod.?metadata.?annotations.orValue({})
- name: spec
  expression: variables.pod.spec
- name: containers
  expression: variables.spec.containers + variables.spec.?initContainers.orValue([])
- name: volumeNames
  expression: >-
    variables.spec.?volumes.orValue([]).map(v, v.name)
    + dyn(object).spec.?volumeClaimTemplates.orValue([]).map(claim, claim.metadata.name)
- name: logs
  expression: string(variables.annotations[?'tbwatch/logs'].orValue('')).trim()
- name: volumeName
  expression: variables.logs.split('/')[0]
- name: labels
  expression: >-
    string(variables.annotations[?'tbwatch/labels'].orValue('')).split(',').map(label, label.trim()).filter(label, label != '')
- name: writers
  expression: >-
    variables.containers.filter(c, c.?volumeMounts.orValue([]).exists(mount,
      mount.name == variables.volumeName && !mount.?readOnly.orValue(false)))
- name: hasSidecar
  expression: >-
    variables.containers.exists(c, c.name == 'tbwatch' && has(c.restartPolicy) && c.restartPolicy == 'Always'
      || c.?args.orValue([]).exists(arg, arg == '--final-drain' || arg.startsWith('--exit-when')))
- name: problem
  expression: >-
    !('tbwatch/logs' in variables.annotations)
      ? 'the annotation tbwatch/logs is missing. Check its spelling.'
    : size(variables.logs) > 250 || !variables.logs.matches(r'^[a-z0-9-]+(/[^/$\pC]+)*/?$')
      || variables.logs.matches(r'/\.\.?(/|$)')
      ? 'tbwatch/logs must be VOLUME or VOLUME/DIRECTORY, in up to 250 characters, with no $ and no dots for a directory.'
    : !(variables.volumeName in variables.volumeNames)
      ? 'tbwatch/logs names the volume ' + variables.volumeName + ', which the pod lacks. Name one of its volumes.'
    : !variables.annotations[?'tbwatch/name'].orValue('none').matches(r'^[^$\pC]{1,250}$')
      ? 'tbwatch/name must have 1 to 250 characters on one line, and no $.'
    : size(variables.labels) > 30 || variables.labels.exists(label,
      !label.matches(r'^[A-Za-z]\w{0,99}=[^$\pC]{1,250}$') || label.matches('^(source|run|tag)='))
      ? 'tbwatch/labels must be up to 30 of KEY=VALUE between commas, with no $. A key has letters, digits and _, and is not source, run or tag.'
    : variables.containers.exists(c, c.?volumeDevices.orValue([]).exists(device, device.name == variables.volumeName))
      ? 'the volume ' + variables.volumeName + ' is a block device. Name a volume with files.'
    : variables.containers.exists(c, c.name == 'tbwatch')
      ? 'another container has the name tbwatch. Rename it.'
    : variables.volumeNames.exists(name, name in {{ toJson $volumeNames }})
      ? 'the volume names {{ join " and " $volumeNames }} are for the sidecar. Rename yours.'
    : variables.spec.?os.?name.orValue('') == 'windows'
      || variables.spec.?nodeSelector[?'kubernetes.io/os'].orValue('') == 'windows'
      ? 'it runs only on Linux. Read these logs with a watcher.'
    : 'kubernetes.io/config.mirror' in variables.annotations
      ? 'a static pod cannot be changed. Put the sidecar in its file.'
    : ''
- name: doubt
  expression: >-
    variables.annotations.exists(key, key.matches('^tbwatch[./]') && !key.matches('^tbwatch/(logs|name|labels|status)$'))
      ? 'it knows only the annotations tbwatch/logs, tbwatch/name and tbwatch/labels. Check the spelling of the others.'
    : size(variables.writers) == 0
      ? 'no container can write to the volume ' + variables.volumeName + '. Name the one that the trainer logs to.'
    {{- if regexMatch "--sink=\\S*\\.svc\\b" (join " " .sidecar.args) }}
    : variables.spec.dnsPolicy == 'Default'
      || variables.spec.?hostNetwork.orValue(false) && variables.spec.dnsPolicy == 'ClusterFirst'
      ? 'this pod cannot look up the name of the server. Set dnsPolicy: ClusterFirstWithHostNet.'
    {{- end }}
    : ''
- name: status
  expression: >-
    variables.problem != '' ? 'No sidecar: ' + variables.problem
    : variables.doubt != '' ? 'Sidecar added, but ' + variables.doubt
    : 'Sidecar added'
{{- end }}

{{/* What a MutatingAdmissionPolicy here starts with. Takes the chart's context and the end of the policy's name. */}}
{{- define "tbwatch.mutatingPolicy" -}}
apiVersion: {{ include "tbwatch.policyVersion" (first .) }}
kind: MutatingAdmissionPolicy
{{ include "tbwatch.policyMetadata" . }}
spec:
  failurePolicy: Ignore
  {{- /* A webhook may add the volume, and policies run in no fixed order. */}}
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: annotated
      expression: {{ include "tbwatch.isAnnotated" "object.metadata" | quote }}
{{- end }}

{{/* Takes the same. */}}
{{- define "tbwatch.mutatingBinding" -}}
apiVersion: {{ include "tbwatch.policyVersion" (first .) }}
kind: MutatingAdmissionPolicyBinding
{{ include "tbwatch.policyMetadata" . }}
spec:
  policyName: {{ include "tbwatch.policyName" . }}
  matchResources:
    namespaceSelector: {{ (first .).Values.inject.namespaceSelector | default dict | toJson }}
{{- end }}

{{/* Takes the same. Policies have no namespace, so their names have the release's. */}}
{{- define "tbwatch.policyName" -}}
{{ include "tbwatch.fullname" (first .) }}-{{ last . }}.{{ (first .).Release.Namespace }}
{{- end }}

{{- define "tbwatch.policyMetadata" -}}
metadata:
  name: {{ include "tbwatch.policyName" . }}
  labels: {{- include "tbwatch.labels" (first .) | nindent 4 }}
{{- end }}
