apiVersion: apps/v1
kind: Deployment
metadata:
  name: mattestream
spec:
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: mattestream }
  template:
    metadata:
      labels: { app.kubernetes.io/name: mattestream }
    spec:
      terminationGracePeriodSeconds: 620 # the drain's delay and timeout, and a margin
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch # or each start would make the job files group-readable
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: mattestream }
      containers:
        - name: server
          image: mattestream
          ports:
            - { name: http, containerPort: 8000 }
          env:
            - name: MATTESTREAM_API_KEY # the server does not start if it is empty
              valueFrom:
                secretKeyRef: { name: mattestream, key: api-key }
            - name: PGPASSWORD # read by libpq, so the password needs no URL encoding
              valueFrom:
                secretKeyRef: { name: mattestream, key: database-password }
            - { name: MATTESTREAM_DATABASE_URL, value: "postgresql://postgres@mattestream-database/mattestream" }
            - { name: MATTESTREAM_DATA_DIRECTORY, value: /var/lib/mattestream }
            - { name: MATTESTREAM_DEVICE, value: cpu }
            - { name: MATTESTREAM_DRAIN_DELAY, value: "10" } # for every node to drop the endpoint
          resources: # requests default to these; one process fits, and each further one needs 1.25Gi
            limits: { cpu: "4", memory: 6Gi }
          startupProbe: # allows for compiling the kernels on another model of CPU
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: jobs, mountPath: /var/lib/mattestream }
      volumes:
        - { name: tmp, emptyDir: {} }
        - name: jobs
          persistentVolumeClaim: { claimName: mattestream-jobs }
