# METADATA
# title: What is judged
# description: |
#   The pools by name. All is empty unless the input and the parameters are sound, so that the rules
#   need not check types.
package driftgate.scope

import data.driftgate.params
import data.driftgate.shape

# METADATA
# description: Whether the input and the parameters can be relied on.
sound if {
	shape.problems == set()
	params.problems == set()
}

# METADATA
# description: The Report's rows.
live := {pool.name: pool | sound; some pool in input.nodePools}

# METADATA
# description: The Plan's rows for the pools that it creates, updates or deletes.
touched := {pool.name: pool | sound; some pool in input.plan.nodePools; pool.action != "None"}

# METADATA
# description: The Report's rows for every pool or, with a Plan, for those that it touches.
# scope: document
judged := live if not input.plan

judged := object.filter(live, object.keys(touched)) if input.plan

# METADATA
# description: The risky settings of each pool, as they will be once the Plan, if any, is applied.
risks := {name: row.risks |
	some name in (object.keys(live) | object.keys(touched))
	row := object.get(touched, name, object.get(live, name, {}))
}

# METADATA
# description: The names of the pools to warn about.
# scope: document
watched := object.keys(live) if not input.plan

watched := {name | some name, pool in touched; pool.action != "Delete"} if input.plan
