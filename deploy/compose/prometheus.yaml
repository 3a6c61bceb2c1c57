global:
  scrape_interval: 15s

rule_files: [alerts.yaml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: tbwatch
    static_configs:
      - targets: ["tbwatch:9606", "serve:9607"]
