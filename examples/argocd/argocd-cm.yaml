# Argo CD health for Karpenter's NodePool and the providers' node classes. It reads the Drifted
# condition that "nodedrift controller" writes: without the controller nothing becomes Healthy.
#
# Merge it into your own argocd-cm. Applying it could remove your other settings.
#
#   kubectl patch configmap argocd-cm --namespace argocd --patch-file argocd-cm.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
  labels:
    app.kubernetes.io/name: argocd-cm
    app.kubernetes.io/part-of: argocd
data:
  resource.customizations.health.karpenter.sh_NodePool: &health |
    local ready, drifted, resolving
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      if condition.type == "Ready" then ready = condition end
      if condition.type == "Drifted" then drifted = condition end
      if condition.reason == "NodeClassReadinessUnknown" then resolving = true end
    end

    local function health(status, summary, condition)
      local detail = condition and condition.message or ""
      if detail == "" then
        return { status = status, message = summary }
      end
      -- A class's message starts with its reason. There is no string library here, but ";" sorts next after ":".
      if detail >= summary .. ":" and detail < summary .. ";" then
        return { status = status, message = detail }
      end
      return { status = status, message = summary .. ": " .. detail }
    end

    -- Stale conditions come first, so that the sync that carries a fix does not fail on the old state.
    local generation = obj.metadata.generation
    if drifted and drifted.observedGeneration ~= generation then
      return health("Progressing", "Waiting for nodedrift to evaluate generation " .. tostring(generation))
    end
    -- Old versions of Karpenter do not say which generation Ready is about.
    if ready and ready.observedGeneration and ready.observedGeneration ~= generation then
      return health("Progressing", "Waiting for Karpenter to observe generation " .. tostring(generation))
    end

    -- Karpenter calls a pool not ready while a class that was applied with it is still being resolved.
    if resolving then
      return health("Progressing", "Waiting for Karpenter to resolve the pool's class")
    end
    -- A fix of the class leaves the pool's generation as it is, so only nodedrift can tell that Ready is old.
    if drifted and drifted.reason == "Settling" then
      return health("Progressing", drifted.reason, drifted)
    end

    local rollout = drifted and drifted.status == "True" and drifted.reason
    if ready and ready.status == "False" then
      return health("Degraded", "Not ready", ready)
    end
    if rollout == "Looping" or rollout == "Stalled" then
      return health("Degraded", rollout, drifted)
    end
    if rollout == "Paused" then
      return health("Suspended", rollout, drifted)
    end
    if not ready or ready.status ~= "True" then
      return health("Progressing", "Waiting for Karpenter to report Ready", ready)
    end
    if not drifted then
      return health("Progressing", "Waiting for the Drifted condition. Is the nodedrift controller running?")
    end
    if drifted.status == "False" or rollout == "WithinTolerance" then
      return health("Healthy", drifted.reason, drifted)
    end
    return health("Progressing", drifted.reason, drifted)
  resource.customizations.health.karpenter.k8s.aws_EC2NodeClass: *health
  resource.customizations.health.karpenter.azure.com_AKSNodeClass: *health
  resource.customizations.health.karpenter.k8s.gcp_GCENodeClass: *health
  resource.customizations.health.eks.amazonaws.com_NodeClass: *health
  resource.customizations.health.karpenter.kwok.sh_KWOKNodeClass: *health
