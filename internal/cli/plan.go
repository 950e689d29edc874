package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodedrift/nodedrift/internal/render"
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

func (a *app) planCommand() *cobra.Command {
	var manifests manifestFlags
	var flags reportFlags
	var exitCode bool
	cmd := &cobra.Command{
		Use:   "plan -f MANIFESTS",
		Short: "Say what applying these manifests would do to running nodes",
		Example: `  nodedrift plan -f manifests/
  helm template karpenter ./chart | nodedrift plan -f - -o markdown`,
		Args:    cobra.NoArgs,
		PreRunE: a.accepts(viewFormats()...),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(manifests.files) == 0 {
				return errors.New("plan needs manifests: pass -f with a file or folder")
			}
			proposal, err := a.proposal(manifests)
			if err != nil {
				return err
			}
			state, err := a.read(cmd.Context())
			if err != nil {
				return err
			}
			cluster, err := a.cluster(state, rollup.Options{DrainStuckAfter: flags.drainStuck})
			if err != nil {
				return err
			}
			plan, err := manifests.plan(cluster, proposal)
			if err != nil {
				return err
			}
			err = show(a, plan, plan.Warnings, func() *render.Document { return render.Plan(plan, a.renderOptions()) })
			if err == nil && exitCode && plan.Disrupts() {
				return errDenied
			}
			return err
		},
	}
	manifests.add(cmd)
	flags.addDrainStuck(cmd)
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit 1 if any node will or may drift, or will be deleted")
	return cmd
}
