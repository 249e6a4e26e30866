# One chip for each pod. The Ascend device plugin adds its device nodes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mattestream
spec:
  strategy: # with every chip taken, an extra pod would never start
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  template:
    spec:
      containers:
        - name: server
          image: mattestream
          env:
            - { name: MATTESTREAM_DEVICE, value: ascend }
            - { name: ASCEND_CACHE_PATH, value: /var/cache/ascend }
          resources:
            limits:
              huawei.com/Ascend310P: 1
              memory: 7Gi # a chip pins 576 MiB
          startupProbe: # allows for compiling the models
            failureThreshold: 3600
          volumeMounts: # the Ascend runtime adds these only as a node's default runtime, and never in mixed-card mode
            - { name: driver, mountPath: /usr/local/Ascend/driver, readOnly: true }
            - { name: driver-info, mountPath: /etc/ascend_install.info, readOnly: true }
            - { name: compiled-models, mountPath: /var/cache/ascend }
      volumes:
        - { name: driver, hostPath: { path: /usr/local/Ascend/driver, type: Directory } }
        - { name: driver-info, hostPath: { path: /etc/ascend_install.info, type: File } }
        - { name: compiled-models, emptyDir: {} } # a persistent volume saves each new pod the compilation
