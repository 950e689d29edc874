// Package differential_test plans random edits of pools and classes, applies them, and compares each
// plan with what a real Karpenter then marks. Without flags it runs a sample; "make differential" runs
// it in full.
//
// A round edits many pools at once, under one plan. Their budgets are zero, so no node is ever replaced.
package differential_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
	"github.com/nodedrift/nodedrift/rollup"
)

const poolsPerRound = 25

var (
	edits     = flag.Int("edits", 500, "how many edits to make, shared equally among the builds")
	seed      = flag.Uint64("seed", 1, "the seed of the edits")
	allBuilds = flag.Bool("all-builds", false, `add the builds of "hack/tools.sh differential"`)
	keep      = flag.String("keep", "", "a `folder` for the results; a run that finds some there goes on from them")
)

func TestPlansAgreeWithKarpenter(t *testing.T) {
	dir := *keep
	if dir == "" {
		dir = stack.Path(".cache", "e2e-logs", fmt.Sprint("differential-", os.Getpid()))
		t.Cleanup(func() {
			if !t.Failed() {
				NewWithT(t).Expect(os.RemoveAll(dir)).To(Succeed())
			}
		})
	}
	NewWithT(t).Expect(os.MkdirAll(dir, 0o755)).To(Succeed())
	all := builds(*allBuilds)
	perRound := len(all) * poolsPerRound
	for _, b := range all {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			g, prefix := NewWithT(t), filepath.Join(dir, fmt.Sprintf("seed-%d-%s", *seed, b.name))
			l, err := readLedger(prefix + ".json")
			g.Expect(err).NotTo(HaveOccurred())
			if rounds := (*edits + perRound - 1) / perRound; l.Rounds < rounds {
				(&run{cluster: startCluster(t, b), ledger: l, prefix: prefix}).until(rounds)
			}
			t.Log(l)
			if len(l.Faults) > 0 {
				t.Errorf("%d faults:\n%s", len(l.Faults), strings.Join(l.Faults, "\n"))
			}
			g.Expect(l.Planned).To(And(HaveKey("WillDrift NodePoolDrifted"), HaveKey("WillRecover NodePoolDrifted"), HaveKey("no effect")))
		})
	}
}

type run struct {
	*cluster
	*ledger
	// prefix starts the name of each file that the run writes.
	prefix string
	walks  []*walk
}

func (r *run) until(rounds int) {
	r.walks = lo.Times(poolsPerRound, func(i int) *walk { return newWalk(r.build, *seed, i) })
	claims := r.launch(r.walks)
	for range r.Rounds {
		r.step()
	}
	before := r.settle(r.walks, claims)
	for r.Rounds < rounds {
		r.step()
		planned := r.plan()
		after := r.settle(r.walks, claims)
		r.Rounds++
		for _, w := range r.walks {
			r.record(w, before[w.pool], after[w.pool], planned)
		}
		r.Expect(writeJSON(r.prefix+".json", r.ledger)).To(Succeed())
		before = after
	}
}

func (r *run) step() {
	for _, w := range r.walks {
		w.step()
	}
}

func list(items any) object { return object{"apiVersion": "v1", "kind": "List", "items": items} }

// plan returns the outcomes by claim.
func (r *run) plan() map[string]drift.Outcome {
	manifests := lo.Must(json.Marshal(list(lo.FlatMap(r.walks, func(w *walk, _ int) []object { return w.current.manifests(w.pool) }))))
	result := r.StartProgram(lasting{r.t}, stack.Nodedrift(), bytes.NewReader(manifests), "plan", "-f", "-", "-o", "json").Wait(r.t)
	r.Expect(result.ExitCode).To(BeZero(), result.Stderr)
	var plan rollup.Plan
	r.Expect(json.Unmarshal([]byte(result.Stdout), &plan)).To(Succeed())
	return lo.SliceToMap(plan.NodeClaims, func(c rollup.PlannedClaim) (string, drift.Outcome) { return c.Name, c.Outcome })
}

func (r *run) record(w *walk, before, after *observed, planned map[string]drift.Outcome) {
	r.Edits[w.kind]++
	inDoubt := false
	for age, claim := range before.claims {
		t := trial{
			walk: w, age: age, classBefore: before.class, classAfter: after.class, claim: claim, planned: planned[claim.Name],
			before: condition(claim, v1.ConditionTypeDrifted).Reason, after: condition(after.claims[age], v1.ConditionTypeDrifted).Reason,
		}
		said, found := cmp.Or(strings.TrimSpace(string(t.planned.Effect)+" "+t.planned.Reason), "no effect"), t.judge()
		r.Planned[said]++
		r.Findings[found]++
		inDoubt = inDoubt || t.planned.Effect == drift.MayDrift
		if found == disagreed || found == needlessDoubt {
			r.Faults = append(r.Faults, fmt.Sprintf("%s: %s: planned %s, and Karpenter went from %q to %q; nodedrift plan %s",
				found, claim.Name, said, t.before, t.after, r.save(w, before)))
		}
	}
	if inDoubt {
		r.EditsInDoubt++
	}
}

// save writes one pool's objects and manifests, and returns the flags that plan them again.
func (r *run) save(w *walk, before *observed) string {
	prefix := fmt.Sprintf("%s-round-%d-%s", r.prefix, r.Rounds, w.pool)
	r.Expect(writeJSON(prefix+"-cluster.json", list(before.stored))).To(Succeed())
	r.Expect(writeJSON(prefix+"-edit.json", list(w.current.manifests(w.pool)))).To(Succeed())
	return fmt.Sprintf("--from %[1]s-cluster.json -f %[1]s-edit.json", prefix)
}
