package agreement_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodedrift/nodedrift/e2e/cli/internal/clitest"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
	"github.com/nodedrift/nodedrift/rollup"
)

const editsPerPool = 30

// Each pool gets two nodes from its first template, and two from its second.
var templates = [][2]string{{
	`{metadata: {labels: {release: r1, example.com/rank: "3"}}, spec: {}}`,
	`{metadata: {labels: {release: r2, example.com/rank: "3"}}, spec: {}}`,
}, {
	`{spec: {}}`,
	`{metadata: {labels: {}}, spec: {taints: []}}`,
}, {
	`{metadata: {annotations: {release: r1}}, spec: {terminationGracePeriod: 1h, expireAfter: Never,
	  taints: [{key: dedicated, value: web, effect: PreferNoSchedule}, {key: other, effect: PreferNoSchedule}]}}`,
	`{metadata: {annotations: {release: r1}}, spec: {terminationGracePeriod: 60m, expireAfter: Never,
	  taints: [{key: other, effect: PreferNoSchedule}, {key: dedicated, value: web, effect: PreferNoSchedule}],
	  requirements: [{key: karpenter.kwok.sh/instance-cpu, operator: In, values: ["4"]}, {key: kubernetes.io/os, operator: In, values: [linux]}]}}`,
}, {
	`{metadata: {labels: {release: r1}}, spec: {expireAfter: 43200m}}`,
	`{metadata: {labels: {release: r1}}, spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]},
	  {key: karpenter.kwok.sh/instance-cpu, operator: Lt, values: ["8"]}, {key: kubernetes.io/os, operator: In, values: [linux]}]}}`,
}}

func TestPlanAgreesOnRandomEdits(t *testing.T) {
	t.Parallel()
	var mutex sync.Mutex
	seen := map[string]int{}
	count := func(keys ...string) {
		mutex.Lock()
		defer mutex.Unlock()
		for _, key := range keys {
			seen[key]++
		}
	}
	t.Run("pools", func(t *testing.T) {
		for seed, pair := range templates {
			t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
				t.Parallel()
				walk(t, uint64(seed), pair, count)
			})
		}
	})
	t.Log(seen)
	NewWithT(t).Expect(slices.Collect(maps.Keys(seen))).To(ContainElements(append(slices.Compact(operators()),
		"labels", "annotations", "taints", "startupTaints", "expireAfter", "terminationGracePeriod", "empty", "order", "limits", "weight",
		"revert", "WillDrift NodePoolDrifted", "WillDrift RequirementsDrifted", "WillRecover NodePoolDrifted", "WillRecover RequirementsDrifted", "nothing")))
}

func walk(t *testing.T, seed uint64, pair [2]string, count func(...string)) {
	p := &editedPool{WithT: clitest.Gomega(t), t: t, Pool: cluster.NewPool(t, stack.PoolOptions{Name: fmt.Sprint("edited-", seed)})}
	p.SetDefaultEventuallyPollingInterval(100 * time.Millisecond)
	var launched []object
	for i, template := range pair {
		launched = append(launched, p.specWith(template))
		p.apply(launched[i])
		p.Scale(t, 2*(i+1))
		p.AwaitNodes(t, 2*(i+1))
	}

	e, spec, before := editor{rand.New(rand.NewPCG(seed, 1))}, launched[1], p.verdicts()
	for range editsPerPool {
		// Most edits start from a template that has nodes. Otherwise all would soon stay drifted.
		previous, roll := spec, e.IntN(10)
		if roll < 7 {
			spec = pick(e, launched...)
		}
		spec = runtime.DeepCopyJSON(spec)
		if roll == 0 {
			count("revert")
		} else {
			count(e.edit(spec))
		}

		planned := p.plan(spec)
		p.apply(spec)
		after := p.verdicts()
		happened := effects(before, after)
		p.Expect(planned).To(Equal(happened), "from\n%s\nto\n%s", p.manifest(previous), p.manifest(spec))

		if count(slices.Compact(slices.Sorted(maps.Values(happened)))...); len(happened) == 0 {
			count("nothing")
		}
		before = after
	}
}

