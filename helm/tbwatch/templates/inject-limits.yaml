{{- /* Fits an added sidecar's resources into each LimitRange of its namespace, which would else refuse the pod. */}}
{{- if (.Values.inject).enabled }}
{{ include "tbwatch.mutatingPolicy" (list . "limits") }}
  paramKind: {apiVersion: v1, kind: LimitRange}
  variables:
    - name: index
      expression: >-
        object.metadata.annotations[?'tbwatch/status'].orValue('').startsWith('Sidecar added')
        ? object.spec.?initContainers.orValue([]).map(c, c.name).indexOf('tbwatch') : -1
    - name: ranges
      expression: params.spec.?limits.orValue([]).filter(range, range.type == 'Container')
    - name: range
      expression: variables.ranges[0]
    {{- range list "limits" "requests" }}
    - name: {{ . }}
      expression: >-
        object.spec.initContainers[variables.index].resources.?{{ . }}.orValue({}).transformMap(name, amount,
          quantity(amount).isLessThan(quantity(variables.range.?min[?name].orValue(amount))) ? variables.range.min[name]
          : quantity(amount).isGreaterThan(quantity(variables.range.?max[?name].orValue(amount))) ? variables.range.max[name]
          : amount)
    {{- end }}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.index < 0 || size(variables.ranges) == 0 ? [] :
          [JSONPatch{op: 'add', path: '/spec/initContainers/' + string(variables.index) + '/resources', value: {
            'limits': dyn(variables.limits),
            'requests': dyn(variables.requests.transformMap(name, amount,
              variables.range.?maxLimitRequestRatio[?name].hasValue() ? variables.limits[?name].orValue(amount) : amount))}}]
---
{{ include "tbwatch.mutatingBinding" (list . "limits") }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
{{- end }}
