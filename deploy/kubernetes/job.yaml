# A training Job with tbwatch as a native sidecar, for Kubernetes 1.29 or later.
# Set the two images, the trainer's command and the sinks. See docs/guides/kubernetes-chart.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    spec:
      restartPolicy: Never
      # Shared: the trainer stops first, and then tbwatch needs --drain-timeout and a few seconds.
      terminationGracePeriodSeconds: 120
      enableServiceLinks: false
      # One user for both containers, so that tbwatch can read whatever the trainer writes.
      # For a trainer that needs root, make the ids 0 and runAsNonRoot false. Do not leave them out.
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trainer
          image: YOUR-TRAINER-IMAGE
          command: [python, train.py, --logdir=/logs]
          volumeMounts:
            - {name: logs, mountPath: /logs}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      initContainers:
        - name: tbwatch
          image: YOUR-TBWATCH-IMAGE
          restartPolicy: Always
          args:
            - --logdir=/logs
            # A new pod has a new emptyDir, also under an old name. If the logs outlast the pod or are
            # shared, name their volume instead, or each pod stores every point anew.
            - --name=$(POD_NAMESPACE)/$(POD_NAME)/$(POD_UID)
            - --sink=stats:http://tbwatch-server:9607
            - --state=/var/lib/tbwatch/state
            - --termination-log=/dev/termination-log
            - --drain-timeout=60s
            # Makes it a sidecar: its stop is the pod's end, and damage is skipped in time for the points behind it.
            - --final-drain
            # Other pods cannot reach the metrics. To have them scraped, see network-policy.yaml.
            - --listen=127.0.0.1:9606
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
          # Wrong options show before the training starts. No later probe can disturb the trainer's pod.
          startupProbe:
            exec:
              command:
                - bash
                - -c
                - >-
                  exec 3<>/dev/tcp/127.0.0.1/9606 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3
                  && grep -q '^HTTP/... 200' <&3
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          volumeMounts:
            - {name: logs, mountPath: /logs, readOnly: true}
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
        - {name: tbwatch-state, emptyDir: {}}
        - name: tbwatch-tokens
          secret:
            secretName: tbwatch-tokens
            items: [{key: write, path: write}]
