// Package controller publishes the library's answers on the objects of a cluster.
package controller

import (
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
)

// Command returns the controller command. It calls config only when it runs.
func Command(config func() (*rest.Config, error)) *cobra.Command {
	return &cobra.Command{
		Use:   "controller",
		Short: "Publish drift, snapshots and interruptions on the cluster's objects",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if _, err := config(); err != nil {
				return err
			}
			return errors.New("this build has no controller")
		},
	}
}
