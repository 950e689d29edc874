package differential_test

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// selector is one of an EC2NodeClass's three. Whether the objects decide an edit of it is worked out
// here apart from the product, which would otherwise judge its own doubts.
type selector struct {
	field, condition string
	// decided reports whether the live class and a claim that has not drifted tell what the terms would do.
	decided func(live *awsv1.EC2NodeClass, next *awsv1.EC2NodeClassSpec, claim *v1.NodeClaim) bool
}

// selectors is keyed by Karpenter's reason.
var selectors = map[string]selector{
	"AMIDrift":           {imageTerms, awsv1.ConditionTypeAMIsReady, imagesDecided},
	"SubnetDrift":        {subnetTerms, awsv1.ConditionTypeSubnetsReady, subnetsDecided},
	"SecurityGroupDrift": {groupTerms, awsv1.ConditionTypeSecurityGroupsReady, groupsDecided},
}

func (s selector) resolved(class *awsv1.EC2NodeClass) bool {
	c := condition(class, s.condition)
	return c.Status == metav1.ConditionTrue && c.ObservedGeneration == class.Generation
}

func resolved(class *awsv1.EC2NodeClass) bool {
	return class == nil || lo.EveryBy(lo.Values(selectors), func(s selector) bool { return s.resolved(class) })
}

// missing returns the terms that others lacks.
func missing[T any](terms, others []T) []T {
	return lo.Reject(terms, func(term T, _ int) bool {
		return slices.ContainsFunc(others, func(other T) bool { return reflect.DeepEqual(term, other) })
	})
}

func imagesDecided(live *awsv1.EC2NodeClass, next *awsv1.EC2NodeClassSpec, claim *v1.NodeClaim) bool {
	before, after := live.Spec.AMISelectorTerms, next.AMISelectorTerms
	if len(missing(before, after))+len(missing(after, before)) == 0 {
		return true
	}
	if alias := after[0].Alias; alias != "" {
		return !strings.HasSuffix(alias, "@latest")
	}
	ids := lo.Map(after, func(term awsv1.AMISelectorTerm, _ int) string { return term.ID })
	ofAnotherArchitecture := func(id string) bool {
		return slices.ContainsFunc(live.Status.AMIs, func(image awsv1.AMI) bool {
			return image.ID == id && slices.ContainsFunc(image.Requirements, func(r corev1.NodeSelectorRequirement) bool {
				return r.Key == corev1.LabelArchStable && !slices.Contains(r.Values, claim.Labels[corev1.LabelArchStable])
			})
		})
	}
	// Of several images for one architecture the newest wins, and no object has their dates.
	return !slices.Contains(ids, "") &&
		(!slices.Contains(ids, claim.Status.ImageID) || lo.EveryBy(lo.Without(ids, claim.Status.ImageID), ofAnotherArchitecture))
}

func subnetsDecided(live *awsv1.EC2NodeClass, next *awsv1.EC2NodeClassSpec, claim *v1.NodeClaim) bool {
	widened := lo.EveryBy(missing(live.Spec.SubnetSelectorTerms, next.SubnetSelectorTerms), func(old awsv1.SubnetSelectorTerm) bool {
		return slices.ContainsFunc(next.SubnetSelectorTerms, func(term awsv1.SubnetSelectorTerm) bool {
			return len(term.Tags) > 0 && maps.Equal(term.Tags, lo.PickByKeys(old.Tags, lo.Keys(term.Tags)))
		})
	})
	// No object says which of its zone's subnets an instance is in.
	ids := lo.Map(next.SubnetSelectorTerms, func(term awsv1.SubnetSelectorTerm, _ int) string { return term.ID })
	candidates := lo.FilterMap(live.Status.Subnets, func(s awsv1.Subnet, _ int) (string, bool) {
		return s.ID, s.Zone == claim.Labels[corev1.LabelTopologyZone]
	})
	return widened || !slices.Contains(ids, "") && (lo.Every(ids, candidates) || lo.None(ids, candidates))
}

func groupsDecided(live *awsv1.EC2NodeClass, next *awsv1.EC2NodeClassSpec, _ *v1.NodeClaim) bool {
	before, after := live.Spec.SecurityGroupSelectorTerms, next.SecurityGroupSelectorTerms
	byID := func(term awsv1.SecurityGroupSelectorTerm) bool { return term.ID != "" }
	return lo.EveryBy(after, byID) || len(missing(before, after)) == 0 && lo.EveryBy(missing(after, before), byID)
}
