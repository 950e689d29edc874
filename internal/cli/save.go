package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodedrift/nodedrift/internal/dump"
	"github.com/nodedrift/nodedrift/internal/live"
	"github.com/nodedrift/nodedrift/internal/source"
	"github.com/nodedrift/nodedrift/rollup"
)

func (a *app) snapshotCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "snapshot NODECLAIM",
		Short: "Print the configuration that a claim was launched from",
		Long: `Print the NodePool and NodeClass that a claim was launched from, as YAML.

That is the snapshot that the controller stored. Without one it is what the claim's hashes prove.`,
		Args:    oneName("NodeClaim"),
		PreRunE: a.accepts(formatYAML, formatJSON),
		RunE: func(cmd *cobra.Command, args []string) error {
			state, err := a.read(cmd.Context())
			if err != nil {
				return err
			}
			a.warn(live.Lines(state.Warnings)...)
			_, name := splitName(args[0])
			launch, err := rollup.LaunchOf(a.input(state, rollup.Options{}), name)
			if err != nil {
				return a.withWayOut(err)
			}
			if a.output == formatJSON {
				return writeJSON(a.stdout, launch, "  ")
			}
			return writeYAML(a.stdout, launch)
		},
	}
}

func (a *app) dumpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "dump",
		Short: "Save the objects that nodedrift reads, redacted, for --from",
		Long: `Print the objects that nodedrift reads as one List, for --from.

userData and its kin become digests. Pods keep what decides where they can run, and no environment,
command or image. Every object loses the last-applied-configuration annotation.`,
		Example: "  nodedrift dump > cluster.json",
		Args:    cobra.NoArgs,
		PreRunE: a.accepts(formatJSON, formatYAML),
		RunE: func(cmd *cobra.Command, _ []string) error {
			raw, err := a.readRaw(cmd.Context())
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(raw.Objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == "NodePool" }) {
				return a.withWayOut(rollup.ErrNoNodePools)
			}
			list := dump.New(raw, a.showSensitive)
			if a.output == formatYAML {
				return writeYAML(a.stdout, list)
			}
			return writeJSON(a.stdout, list, "  ")
		},
	}
}

func (a *app) readRaw(ctx context.Context) (*source.Raw, error) {
	if len(a.from) > 0 {
		return source.LoadRaw(a.from, a.stdin)
	}
	client, err := a.client()
	if err != nil {
		return nil, err
	}
	raw, warnings, err := client.ReadRaw(ctx)
	a.warn(live.Lines(warnings)...)
	return raw, err
}
