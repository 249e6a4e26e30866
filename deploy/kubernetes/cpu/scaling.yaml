apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: mattestream
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: mattestream }
  minReplicas: 2
  maxReplicas: 8
  metrics: # codecs and mattes run on the CPU, with or without a card
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 70 }
  behavior:
    scaleDown: # slowly, since each pod that leaves makes its streams reconnect
      policies:
        - { type: Pods, value: 1, periodSeconds: 300 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mattestream
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: mattestream }
