// Package synthetic_test runs the controller on a real API server with the real CRDs, and plays
// Karpenter's part itself: on AWS, and at moments that a running Karpenter would not hold still for.
//
// Each test has its own controller, which sees the whole cluster, so they run one at a time.
package synthetic_test

import (
	"context"
	"fmt"
	"testing"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/awslabs/operatorpkg/status"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/e2e/controller/internal/deployed"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

var cluster *stack.Stack

func TestMain(m *testing.M) { stack.Main(m, &cluster, stack.Options{APIServerOnly: true}) }

// aws is a pool and an EC2NodeClass of one name, with the hashes that Karpenter's own code gives.
type aws struct {
	*WithT
	t     *testing.T
	name  string
	pool  *v1.NodePool
	class *awsv1.EC2NodeClass

	readPool, readClass func() (deployed.Seen, error)
}

func newAWS(t *testing.T, name string) *aws {
	t.Helper()
	named := metav1.ObjectMeta{Name: name}
	a := &aws{WithT: deployed.Gomega(t), t: t, name: name, pool: &v1.NodePool{ObjectMeta: named}, class: &awsv1.EC2NodeClass{ObjectMeta: named}}
	a.readPool, a.readClass = deployed.Read(cluster, a.pool.DeepCopy()), deployed.Read(cluster, a.class.DeepCopy())
	cluster.Apply(t, fmt.Sprintf(`
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: %[1]s}
spec:
  role: nodes
  amiSelectorTerms: [{alias: al2023@v20261101}]
  subnetSelectorTerms: [{id: subnet-0a}]
  securityGroupSelectorTerms: [{id: sg-0a}]
  kubelet: {maxPods: 110}
  tags: {team: red}
  userData: export TOKEN=synthetic-secret-1
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: %[1]s}
spec:
  template:
    metadata: {labels: {}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: %[1]s}
      requirements: []
`, name))
	t.Cleanup(func() { cluster.Kubectl(t, "delete", "nodepool,ec2nodeclass", name) })
	a.hashClass()
	a.readyClass()
	a.reconcilePool()
	return a
}

func (a *aws) patch(object client.Object, edit func()) {
	a.Eventually(func() error {
		if err := cluster.Client.Get(context.Background(), client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		before := object.DeepCopyObject().(client.Object)
		edit()
		return cluster.Client.Patch(context.Background(), object, client.MergeFrom(before))
	}).Should(Succeed())
}

// setTrue writes conditions as Karpenter does.
func (a *aws) setTrue(object status.Object, conditionTypes ...string) {
	a.Eventually(func() error {
		if err := cluster.Client.Get(context.Background(), client.ObjectKeyFromObject(object), object); err != nil {
			return err
		}
		for _, conditionType := range conditionTypes {
			object.StatusConditions().SetTrue(conditionType)
		}
		return cluster.Client.Status().Update(context.Background(), object)
	}).Should(Succeed())
}

func (a *aws) hashClass() {
	a.patch(a.class, func() {
		a.class.Annotations[awsv1.AnnotationEC2NodeClassHash] = a.class.Hash(new("ca"))
		a.class.Annotations[awsv1.AnnotationEC2NodeClassHashVersion] = awsv1.EC2NodeClassHashVersion
	})
}

func (a *aws) readyClass() {
	var all []string
	for _, c := range (&awsv1.EC2NodeClass{}).StatusConditions().List() {
		if c.Type != status.ConditionReady {
			all = append(all, c.Type)
		}
	}
	a.setTrue(a.class, all...)
}

func (a *aws) reconcilePool() {
	a.patch(a.pool, func() {
		a.pool.Annotations[v1.NodePoolHashAnnotationKey], a.pool.Annotations[v1.NodePoolHashVersionAnnotationKey] = a.pool.Hash(), v1.NodePoolHashVersion
	})
	a.setTrue(a.pool.DeepCopy(), v1.ConditionTypeValidationSucceeded, v1.ConditionTypeNodeClassReady)
}

// create makes a claim that has not launched.
func (a *aws) create(suffix string) *v1.NodeClaim {
	claim := &v1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name: a.name + "-" + suffix, Labels: map[string]string{v1.NodePoolLabelKey: a.name},
			Annotations: map[string]string{v1.NodePoolHashAnnotationKey: a.pool.Hash(), v1.NodePoolHashVersionAnnotationKey: v1.NodePoolHashVersion},
		},
		Spec: v1.NodeClaimSpec{
			NodeClassRef: a.pool.Spec.Template.Spec.NodeClassRef.DeepCopy(), ExpireAfter: *a.pool.Spec.Template.Spec.ExpireAfter.DeepCopy(),
			Requirements: []v1.NodeSelectorRequirementWithMinValues{},
		},
	}
	cluster.Create(a.t, claim)
	return claim
}

// launch gives a claim the class's hash as the provider last saw it, and a Node.
func (a *aws) launch(claim *v1.NodeClaim) *v1.NodeClaim {
	a.patch(claim, func() {
		for _, key := range []string{awsv1.AnnotationEC2NodeClassHash, awsv1.AnnotationEC2NodeClassHashVersion} {
			claim.Annotations[key] = a.class.Annotations[key]
		}
	})
	cluster.Create(a.t, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: claim.Name, Labels: map[string]string{v1.NodeRegisteredLabelKey: "true", v1.NodeInitializedLabelKey: "true"}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	})
	before := claim.DeepCopy()
	claim.Status.NodeName = claim.Name
	for _, conditionType := range []string{v1.ConditionTypeLaunched, v1.ConditionTypeRegistered, v1.ConditionTypeInitialized} {
		claim.StatusConditions().SetTrue(conditionType)
	}
	// A first condition is dated to the claim's creation, which Karpenter's real ones never are.
	for i := range claim.Status.Conditions {
		claim.Status.Conditions[i].LastTransitionTime = metav1.Now()
	}
	a.Expect(cluster.Client.Status().Patch(a.t.Context(), claim, client.MergeFrom(before))).To(Succeed())
	return claim
}

// snapshotOf waits for a claim's snapshot, and returns the claim's record of it and its text.
func (a *aws) snapshotOf(claim *v1.NodeClaim, flags ...string) (record, text string) {
	a.t.Helper()
	a.Eventually(deployed.Read(cluster, claim)).Should(deployed.HaveAnnotation("nodedrift.io/snapshot", Not(BeEmpty())))
	seen, err := deployed.Read(cluster, claim)()
	a.Expect(err).NotTo(HaveOccurred())
	return seen.Annotations["nodedrift.io/snapshot"], cluster.Run(a.t, append([]string{"snapshot", claim.Name}, flags...)...).Stdout
}
