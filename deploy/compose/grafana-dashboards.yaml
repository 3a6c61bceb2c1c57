apiVersion: 1
providers:
  - name: tbwatch
    type: file
    options:
      path: /etc/grafana/dashboards
