package fakecluster

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

const (
	aws          = "karpenter.k8s.aws"
	region       = "us-west-2"
	zones        = "abc"
	currentImage = "ami-0new"

	classHash        = "1137548276316271401"
	classHashVersion = "v5"
)

func epoch() metav1.Time { return metav1.Date(2026, time.December, 1, 8, 0, 0, 0, time.UTC) }

type builder struct {
	Options
	random        *rand.Rand
	template      v1.NodeClaimTemplateSpec
	poolHash      string
	instanceTypes []string
	size          corev1.ResourceList
}

func newBuilder(o Options) *builder {
	b := &builder{
		Options: o,
		random:  rand.New(rand.NewPCG(1, 1)),
		template: v1.NodeClaimTemplateSpec{
			ExpireAfter:  v1.MustParseNillableDuration("720h"),
			NodeClassRef: &v1.NodeClassReference{Group: aws, Kind: "EC2NodeClass", Name: "default"},
			Requirements: []v1.NodeSelectorRequirementWithMinValues{
				in(corev1.LabelArchStable, v1.ArchitectureAmd64),
				in(corev1.LabelOSStable, "linux"),
				in(v1.CapacityTypeLabelKey, v1.CapacityTypeSpot, v1.CapacityTypeOnDemand),
				in(aws+"/instance-category", "c", "m", "r"),
				{Key: aws + "/instance-generation", Operator: corev1.NodeSelectorOpGt, Values: []string{"4"}},
			},
		},
		size: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("15155Mi"),
			corev1.ResourcePods: resource.MustParse("58"), corev1.ResourceEphemeralStorage: resource.MustParse("20Gi"),
		},
	}
	b.poolHash = b.nodePool(0).Hash()
	for family := range 27 {
		for _, size := range []string{"large", "xlarge", "2xlarge", "4xlarge"} {
			b.instanceTypes = append(b.instanceTypes, fmt.Sprintf("%c%d%c.%s", "cmr"[family/9], 5+family/3%3, "aid"[family%3], size))
		}
	}
	return b
}

