{{- /* Warns of an annotation that does not do what it should. Only a controller would see a pod's warning, so workloads get it too. */}}
{{- if (.Values.inject).enabled }}
{{- $policy := list . "warnings" }}
{{- $pod := "dyn(object).spec.?jobTemplate.?spec.orValue(dyn(object).spec).?template.orValue(dyn(object))" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "tbwatch.policyMetadata" $policy }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [statefulsets, deployments]}
  matchConditions:
    - name: annotated
      expression: >-
        {{ include "tbwatch.isAnnotated" "object.metadata" }}
        || {{ include "tbwatch.isAnnotated" (print $pod ".?metadata") }}
  variables:
    - name: pod
      expression: {{ $pod }}
    {{- include "tbwatch.podVariables" (include "tbwatch.injected" . | fromJson) | nindent 4 }}
    - name: recorded
      expression: string(variables.annotations[?'tbwatch/status'].orValue(''))
    - name: warning
      expression: >-
        variables.hasSidecar ? (variables.recorded.startsWith('Sidecar added, but') ? variables.recorded : '')
        : !{{ include "tbwatch.isAnnotated" "variables.pod.?metadata" }}
          ? 'No sidecar: the annotation is on the ' + request.kind.kind + '. Move it to the template of its pods.'
        : variables.problem != '' ? variables.status
        : request.kind.kind == 'Pod'
          ? 'No sidecar: check that inject.namespaceSelector has this namespace, and that the feature gate MutatingAdmissionPolicy is on.'
        : variables.doubt != '' ? variables.status
        : ''
  validations:
    - expression: variables.warning == ''
      messageExpression: variables.warning
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "tbwatch.policyMetadata" $policy }}
spec:
  policyName: {{ include "tbwatch.policyName" $policy }}
  validationActions: [Warn]
{{- end }}
