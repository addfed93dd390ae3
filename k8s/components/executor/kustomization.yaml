# Executors beside the workers, with their own scaling and alerts. Needs KEDA, the Prometheus
# Operator, and the Secret toolwire-executor with the keys `store` and `servers.json`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - alerts.yaml
  - deployment.yaml
  - disruption-budget.yaml
  - network-policy.yaml
  - pod-monitor.yaml
  - scaled-object.yaml

configMapGenerator:
  - name: toolwire-executor-settings
    envs: [settings.env]
  - name: toolwire-executor-approval
    files: [approve.json]

replacements:
  - source: {kind: Deployment, name: toolwire, fieldPath: spec.template.spec.containers.0.image}
    targets:
      - select: {kind: Deployment, name: toolwire-executor}
        fieldPaths: [spec.template.spec.containers.0.image]
  - source: {name: toolwire-settings, fieldPath: data.TOOLWIRE_BOOTSTRAP_SERVERS}
    targets:
      - select: {kind: ScaledObject, name: toolwire-executor}
        fieldPaths: [spec.triggers.0.metadata.bootstrapServers]
  - source: {name: toolwire-executor-settings, fieldPath: data.TOOLWIRE_EXECUTOR_GROUP}
    targets:
      - select: {kind: ScaledObject, name: toolwire-executor}
        fieldPaths: [spec.triggers.0.metadata.consumerGroup]
  - source: {name: toolwire-settings, fieldPath: data.TOOLWIRE_OUTPUT_TOPIC}
    targets:
      - select: {kind: ScaledObject, name: toolwire-executor}
        fieldPaths: [spec.triggers.0.metadata.topic]
  - source: {name: toolwire-settings, fieldPath: data.TOOLWIRE_PARTITIONS}
    targets:
      - select: {kind: ScaledObject, name: toolwire-executor}
        fieldPaths: [spec.maxReplicaCount]
