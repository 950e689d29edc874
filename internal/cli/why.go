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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/history"
	"github.com/nodedrift/nodedrift/internal/kube"
	"github.com/nodedrift/nodedrift/internal/render"
	"github.com/nodedrift/nodedrift/interruption"
	"github.com/nodedrift/nodedrift/rollup"
)

func (a *app) whyCommand() *cobra.Command {
	var pod string
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "why NAME",
		Short: "Say why a node, claim or pod is going away, or went",
		Long: `Say why a node, claim or pod is going away, or went.

While the node exists it reads only that node's objects, so it is cheap enough for a pod's preStop
hook. Afterwards it reads what 'nodedrift history' does.`,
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
			source, err := a.whySource(cmd.Context())
			if err != nil {
				return err
			}
			if pod != "" {
				return a.whyPod(cmd.Context(), source, pod, wait)
			}
			return a.whyNode(cmd.Context(), source, name, wait, nil)
		},
	}
	cmd.Flags().StringVar(&pod, "pod", "", "ask about this pod, as `NAMESPACE/NAME`")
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

// whySource is where why reads. On a cluster it starts with one node's objects, which is all that a pod's own role may allow.
type whySource struct {
	pod     func(ctx context.Context, namespace, name string) (rollup.Input, error)
	node    func(ctx context.Context, name string) (rollup.Input, error)
	history func(ctx context.Context, podNamespace string) (rollup.Input, error)
}

func (a *app) whySource(ctx context.Context) (whySource, error) {
	if len(a.from) > 0 {
		saved, err := a.read(ctx)
		all := func(context.Context, string) (rollup.Input, error) { return saved, nil }
		return whySource{func(context.Context, string, string) (rollup.Input, error) { return saved, nil }, all, all}, err
	}
	client, err := a.client()
	if err != nil {
		return whySource{}, err
	}
	reader := client.NodeReader()
	return whySource{reader.ReadPod, reader.Read, client.ReadHistory}, nil
}

// whyAnswer is the JSON of why. It is empty for a node that is staying.
type whyAnswer struct {
	*interruption.Termination
	// Earlier is what ended the pod that had the name before.
	Earlier *podAnswer `json:"earlier,omitempty"`
}

// podAnswer is the JSON for a pod that has gone. It has a cause only if a node's end was involved.
type podAnswer struct {
	Pod          string    `json:"pod"`
	Ended        time.Time `json:"ended,omitzero"`
	NodeInvolved bool      `json:"nodeInvolved"`
	DeletedBy    string    `json:"deletedBy,omitempty"`
	*history.Termination
	Message string `json:"message,omitempty"`
}

func newPodAnswer(pod string, end *history.PodEnd) *podAnswer {
	answer := &podAnswer{pod, end.Time, end.Termination != nil, end.DeletedBy, end.Termination, end.Message}
	if end.Termination != nil {
		answer.Message = end.Termination.Message
	}
	return answer
}

