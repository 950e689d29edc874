package controller

import (
	"errors"
	"io"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
)

func TestBadFlagsAreRefusedBeforeConnecting(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"use configmap, annotation or log": {"--snapshot-store=s3"},
		"cannot be negative":               {"--settle=-1s"},
		"--snapshot-retention must be":     {"--snapshot-retention=0"},
		"needs --interruptions":            {"--annotate-pods", "--interruptions=false"},
		"--tolerance":                      {"--tolerance=some"},
		"takes no --from":                  {"--from=dump.json"},
		"cleanup writes to a live cluster": {"cleanup", "--from=dump.json"},
		"no cluster":                       {"--tolerance=10%"},
	} {
		cmd := Command(func() (*rest.Config, error) { return nil, errors.New("no cluster") })
		cmd.PersistentFlags().String("from", "", "")
		cmd.SetArgs(args)
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		NewWithT(t).Expect(cmd.Execute()).To(MatchError(ContainSubstring(want)))
	}
}
