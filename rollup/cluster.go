package rollup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/awslabs/operatorpkg/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/clock"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/snapshot"
)

// cluster is an Input, indexed.
type cluster struct {
	Input
	clock clock.Clock

	pools     map[string]*v1.NodePool
	rawPools  map[string]*unstructured.Unstructured
	classes   map[v1.NodeClassReference]*unstructured.Unstructured
	claims    map[string][]*v1.NodeClaim // by pool, sorted by name
	nodes     map[string]*corev1.Node    // nil if Nodes were not read
	events    eventIndex
	snapshots *snapshot.Index
	// These are built on first use, since a cluster without drift needs none of them.
	pods       func() podIndex
	pdbs       func() pdbIndex
	unlaunched func() []string

	// warnings maps each message to the objects that it is about.
	warnings map[string]map[string]bool
}

func newCluster(in Input) (*cluster, error) {
	if len(in.NodePools) == 0 {
		return nil, ErrNoNodePools
	}
	if in.Now.IsZero() {
		return nil, errors.New("the input has no time: set Now")
	}
	if err := in.Options.validate(); err != nil {
		return nil, err
	}
	in.Now = in.Now.UTC()
	in.Options.Providers = in.Options.Providers.WithBuiltin()
	in.Options.DrainStuckAfter = cmp.Or(in.Options.DrainStuckAfter, 15*time.Minute)
	c := &cluster{
		Input: in, clock: fixedClock{now: in.Now},
		pools:      byName(in.NodePools),
		rawPools:   byName(in.RawNodePools),
		classes:    map[v1.NodeClassReference]*unstructured.Unstructured{},
		claims:     map[string][]*v1.NodeClaim{},
		pods:       sync.OnceValue(func() podIndex { return newPodIndex(in.Pods, in.NodeClaims) }),
		pdbs:       sync.OnceValue(func() pdbIndex { return newPDBIndex(in.PodDisruptionBudgets) }),
		unlaunched: sync.OnceValue(func() []string { return unlaunchedClaims(in.NodeClaims, in.Now) }),
		events:     newEventIndex(in.Events, in.EventsV1),
		snapshots:  snapshot.NewIndex(in.ConfigMaps),
		warnings:   map[string]map[string]bool{},
	}
	for _, class := range in.NodeClasses {
		c.classes[referenceTo(class)] = class
	}
	for _, claim := range in.NodeClaims {
		pool := claim.Labels[v1.NodePoolLabelKey]
		c.claims[pool] = append(c.claims[pool], claim)
	}
	for _, claims := range c.claims {
		slices.SortFunc(claims, func(a, b *v1.NodeClaim) int { return strings.Compare(a.Name, b.Name) })
	}
	if in.Nodes != nil {
		c.nodes = byName(in.Nodes)
	}
	c.warnOfUnread()
	return c, nil
}

func (c *cluster) warnOfUnread() {
	if c.Nodes == nil {
		c.warn("", "the input has no Nodes: nodes' do-not-disrupt annotations and NotReady nodes went unchecked")
	}
	if c.Pods == nil {
		c.warn("", "the input has no Pods: PodDisruptionBudgets and pods' do-not-disrupt annotations went unchecked")
	}
	if c.PodDisruptionBudgets == nil {
		c.warn("", "the input has no PodDisruptionBudgets: if the cluster has any, they went unchecked")
	}
	if c.Events == nil && c.EventsV1 == nil {
		c.warn("", "the input has no Events: unschedulable pods, nominated nodes and interruptions went unchecked")
	}
}

func byName[T metav1.Object](objects []T) map[string]T {
	out := make(map[string]T, len(objects))
	for _, object := range objects {
		out[object.GetName()] = object
	}
	return out
}

func referenceTo(class *unstructured.Unstructured) v1.NodeClassReference {
	return v1.NodeClassReference{Group: class.GroupVersionKind().Group, Kind: class.GetKind(), Name: class.GetName()}
}

func classReference(pool *v1.NodePool) v1.NodeClassReference {
	return *cmp.Or(pool.Spec.Template.Spec.NodeClassRef, &v1.NodeClassReference{})
}

func className(ref v1.NodeClassReference) string { return ref.Kind + "/" + ref.Name }

func (c *cluster) driftInput(pool string) drift.Input {
	in := drift.Input{
		NodePool: c.pools[pool], RawNodePool: c.rawPools[pool], NodeClaims: c.claims[pool],
		Nodes: c.nodes, Snapshots: c.snapshots, Now: c.Now,
		Providers: c.Options.Providers, ShowSensitive: c.Options.ShowSensitive,
	}
	if in.NodePool != nil {
		in.NodeClass = c.classes[classReference(in.NodePool)]
	}
	return in
}

func (c *cluster) warn(object, message string) {
	if c.warnings[message] == nil {
		c.warnings[message] = map[string]bool{}
	}
	c.warnings[message][object] = true
}

// sortedWarnings gives one line for each message, however many objects it is about.
func (c *cluster) sortedWarnings() []string {
	lines := make([]string, 0, len(c.warnings))
	for message, objects := range c.warnings {
		if !objects[""] {
			message = someOf(slices.Sorted(maps.Keys(objects))) + ": " + message
		}
		lines = append(lines, message)
	}
	slices.Sort(lines)
	return lines
}

func someOf(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func condition(conditions []status.Condition, conditionType string) *status.Condition {
	for i := range conditions {
		if conditions[i].Type == conditionType {
			return &conditions[i]
		}
	}
	return nil
}

func isTrue(conditions []status.Condition, conditionType string) bool {
	c := condition(conditions, conditionType)
	return c != nil && c.Status == metav1.ConditionTrue
}

// fixedClock answers Karpenter's functions, which only ask the time.
type fixedClock struct {
	clock.Clock
	now time.Time
}

func (c fixedClock) Now() time.Time                  { return c.now }
func (c fixedClock) Since(t time.Time) time.Duration { return c.now.Sub(t) }
