# Synthetic statuses, and the verdicts that examples/argocd and examples/flux must give on them.
# Every object is at generation 2. Flux gets every case as every kind. Argo CD, slow to start, gets
# every case as the first kind, and those marked everyKind as the others too.
kinds:
  - {apiVersion: karpenter.sh/v1, kind: NodePool}
  - {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass}
  - {apiVersion: karpenter.azure.com/v1beta1, kind: AKSNodeClass}
  - {apiVersion: karpenter.k8s.gcp/v1alpha1, kind: GCENodeClass}
  - {apiVersion: eks.amazonaws.com/v1, kind: NodeClass}
  - {apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass}
cases:
  - name: up to date
    everyKind: true
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
        - {type: Drifted, status: "False", reason: UpToDate, observedGeneration: 2, message: "0 of 4 drifted"}
    argocd: {status: Healthy, message: "UpToDate: 0 of 4 drifted"}
    flux: Current
  - name: up to date among other conditions
    status:
      conditions:
        - {type: NodeRegistrationHealthy, status: "False", reason: RegistrationFailed, observedGeneration: 1, message: ""}
        - {type: Drifted, status: "False", reason: UpToDate, observedGeneration: 2, message: "0 of 4 drifted"}
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
    argocd: {status: Healthy, message: "UpToDate: 0 of 4 drifted"}
    flux: Current
  - name: up to date and Ready names no generation
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, message: ""}
        - {type: Drifted, status: "False", reason: UpToDate, observedGeneration: 2, message: "0 of 4 drifted"}
    argocd: {status: Healthy, message: "UpToDate: 0 of 4 drifted"}
    flux: Current
  - name: within tolerance
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
        - {type: Drifted, status: "True", reason: WithinTolerance, observedGeneration: 2, message: "3 of 4 drifted"}
    argocd: {status: Healthy, message: "WithinTolerance: 3 of 4 drifted"}
    flux: Current
  - name: progressing
    everyKind: true
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
        - {type: Drifted, status: "True", reason: Progressing, observedGeneration: 2, message: "3 of 4 drifted"}
    argocd: {status: Progressing, message: "Progressing: 3 of 4 drifted"}
    flux: InProgress
  - name: blocked
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
        - {type: Drifted, status: "True", reason: Blocked, observedGeneration: 2, message: "3 of 4 drifted"}
    argocd: {status: Progressing, message: "Blocked: 3 of 4 drifted"}
    flux: InProgress
  - name: a reason from a later version
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
        - {type: Drifted, status: "True", reason: Rehearsing, observedGeneration: 2, message: "3 of 4 drifted"}
    argocd: {status: Progressing, message: "Rehearsing: 3 of 4 drifted"}
    flux: InProgress
  - name: drift unknown
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
        - {type: Drifted, status: "Unknown", reason: Unknown, observedGeneration: 2, message: "hash versions differ"}
    argocd: {status: Progressing, message: "Unknown: hash versions differ"}
    flux: InProgress
  - name: the class is still being resolved
    status:
      conditions:
        - {type: NodeClassReady, status: "False", reason: NodeClassReadinessUnknown, observedGeneration: 2, message: "Node Class Readiness Unknown"}
        - {type: Ready, status: "False", reason: UnhealthyDependents, observedGeneration: 2, message: "NodeClassReady=False"}
        - {type: Drifted, status: "False", reason: UpToDate, observedGeneration: 2, message: "0 of 0 drifted"}
    argocd: {status: Progressing, message: "Waiting for Karpenter to resolve the pool's class"}
    flux: InProgress
  - name: paused
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
        - {type: Drifted, status: "True", reason: Paused, observedGeneration: 2, message: "3 of 4 drifted"}
    argocd: {status: Suspended, message: "Paused: 3 of 4 drifted"}
    flux: InProgress
  - name: looping
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
        - {type: Drifted, status: "True", reason: Looping, observedGeneration: 2, message: "3 of 4 drifted"}
    argocd: {status: Degraded, message: "Looping: 3 of 4 drifted"}
    flux: Failed
  - name: stalled
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
        - {type: Drifted, status: "True", reason: Stalled, observedGeneration: 2, message: "3 of 4 drifted"}
    argocd: {status: Degraded, message: "Stalled: 3 of 4 drifted"}
    flux: Failed
  - name: stalled, in a class's words
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
        - {type: Drifted, status: "True", reason: Stalled, observedGeneration: 2, message: "Stalled: NodePool web"}
    argocd: {status: Degraded, message: "Stalled: NodePool web"}
    flux: Failed
  - name: a fix of the class was just applied
    status:
      conditions:
        - {type: NodeClassReady, status: "False", reason: UnhealthyDependents, observedGeneration: 2, message: "SubnetsReady=False"}
        - {type: Ready, status: "False", reason: UnhealthyDependents, observedGeneration: 2, message: "NodeClassReady=False"}
        - {type: Drifted, status: "Unknown", reason: Settling, observedGeneration: 2, message: "0 of 4 drifted"}
    argocd: {status: Progressing, message: "Settling: 0 of 4 drifted"}
    flux: InProgress
  - name: stalled and readiness unknown
    status:
      conditions:
        - {type: Ready, status: "Unknown", reason: ReconcilingDependents, observedGeneration: 2, message: "NodeClassReady=Unknown"}
        - {type: Drifted, status: "True", reason: Stalled, observedGeneration: 2, message: "3 of 4 drifted"}
    argocd: {status: Degraded, message: "Stalled: 3 of 4 drifted"}
    flux: Failed
  - name: not ready
    status:
      conditions:
        - {type: Ready, status: "False", reason: UnhealthyDependents, observedGeneration: 2, message: "NodeClassReady=False"}
        - {type: Drifted, status: "False", reason: UpToDate, observedGeneration: 2, message: "0 of 4 drifted"}
    argocd: {status: Degraded, message: "Not ready: NodeClassReady=False"}
    flux: Failed
  - name: not ready and paused
    status:
      conditions:
        - {type: Ready, status: "False", reason: UnhealthyDependents, observedGeneration: 2, message: "NodeClassReady=False"}
        - {type: Drifted, status: "True", reason: Paused, observedGeneration: 2, message: "3 of 4 drifted"}
    argocd: {status: Degraded, message: "Not ready: NodeClassReady=False"}
    flux: Failed
  - name: not ready with no generation and no Drifted
    status:
      conditions:
        - {type: Ready, status: "False", reason: UnhealthyDependents, message: "NodeClassReady=False"}
    argocd: {status: Degraded, message: "Not ready: NodeClassReady=False"}
    flux: Failed
  - name: just applied
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 1, message: ""}
        - {type: Drifted, status: "False", reason: UpToDate, observedGeneration: 1, message: "0 of 4 drifted"}
    argocd: {status: Progressing, message: "Waiting for nodedrift to evaluate generation 2"}
    flux: InProgress
  - name: only Karpenter has seen the apply
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
        - {type: Drifted, status: "False", reason: UpToDate, observedGeneration: 1, message: "0 of 4 drifted"}
    argocd: {status: Progressing, message: "Waiting for nodedrift to evaluate generation 2"}
    flux: InProgress
  - name: only nodedrift has seen the apply
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 1, message: ""}
        - {type: Drifted, status: "False", reason: UpToDate, observedGeneration: 2, message: "0 of 4 drifted"}
    argocd: {status: Progressing, message: "Waiting for Karpenter to observe generation 2"}
    flux: InProgress
  - name: a fix for a loop was just applied
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
        - {type: Drifted, status: "True", reason: Looping, observedGeneration: 1, message: "3 of 4 drifted"}
    argocd: {status: Progressing, message: "Waiting for nodedrift to evaluate generation 2"}
    flux: InProgress
  - name: a fix for readiness was just applied
    status:
      conditions:
        - {type: Ready, status: "False", reason: UnhealthyDependents, observedGeneration: 1, message: "NodeClassReady=False"}
        - {type: Drifted, status: "False", reason: UpToDate, observedGeneration: 2, message: "0 of 4 drifted"}
    argocd: {status: Progressing, message: "Waiting for Karpenter to observe generation 2"}
    flux: InProgress
  - name: stale Drifted comes before not ready
    status:
      conditions:
        - {type: Ready, status: "False", reason: UnhealthyDependents, observedGeneration: 2, message: "NodeClassReady=False"}
        - {type: Drifted, status: "False", reason: UpToDate, observedGeneration: 1, message: "0 of 4 drifted"}
    argocd: {status: Progressing, message: "Waiting for nodedrift to evaluate generation 2"}
    flux: InProgress
  - name: stale Ready comes before stalled
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 1, message: ""}
        - {type: Drifted, status: "True", reason: Stalled, observedGeneration: 2, message: "3 of 4 drifted"}
    argocd: {status: Progressing, message: "Waiting for Karpenter to observe generation 2"}
    flux: InProgress
  - name: Drifted names no generation
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
        - {type: Drifted, status: "False", reason: UpToDate, message: "0 of 4 drifted"}
    argocd: {status: Progressing, message: "Waiting for nodedrift to evaluate generation 2"}
    flux: InProgress
  - name: readiness unknown
    status:
      conditions:
        - {type: Ready, status: "Unknown", reason: ReconcilingDependents, observedGeneration: 2, message: "NodeClassReady=Unknown"}
        - {type: Drifted, status: "False", reason: UpToDate, observedGeneration: 2, message: "0 of 4 drifted"}
    argocd: {status: Progressing, message: "Waiting for Karpenter to report Ready: NodeClassReady=Unknown"}
    flux: InProgress
  - name: within tolerance and no Ready
    status:
      conditions:
        - {type: Drifted, status: "True", reason: WithinTolerance, observedGeneration: 2, message: "3 of 4 drifted"}
    argocd: {status: Progressing, message: "Waiting for Karpenter to report Ready"}
    flux: InProgress
  - name: no Drifted
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
    argocd: {status: Progressing, message: "Waiting for the Drifted condition. Is the nodedrift controller running?"}
    flux: InProgress
  - name: no conditions
    status: {nodes: 0}
    argocd: {status: Progressing, message: "Waiting for Karpenter to report Ready"}
    flux: InProgress
  - name: no status
    argocd: {status: Progressing, message: "Waiting for Karpenter to report Ready"}
    # Flux's CEL cannot ask whether status exists. The expression fails, and Flux keeps polling.
    flux: Unknown
  - name: being deleted
    deletionTimestamp: "2026-01-01T00:00:00Z"
    status:
      conditions:
        - {type: Ready, status: "True", reason: Ready, observedGeneration: 2, message: ""}
        - {type: Drifted, status: "False", reason: UpToDate, observedGeneration: 2, message: "0 of 4 drifted"}
    argocd: {status: Progressing, message: "Pending deletion"}
    flux: InProgress
