package placement_test

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// setKey labels a set of pools and its pods, and taints the pools so that no other pod can use them.
const setKey = "e2e.nodedrift.io/set"

const instance = "karpenter.k8s.aws/instance-"

// zones have a subnet each, and a volume of the same name.
var zones = []string{"us-west-2a", "us-west-2b", "us-west-2c"}

// pair is a pod, and the only pools that it may use.
type pair struct {
	pod   *corev1.Pod
	pools []*v1.NodePool
}

// label is a key that pods and pools constrain, with the values that they choose from.
type label struct {
	key     string
	values  []string
	numeric bool
}

var (
	customLabels = []label{
		{key: "team", values: []string{"shop", "core", "ml"}},
		{key: "example.com/tier", values: []string{"1", "2", "3"}, numeric: true},
	}
	cloudLabels = []label{
		{key: corev1.LabelArchStable, values: []string{"amd64", "arm64"}},
		{key: v1.CapacityTypeLabelKey, values: []string{"spot", "on-demand"}},
		{key: corev1.LabelTopologyZone, values: append([]string{"us-west-2d"}, zones...)},
		{key: corev1.LabelInstanceTypeStable, values: []string{"m5.large", "m5.xlarge", "c5.2xlarge", "r5.4xlarge", "m6g.large", "c6g.2xlarge", "g4dn.xlarge"}},
		{key: instance + "category", values: []string{"c", "m", "r", "g"}},
		{key: instance + "family", values: []string{"m5", "c5", "r5", "m6g", "c6g"}},
		{key: instance + "size", values: []string{"large", "xlarge", "2xlarge", "4xlarge"}},
		{key: instance + "cpu", values: []string{"4", "8", "16"}, numeric: true},
		{key: instance + "memory", values: []string{"8192", "16384", "32768"}, numeric: true},
		{key: instance + "generation", values: []string{"4", "5", "6"}, numeric: true},
	}
	// Only pods use these: older spellings, the operating system, and a storage driver's zone.
	podLabels = []label{
		{key: "beta.kubernetes.io/arch", values: []string{"amd64", "arm64"}},
		{key: corev1.LabelOSStable, values: []string{"linux", "linux", "linux", "windows"}},
		{key: "topology.ebs.csi.aws.com/zone", values: zones},
	}
	effects = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule}
)

type dice struct{ *rand.Rand }

func (d dice) percent(chance int) bool { return d.IntN(100) < chance }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func someOf[T any](d dice, n int, choices []T) (out []T) {
	for _, i := range d.Perm(len(choices))[:min(n, len(choices))] {
		out = append(out, choices[i])
	}
	return out
}

// newSet and newPod give the same for the same number, however many others are made.
func newSet(number int, class *v1.NodeClassReference) (pools []*v1.NodePool) {
	d, set := dice{rand.New(rand.NewPCG(1, uint64(number)))}, fmt.Sprint("set-", number)
	for i := range 1 + d.IntN(3) {
		pool := &v1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(set, "-", i), Labels: map[string]string{setKey: set}}}
		pool.Spec.Disruption.ConsolidateAfter = v1.MustParseNillableDuration(v1.Never)
		pool.Spec.Template.Labels = map[string]string{}
		pool.Spec.Template.Spec = v1.NodeClaimTemplateSpec{
			NodeClassRef: class, ExpireAfter: v1.MustParseNillableDuration(v1.Never),
			Taints: []corev1.Taint{{Key: setKey, Value: set, Effect: corev1.TaintEffectNoSchedule}},
		}
		d.narrow(&pool.Spec)
		pools = append(pools, pool)
	}
	return pools
}

// newPod requests as many bytes of storage as its number, by which the claim that is made for it is known.
func newPod(number int, pools []*v1.NodePool) *corev1.Pod {
	set := pools[0].Labels[setKey]
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", number), Namespace: metav1.NamespaceDefault, Labels: map[string]string{setKey: set}},
		Spec: corev1.PodSpec{
			Containers:  []corev1.Container{{Name: "app", Image: "never-pulled"}},
			Tolerations: []corev1.Toleration{{Key: setKey, Value: set}},
		},
	}
	dice{rand.New(rand.NewPCG(2, uint64(number)))}.constrain(&pod.Spec)
	pod.Spec.Containers[0].Resources.Requests[corev1.ResourceEphemeralStorage] = *resource.NewQuantity(int64(number), resource.DecimalSI)
	return pod
}

