# For "nodedrift gate --params", "conftest test -d" and "opa eval -d". docs/policies.md has the defaults.
nodedrift:
  # A few stragglers do not hold up a merge, and nor does the release of a new image.
  tolerance: 10%
  origins: [NodePool, NodeClass]
  exemptPaused: true
  # One change may replace up to a quarter of the cluster, and never more than 50 nodes.
  maxReplacedPercent: 25
  maxReplacedNodes: 50
  maxDriftAge: 72h
  # No change may leave a workload with nowhere to run, override its protection or lose its pod.
  denyRisks: [Stranded, Forced, Lost]
  # For your own rules. This one is read by policy/weekend.rego.
  custom:
    frozenDays: [Friday, Saturday, Sunday]
