package controller

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/interruption"
	"github.com/nodedrift/nodedrift/rollup"
)

// collector renders the evaluations at each scrape, so a pool's series go when its evaluation does.
type collector struct {
	results *evaluations

	status, claims, reasons, replacing, blocked, oldest, terminations *prometheus.Desc
}

func newCollector(results *evaluations) *collector {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("nodedrift_nodepool_"+name, help, append([]string{"nodepool"}, labels...), nil)
	}
	return &collector{
		results:      results,
		status:       describe("status", "Always 1, with the status and reason of the pool's Drifted condition.", "status", "reason"),
		claims:       describe("nodeclaims", "NodeClaims by state.", "state"),
		reasons:      describe("drifted_nodeclaims", "Drifted NodeClaims by Karpenter's reason.", "reason"),
		replacing:    describe("replacing_nodeclaims", "Drifted NodeClaims that Karpenter has begun to remove."),
		blocked:      describe("blocked_nodeclaims", "Drifted NodeClaims that have a blocker of this kind.", "kind"),
		oldest:       describe("oldest_drift_timestamp_seconds", "When Karpenter marked the NodeClaim that has been drifted longest."),
		terminations: describe("terminations_total", "NodeClaims that have gone, by cause.", "cause"),
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{c.status, c.claims, c.reasons, c.replacing, c.blocked, c.oldest, c.terminations} {
		out <- d
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	pools, terminations := c.results.all()
	for name, result := range pools {
		gauge := func(d *prometheus.Desc, value int, labels ...string) {
			out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), append([]string{name}, labels...)...)
		}
		counts := result.row.Counts
		gauge(c.status, 1, string(result.condition.Status), result.condition.Reason)
		gauge(c.claims, counts.Current, string(drift.Current))
		gauge(c.claims, counts.Drifted, string(drift.Drifted))
		gauge(c.claims, counts.Unknown, string(drift.Unknown))
		gauge(c.replacing, counts.Replacing)
		for reason, n := range result.reasons {
			gauge(c.reasons, n, reason)
		}
		for kind, n := range result.blocked {
			gauge(c.blocked, n, string(kind))
		}
		if since := result.row.DriftingSince; !since.IsZero() {
			gauge(c.oldest, int(since.Unix()))
		}
		// Every cause starts at zero, or increase() would miss its first occurrence.
		for _, cause := range finalCauses() {
			out <- prometheus.MustNewConstMetric(c.terminations, prometheus.CounterValue, float64(terminations[name][cause]), name, string(cause))
		}
	}
}

func finalCauses() []interruption.Cause {
	return []interruption.Cause{
		interruption.SpotInterrupt, interruption.CapacityReservationInterrupt, interruption.ScheduledChange,
		interruption.InstanceUnhealthy, interruption.InstanceStopped, interruption.InstanceTerminated,
		interruption.Drifted, interruption.Underutilized, interruption.Empty, interruption.Expired,
		interruption.NodeRepair, interruption.Unknown,
	}
}

// tally counts a claim once for each kind of blocker, however many of that kind it has.
func tally(claims []rollup.NodeClaim) (reasons map[string]int, blocked map[rollup.BlockerKind]int) {
	reasons, blocked = map[string]int{}, map[rollup.BlockerKind]int{}
	for i := range claims {
		if claims[i].State != drift.Drifted {
			continue
		}
		reasons[claims[i].Reason]++
		counted := map[rollup.BlockerKind]bool{}
		for _, b := range claims[i].Blockers {
			if !counted[b.Kind] {
				counted[b.Kind] = true
				blocked[b.Kind]++
			}
		}
	}
	return reasons, blocked
}
