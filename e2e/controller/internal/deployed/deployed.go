// Package deployed runs the controller as deploy/ would, and reads what it writes.
package deployed

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

// Name is that of the namespace and of the ServiceAccount.
const Name = "nodedrift"

// Controller is one running replica.
type Controller struct {
	*stack.Process
	metrics, probes string
}

// Install applies deploy/. With no replicas, the simulated nodes are not asked to run its pod.
func Install(t testing.TB, s *stack.Stack) {
	t.Helper()
	s.Apply(t, strings.Replace(s.Kubectl(t, "kustomize", stack.Path("deploy")), "replicas: 1", "replicas: 0", 1))
}

// Start installs deploy/, and runs a replica with the token of its ServiceAccount.
func Start(t testing.TB, s *stack.Stack, args ...string) *Controller {
	t.Helper()
	Install(t, s)
	return StartAs(t, s, s.KubeconfigFor(t, Name, Name), args...)
}

// Launch runs a replica. $NODEDRIFT_CONTROLLER may name another binary for it, such as one built with -race.
func Launch(t testing.TB, s *stack.Stack, kubeconfig string, args ...string) *Controller {
	t.Helper()
	c := &Controller{metrics: stack.FreeAddress(t), probes: stack.FreeAddress(t)}
	t.Cleanup(func() {
		if c.Process != nil && strings.Contains(c.Stderr(), "WARNING: DATA RACE") {
			t.Errorf("the controller has a data race:\n%s", c.Stderr())
		}
	})
	c.Process = s.StartProgram(t, cmp.Or(os.Getenv("NODEDRIFT_CONTROLLER"), stack.Nodedrift()), nil, append([]string{
		"controller", "--kubeconfig", kubeconfig, "--metrics-bind-address", c.metrics, "--health-probe-bind-address", c.probes,
	}, args...)...)
	return c
}

// StartAs runs a replica, and returns when it is ready.
func StartAs(t testing.TB, s *stack.Stack, kubeconfig string, args ...string) *Controller {
	t.Helper()
	c := Launch(t, s, kubeconfig, args...)
	for _, path := range []string{"/healthz", "/readyz"} {
		Gomega(t).Eventually(func() (string, error) {
			if c.Exited() {
				return "", gomega.StopTrying("the controller has exited")
			}
			return c.Probe(path)
		}).Should(gomega.Equal("ok"))
	}
	// Creation times are rounded down to the second, so a claim made now would seem older than the
	// controller's watch, and its snapshot would rightly not count as taken at launch.
	time.Sleep(2 * time.Second)
	return c
}

// Probe returns the answer of /healthz or /readyz.
func (c *Controller) Probe(path string) (string, error) { return fetch(c.probes + path) }

// Metrics returns the page of metrics.
func (c *Controller) Metrics() (string, error) { return fetch(c.metrics + "/metrics") }

func fetch(url string) (string, error) {
	response, err := http.Get("http://" + url)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// Gomega is patient enough for a busy machine.
func Gomega(t testing.TB) *gomega.WithT {
	g := gomega.NewWithT(t)
	g.SetDefaultEventuallyTimeout(stack.Timeout / 2)
	g.SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
	g.SetDefaultConsistentlyPollingInterval(200 * time.Millisecond)
	return g
}

// Object names a cluster-scoped object.
func Object(apiVersion, kind, name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": name}}}
}

// Seen is an object's metadata and conditions.
type Seen struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct{ Conditions []metav1.Condition }
}

// Read returns a function for Eventually that fetches an object.
func Read(s *stack.Stack, object client.Object) func() (Seen, error) {
	return func() (seen Seen, err error) {
		live := object.DeepCopyObject().(client.Object)
		if err := s.Client.Get(context.Background(), client.ObjectKeyFromObject(object), live); err != nil {
			return seen, err
		}
		data, err := json.Marshal(live)
		if err != nil {
			return seen, err
		}
		return seen, json.Unmarshal(data, &seen)
	}
}

// HaveCondition matches a [Seen] whose condition, at the object's generation, reads
// "Status Reason: message" starting with the given text.
func HaveCondition(conditionType, start string) types.GomegaMatcher {
	return gomega.WithTransform(func(seen Seen) string {
		switch c := meta.FindStatusCondition(seen.Status.Conditions, conditionType); {
		case c == nil:
			return "absent"
		case c.ObservedGeneration != 0 && c.ObservedGeneration != seen.Generation:
			return fmt.Sprint("stale: ", c)
		default:
			return fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
		}
	}, gomega.HavePrefix(start))
}

// HaveAnnotation matches a [Seen].
func HaveAnnotation(key string, value any) types.GomegaMatcher {
	return gomega.HaveField("Annotations", gomega.HaveKeyWithValue(key, value))
}

// Events returns a function for Eventually that fetches the messages of the Events with a reason about a claim.
func Events(s *stack.Stack, claim, reason string) func() ([]string, error) {
	return func() (messages []string, err error) {
		var list corev1.EventList
		err = s.Client.List(context.Background(), &list, client.MatchingFields{"involvedObject.name": claim, "reason": reason})
		for _, event := range list.Items {
			messages = append(messages, event.Message)
		}
		return messages, err
	}
}

// SpotEvent returns the Event that the AWS provider sends for a spot interruption warning.
func SpotEvent(claim metav1.Object) *corev1.Event {
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: claim.GetName() + ".spot"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "karpenter.sh/v1", Kind: "NodeClaim", Name: claim.GetName(), UID: claim.GetUID()},
		Type:           corev1.EventTypeWarning, Reason: "SpotInterrupted", Message: "Spot interruption warning was triggered",
		Source: corev1.EventSource{Component: "karpenter"}, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(), Count: 1,
	}
}

// Writes returns the controller's attempts to write since a time, apart from renewing its lease.
func Writes(t testing.TB, s *stack.Stack, since time.Time) []stack.Write {
	t.Helper()
	return slices.DeleteFunc(s.WritesBy(t, Name, Name), func(w stack.Write) bool {
		return w.Time.Before(since) || strings.Contains(w.URI, "/leases")
	})
}

// ExpectNothingRefused checks that the rights of deploy/ sufficed, and that every write was valid.
func ExpectNothingRefused(t testing.TB, s *stack.Stack) {
	t.Helper()
	Gomega(t).Expect(Writes(t, s, time.Time{})).NotTo(gomega.ContainElement(
		gomega.HaveField("Code", gomega.BeElementOf(http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity))))
}
