apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolwire
  labels:
    app.kubernetes.io/name: toolwire
    app.kubernetes.io/component: worker
spec:
  # No `replicas`: applying it would undo what the autoscaler or `kubectl scale` has set.
  selector:
    matchLabels:
      app.kubernetes.io/name: toolwire
      app.kubernetes.io/component: worker
  # One pod at a time, so that a worker that cannot start replaces nothing.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  minReadySeconds: 5
  template:
    metadata:
      labels:
        app.kubernetes.io/name: toolwire
        app.kubernetes.io/component: worker
    spec:
      serviceAccountName: toolwire
      automountServiceAccountToken: false
      # A Service named toolwire-* would add TOOLWIRE_* variables, which are read as settings.
      enableServiceLinks: false
      # As process 1, a worker would ignore a SIGTERM that came while it was still starting.
      shareProcessNamespace: true
      # TOOLWIRE_DRAIN_SECONDS, and time to leave the group.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: toolwire
              app.kubernetes.io/component: worker
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: toolwire
              app.kubernetes.io/component: worker
      containers:
        - name: worker
          image: toolwire
          command: [toolwire, worker]
          envFrom:
            - configMapRef:
                name: toolwire-settings
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          # A worker uses one core at most, so a CPU limit could only delay its heartbeats.
          resources:
            requests:
              cpu: "1"
              memory: 256Mi
            limits:
              memory: 768Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # `kubectl describe pod` then shows the line that says why a worker stopped.
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: tools
              mountPath: /etc/toolwire/tools
              readOnly: true
      volumes:
        - name: tools
          configMap:
            name: toolwire-tools
