# The state that the replicas share. To use a managed Postgres, keep only the first claim, and change the URL.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mattestream-jobs
spec: # set storageClassName if the default class has no ReadWriteMany. The file system must support flock.
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 60Gi } # max_job_bytes, and a margin
---
apiVersion: v1
kind: Service
metadata:
  name: mattestream-database
spec:
  selector: { app.kubernetes.io/name: mattestream-database }
  ports:
    - { name: postgres, port: 5432 }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mattestream-database
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: mattestream-database }
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: mattestream }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mattestream-database
spec:
  serviceName: mattestream-database
  selector:
    matchLabels: { app.kubernetes.io/name: mattestream-database }
  template:
    metadata:
      labels: { app.kubernetes.io/name: mattestream-database }
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999 # the image's postgres
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: postgres
          image: postgres:18
          args: [-c, max_connections=200] # about 12 for each replica
          env:
            - { name: POSTGRES_DB, value: mattestream }
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: { name: mattestream, key: database-password }
          resources:
            requests: { cpu: 100m, memory: 512Mi }
            limits: { memory: 1Gi }
          readinessProbe:
            exec: { command: [pg_isready, --host=127.0.0.1] }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql }
            - { name: run, mountPath: /run/postgresql }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: run, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 5Gi }
