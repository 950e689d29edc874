package controller

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/drift"
	"github.com/nodedrift/nodedrift/interruption"
)

const (
	reasonDrift       = "DriftExplained"
	reasonTermination = "TerminationExplained"

	// eventLife is how long the API server keeps an Event by default.
	eventLife = time.Hour
	// longestEvent is the most that the events.k8s.io API takes, in bytes.
	longestEvent = 1024
)

type announcement struct {
	event, reason, message string
	claim, pool, node      string
	uid                    types.UID
	at                     time.Time
}

// announcer sends Events and logs them. client-go's recorder would drop most of a large pool's, and
// repeat them after a restart.
type announcer struct {
	api     client.Client
	started time.Time
	queue   queue[announcement]
}

func newAnnouncer(api client.Client) *announcer { return &announcer{api: api, started: time.Now()} }

func (a *announcer) addTo(mgr manager.Manager, c *cluster) error {
	return a.queue.serve(mgr, c, work[announcement]{name: "announcements", workers: 1, do: a.deliver})
}

func (a *announcer) send(claim *v1.NodeClaim, reason, message string, at time.Time) {
	a.queue.add(announcement{
		event: eventName(claim, reason, at), reason: reason, message: message,
		claim: claim.Name, pool: poolOfClaim(claim), node: claim.Status.NodeName, uid: claim.UID, at: at,
	}, 0)
}

// eventName is the same in every replica, so that each occurrence has one Event.
func eventName(claim *v1.NodeClaim, reason string, at time.Time) string {
	digest := sha256.Sum256(fmt.Append(nil, claim.UID, reason, at.Unix()))
	return fmt.Sprintf("%s.%x", component, digest[:12])
}

func (a *announcer) deliver(ctx context.Context, n announcement) (time.Duration, error) {
	key := client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: n.event}
	if time.Since(n.at) > eventLife || n.at.Before(a.started) && a.api.Get(ctx, key, &corev1.Event{}) == nil {
		return 0, nil
	}
	message := n.message
	if len(message) > longestEvent {
		message = strings.ToValidUTF8(message[:longestEvent-len("…")], "") + "…"
	}
	err := a.api.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
		InvolvedObject: corev1.ObjectReference{APIVersion: "karpenter.sh/v1", Kind: "NodeClaim", Name: n.claim, UID: n.uid},
		Type:           corev1.EventTypeNormal, Reason: n.reason, Message: message,
		Source: corev1.EventSource{Component: component}, ReportingController: component,
		FirstTimestamp: metav1.NewTime(n.at), LastTimestamp: metav1.NewTime(n.at), Count: 1,
	}, client.FieldOwner(component))
	log := logr.FromContextOrDiscard(ctx).WithValues("reason", n.reason, "nodeClaim", n.claim, "nodePool", n.pool, "node", n.node)
	switch {
	case apierrors.IsAlreadyExists(err):
		return 0, nil
	case apierrors.IsForbidden(err):
		log.Error(err, "The Event was refused")
	case err != nil:
		return 0, fmt.Errorf("sending an Event about NodeClaim %s: %w", n.claim, err)
	}
	log.Info(n.message)
	return 0, nil
}

// describeDrift writes values as JSON, so that no text of theirs can pass for ours.
func describeDrift(v drift.Verdict) string {
	show := func(value any) string {
		if value == nil {
			return "none"
		}
		text, _ := json.Marshal(value) // It is a JSON value.
		return string(text)
	}
	changes := make([]string, len(v.Changes))
	for i, c := range v.Changes {
		changes[i] = fmt.Sprintf("%s %s: %s to %s", c.Object, c.Path, show(c.From), show(c.To))
	}
	text := v.Reason
	if len(changes) > 0 {
		text += ": " + strings.Join(changes, "; ")
	}
	return strings.TrimSpace(text + ". " + v.Message)
}

func describeTermination(t interruption.Termination) string {
	return fmt.Sprintf("%s (evidence: %s). %s", t.Cause, t.Evidence, t.Message)
}
