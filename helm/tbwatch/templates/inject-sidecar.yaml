{{- /* Adds the sidecar to a pod with the annotation tbwatch/logs, and says in tbwatch/status how that went. */}}
{{- if (.Values.inject).enabled }}
{{- $injected := include "tbwatch.injected" . | fromJson }}
{{- $sidecar := deepCopy $injected.sidecar }}

{{- $args := list }}
{{- range $sidecar.args }}
  {{- if hasPrefix "--logdir=" . }}
    {{- $args = append $args (dict "cel" "'--logdir=/logs' + variables.directory") }}
  {{- else if hasPrefix "--name=" . }}
    {{- $choice := printf "variables.name == '' ? %q : '--name=$(POD_NAMESPACE)/' + variables.name" . }}
    {{- $args = append $args (dict "cel" $choice) }}
  {{- else }}
    {{- /* With no probe it needs no port, and so it cannot take one from the trainer or from the node. */}}
    {{- $args = append $args (hasPrefix "--listen=" . | ternary "--listen=off" .) }}
  {{- end }}
{{- end }}
{{- $_ := set $sidecar "args" $args }}
{{- range $sidecar.volumeMounts }}
  {{- if eq .mountPath "/logs" }}{{ $_ := set . "name" (dict "cel" "variables.volumeName") }}{{ end }}
{{- end }}
{{- $_ := set $sidecar "resources" (dict "cel" "variables.resources") }}

{{- $given := .Values.resources | default dict }}
{{- $requests := merge dict ($given.requests | default dict) (dict "cpu" "50m" "memory" "96Mi") }}
{{- $limits := merge dict ($given.limits | default dict) (dict "cpu" "500m" "memory" "512Mi") }}
{{- range $amounts := list $requests $limits }}
  {{- range $name, $amount := $amounts }}{{ $_ := set $amounts $name (toString $amount) }}{{ end }}
{{- end }}
{{ include "tbwatch.mutatingPolicy" (list . "sidecar") }}
  variables:
    - name: pod
      expression: dyn(object)
    {{- include "tbwatch.podVariables" $injected | nindent 4 }}
    - name: directory
      expression: variables.logs.split('/').filter(part, part != '').join('/').substring(size(variables.volumeName))
    - name: volume
      expression: variables.spec.volumes.filter(v, v.name == variables.volumeName)[0]
    {{- /* Logs that outlast their pod are named by their place, or each pod would store them again. */}}
    - name: name
      expression: >-
        'tbwatch/name' in variables.annotations ? string(variables.annotations['tbwatch/name'])
        : has(variables.volume.persistentVolumeClaim) ? variables.volume.persistentVolumeClaim.claimName + variables.directory
        : has(variables.volume.nfs) ? (variables.volume.nfs.server + variables.volume.nfs.path + variables.directory)
          .split('/').filter(part, part != '').join('/').replace('$', '$$')
        : ''
    {{- /* The trainer's ids can read its logs, and pass whatever rules it passes. */}}
    - name: ids
      expression: (variables.writers + variables.containers)[0].?securityContext.orValue({})
    - name: requests
      expression: {{ include "tbwatch.cel" $requests | quote }}
    - name: givenLimits
      expression: {{ include "tbwatch.cel" $limits | quote }}
    {{- /* A quota may demand a CPU limit. If so, all other containers have one. */}}
    - name: limits
      expression: >-
        variables.givenLimits.transformMap(name, limit,
          {{- if not ($given.limits).cpu }}
          name != 'cpu' || variables.containers.all(c, c.?resources.?limits.?cpu.hasValue()),
          {{- end }}
          quantity(variables.requests[?name].orValue(limit)).isGreaterThan(quantity(limit)) ? variables.requests[name] : limit)
    - name: isGuaranteed
      expression: >-
        variables.containers.all(c, ['cpu', 'memory'].all(name,
          c.?resources.?limits[?name].orValue('none') == c.?resources.?requests[?name].orValue('')))
    {{- /* A pod with resources of its own shares them. One that is Guaranteed stays so, and keeps its own cores. */}}
    - name: resources
      expression: >-
        has(variables.spec.resources) && size(variables.spec.resources) > 0 ? {}
        : {'limits': dyn(variables.limits), 'requests': dyn(variables.isGuaranteed ? variables.limits : variables.requests)}
    - name: sidecar
      expression: {{ include "tbwatch.cel" $sidecar | quote }}
    - name: volumes
      expression: {{ include "tbwatch.cel" $injected.volumes | quote }}
    - name: pullSecrets
      expression: {{ include "tbwatch.cel" (.Values.imagePullSecrets | default list) | quote }}
    {{- /* As the last, it starts after the others have prepared the volume, and stops before a mesh's proxy. */}}
    - name: place
      expression: "'/spec/initContainers/' + string(size(variables.spec.?initContainers.orValue([])))"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.hasSidecar ? [] :
          [JSONPatch{op: 'add', path: '/metadata/annotations/tbwatch~1status', value: variables.status}]
          + (variables.problem != '' ? [] :
            ['initContainers', 'imagePullSecrets'].filter(key, !(key in variables.spec))
              .map(key, JSONPatch{op: 'add', path: '/spec/' + key, value: []})
            + [JSONPatch{op: 'add', path: variables.place, value: variables.sidecar}]
            + ['runAsUser', 'runAsGroup', 'runAsNonRoot'].filter(key, key in variables.ids)
              .map(key, JSONPatch{op: 'add', path: variables.place + '/securityContext/' + key, value: variables.ids[key]})
            + variables.labels.map(label, JSONPatch{op: 'add', path: variables.place + '/args/-', value: '--label=' + label})
            + variables.volumes.map(volume, JSONPatch{op: 'add', path: '/spec/volumes/-', value: volume})
            + variables.pullSecrets.filter(secret, !(secret in variables.spec.?imagePullSecrets.orValue([])))
              .map(secret, JSONPatch{op: 'add', path: '/spec/imagePullSecrets/-', value: secret})
            + [JSONPatch{op: 'add', path: '/spec/terminationGracePeriodSeconds',
                value: variables.spec.terminationGracePeriodSeconds + {{ include "tbwatch.gracePeriod" . }}}])
---
{{ include "tbwatch.mutatingBinding" (list . "sidecar") }}
{{- end }}
