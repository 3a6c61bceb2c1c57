# tbwatch on one log directory, with Prometheus, Alertmanager and Grafana. See docs/guides/compose.md.
name: tbwatch

x-tbwatch: &tbwatch
  build:
    context: ../..
    dockerfile: deploy/Containerfile
  user: ${RUN_AS:-65532:65532}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped
  stop_grace_period: 30s  # Longer than --drain-timeout.

services:
  tbwatch:
    <<: *tbwatch
    # Every LOGDIR is /logs in here. Under one name, the runs of the next would join those of the last.
    command: [--listen, "0.0.0.0:9606", --name, "${SOURCE_NAME:-${LOGDIR}}",
              --sink, prometheus, --sink, "sqlite:tbwatch.db", /logs]
    # From .env, if they are set there.
    environment: [TBWATCH_NOTIFY, TBWATCH_NOTIFY_ON, TBWATCH_STALL_AFTER]
    volumes:
      - state:/var/lib/tbwatch
      - type: bind
        source: ${LOGDIR:?Set LOGDIR to the absolute path of the log directory}
        target: /logs
        read_only: true
        bind:
          create_host_path: false  # A misspelt path would be watched for ever.

  serve:
    <<: *tbwatch
    # Open, as `tbwatch serve` is on loopback. Give it tokens before you publish it on another address.
    command: [serve, --listen, "0.0.0.0:9607", --no-auth, --db, tbwatch.db]
    depends_on: [tbwatch]
    ports: ["127.0.0.1:9607:9607"]
    volumes:
      - state:/var/lib/tbwatch

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ${ALERTMANAGER_CONFIG:-./alertmanager.yaml}:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?Set GRAFANA_PASSWORD to a password for the user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tbwatch.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana-datasources.yaml:/etc/grafana/provisioning/datasources/tbwatch.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/tbwatch.yaml:ro
      - ../dashboard.json:/etc/grafana/dashboards/tbwatch.json:ro
      - grafana:/var/lib/grafana

volumes:
  state:
  prometheus:
  alertmanager:
  grafana:
