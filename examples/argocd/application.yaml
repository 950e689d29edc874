# An Argo CD Application (Argo CD 3.2 or later) whose later waves wait for Karpenter's rollout.
# It needs the rules in argocd-cm.yaml. Give each class and its pools the same sync wave.
#
# Replace the source, or copy syncPolicy into your own.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: nodepools
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://example.com/platform.git
    path: nodepools
    directory:
      recurse: true
  destination:
    server: https://kubernetes.default.svc
    namespace: default
  # Do not add ApplyOutOfSyncOnly=true to syncOptions: Argo CD would then not wait for a pool that it has already applied.
  syncPolicy:
    automated:
      # Pruning a NodePool deletes its nodes.
      prune: false
    # A stalled rollout fails the sync. Each retry takes the newest commit, so the sync goes on
    # when the nodes move again or a revert is pushed.
    retry:
      limit: -1
      refresh: true
