apiVersion: v1
kind: Service
metadata:
  name: worker
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: execfleet, app.kubernetes.io/component: worker }
  ports: [{ name: http, port: 8005 }]
---
# Each keeps its volume, and so its workspaces, when it is replaced.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: worker
spec:
  serviceName: worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: execfleet, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: execfleet, app.kubernetes.io/component: worker }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8005" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The two drains, and time to store the last results. Raise it with them.
      terminationGracePeriodSeconds: 135
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      # The kubelet reads seccomp profiles from the node's disk, so this copies the worker's there.
      initContainers:
        - name: seccomp
          image: execfleet
          command: [sh, -ec]
          args:
            - |
              cp /opt/execfleet/infra/docker/worker-seccomp.json /seccomp/$HOSTNAME
              mv /seccomp/$HOSTNAME /seccomp/worker.json
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts: [{ name: seccomp, mountPath: /seccomp }]
      containers:
        - name: worker
          image: execfleet
          command: [prepare-worker, execfleet]
          args: [worker]
          env:
            - { name: EXECFLEET_DIR, value: /etc/execfleet }
            - { name: EXECFLEET_DATA_DIR, value: /var/lib/execfleet/node }
            - { name: EXECFLEET_DRAIN, value: 60s }
            # With a blob store, so that scaling down loses none.
            - { name: EXECFLEET_DRAIN_WORKSPACES, value: 60s }
            - { name: EXECFLEET_HOST, value: 0.0.0.0 }
            - { name: EXECFLEET_HEALTH_PORT, value: "8005" }
            - { name: EXECFLEET_CONCURRENCY, value: "8" }
            - { name: EXECFLEET_MEMORY_BUDGET, value: 2g }
          ports: [{ name: http, containerPort: 8005 }]
          startupProbe: { httpGet: { path: /health, port: http }, periodSeconds: 2, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /health, port: http }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /ready, port: http }, timeoutSeconds: 5 }
          # Eight jobs of the policy's default 256m, and 512Mi for the worker itself.
          resources: { requests: { cpu: "2", memory: 2560Mi }, limits: { memory: 2560Mi } }
          # Root and these capabilities last for prepare-worker alone. The worker itself is uid 10001, and has none.
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL], add: [SYS_ADMIN, CHOWN, SETUID, SETGID] }
            seccompProfile: { type: Localhost, localhostProfile: execfleet/worker.json }
            appArmorProfile: { type: Unconfined }
          volumeMounts:
            - { name: settings, mountPath: /etc/execfleet, readOnly: true }
            - { name: data, mountPath: /var/lib/execfleet }
      volumes:
        - { name: settings, secret: { secretName: worker, defaultMode: 288 } } # 0440
        - { name: seccomp, hostPath: { path: /var/lib/kubelet/seccomp/execfleet, type: DirectoryOrCreate } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 20Gi } } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: execfleet, app.kubernetes.io/component: worker }
---
# Needs an adapter that serves this rule of infra/prometheus/rules.yaml as an external metric.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: worker }
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: External
      external:
        metric: { name: "execfleet:unfinished_jobs", selector: { matchLabels: { fleet: default } } }
        # A worker for every eight jobs that wait or run.
        target: { type: AverageValue, averageValue: "8" }
  behavior:
    scaleDown: { stabilizationWindowSeconds: 600 }
