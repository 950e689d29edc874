package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodedrift/nodedrift/internal/live"
	"github.com/nodedrift/nodedrift/internal/render"
	"github.com/nodedrift/nodedrift/interruption"
	"github.com/nodedrift/nodedrift/rollup"
)

func (a *app) whyCommand() *cobra.Command {
	var pod string
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "why NAME",
		Short: "Say why a node or claim is going away",
		Long: `Say why a node or claim is going away, or has gone within the last hour.

It reads only that node's objects, so it is cheap enough for a pod's preStop hook.`,
		Example: "  nodedrift why web-xlc89\n  nodedrift why --pod shop/storefront-7d9c --wait 5s -o json",
		PreRunE: a.accepts(viewFormats()...),
		RunE: func(cmd *cobra.Command, args []string) error {
			// A flag whose value is optional leaves "--wait 5s" as an argument.
			args = slices.DeleteFunc(args, func(arg string) bool { return cmd.Flags().Changed("wait") && cmd.Flags().Set("wait", arg) == nil })
			if len(args) > 1 || (len(args) == 1) == (pod != "") {
				return errors.New("why takes the name of one Node or NodeClaim, or --pod NAMESPACE/NAME")
			}
			kind, name := splitName(strings.Join(args, ""))
			if kind != "" && kind != "node" && kind != "nodeclaim" {
				return fmt.Errorf("%s is not a Node or NodeClaim; for a pod, pass --pod NAMESPACE/NAME", args[0])
			}
			return a.why(cmd.Context(), name, pod, wait)
		},
	}
	cmd.Flags().StringVar(&pod, "pod", "", "ask about the node of this pod, as `NAMESPACE/NAME`")
	cmd.Flags().Var(waitFlag{&wait}, "wait", "if the node is going and the cause is Unknown, wait this long for its Event")
	cmd.Flags().Lookup("wait").NoOptDefVal = "10s"
	return cmd
}

// waitFlag is a duration that keeps its value when given something else.
type waitFlag struct{ *time.Duration }

func (w waitFlag) Type() string { return "duration" }

func (w waitFlag) Set(value string) error {
	d, err := time.ParseDuration(value)
	if err == nil {
		*w.Duration = d
	}
	return err
}

func (a *app) why(ctx context.Context, name, pod string, wait time.Duration) error {
	// Saved objects are read once, and do not change.
	var saved live.State
	readPod := func(context.Context, string, string) (live.State, error) { return saved, nil }
	readNode := func(context.Context, string) (live.State, error) { return saved, nil }
	var err error
	if len(a.from) > 0 {
		saved, err = a.read(ctx)
		wait = 0
	} else {
		var client *live.Client
		if client, err = a.client(); err == nil {
			reader := client.NodeReader()
			readPod, readNode = reader.ReadPod, reader.Read
		}
	}
	if err == nil && pod != "" {
		name, err = nodeOfPod(ctx, pod, readPod)
	}
	if err != nil {
		return err
	}

	for deadline := time.Now().Add(wait); ; {
		state, err := readNode(ctx, name)
		if err != nil {
			return err
		}
		termination, err := rollup.Why(a.input(state, rollup.Options{}), name)
		if err != nil {
			return err
		}
		if termination == nil || termination.Cause != interruption.Unknown || !time.Now().Before(deadline) {
			return a.showTermination(name, termination, state)
		}
		time.Sleep(min(500*time.Millisecond, time.Until(deadline)))
	}
}

func (a *app) showTermination(name string, termination *interruption.Termination, state live.State) error {
	warnings := live.Lines(state.Warnings)
	if len(a.from) > 0 && state.Events == nil {
		warnings = append(warnings, "the input has no Events, which are often the only sign of an interruption")
	}
	if len(a.from) > 0 && state.Nodes == nil {
		warnings = append(warnings, "the input has no Nodes, whose taints and conditions can show an interruption")
	}
	if len(a.from) > 0 && state.NodeClaims == nil {
		warnings = append(warnings, "the input has no NodeClaims, which show expiry and Karpenter's own reason")
	}
	view := func() *render.Document { return render.Why(name, termination, a.clock()) }
	if termination == nil {
		return show(a, struct{}{}, warnings, view)
	}
	return show(a, termination, warnings, view)
}

func nodeOfPod(ctx context.Context, pod string, read func(ctx context.Context, namespace, name string) (live.State, error)) (string, error) {
	namespace, name, _ := strings.Cut(pod, "/")
	if namespace == "" || name == "" {
		return "", fmt.Errorf("--pod takes NAMESPACE/NAME, not %q", pod)
	}
	state, err := read(ctx, namespace, name)
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(state.Pods, func(p *corev1.Pod) bool { return p.Namespace == namespace && p.Name == name })
	if i < 0 || state.Pods[i].Spec.NodeName == "" {
		return "", fmt.Errorf("there is no pod %s on any node; ask by the node's name instead", pod)
	}
	return state.Pods[i].Spec.NodeName, nil
}
