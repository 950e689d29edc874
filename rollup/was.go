package rollup

import (
	"cmp"

	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/internal/kube"
)

// Was returns the cluster with its manifests as they used to be. In its Reports, a drifted claim
// whose hashes prove that it was launched from them has the fields that changed since, with basis
// Manifest. It fails with [ErrNoManifests] or a [*ManifestError].
func (cluster *Cluster) Was(old []Manifest) (*Cluster, error) {
	// The schemas are today's, and their rules would judge the old manifests as an update.
	reader := *cluster.index
	reader.Options.Admit = nil
	was, err := reader.evaluate().readManifests(Proposal{Manifests: old})
	if err != nil {
		return nil, err
	}
	x := *cluster.index
	x.was = was
	return &Cluster{&x}, nil
}

func (x *index) manifestsAsTheyWere(live *v1.NodePool) drift.Manifests {
	pool := x.was.pools[live.Name].pool
	return drift.Manifests{NodePool: pool, NodeClass: x.was.classes[kube.ClassOf(cmp.Or(pool, live))].Object}
}
