apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../cpu]
patches:
  - path: deployment.yaml
images:
  - { name: mattestream, newName: mattestream, newTag: ascend } # newName: where you pushed it
