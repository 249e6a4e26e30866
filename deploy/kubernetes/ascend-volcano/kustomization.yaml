# For the device plugin's Volcano variant, which allocates a chip only to a pod that Volcano has scheduled.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../ascend]
patches:
  - target: { kind: Deployment, name: mattestream }
    patch: |
      - { op: add, path: /spec/template/spec/schedulerName, value: volcano }
