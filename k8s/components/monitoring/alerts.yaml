# "Alerts" in docs/operations.md says what to do about each.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: toolwire
spec:
  groups:
    - name: toolwire
      rules:
        # By namespace, so that a healthy staging does not hide a dead production.
        - alert: ToolwireDown
          expr: |
            (
              group by (namespace) (max_over_time(up{job="toolwire"}[6h]))
              unless group by (namespace) (toolwire_ready == 1)
            )
            or absent_over_time(up{job="toolwire"}[6h])
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: No toolwire worker is ready, so tool calls are not coming out.

        - alert: ToolwireWorkerNotReady
          expr: |
            group by (namespace, pod) (up{job="toolwire"})
            unless group by (namespace, pod) (toolwire_ready == 1)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Worker {{ $labels.pod }} is not ready, and its partitions may be waiting.

        # A worker whose every commit fails keeps showing its last lag, which may be zero.
        - alert: ToolwireStalled
          expr: |
            (
              sum by (namespace, pod) (toolwire_lag_records) > 0
              or sum by (namespace, pod) (increase(toolwire_broker_failures_total[2m])) > 3
            )
            and sum by (namespace, pod) (rate(toolwire_records_total[2m])) == 0
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: Worker {{ $labels.pod }} has lag or failures, and commits no record.

        # One partition can fail again and again while its worker's others flow.
        - alert: ToolwireBrokerFailures
          expr: sum by (namespace) (rate(toolwire_broker_failures_total[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Calls to Kafka keep failing.

        - alert: ToolwireFallingBehind
          expr: |
            sum by (namespace, pod) (toolwire_lag_records)
            / (sum by (namespace, pod) (rate(toolwire_records_total[5m])) > 1) > 30
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Worker {{ $labels.pod }} is {{ $value | humanizeDuration }} of work behind.

        - alert: ToolwireSlow
          expr: |
            histogram_quantile(
              0.99, sum by (namespace, le) (rate(toolwire_latency_seconds_bucket[5m]))
            ) > 5
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: One stream in a hundred waits {{ $value | humanizeDuration }} for its calls.

        # A worker finds a loss as it starts, before its first scrape, where `increase` is blind.
        - alert: ToolwireDataLost
          expr: |
            group by (namespace) (
              increase(toolwire_lost_records_total[30m]) > 0
              or increase(toolwire_lost_streams_total[30m]) > 0
              or (toolwire_lost_records_total > 0 unless toolwire_lost_records_total offset 30m)
              or (toolwire_lost_streams_total > 0 unless toolwire_lost_streams_total offset 30m)
            )
          labels: {severity: critical}
          annotations:
            summary: Retention deleted records that the workers still needed.

        - alert: ToolwireDeadLetters
          expr: sum by (namespace, code) (increase(toolwire_dead_letters_total[15m])) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Records are going to the dead-letter topic as {{ $labels.code }}.

        - alert: ToolwireBrokenInput
          expr: |
            sum by (namespace, code) (
              increase(toolwire_calls_total{code=~"lost_events|invalid_schema"}[15m])
            ) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Calls are rejected as {{ $labels.code }}, which is not the model's doing.

        # `voided` is mostly users who cancel.
        - alert: ToolwireManyRejections
          expr: |
            sum by (namespace) (rate(toolwire_calls_total{status="rejected", code!="voided"}[10m]))
            / (sum by (namespace) (rate(toolwire_calls_total[10m])) > 0.1) > 0.1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of tool calls are rejected."

        - alert: ToolwireBufferNearlyFull
          expr: >-
            max by (namespace, partition)
            (toolwire_buffered_bytes / ignoring (partition) group_left() toolwire_buffer_limit_bytes) > 0.8
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: Partition {{ $labels.partition }} will soon end streams to free memory.

        - alert: ToolwireRebalanceStorm
          expr: max by (namespace) (increase(toolwire_rebalances_total[10m])) > 5
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: The workers' group keeps rebalancing.
