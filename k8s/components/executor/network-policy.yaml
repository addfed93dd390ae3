apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: toolwire-executor
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: toolwire-executor
      app.kubernetes.io/component: executor
  policyTypes: [Ingress, Egress]
  ingress:
    # Prometheus. The kubelet's probes are always let in.
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - {protocol: TCP, port: 8080}
  egress:
    # Kafka
    - ports:
        - {protocol: TCP, port: 9092}
    # The store, and the tool servers
    - ports:
        - {protocol: TCP, port: 5432}
        - {protocol: TCP, port: 443}
    # DNS, wherever it is: a node-local cache belongs to no namespace.
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
