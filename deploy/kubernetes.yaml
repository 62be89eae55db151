# Warpseal nodes on PostgreSQL, each with a GPU. docs/operations.md says how to make the two Secrets.
# Set `image` to a build of deploy/Dockerfile, in both places.
apiVersion: v1
kind: ConfigMap
metadata:
  name: warpseal
data:
  WARPSEAL_SERVER_LISTEN: tls://0.0.0.0:7420
  WARPSEAL_SERVER_HTTP: https://0.0.0.0:8200
  WARPSEAL_SERVER_STOP_PAUSE: 10s
  WARPSEAL_TLS_CERTIFICATE: /tls/tls.crt
  WARPSEAL_TLS_KEY: /tls/tls.key
  WARPSEAL_STORE_MASTER_KEY: file:/keys/master.key
  WARPSEAL_MONITOR_LISTEN: 0.0.0.0:7421
  WARPSEAL_MONITOR_ALLOW_REMOTE: "true"
  WARPSEAL_LOG_FORMAT: json
---
apiVersion: v1
kind: Service
metadata:
  name: warpseal
spec:
  selector: {app: warpseal}
  ports:
    - {name: native, port: 7420}
    - {name: transit, port: 8200}
---
# Gives each pod a name, and Prometheus its targets.
apiVersion: v1
kind: Service
metadata:
  name: warpseal-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: warpseal}
  ports:
    - {name: monitor, port: 7421}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: warpseal
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: warpseal}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: warpseal
spec:
  serviceName: warpseal-nodes
  replicas: 2
  selector:
    matchLabels: {app: warpseal}
  template:
    metadata:
      labels: {app: warpseal}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause, and then a minute for clients to read their last replies.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 7420
        runAsGroup: 7420
        fsGroup: 7420
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: warpseal}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      initContainers:
        # The first pod makes the store, and the others check that their key opens it.
        - name: init
          image: warpseal
          args: [init, /data, --if-absent, --no-token]
          envFrom: &settings
            - configMapRef: {name: warpseal}
          env: &environment
            - name: WARPSEAL_SERVER_NODE
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: WARPSEAL_STORE_URL
              valueFrom:
                secretKeyRef: {name: warpseal, key: store-url}
          volumeMounts: &mounts
            - {name: data, mountPath: /data}
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: warpseal
          image: warpseal
          args: [serve, --data, /data]
          envFrom: *settings
          env: *environment
          volumeMounts: *mounts
          securityContext: *confined
          ports:
            - {name: native, containerPort: 7420}
            - {name: transit, containerPort: 8200}
            - {name: monitor, containerPort: 7421}
          resources:
            requests: {cpu: "4", memory: 4Gi}
            # Remove the GPU to run on the CPU.
            limits: {memory: 4Gi, nvidia.com/gpu: 1}
          startupProbe:
            httpGet: {path: /livez, port: monitor}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /livez, port: monitor}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            periodSeconds: 2
            failureThreshold: 2
      volumes:
        - name: keys
          secret: {secretName: warpseal, defaultMode: 288} # 0440
        - name: tls
          secret: {secretName: warpseal-tls, defaultMode: 288}
        - name: tmp
          emptyDir: {}
  # Each node's audit log, and the mark by which it notices a store that was put back.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
