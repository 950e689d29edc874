package driftgate.rules

import data.driftgate.params
import data.driftgate.scope

# METADATA
# title: workload
# description: The Plan puts a workload at a risk that denyRisks names. Off by default.
# custom:
#   parameters: [denyRisks]
denials contains _denial("workload", harm.pool, harm.text) if {
	some harm in _harms
	harm.kind in params.values.denyRisks
}

# METADATA
# title: workload
# description: |
#   The Plan strands a workload, loses its pod or overrides its protection, or the workload will hold
#   its node for ever.
warnings contains {"rule": "workload", "nodePool": harm.pool, "msg": harm.text} if {
	some harm in _harms
	harm.kind in {"Stranded", "Blocks", "Forced", "Lost"}
	not harm.kind in params.values.denyRisks
}

_harms contains {"kind": risk.kind, "pool": object.get(workload, ["nodePools", 0], ""), "text": text} if {
	scope.sound
	some workload in input.plan.workloads
	some risk in workload.risks
	text := sprintf("%s %s/%s is at risk, %s: %s. To fix it, %s.", [
		object.get(workload, "kind", "Workload"), object.get(workload, "namespace", ""), object.get(workload, "name", ""),
		risk.kind, object.get(risk, "message", ""), object.get(risk, "remedy", ""),
	])
}
