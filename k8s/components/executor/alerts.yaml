# "Executors" in docs/operations.md says what to do about each.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: toolwire-executor
spec:
  groups:
    - name: toolwire-executor
      rules:
        # A crashed pod's successor may record them before its first scrape, where `increase` is blind.
        - alert: ToolwireUnknownOutcomes
          expr: |
            group by (namespace) (
              increase(toolwire_executor_outcomes_total{outcome="unknown"}[30m]) > 0
              or (
                toolwire_executor_outcomes_total{outcome="unknown"} > 0
                unless toolwire_executor_outcomes_total{outcome="unknown"} offset 30m
              )
            )
          labels: {severity: critical}
          annotations:
            summary: Some tools may have run, and nobody knows whether they did.

        - alert: ToolwireExecutorsDown
          expr: |
            (
              group by (namespace) (max_over_time(up{job="toolwire-executor"}[6h]))
              unless group by (namespace) (toolwire_executor_ready == 1)
            )
            or absent_over_time(up{job="toolwire-executor"}[6h])
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: No executor is ready, so tool calls are not running.

        - alert: ToolwireToolServerAway
          expr: min by (namespace, server) (toolwire_executor_server_up) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: An executor cannot reach the tool server {{ $labels.server }}.
