apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: toolwire-executor
spec:
  maxUnavailable: 1
  # While Kafka or the store is down no executor is ready, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: toolwire-executor
      app.kubernetes.io/component: executor