func effects(before, after map[string]string) map[string]string {
	out := map[string]string{}
	for claim, reason := range after {
		if before[claim] == "" {
			out[claim] = "WillDrift " + reason
		}
	}
	for claim, reason := range before {
		if after[claim] == "" {
			out[claim] = "WillRecover " + reason
		}
	}
	return out
}

type editedPool struct {
	*WithT
	*stack.Pool
	t *testing.T
}

// specWith completes a template. The budget of zero lets Karpenter judge and replace nothing.
func (p *editedPool) specWith(template string) object {
	var spec, defaults object
	p.Expect(yaml.Unmarshal([]byte(`{disruption: {consolidateAfter: Never, budgets: [{nodes: "0"}]}, template: `+template+`}`), &spec)).To(Succeed())
	p.Expect(yaml.Unmarshal([]byte(`{nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}, requirements: [
	  {key: karpenter.kwok.sh/instance-cpu, operator: In, values: ["2", "4"]}, {key: kubernetes.io/os, operator: In, values: [linux]}]}`), &defaults)).To(Succeed())
	maps.Copy(defaults, child(spec, "template", "spec"))
	child(spec, "template")["spec"] = defaults
	return spec
}

func (p *editedPool) manifest(spec object) []byte {
	manifest, err := yaml.Marshal(object{"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": object{"name": p.Name}, "spec": spec})
	p.Expect(err).NotTo(HaveOccurred())
	return manifest
}

func (p *editedPool) plan(spec object) map[string]string {
	result := cluster.StartProgram(p.t, stack.Nodedrift(), bytes.NewReader(p.manifest(spec)), "plan", "-f", "-", "-o", "json").Wait(p.t)
	out := map[string]string{}
	for _, claim := range clitest.Decode[rollup.Plan](p.t, result, 0).NodeClaims {
		out[claim.Name] = string(claim.Effect) + " " + claim.Reason
	}
	return out
}

// apply replaces the spec, and returns when Karpenter's cache holds it together with its new hash.
func (p *editedPool) apply(spec object) {
	patch, err := json.Marshal([]object{{"op": "replace", "path": "/spec", "value": spec}})
	p.Expect(err).NotTo(HaveOccurred())
	pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: p.Name}}
	p.Expect(cluster.Client.Patch(p.t.Context(), pool, client.RawPatch(types.JSONPatchType, patch))).To(Succeed())
	p.Eventually(p.Get).WithArguments(p.t).Should(HaveField("Annotations", HaveKeyWithValue(v1.NodePoolHashAnnotationKey, pool.Hash())))
	p.awaitJudgement(v1.ConditionTypeValidationSucceeded, pool)
}

// verdicts has Karpenter judge every claim afresh, which it would leave no sign of where nothing changes.
func (p *editedPool) verdicts() map[string]string {
	var claims []status.Object
	for _, claim := range p.Claims(p.t) {
		claims = append(claims, &claim)
	}
	p.Expect(claims).To(HaveLen(4))
	p.awaitJudgement(v1.ConditionTypeDrifted, claims...)
	return p.Drifted(p.t)
}

// awaitJudgement spoils a condition that Karpenter owns, and waits for Karpenter to rewrite or remove
// it. Karpenter's writes are conditional on the version that it read, so one that lands was worked out
// after everything that came before the spoiling.
func (p *editedPool) awaitJudgement(conditionType string, objects ...status.Object) {
	const unjudged = "Unjudged"
	ctx := p.t.Context()
	for _, o := range objects {
		p.Eventually(func() error {
			if err := cluster.Client.Get(ctx, client.ObjectKeyFromObject(o), o); err != nil {
				return err
			}
			before := o.DeepCopyObject().(client.Object)
			o.SetConditions(append(slices.DeleteFunc(o.GetConditions(), func(c status.Condition) bool { return c.Type == conditionType }),
				status.Condition{Type: conditionType, Status: metav1.ConditionUnknown, Reason: unjudged, LastTransitionTime: metav1.Now()}))
			return cluster.Client.Status().Patch(ctx, o, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		}).Should(Succeed())
	}
	for _, o := range objects {
		p.Eventually(func() ([]status.Condition, error) {
			err := cluster.Client.Get(ctx, client.ObjectKeyFromObject(o), o)
			return o.GetConditions(), err
		}).ShouldNot(ContainElement(HaveField("Reason", unjudged)))
	}
}
