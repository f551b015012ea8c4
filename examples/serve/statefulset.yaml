# The service on Kubernetes. Pod 0 holds the front, and every pod a shard.
# docs/services.md says how to use it.
apiVersion: v1
kind: Service
metadata: {name: serve}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a pod is ready only once it has found pod 0
  selector: {app: serve}
---
apiVersion: v1
kind: Service
metadata: {name: search}
spec:
  selector: {statefulset.kubernetes.io/pod-name: serve-0}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: serve}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: serve}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: serve}
spec:
  serviceName: serve
  replicas: 3
  podManagementPolicy: Parallel # the job starts only when the first three have come
  updateStrategy:
    rollingUpdate: {partition: 1} # so that an update leaves the front running
  selector: {matchLabels: {app: serve}}
  template:
    metadata: {labels: {app: serve}}
    spec:
      terminationGracePeriodSeconds: 15
      containers:
        - name: serve
          image: registry.example.com/serve
          # A pod beyond the first three is an added shard, and its size must exceed its number.
          command:
            - sh
            - -c
            - TROUPE_SIZE=`expr $TROUPE_RANK + 1`; [ $TROUPE_SIZE -gt 3 ] || TROUPE_SIZE=3; export TROUPE_SIZE; exec serve -shards 3 -addr :8080 -admin :8081
          env:
            - name: TROUPE_RANK
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - {name: TROUPE_ADDR, value: "serve-0.serve:7070"}
            - {name: TROUPE_SECRET_FILE, value: /secrets/secrets}
          readinessProbe:
            httpGet: {path: /healthz, port: 8081}
            periodSeconds: 2
          volumeMounts: [{name: secrets, mountPath: /secrets, readOnly: true}]
      volumes:
        - name: secrets
          secret: {secretName: serve}
