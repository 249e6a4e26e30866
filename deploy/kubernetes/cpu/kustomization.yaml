apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, scaling.yaml, jobs.yaml]
labels: # not in selectors, which would then match the database's pod too
  - pairs: { app.kubernetes.io/name: mattestream }
images:
  - { name: mattestream, newName: mattestream, newTag: cpu } # newName: where you pushed it