func (a *app) whyPod(ctx context.Context, source whySource, key string, wait time.Duration) error {
	namespace, name, _ := strings.Cut(key, "/")
	if namespace == "" || name == "" {
		return fmt.Errorf("--pod takes NAMESPACE/NAME, not %q", key)
	}
	state, err := source.pod(ctx, namespace, name)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	ended := func() (*history.PodEnd, []string, error) {
		past, err := source.history(ctx, namespace)
		if err != nil {
			return nil, nil, err
		}
		end, err := history.WhyPod(rollup.HistoryInput(a.input(past, rollup.Options{}), nil), namespace, name)
		return end, warningLines(past), err
	}
	i := slices.IndexFunc(state.Pods, func(p *corev1.Pod) bool { return p.Namespace == namespace && p.Name == name })
	if i < 0 || state.Pods[i].Spec.NodeName == "" {
		end, warnings, err := ended()
		if err != nil {
			a.warn(warnings...)
			return err
		}
		if len(a.from) > 0 && state.Pods == nil && end.Time.IsZero() {
			if end.Termination == nil {
				return fmt.Errorf("the input has no Pods, and no Event shows that %s has ended: save the pods too", key)
			}
			warnings = append(warnings, "the input has no Pods, so the pod may still be there")
		}
		return show(a, newPodAnswer(key, end), warnings, func() *render.Document { return render.WhyPod(nil, key, end, a.clock()) })
	}
	pod := state.Pods[i]
	return a.whyNode(ctx, source, pod.Spec.NodeName, wait, func(answer *whyAnswer, view *render.Document) {
		// A StatefulSet gives the name to the next pod, so the question may be about the one before.
		if owner := metav1.GetControllerOf(pod); owner == nil || owner.Kind != "StatefulSet" || pod.DeletionTimestamp != nil {
			return
		}
		end, _, _ := ended()
		if end != nil && (end.Termination != nil || end.DeletedBy != "" || !end.Time.IsZero() && end.Time.Before(pod.CreationTimestamp.Add(time.Second))) {
			answer.Earlier = newPodAnswer(key, end)
			render.WhyPod(view, key, end, a.clock())
		}
	})
}

// whyNode lets ifStaying, unless it is nil, add to the answer for a node that is staying.
func (a *app) whyNode(ctx context.Context, source whySource, name string, wait time.Duration, ifStaying func(*whyAnswer, *render.Document)) error {
	for deadline := time.Now().Add(wait); ; time.Sleep(min(500*time.Millisecond, time.Until(deadline))) {
		state, err := source.node(ctx, name)
		if err != nil {
			return err
		}
		if len(a.from) == 0 && len(state.Nodes)+len(state.NodeClaims) == 0 {
			if past, err := source.history(ctx, ""); err == nil && len(past.Events)+len(past.ConfigMaps) > 0 {
				state = past
			}
		}
		in := a.input(state, rollup.Options{})
		if gone := rollup.Gone(in, name); gone != nil {
			return show(a, gone, a.whyWarnings(in), func() *render.Document { return render.WhyGone(name, gone, in.Now, a.renderOptions()) })
		}
		termination, err := rollup.Why(in, name)
		if err != nil {
			a.warn(warningLines(in)...)
			return err
		}
		// Saved objects do not change.
		if termination == nil || termination.Cause != interruption.Unknown || len(a.from) > 0 || !time.Now().Before(deadline) {
			answer, view := whyAnswer{Termination: termination}, render.Why(name, termination, in.Now)
			if claim, reason := driftedClaim(in, name); termination == nil && claim != "" {
				view = render.WhyWaiting(name, claim, reason)
			}
			if termination == nil && ifStaying != nil {
				ifStaying(&answer, view)
			}
			return show(a, answer, a.whyWarnings(in), func() *render.Document { return view })
		}
	}
}

// driftedClaim returns the claim of this name, or of the node of this name, if Karpenter has marked it.
func driftedClaim(in rollup.Input, name string) (claim, reason string) {
	for _, c := range in.NodeClaims {
		if drifted := kube.TrueCondition(c, v1.ConditionTypeDrifted); drifted != nil && c.DeletionTimestamp == nil && (c.Name == name || c.Status.NodeName == name) {
			return c.Name, drifted.Reason
		}
	}
	return "", ""
}

func (a *app) whyWarnings(in rollup.Input) []string {
	warnings := warningLines(in)
	if len(a.from) > 0 && in.Events == nil {
		warnings = append(warnings, "the input has no Events, which are often the only sign of an interruption")
	}
	if len(a.from) > 0 && in.Nodes == nil {
		warnings = append(warnings, "the input has no Nodes, whose taints and conditions can show an interruption")
	}
	if len(a.from) > 0 && in.NodeClaims == nil {
		warnings = append(warnings, "the input has no NodeClaims, which show expiry and Karpenter's own reason")
	}
	return warnings
}
