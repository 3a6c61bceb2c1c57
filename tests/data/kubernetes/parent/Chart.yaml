apiVersion: v2
name: training
version: 1.0.0
dependencies:
  - {name: tbwatch, version: 0.1.0, repository: "file://../../../../helm/tbwatch"}
