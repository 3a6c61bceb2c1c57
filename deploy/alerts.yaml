# Prometheus rules for tbwatch, described in docs/guides/alerts.md. They need Prometheus 2.42 or later.
# helm/tbwatch/alerts.yaml and deploy/alerts.yaml are the same file.
groups:
  # tbwatch judges the runs, and has news only of those whose owner should be told.
  # `without` makes one alert of all the watchers that have it. The range spans a restart, and keeps what a pod
  # said just before its end.
  - name: tbwatch-runs
    interval: 1m
    rules:
      - alert: TensorBoardRunFailed
        expr: |-
          max without (job, instance, pod, event) (
            max_over_time(tensorboard_run_news_timestamp_seconds{event="failed"}[10m])
          ) > time() - 3600
        labels:
          severity: critical
        annotations:
          summary: >-
            Run {{ if ne $labels.run "." }}{{ $labels.run }} of {{ end }}{{ $labels.source }}
            has failed.
          description: >-
            Its command did not exit with 0, or its process went before it had finished. Look at the trainer's
            log.

      # A watcher that has only the files gives way to one that knows more.
      - alert: TensorBoardRunStalled
        expr: |-
          max without (job, instance, pod, event) (
            max_over_time(tensorboard_run_news_timestamp_seconds{event="stalled"}[10m])
          )
          unless on (namespace, source, run)
            max_over_time(tensorboard_run_state{state=~"finished|failed"}[10m])
        labels:
          severity: critical
        annotations:
          summary: >-
            Run {{ if ne $labels.run "." }}{{ $labels.run }} of {{ end }}{{ $labels.source }}
            has stalled.
          description: >-
            It has not finished, and has written nothing for far longer than its usual pauses. The job hangs,
            or has died on another machine. Look at the trainer. If it only pauses that long, set --stall-
            after.

      - alert: TensorBoardRunSilent
        expr: |-
          max without (job, instance, pod, event) (
            max_over_time(tensorboard_run_news_timestamp_seconds{event="silent"}[10m])
          ) > time() - 3600
          unless on (namespace, source, run)
            max_over_time(tensorboard_run_state{state=~"finished|failed|ended|stalled"}[10m])
        labels:
          severity: info
        annotations:
          summary: >-
            Run {{ if ne $labels.run "." }}{{ $labels.run }} of {{ end }}{{ $labels.source }}
            has stopped writing.
          description: >-
            Nothing says whether it has finished, hangs or has died. To end quietly, a job writes the scalar
            "finished" with the value 1.

      - alert: TensorBoardRunNaN
        expr: |-
          max without (job, instance, pod, event) (
            max_over_time(tensorboard_run_news_timestamp_seconds{event="nonfinite"}[1h])
          ) > time() - 3600
        labels:
          severity: critical
        annotations:
          summary: >-
            Run {{ if ne $labels.run "." }}{{ $labels.run }} of {{ end }}{{ $labels.source }}
            wrote NaN or infinity.
          description: >-
            A loss or the gradient norm is no longer a number. `tbwatch check` gives the tag and the step.
            Resume from a checkpoint before that step.

      - alert: TensorBoardRunDiverged
        expr: |-
          max without (job, instance, pod, event) (
            max_over_time(tensorboard_run_news_timestamp_seconds{event="diverged"}[1h])
          ) > time() - 3600
        labels:
          severity: warning
        annotations:
          summary: >-
            Run {{ if ne $labels.run "." }}{{ $labels.run }} of {{ end }}{{ $labels.source }}
            has diverged.
          description: >-
            A training loss has jumped far above its recent level, and stays there. `tbwatch check` gives the
            tag, the step and the numbers.

      - alert: TensorBoardRunRestartLoop
        expr: |-
          max without (job, instance, pod, event) (
            max_over_time(tensorboard_run_news_timestamp_seconds{event="restart_loop"}[1h])
          ) > time() - 3600
        labels:
          severity: warning
        annotations:
          summary: >-
            Run {{ if ne $labels.run "." }}{{ $labels.run }} of {{ end }}{{ $labels.source }}
            keeps starting again.
          description: >-
            Three starts in a row got no further. Look at the trainer's log for what ends each one.

  - name: tbwatch-watchers
    interval: 1m
    rules:
      # A target is known by what it exported, and then by this alert itself. A sidecar ends with its pod.
      - alert: TbwatchDown
        expr: |-
          (
            last_over_time({__name__=~"tbwatch_labels|tbwatch_server_points_total"}[1h])
            or on (job, instance, pod)
            max without (alertname, alertstate) (last_over_time(ALERTS{alertname="TbwatchDown"}[1h]))
          )
          and on (job, instance, pod) up == 0
          unless on (job, instance, pod) last_over_time(tbwatch_sidecar[1h])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: tbwatch at {{ $labels.instance }} does not answer.
          description: >-
            It has stopped, or Prometheus cannot reach its --listen address. Until it is back, its runs raise
            no alerts. Look at its log, and start it again: it goes on where it stopped.

      # Only for a target's first day: after that, it may be a pod that answered and has ended.
      - alert: TbwatchUnreachable
        expr: |-
          up == 0 and max_over_time(up{job=~".*tbwatch.*"}[1d]) == 0 unless up offset 1d
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: tbwatch at {{ $labels.instance }} has never answered.
          description: >-
            It has not started, it listens on loopback, or a network policy keeps Prometheus out. Until it
            answers, its runs raise no alerts. Compare its --listen address with the target's.

      - alert: TbwatchNotifyFailing
        expr: tbwatch_notify_up == 0
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} cannot notify {{ $labels.recipient }}.'
          description: >-
            The service is down, or refuses the URL. tbwatch's log has the cause, and `tbwatch notify` sends a
            trial message.

      - alert: TbwatchSinkFailing
        expr: tbwatch_sink_up == 0
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: Sink {{ $labels.sink }} of {{ $labels.instance }} cannot be written.
          description: >-
            The sink is down, full or refuses the credentials, or the state directory is full. The log event
            sink_failing has the cause. Put that right and keep the event files: tbwatch catches up by itself.

      - alert: TbwatchSinkLagging
        expr: |-
          (
            tbwatch_sink_lag_bytes > 2 ^ 20 and deriv(tbwatch_sink_lag_bytes[10m]) >= 0
            or min_over_time(tbwatch_sink_lag_bytes[5m]) > 0
              and delta(tbwatch_sink_lag_bytes[5m]) >= 0
              and increase(tbwatch_points_delivered_total[5m]) == 0
          )
          and tbwatch_sink_up == 1
        for: 15m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: Sink {{ $labels.sink }} of {{ $labels.instance }} is behind, and is not catching up.
          description: >-
            {{ $value | humanize1024 }}B of event files are waiting. The sink is too slow or hangs, or the
            files cannot be read. Look at the sink's load and tbwatch's log, then send fewer tags or split the
            runs with --shard. Keep the event files until the lag is 0.

      - alert: TbwatchSourceFailing
        expr: tbwatch_source_up == 0 and on (namespace, source) max_over_time(tbwatch_files[6h]) > 0
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.instance }} cannot read all of {{ $labels.source }}.'
          description: >-
            A mount is gone or hangs, credentials have expired, or a path's permissions keep tbwatch out.
            Meanwhile its runs are not called stalled. The log event source_failing or hung has the cause. Put
            that right: tbwatch catches up by itself.

      # A sidecar waits like this for its trainer's directory, so it gets longer.
      - alert: TbwatchSourceMissing
        expr: tbwatch_source_up == 0 unless on (namespace, source) max_over_time(tbwatch_files[6h]) > 0
        for: 30m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} is still waiting for {{ $labels.source }}.'
          description: >-
            The path or the credentials are wrong, or the trainer has not made its log directory. The log
            event source_failing has the cause. Compare the path with the one that the trainer writes to.

      # increase() misses what a process counted before its first scrape. So each of the next rules asks for a
      # count that is higher than an hour ago, or is new, or comes from a process that has restarted since.
      - alert: TbwatchBytesLost
        expr: |-
          max_over_time(tbwatch_lost_bytes_total[1h]) > 0
          unless max_over_time(tbwatch_lost_bytes_total[1h])
            <= last_over_time(tbwatch_lost_bytes_total[3h] offset 1h)
          or tbwatch_lost_bytes_total > 0
          and on (job, instance) changes(process_start_time_seconds[1h]) > 0
        labels:
          severity: critical
        annotations:
          summary: Event data of {{ $labels.source }} vanished before sink {{ $labels.sink }} had it.
          description: >-
            Files were deleted or overwritten with {{ $value | humanize1024 }}B unread. The log events
            file_gone and file_replaced name them. Put them back if there is a copy, and from now on keep
            event files until tbwatch_sink_lag_bytes is 0.

      - alert: TbwatchDamageSkipped
        expr: |-
          max_over_time(tbwatch_damaged_bytes_total[1h]) > 0
          unless max_over_time(tbwatch_damaged_bytes_total[1h])
            <= last_over_time(tbwatch_damaged_bytes_total[3h] offset 1h)
          or tbwatch_damaged_bytes_total > 0
          and on (job, instance) changes(process_start_time_seconds[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: Event files of {{ $labels.source }} are damaged.
          description: >-
            {{ $value | humanize1024 }}B could not be decoded, as after a crash, a full disk or two writers on
            one file. The log events damage_skipped and damage_at_end name the files. If there is a good copy,
            put it back and run tbwatch reset for each sink.

      - alert: TbwatchPointsRefused
        expr: |-
          max_over_time(tbwatch_points_refused_total[1h]) > 0
          unless max_over_time(tbwatch_points_refused_total[1h])
            <= last_over_time(tbwatch_points_refused_total[3h] offset 1h)
          or tbwatch_points_refused_total > 0
          and on (job, instance) changes(process_start_time_seconds[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: Sink {{ $labels.sink }} of {{ $labels.instance }} refuses points as {{ $labels.reason }}.
          description: >-
            It cannot hold their content, and they are not sent again. Leave their tags out with the sink's
            exclude_tag, or add a sink that takes every point, such as sqlite.

      - alert: TbwatchSeriesEvicted
        expr: |-
          max_over_time(tbwatch_series_evicted_total[1h]) > 0
          unless max_over_time(tbwatch_series_evicted_total[1h])
            <= last_over_time(tbwatch_series_evicted_total[3h] offset 1h)
          or tbwatch_series_evicted_total > 0
          and on (job, instance) changes(process_start_time_seconds[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has more series than max_series.'
          description: >-
            Some latest values are left off /metrics. Raise the prometheus sink's max_series, or narrow it with
            include_tag or include_run.

  - name: tbwatch-server
    interval: 1m
    rules:
      # A full disk fails only the writes.
      - alert: TbwatchDatabaseFailing
        expr: |-
          tbwatch_server_database_up == 0
          or tbwatch_server_database_up and on (job, instance) (
            sum by (job, instance) (rate(tbwatch_server_requests_total{route="/api/v1/ingest",status="503"}[5m]))
            / sum by (job, instance) (rate(tbwatch_server_requests_total{route="/api/v1/ingest"}[5m])) > 0.5
          )
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: The server at {{ $labels.instance }} cannot store points.
          description: >-
            Its database is down, full or far too slow. The log event database_failing has the cause. Watchers
            catch up by themselves, but a job that ends meanwhile may take its last points with it.

      - alert: TbwatchTokensBroken
        expr: tbwatch_server_tokens_valid == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The tokens file of {{ $labels.instance }} is broken.
          description: >-
            The tokens from before stay in force, also those that you meant to take away, and the server would
            not start again. The log event tokens_broken has the cause. Put the file right: it is read again by
            itself.
