apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolwire-executor
  labels:
    app.kubernetes.io/name: toolwire-executor
    app.kubernetes.io/component: executor
spec:
  # No `replicas`: applying it would undo what the autoscaler or `kubectl scale` has set.
  selector:
    matchLabels:
      app.kubernetes.io/name: toolwire-executor
      app.kubernetes.io/component: executor
  # One pod at a time, so that an executor that cannot start replaces nothing.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  minReadySeconds: 5
  template:
    metadata:
      labels:
        app.kubernetes.io/name: toolwire-executor
        app.kubernetes.io/component: executor
    spec:
      serviceAccountName: toolwire
      automountServiceAccountToken: false
      # A Service named toolwire-* would add TOOLWIRE_* variables, which are read as settings.
      enableServiceLinks: false
      # As process 1, an executor would ignore a SIGTERM that came while it was still starting.
      shareProcessNamespace: true
      # TOOLWIRE_DRAIN_SECONDS, and time to leave the group.
      terminationGracePeriodSeconds: 90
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
              app.kubernetes.io/name: toolwire-executor
              app.kubernetes.io/component: executor
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: toolwire-executor
              app.kubernetes.io/component: executor
      containers:
        - name: executor
          image: toolwire # from the workers' Deployment
          command: [toolwire, execute]
          envFrom:
            - configMapRef:
                name: toolwire-settings
            - configMapRef:
                name: toolwire-executor-settings
          env:
            - name: TOOLWIRE_STORE
              valueFrom:
                secretKeyRef: {name: toolwire-executor, key: store}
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
          # Servers that it starts over stdio count here too.
          resources:
            requests:
              cpu: 500m
              memory: 256Mi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # `kubectl describe pod` then shows the line that says why an executor stopped.
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: executor, mountPath: /etc/toolwire/executor, readOnly: true}
            - {name: approval, mountPath: /etc/toolwire/approval, readOnly: true}
      volumes:
        - name: executor
          secret:
            secretName: toolwire-executor
            defaultMode: 288 # 0440
        - name: approval
          configMap:
            name: toolwire-executor-approval