func in(key string, values ...string) v1.NodeSelectorRequirementWithMinValues {
	return v1.NodeSelectorRequirementWithMinValues{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func identity(apiVersion, kind, name string, created metav1.Time) (metav1.TypeMeta, metav1.ObjectMeta) {
	return metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}, metav1.ObjectMeta{
		Name: name, UID: types.UID("uid-" + strings.ToLower(kind) + "-" + name),
		Generation: 1, ResourceVersion: "1", CreationTimestamp: created,
	}
}

func met(since metav1.Time, conditionTypes ...string) []status.Condition {
	conditions := make([]status.Condition, len(conditionTypes))
	for i, t := range conditionTypes {
		conditions[i] = status.Condition{Type: t, Reason: t, Status: metav1.ConditionTrue, ObservedGeneration: 1, LastTransitionTime: since}
	}
	return conditions
}

func nodeClass() *unstructured.Unstructured {
	type object = map[string]any
	created := epoch().Format(time.RFC3339)
	var subnets []any
	for _, zone := range zones {
		subnets = append(subnets, object{"id": "subnet-" + string(zone), "zone": region + string(zone)})
	}
	return &unstructured.Unstructured{Object: object{
		"apiVersion": aws + "/v1", "kind": "EC2NodeClass",
		"metadata": object{
			"name": "default", "uid": "uid-ec2nodeclass-default", "generation": int64(1), "resourceVersion": "1", "creationTimestamp": created,
			"annotations": object{aws + "/ec2nodeclass-hash": classHash, aws + "/ec2nodeclass-hash-version": classHashVersion},
		},
		"spec": object{"role": "nodes", "amiSelectorTerms": []any{object{"alias": "al2023@latest"}}},
		"status": object{
			"amis": []any{object{"id": currentImage, "requirements": []any{
				object{"key": corev1.LabelArchStable, "operator": "In", "values": []any{v1.ArchitectureAmd64}},
			}}},
			"subnets":        subnets,
			"securityGroups": []any{object{"id": "sg-1"}},
			"conditions": []any{object{
				"type": "Ready", "reason": "Ready", "status": "True", "message": "", "observedGeneration": int64(1), "lastTransitionTime": created,
			}},
		},
	}}
}

func poolName(p int) string { return fmt.Sprintf("pool-%d", p) }

func (b *builder) poolAnnotations() map[string]string {
	return map[string]string{v1.NodePoolHashAnnotationKey: b.poolHash, v1.NodePoolHashVersionAnnotationKey: v1.NodePoolHashVersion}
}

func (b *builder) nodePool(p int) *v1.NodePool {
	pool := &v1.NodePool{}
	pool.TypeMeta, pool.ObjectMeta = identity("karpenter.sh/v1", "NodePool", poolName(p), epoch())
	pool.Annotations = b.poolAnnotations()
	pool.Spec.Template.Spec = b.template
	pool.Spec.Disruption = v1.Disruption{ConsolidateAfter: v1.MustParseNillableDuration("0s"), Budgets: []v1.Budget{{Nodes: "10%"}}}
	if b.Paused {
		pause := v1.Budget{Nodes: "0", Schedule: new("0 * * * *"), Duration: &metav1.Duration{Duration: time.Hour}}
		pool.Spec.Disruption.Budgets = append(pool.Spec.Disruption.Budgets, pause)
	}
	pool.Status.Conditions = met(epoch(), v1.ConditionTypeValidationSucceeded, v1.ConditionTypeNodeClassReady, status.ConditionReady)
	return pool
}

func (b *builder) nodeClaim(i int) *v1.NodeClaim {
	pool, zone := poolName(i/4%b.Pools), region+string(zones[i%len(zones)])
	instanceType, created, choices := b.instanceTypes[i%len(b.instanceTypes)], epoch(), b.instanceTypes
	if b.Varied {
		created.Time = created.Add(time.Duration(i) * time.Second)
		// Karpenter passes the 60 cheapest that fit the claim's pods.
		choices = slices.DeleteFunc(slices.Clone(choices), func(t string) bool { return t == instanceType })
		b.random.Shuffle(len(choices), func(x, y int) { choices[x], choices[y] = choices[y], choices[x] })
		choices = append(choices[:59], instanceType)
		slices.Sort(choices)
	}
	requirements := append(slices.Clone(b.template.Requirements), in(corev1.LabelInstanceTypeStable, choices...))
	if b.Varied {
		b.random.Shuffle(len(requirements), func(x, y int) { requirements[x], requirements[y] = requirements[y], requirements[x] })
	}

	claim := &v1.NodeClaim{
		Spec: v1.NodeClaimSpec{
			ExpireAfter: b.template.ExpireAfter, NodeClassRef: b.template.NodeClassRef,
			Requirements: requirements, Resources: v1.ResourceRequirements{Requests: b.size},
		},
		Status: v1.NodeClaimStatus{
			NodeName: fmt.Sprintf("node-%d", i), ProviderID: fmt.Sprintf("aws:///%s/i-%017x", zone, i),
			ImageID: currentImage, Capacity: b.size, Allocatable: b.size,
			Conditions: met(created, v1.ConditionTypeLaunched, v1.ConditionTypeRegistered, v1.ConditionTypeInitialized,
				v1.ConditionTypeConsistentStateFound, status.ConditionReady),
		},
	}
	claim.TypeMeta, claim.ObjectMeta = identity("karpenter.sh/v1", "NodeClaim", fmt.Sprintf("%s-%06d", pool, i), created)
	claim.Finalizers = []string{v1.TerminationFinalizer}
	claim.Annotations = b.poolAnnotations()
	claim.Annotations[aws+"/ec2nodeclass-hash"] = classHash
	claim.Annotations[aws+"/ec2nodeclass-hash-version"] = classHashVersion
	claim.Labels = labels(pool, instanceType, zone)
	if i%3 == 0 {
		claim.Labels[v1.CapacityTypeLabelKey] = v1.CapacityTypeOnDemand
	}
	if i%4 == 0 {
		drifted := met(created, v1.ConditionTypeDrifted)[0]
		drifted.Reason, drifted.Message = "AMIDrift", "AMIDrift"
		claim.Status.ImageID, claim.Status.Conditions = "ami-0old", append(claim.Status.Conditions, drifted)
	}
	return claim
}

func labels(pool, instanceType, zone string) map[string]string {
	const instance = aws + "/instance-"
	family, size, _ := strings.Cut(instanceType, ".")
	return map[string]string{
		v1.NodePoolLabelKey:            pool,
		v1.CapacityTypeLabelKey:        v1.CapacityTypeSpot,
		corev1.LabelArchStable:         v1.ArchitectureAmd64,
		corev1.LabelOSStable:           "linux",
		corev1.LabelInstanceTypeStable: instanceType,
		corev1.LabelTopologyRegion:     region,
		corev1.LabelTopologyZone:       zone,
		aws + "/ec2nodeclass":          "default",

		instance + "category":                        family[:1],
		instance + "generation":                      family[1:2],
		instance + "family":                          family,
		instance + "size":                            size,
		instance + "cpu":                             "4",
		instance + "cpu-manufacturer":                "intel",
		instance + "cpu-sustained-clock-speed-mhz":   "3500",
		instance + "memory":                          "16384",
		instance + "ebs-bandwidth":                   "10000",
		instance + "network-bandwidth":               "1562",
		instance + "hypervisor":                      "nitro",
		instance + "encryption-in-transit-supported": "true",
	}
}

func node(claim *v1.NodeClaim) *corev1.Node {
	n := &corev1.Node{
		Spec: corev1.NodeSpec{ProviderID: claim.Status.ProviderID},
		Status: corev1.NodeStatus{Capacity: claim.Status.Capacity, Allocatable: claim.Status.Allocatable, Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: claim.CreationTimestamp, LastHeartbeatTime: claim.CreationTimestamp},
		}},
	}
	n.TypeMeta, n.ObjectMeta = identity("v1", "Node", claim.Status.NodeName, claim.CreationTimestamp)
	n.OwnerReferences = []metav1.OwnerReference{{APIVersion: claim.APIVersion, Kind: claim.Kind, Name: claim.Name, UID: claim.UID}}
	n.Labels = maps.Clone(claim.Labels)
	n.Labels[corev1.LabelHostname] = n.Name
	n.Labels[v1.NodeRegisteredLabelKey], n.Labels[v1.NodeInitializedLabelKey] = "true", "true"
	return n
}
