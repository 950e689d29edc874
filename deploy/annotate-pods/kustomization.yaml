# Also annotates the pods of nodes that are going away. It is apart from the base because the right to
# patch pods includes their images.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: nodedrift}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --annotate-pods}
  - target: {kind: ClusterRole, name: nodedrift}
    patch: |
      - {op: add, path: /rules/-, value: {apiGroups: [""], resources: [pods], verbs: [patch]}}
