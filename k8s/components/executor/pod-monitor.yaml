apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: toolwire-executor
spec:
  # Gives job="toolwire-executor", which the alerts select.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: toolwire-executor
      app.kubernetes.io/component: executor
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: 15s
