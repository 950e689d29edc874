package history_test

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodedrift/nodedrift/history"
)

func ExampleRead() {
	at := metav1.Date(2026, 12, 25, 3, 12, 0, 0, time.UTC)
	claim := corev1.ObjectReference{Kind: "NodeClaim", Name: "web-x7k2p"}
	h := history.Read(history.Input{
		Events: []*corev1.Event{
			{InvolvedObject: claim, Reason: "SpotInterrupted", LastTimestamp: at},
			{InvolvedObject: claim, Reason: "TerminatingOnInterruption", LastTimestamp: at},
		},
		Now: at.Add(20 * time.Minute),
	})
	for _, t := range h.Terminations {
		fmt.Println(t.Time.Format(time.Kitchen), t.NodePool, t.NodeClaim, t.Cause)
	}
	// Output: 3:12AM web web-x7k2p SpotInterrupt
}
