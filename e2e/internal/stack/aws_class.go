package stack

import (
	"context"
	"testing"

	awsapis "github.com/aws/karpenter-provider-aws/pkg/apis"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Class returns the pool's live EC2NodeClass.
func (p *Pool) Class(t testing.TB) *awsv1.EC2NodeClass {
	t.Helper()
	class := &awsv1.EC2NodeClass{}
	must(t, p.stack.Client.Get(context.Background(), client.ObjectKey{Name: p.Name}, class))
	return class
}

// EditClass patches the pool's EC2NodeClass with what edit changes. It does not wait for Karpenter.
func (p *Pool) EditClass(t testing.TB, edit func(*awsv1.EC2NodeClass)) {
	t.Helper()
	before := p.Class(t)
	after := before.DeepCopy()
	edit(after)
	must(t, p.stack.Client.Patch(context.Background(), after, client.MergeFrom(before)))
}

// SetAlias selects the pool's images by an alias, such as "al2023@" + [NewRelease].
func (p *Pool) SetAlias(t testing.TB, alias string) {
	t.Helper()
	p.EditClass(t, func(class *awsv1.EC2NodeClass) { class.Spec.AMISelectorTerms = []awsv1.AMISelectorTerm{{Alias: alias}} })
}

func newClass(opts PoolOptions) *awsv1.EC2NodeClass {
	class := &awsv1.EC2NodeClass{
		ObjectMeta: metav1.ObjectMeta{Name: opts.Name},
		Spec: awsv1.EC2NodeClassSpec{
			Role:                       AWSAccount().Roles[0],
			AMISelectorTerms:           []awsv1.AMISelectorTerm{{Alias: "al2023@" + OldRelease}},
			SubnetSelectorTerms:        []awsv1.SubnetSelectorTerm{{Tags: map[string]string{DiscoveryTag: ClusterName}}},
			SecurityGroupSelectorTerms: []awsv1.SecurityGroupSelectorTerm{{Tags: map[string]string{DiscoveryTag: ClusterName}}},
		},
	}
	if opts.EditClass != nil {
		opts.EditClass(class)
	}
	return class
}

// launchOnAWS points a pool's template at its own class, and at AWS's instance types.
func launchOnAWS(template *v1.NodeClaimTemplateSpec, opts PoolOptions) {
	capacityType := v1.CapacityTypeOnDemand
	if opts.Spot {
		capacityType = v1.CapacityTypeSpot
	}
	template.NodeClassRef = &v1.NodeClassReference{Group: awsapis.Group, Kind: "EC2NodeClass", Name: opts.Name}
	template.Requirements = []v1.NodeSelectorRequirementWithMinValues{
		in(corev1.LabelArchStable, "amd64"),
		in(corev1.LabelOSStable, "linux"),
		in(corev1.LabelInstanceTypeStable, "m5.large", "m5.xlarge"),
		in(v1.CapacityTypeLabelKey, capacityType),
	}
}
