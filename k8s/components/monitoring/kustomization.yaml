# Scraping and alerts. Needs the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - alerts.yaml
  - pod-monitor.yaml
