package rollup

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/clock"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/history"
	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/snapshot"
	"github.com/nodedrift/nodedrift/workload"
)

// Cluster is an [Input], indexed once for any number of questions. It is safe for concurrent use,
// as long as nobody modifies the Input's objects.
type Cluster struct{ index *index }

// NewCluster fails with [ErrNoNodePools], and on bad options.
func NewCluster(in Input) (*Cluster, error) {
	x, err := newIndex(in)
	if err != nil {
		return nil, err
	}
	return &Cluster{x}, nil
}

// index is read-only once it is built.
type index struct {
	Input
	clock clock.Clock

	pools     map[string]*v1.NodePool
	rawPools  map[string]*unstructured.Unstructured
	classes   map[v1.NodeClassReference]*unstructured.Unstructured
	claims    map[string][]*v1.NodeClaim // by pool, sorted by name
	nodes     map[string]*corev1.Node    // nil if Nodes were not read
	events    eventIndex
	snapshots *snapshot.Index
	was       manifests
	// These are built on first use, since a cluster without drift needs none of them.
	simulation   func() *workload.Simulation
	missing      func() map[string]shortfall
	withoutClaim func() []*corev1.Node
	pods         func() workload.PodsByNode
	pdbs         func() workload.PDBs
	unlaunched   func() []*v1.NodeClaim
	// lastReplaced has, for each pool, when Karpenter last began to replace one of its nodes for drift.
	lastReplaced func() map[string]time.Time
	// lastDisrupted is when a node of any pool last began to go, for any reason.
	lastDisrupted func() time.Time
	// lastSignOfKarpenter is the latest time that it has put on any object.
	lastSignOfKarpenter func() time.Time
	past                func() *history.History
}

func newIndex(in Input) (*index, error) {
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
	x := &index{
		Input: in, clock: kube.ClockAt(in.Now),
		pools:      kube.ByName(in.NodePools),
		rawPools:   kube.ByName(in.RawNodePools),
		classes:    map[v1.NodeClassReference]*unstructured.Unstructured{},
		claims:     map[string][]*v1.NodeClaim{},
		pods:       sync.OnceValue(func() workload.PodsByNode { return workload.NewPodsByNode(in.Pods) }),
		pdbs:       sync.OnceValue(func() workload.PDBs { return workload.NewPDBs(in.PodDisruptionBudgets, in.Pods) }),
		unlaunched: sync.OnceValue(func() []*v1.NodeClaim { return unlaunchedClaims(in.NodeClaims, in.Now) }),
		past:       sync.OnceValue(func() *history.History { return recentPast(in) }),
		events:     newEventIndex(in.Events, in.EventsV1),
		snapshots:  snapshot.NewIndex(in.ConfigMaps),
	}
	x.withoutClaim = sync.OnceValue(func() []*corev1.Node { return nodesWithoutClaim(&in) })
	x.missing = sync.OnceValue(func() map[string]shortfall { return missingClaims(&in, x.withoutClaim()) })
	x.simulation = sync.OnceValue(x.newSimulation)
	x.lastReplaced, x.lastDisrupted = sync.OnceValue(x.findLastReplaced), sync.OnceValue(x.findLastDisrupted)
	x.lastSignOfKarpenter = sync.OnceValue(x.findLastSignOfKarpenter)
	for _, class := range in.NodeClasses {
		x.classes[kube.ReferenceTo(class)] = class
	}
	for _, claim := range in.NodeClaims {
		pool := claim.Labels[v1.NodePoolLabelKey]
		x.claims[pool] = append(x.claims[pool], claim)
	}
	for _, claims := range x.claims {
		slices.SortFunc(claims, func(a, b *v1.NodeClaim) int { return strings.Compare(a.Name, b.Name) })
	}
	if in.Nodes != nil {
		x.nodes = kube.ByName(in.Nodes)
	}
	return x, nil
}

func (x *index) driftInput(pool string) drift.Input {
	in := drift.Input{
		NodePool: x.pools[pool], RawNodePool: x.rawPools[pool], NodeClaims: x.claims[pool],
		Nodes: x.nodes, Snapshots: x.snapshots, Now: x.Now,
		Providers: x.Options.Providers, ShowSensitive: x.Options.ShowSensitive,
	}
	if in.NodePool != nil {
		in.NodeClass, in.Was = x.classes[kube.ClassOf(in.NodePool)], x.manifestsAsTheyWere(in.NodePool)
	}
	return in
}
