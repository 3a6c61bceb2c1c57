# This notifies nobody. Copy it, give the receiver an address, and name the copy in ALERTMANAGER_CONFIG.
route:
  receiver: operator
  group_by: [alertname, source]

receivers:
  - name: operator
    # webhook_configs:
    #   - url: https://hooks.example.com/tbwatch
    # slack_configs:
    #   - api_url: https://hooks.example.com/your-incoming-webhook
    #     text: "{{ range .Alerts }}{{ .Annotations.summary }} {{ .Annotations.description }}\n{{ end }}"
