# A training Job with tbwatch as an ordinary container, for clusters without native sidecars.
# Set the images, the trainer's args and the sinks. See docs/guides/kubernetes-chart.md.
#
# A trainer that is killed cannot write a file to say so. Instead it holds a pipe open, which the kernel
# closes however it ends. The container `lookout` then makes the file that tbwatch waits for.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  # A training that went well is not run again because a sink was down. Before Kubernetes 1.26, replace
  # this with `backoffLimit: 0`.
  podFailurePolicy:
    rules:
      - action: Count
        onExitCodes: {containerName: trainer, operator: NotIn, values: [0]}
      - action: FailJob
        onExitCodes: {containerName: tbwatch, operator: NotIn, values: [0]}
  template:
    spec:
      # Not OnFailure: that would restart the trainer alone, after tbwatch has gone.
      restartPolicy: Never
      # Shared: the trainer stops first, and then tbwatch needs --drain-timeout and a few seconds.
      terminationGracePeriodSeconds: 120
      enableServiceLinks: false
      # One user for all containers, so that tbwatch can read whatever the trainer writes.
      # For a trainer that needs root, make the ids 0 and runAsNonRoot false. Do not leave them out.
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trainer
          image: YOUR-TRAINER-IMAGE
          command:
            - sh
            - -c
            - until [ -p /lifecycle/alive ]; do sleep 1; done; exec "$@" 9>/lifecycle/alive
            - sh
          args: [python, train.py, --logdir=/logs]
          volumeMounts:
            - {name: logs, mountPath: /logs}
            - {name: lifecycle, mountPath: /lifecycle}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
        - name: lookout
          image: YOUR-TBWATCH-IMAGE
          command:
            - sh
            - -c
            - trap '' TERM; mkfifo /lifecycle/alive && cat /lifecycle/alive && touch /lifecycle/done
          volumeMounts:
            - {name: lifecycle, mountPath: /lifecycle}
          resources:
            requests: {cpu: 1m, memory: 16Mi}
            limits: {memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
        - name: tbwatch
          image: YOUR-TBWATCH-IMAGE
          args:
            - --logdir=/logs
            # A new pod has a new emptyDir, also under an old name. If the logs outlast the pod or are
            # shared, name their volume instead, or each pod stores every point anew.
            - --name=$(POD_NAMESPACE)/$(POD_NAME)/$(POD_UID)
            - --sink=stats:http://tbwatch-server:9607
            - --state=/var/lib/tbwatch/state
            - --termination-log=/dev/termination-log
            - --drain-timeout=60s
            # Other pods cannot reach the metrics. To have them scraped, see network-policy.yaml.
            - --listen=127.0.0.1:9606
            - --exit-when=/lifecycle/done
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            - {name: TBWATCH_STATS_TOKEN_FILE, value: /etc/tbwatch/tokens/write}
            # To be told of this job where the server tells no one:
            # - {name: TBWATCH_NOTIFY, valueFrom: {secretKeyRef: {name: tbwatch-notify, key: urls}}}
          # An eviction signals all containers at once. This holds tbwatch back for the trainer's last flush.
          lifecycle:
            preStop:
              exec:
                command: [sh, -c, "until [ -e /lifecycle/done ]; do sleep 1; done"]
          volumeMounts:
            - {name: logs, mountPath: /logs, readOnly: true}
            - {name: lifecycle, mountPath: /lifecycle, readOnly: true}
            - {name: tbwatch-state, mountPath: /var/lib/tbwatch}
            - {name: tbwatch-tokens, mountPath: /etc/tbwatch/tokens, readOnly: true}
          resources:
            requests: {cpu: 50m, memory: 96Mi}
            limits: {memory: 512Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: logs, emptyDir: {}}
        # Never a shared volume: an earlier pod's `done` would end tbwatch at its start.
        - {name: lifecycle, emptyDir: {}}
        - {name: tbwatch-state, emptyDir: {}}
        - name: tbwatch-tokens
          secret:
            secretName: tbwatch-tokens
            items: [{key: write, path: write}]
