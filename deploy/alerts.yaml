# Prometheus rules for tbwatch, described in docs/guides/alerts.md. They need Prometheus 2.42 or later.
# helm/tbwatch/alerts.yaml and deploy/alerts.yaml are the same file.
groups:
  # A run is (namespace, source, run), whichever watchers export it.
  # Rules of a group run in order, so all that use a recorded series are in this one.
  - name: tbwatch-runs
    interval: 1m
    rules:
      # The range keeps a pod that came and went between two evaluations.
      - record: run:tensorboard_last_write:max
        expr: >-
          max by (namespace, source, run) (max_over_time(tensorboard_run_last_write_timestamp_seconds[5m]))

      # An archive's last write also rises while it is backfilled, but never to a recent time. One that
      # was just uploaded has new file times, and old wall times.
      - record: run:tensorboard_last_write:recent
        expr: |-
          run:tensorboard_last_write:max > time() - 600
          unless max by (namespace, source, run) (max_over_time(tensorboard_run_last_wall_time_seconds[5m]))
            < time() - 86400

      - record: run:tensorboard_last_write:growing
        expr: run:tensorboard_last_write:recent > min_over_time(run:tensorboard_last_write:max[15m])

      # Bytes are waiting, and nothing moves.
      - record: sink:tbwatch_lag_bytes:stuck
        expr: |-
          min_over_time(tbwatch_sink_lag_bytes[5m]) > 0
          and delta(tbwatch_sink_lag_bytes[5m]) >= 0
          and increase(tbwatch_points_delivered_total[5m]) == 0

      # A read that hangs, as on a dead NFS mount, is no error, so tbwatch_source_up stays 1.
      - record: source:tbwatch_store_requests:none
        expr: sum without (op) (increase(tbwatch_store_requests_total[10m])) == 0

      # The seconds since a live, unfinished run last wrote, from the watchers that would have seen a write.
      # One that is behind what was seen before has lost the run to another shard, or is still catching up.
      # A source that fails only in part still shows other runs' writes.
      - record: run:tensorboard_silence_seconds:min
        expr: |-
          min without (instance, pod) (
            time() - (
              tensorboard_run_last_write_timestamp_seconds
              >= on (namespace, source, run) group_left ()
              max_over_time(run:tensorboard_last_write:recent[1d])
            )
            unless on (job, instance, source, run) tensorboard_scalar{tag="finished"} == 1
            unless on (job, instance) tbwatch_sink_up{sink=~".*prometheus.*"} == 0
            unless on (job, instance) sink:tbwatch_lag_bytes:stuck{sink=~".*prometheus.*"}
            unless on (job, instance, source) source:tbwatch_store_requests:none
            unless on (job, instance, source) (
              tbwatch_source_up == 0
              unless on (job, instance, source) tensorboard_run_last_write_timestamp_seconds > time() - 300
            )
          )

      # `for` gives a watcher that was away the time to catch up. `keep_firing_for` spans its restart.
      - alert: TensorBoardRunStalled
        expr: |-
          run:tensorboard_silence_seconds:min > 600
          and on (namespace, source, run) max_over_time(run:tensorboard_last_write:growing[1d])
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: critical
        annotations:
          summary: >-
            Run {{ if ne $labels.run "." }}{{ $labels.run }} of {{ end }}{{ $labels.source }}
            has stopped writing.
          description: >-
            It was growing, and has written no scalar for {{ $value | humanizeDuration }}. The job hangs, has
            died, or has ended without saying so. Look at the trainer. To end quietly, a job writes the scalar
            "finished" with the value 1.

      - alert: TensorBoardRunWroteOnce
        expr: |-
          run:tensorboard_silence_seconds:min > 600
          unless on (namespace, source, run) max_over_time(run:tensorboard_last_write:growing[1d])
        for: 5m
        keep_firing_for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            Run {{ if ne $labels.run "." }}{{ $labels.run }} of {{ end }}{{ $labels.source }}
            was seen to write only once.
          description: >-
            That was {{ $value | humanizeDuration }} ago. The job hung or died at its start, or these are old
            logs that were copied in with new file times. Look at the trainer, if there is one.

      - record: run:tensorboard_nonfinite_values:max
        expr: max without (instance, pod) (max_over_time(tensorboard_nonfinite_values_total[5m])) > 0

      # Not increase(): it misses a run that starts with a NaN, and takes a recount by a new pod for news.
      - alert: TensorBoardRunNaN
        expr: |-
          max_over_time(run:tensorboard_nonfinite_values:max[1h])
          and on (namespace, source, run) max_over_time(run:tensorboard_last_write:recent[1d])
          unless on (namespace, source, run) (
            max by (namespace, source, run) (max_over_time(run:tensorboard_nonfinite_values:max[1h]))
            <=
            max by (namespace, source, run) (
              max_over_time(run:tensorboard_nonfinite_values:max[3h] offset 1h)
            )
          )
        labels:
          severity: critical
        annotations:
          summary: >-
            Run {{ if ne $labels.run "." }}{{ $labels.run }} of {{ end }}{{ $labels.source }}
            wrote NaN or infinity.
          description: >-
            It may have diverged; the count so far is {{ $value | printf "%.0f" }}. Look at its curves, and
            resume from an earlier checkpoint. If a tag has such values by design, give it to the prometheus
            sink's exclude_tag.

      - alert: TbwatchSourceHung
        expr: source:tbwatch_store_requests:none and tbwatch_source_up == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.instance }} has stopped looking at {{ $labels.source }}.'
          description: >-
            A request to the storage does not return, as on a dead NFS or FUSE mount. Stall alerts for this
            source are held back. Repair the mount, and restart tbwatch if it does not go on.

      - alert: TbwatchSinkLagging
        expr: |-
          (
            tbwatch_sink_lag_bytes > 2 ^ 20 and deriv(tbwatch_sink_lag_bytes[10m]) >= 0
            or sink:tbwatch_lag_bytes:stuck
          )
          and tbwatch_sink_up == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Sink {{ $labels.sink }} of {{ $labels.instance }} is behind, and is not catching up.
          description: >-
            {{ $value | humanize1024 }}B of event files are waiting. The sink is too slow or hangs, or the
            files cannot be read. Look at the sink's load and tbwatch's log, then send fewer tags or split the
            runs with --shard. Keep the event files until the lag is 0.

  - name: tbwatch-watchers
    interval: 1m
    rules:
      # Under another job name a target is known by what it exported, and then by this alert itself.
      - alert: TbwatchDown
        expr: |-
          up == 0 and on (job, instance) (
            up{job=~".*tbwatch.*"}
            or count_over_time(tbwatch_files[1h])
            or count_over_time(ALERTS{alertname="TbwatchDown", alertstate="firing"}[1h])
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: tbwatch at {{ $labels.instance }} does not answer.
          description: >-
            It has stopped, or Prometheus cannot reach its --listen address. Until it is back, its runs raise
            no alerts. Look at its log, and start it again: it goes on where it stopped.

      - alert: TbwatchSinkFailing
        expr: tbwatch_sink_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Sink {{ $labels.sink }} of {{ $labels.instance }} cannot be written.
          description: >-
            The sink is down, full or refuses the credentials, or the state directory is full. The log event
            sink_failing has the cause. Put that right and keep the event files: tbwatch catches up by itself.

      - alert: TbwatchSourceFailing
        expr: tbwatch_source_up == 0 and on (namespace, source) max_over_time(tbwatch_files[6h]) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.instance }} cannot read all of {{ $labels.source }}.'
          description: >-
            A mount is gone, credentials have expired, or a path's permissions keep tbwatch out. Stall alerts
            for this source may be held back. The log event source_failing has the path and the cause. Put
            that right: tbwatch catches up by itself.

      # A sidecar waits like this for its trainer's directory, so it gets longer.
      - alert: TbwatchSourceMissing
        expr: tbwatch_source_up == 0 unless on (namespace, source) max_over_time(tbwatch_files[6h]) > 0
        for: 30m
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
            Runs that are left off /metrics raise no alerts. Raise the prometheus sink's max_series, or narrow
            it with include_tag or include_run.
