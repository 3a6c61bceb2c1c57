# A training Job with tbwatch as a native sidecar, for Kubernetes 1.29 or later.
# Set the two images, the trainer's command and the sinks. See docs/kubernetes.md.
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
            # If pods share the volume, give it one fixed name, or each pod stores every point anew.
            - --name=$(POD_NAMESPACE)/$(POD_NAME)
            - --sink=stats:http://tbwatch-server:9607
            - --sink=prometheus
            - --state=/var/lib/tbwatch/state
            - --drain-timeout=60s
            # The logs go with the pod, so damage is skipped in time for the points behind it.
            - --final-drain
            - --listen=0.0.0.0:9606
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: TBWATCH_STATS_TOKEN_FILE, value: /etc/tbwatch/tokens/write}
          ports:
            - {name: tbwatch, containerPort: 9606}
          # Wrong options show before the training starts. No later probe can disturb the trainer's pod.
          startupProbe:
            httpGet: {path: /readyz, port: 9606}
            periodSeconds: 1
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
