package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodedrift/nodedrift/internal/source"
	"github.com/nodedrift/nodedrift/rollup"
)

// manifestFlags name a proposed change.
type manifestFlags struct {
	files []string
	prune bool
}

func (f *manifestFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.files, "filename", "f", nil, "manifests at this `path`: a file, a folder, or - for standard input (repeatable)")
	cmd.Flags().BoolVar(&f.prune, "prune", false, "treat a NodePool that the manifests lack as deleted")
}

func (f manifestFlags) given() bool { return len(f.files) > 0 }

func (a *app) proposal(f manifestFlags) (rollup.Proposal, error) {
	if slices.Contains(f.files, "-") && slices.Contains(a.from, "-") {
		return rollup.Proposal{}, errors.New("--from and -f cannot both read standard input: save one of them to a file")
	}
	manifests, err := source.Manifests(f.files, a.stdin)
	proposal := rollup.Proposal{Prune: f.prune}
	for _, m := range manifests {
		proposal.Manifests = append(proposal.Manifests, rollup.Manifest{Source: m.File, Line: m.Line, Object: m.Object})
	}
	return proposal, err
}

func (f manifestFlags) plan(cluster *rollup.Cluster, proposal rollup.Proposal) (*rollup.Plan, error) {
	plan, err := cluster.Plan(proposal)
	if errors.Is(err, rollup.ErrNoManifests) {
		return nil, fmt.Errorf("%s: %w; check the path, and render templates first", strings.Join(f.files, ", "), err)
	}
	return plan, err
}
