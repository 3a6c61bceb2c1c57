apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}
spec:
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: {{ include "tbwatch.gracePeriod" .Subcharts.tbwatch | add 30 }}
      securityContext: {runAsUser: 1000, runAsGroup: 1000, runAsNonRoot: true}
      initContainers:
        {{- include "tbwatch.sidecar" .Subcharts.tbwatch | nindent 8 }}
      volumes:
        - {name: logs, emptyDir: {}}
        {{- include "tbwatch.volumes" .Subcharts.tbwatch | nindent 8 }}
      containers:
        - name: trainer
          image: YOUR-TRAINER-IMAGE
          command: [python, train.py, --logdir=/logs]
          volumeMounts:
            - {name: logs, mountPath: /logs}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
