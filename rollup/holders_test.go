package rollup_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/rollup"
)

func holders(w *world) (names []string, all []rollup.Holder) {
	s, err := new(rollup.Tracker).Update(w.Input)
	w.Expect(err).NotTo(HaveOccurred())
	for _, h := range s.Holders {
		names = append(names, h.Object.APIVersion+" "+h.Object.Kind+" "+h.Object.Namespace+"/"+h.Object.Name)
	}
	return names, s.Holders
}

func TestHoldersAreTheObjectsThatTeamsOwn(t *testing.T) {
	w := load(t, "kwok/stuck")
	names, all := holders(w)
	w.Expect(names).To(HaveExactElements(
		"apps/v1 Deployment default/gateway", "apps/v1 Deployment default/ledger", "policy/v1 PodDisruptionBudget default/storefront"))
	w.Expect(all[1].Message).To(And(ContainSubstring("1 outdated node of NodePool api"), ContainSubstring("ledger-7784dcdcb6-vz7hs")))
	w.Expect(all[2].NodeClaims).To(Equal(map[string][]string{"web": {web1, web2, web3, web4}}))
	w.Expect(all[2].Object.UID).NotTo(BeEmpty())
}

func TestAHealthyRolloutHasNoHolder(t *testing.T) {
	w := rolling(t)
	w.pod(web1, "shop")
	w.pod(web2, "shop-2").Labels["app"] = "shop"
	w.pod(web3, "shop-3").Labels["app"] = "shop"
	// One pod of three is being moved, which uses up the budget for a moment.
	w.deleting(web3, 0)
	pdb := w.pdb("shop", "shop", 0)
	pdb.Spec.MaxUnavailable = new(intstr.FromInt32(1))
	pdb.Status.ExpectedPods, pdb.Status.CurrentHealthy, pdb.Status.DesiredHealthy = 3, 2, 2
	pdb.Status.Conditions = []metav1.Condition{{Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, LastTransitionTime: w.ago(0)}}
	w.Expect(w.claimRow(web1).Blockers).To(ContainElement(And(HaveField("Kind", rollup.BlockerPDB), HaveField("Passing", true))))
	names, _ := holders(w)
	w.Expect(names).To(BeEmpty())
}

func TestATeamsOwnDeploymentMakesNoHolder(t *testing.T) {
	w := rolling(t)
	w.budgets(v1.Budget{Nodes: "0"})
	w.pod(web1, "shop")
	w.pdb("shop", "shop", 0).Status = policyv1.PodDisruptionBudgetStatus{
		ExpectedPods: 3, CurrentHealthy: 2, DesiredHealthy: 2,
		Conditions: []metav1.Condition{{Type: policyv1.DisruptionAllowedCondition, LastTransitionTime: w.ago(time.Second)}},
	}
	names, _ := holders(w)
	w.Expect(names).To(BeEmpty())
	w.wait(5 * time.Minute)
	names, _ = holders(w)
	w.Expect(names).To(ConsistOf("policy/v1 PodDisruptionBudget default/shop"))
}
