# Memory for twelve partitions, and the Secret toolwire-kafka, which you create.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolwire
spec:
  template:
    spec:
      containers:
        - name: worker
          resources:
            requests:
              memory: 512Mi
            limits:
              memory: 1Gi
          env:
            - name: TOOLWIRE_SASL_USERNAME
              valueFrom:
                secretKeyRef: {name: toolwire-kafka, key: username}
          volumeMounts:
            - name: kafka
              mountPath: /etc/toolwire/kafka
              readOnly: true
      volumes:
        - name: kafka
          secret:
            secretName: toolwire-kafka
            defaultMode: 288 # 0440
