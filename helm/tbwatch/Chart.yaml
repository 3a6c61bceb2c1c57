apiVersion: v2
name: tbwatch
description: Forward every TensorBoard scalar, from a sidecar, a watcher or a backfill
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0" # Native sidecars, and the label with a StatefulSet pod's index.
