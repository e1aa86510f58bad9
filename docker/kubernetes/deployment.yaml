apiVersion: apps/v1
kind: Deployment
metadata:
  name: bloomsrv
  labels: &labels
    app.kubernetes.io/name: bloomsrv
spec:
  replicas: 3
  selector:
    matchLabels: *labels
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: *labels
    spec:
      # A Service named bloomsrv would otherwise set BLOOMSRV_ variables.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: bloomsrv
          image: bloomsrv
          args: [--resp-port=6379, --stop-delay-ms=5000]
          env:
            - name: BLOOMSRV_TOKEN
              valueFrom:
                secretKeyRef: { name: bloomsrv-token, key: token }
            - name: BLOOMSRV_CLUSTER_URL
              valueFrom:
                secretKeyRef: { name: bloomsrv-database, key: url }
          ports:
            - { name: http, containerPort: 3000 }
            - { name: redis, containerPort: 6379 }
          # A replica that is loading or cut off is alive: restarting it would not help.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            failureThreshold: 2
          # Every replica holds every filter. By default the filters may take 75% of a limit of 1Gi
          # or more, and a smaller part of a lower limit. The rest is for requests, replies and
          # snapshots. See "Memory" in docs/operations.md.
          resources:
            requests: { cpu: "1", memory: 4Gi }
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
