apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: toolwire-executor
spec:
  scaleTargetRef:
    name: toolwire-executor
  # Never zero: a held call makes no lag, and only a running executor sees its approval.
  minReplicaCount: 1
  maxReplicaCount: 6 # from TOOLWIRE_PARTITIONS
  advanced:
    horizontalPodAutoscalerConfig:
      # One slow call holds its partition's offset, so lag must outlast a call before it counts.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 90
          policies:
            - {type: Pods, value: 2, periodSeconds: 60}
        scaleDown:
          stabilizationWindowSeconds: 600
          policies:
            - {type: Pods, value: 1, periodSeconds: 300}
  triggers:
    - type: kafka
      metricType: AverageValue
      metadata:
        bootstrapServers: kafka:9092 # from TOOLWIRE_BOOTSTRAP_SERVERS
        consumerGroup: toolwire-executors # from TOOLWIRE_EXECUTOR_GROUP
        topic: tool-calls # from TOOLWIRE_OUTPUT_TOPIC
        # One executor for this many envelopes of lag.
        lagThreshold: "500"
        offsetResetPolicy: earliest
        allowIdleConsumers: "false"
        excludePersistentLag: "false"
        version: 2.1.0
