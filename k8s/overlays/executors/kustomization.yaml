# The production overlay, and executors. docs/deploying.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: toolwire

resources:
  - ../production

components:
  - ../../components/executor

patches:
  # The workers' login to Kafka.
  - target: {kind: Deployment, name: toolwire-executor}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: TOOLWIRE_SASL_USERNAME
          valueFrom: {secretKeyRef: {name: toolwire-kafka, key: username}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: kafka, mountPath: /etc/toolwire/kafka, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: kafka, secret: {secretName: toolwire-kafka, defaultMode: 288}}

  - target: {kind: ScaledObject, name: toolwire-executor}
    patch: |
      - {op: replace, path: /spec/minReplicaCount, value: 2}
      - {op: add, path: /spec/triggers/0/authenticationRef, value: {name: toolwire}}
      - {op: add, path: /spec/triggers/0/metadata/sasl, value: scram_sha512}
      - {op: add, path: /spec/triggers/0/metadata/tls, value: enable}

  # The brokers' port.
  - target: {kind: NetworkPolicy, name: toolwire-executor}
    patch: |
      - {op: replace, path: /spec/egress/0/ports/0/port, value: 9093}