func (d dice) requirement(l label, custom bool) corev1.NodeSelectorRequirement {
	r := corev1.NodeSelectorRequirement{Key: l.key, Operator: corev1.NodeSelectorOpIn, Values: someOf(d, 1+d.IntN(3), l.values)}
	switch {
	case l.numeric && d.percent(50):
		r.Operator, r.Values = oneOf(d, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt), r.Values[:1]
	case custom && d.percent(25):
		r.Operator, r.Values = oneOf(d, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist), nil
	case d.percent(25):
		r.Operator, r.Values = corev1.NodeSelectorOpNotIn, r.Values[:1]
	}
	return r
}

func (d dice) taint() corev1.Taint {
	return corev1.Taint{Key: oneOf(d, "dedicated", "pci"), Value: oneOf(d, "", "shop"), Effect: oneOf(d, effects...)}
}

func (d dice) narrow(spec *v1.NodePoolSpec) {
	template := &spec.Template.Spec
	require := func(r corev1.NodeSelectorRequirement) {
		template.Requirements = append(template.Requirements, v1.NodeSelectorRequirementWithMinValues{Key: r.Key, Operator: r.Operator, Values: r.Values})
	}
	for _, l := range someOf(d, 1+d.IntN(3), cloudLabels) {
		require(d.requirement(l, false))
	}
	for _, l := range customLabels {
		if d.percent(40) {
			spec.Template.Labels[l.key] = oneOf(d, l.values...)
		} else if d.percent(40) {
			require(d.requirement(l, true))
		}
	}
	if d.percent(30) {
		template.Taints = append(template.Taints, d.taint())
	}
	if d.percent(15) {
		template.StartupTaints = []corev1.Taint{{Key: "starting", Effect: corev1.TaintEffectNoSchedule}}
	}
	if d.percent(20) {
		spec.Limits = v1.Limits{corev1.ResourceCPU: resource.MustParse(oneOf(d, "0", "2", "8", "16", "100"))}
	}
}

func (d dice) podRequirement() corev1.NodeSelectorRequirement {
	if d.percent(35) {
		return d.requirement(oneOf(d, customLabels...), true)
	}
	return d.requirement(oneOf(d, oneOf(d, cloudLabels, cloudLabels, cloudLabels, podLabels)...), false)
}

func (d dice) requests() corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse(oneOf(d, "100m", "250m", "500m", "1", "1", "2", "3", "4", "6", "12")),
		corev1.ResourceMemory: resource.MustParse(oneOf(d, "128Mi", "256Mi", "512Mi", "1Gi", "1Gi", "2Gi", "4Gi", "8Gi", "20Gi")),
	}}
}

func (d dice) constrain(spec *corev1.PodSpec) {
	spec.Containers[0].Resources = d.requests()
	if app := &spec.Containers[0].Resources; d.percent(5) {
		app.Limits = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
	}
	if d.percent(20) {
		spec.InitContainers = []corev1.Container{{Name: "init", Image: "never-pulled", Resources: d.requests()}}
		if d.percent(50) {
			spec.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
	}
	if d.percent(40) {
		l := oneOf(d, oneOf(d, customLabels, cloudLabels, podLabels)...)
		spec.NodeSelector = map[string]string{l.key: oneOf(d, l.values...)}
	}
	affinity := &corev1.NodeAffinity{}
	spec.Affinity = &corev1.Affinity{NodeAffinity: affinity}
	if d.percent(60) {
		terms := make([]corev1.NodeSelectorTerm, 1+d.IntN(2))
		for i := range terms {
			for range 1 + d.IntN(2) {
				terms[i].MatchExpressions = append(terms[i].MatchExpressions, d.podRequirement())
			}
		}
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: terms}
	}
	if d.percent(15) {
		affinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{
			{Weight: 1, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{d.podRequirement()}}},
		}
	}
	for range d.IntN(3) {
		taint := d.taint()
		spec.Tolerations = append(spec.Tolerations, oneOf(d,
			corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect},
			corev1.Toleration{Key: taint.Key, Value: taint.Value},
			corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists},
		))
	}
	if d.percent(20) {
		spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: oneOf(d, zones...)},
		}}}
	}
}
