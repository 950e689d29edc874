# The nodedrift controller. Build the image from the Dockerfile, and name it in an overlay:
#
#   images:
#     - {name: nodedrift, newName: YOUR-REGISTRY/nodedrift, newTag: YOUR-TAG}
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - deployment.yaml
  - service.yaml
labels:
  - pairs:
      app.kubernetes.io/name: nodedrift
