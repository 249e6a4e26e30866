apiVersion: v1
kind: Service
metadata:
  name: mattestream
spec:
  selector: { app.kubernetes.io/name: mattestream }
  ports:
    - { name: http, port: 8000, targetPort: http }
