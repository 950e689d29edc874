package interruption_test

import (
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodedrift/nodedrift/interruption"
)

func ExampleClassify() {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "ip-10-0-1-7.ec2.internal"}}
	event := &corev1.Event{
		InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: node.Name},
		Reason:         "SpotInterrupted",
		FirstTimestamp: metav1.Date(2026, 12, 25, 10, 0, 0, 0, time.UTC),
	}

	if t := interruption.Classify(interruption.Input{Node: node, Events: []*corev1.Event{event}}); t != nil {
		fmt.Println(t.Cause, t.Evidence, t.Interrupted(), t.Deadline.Format(time.TimeOnly))
	}
	// Output: SpotInterrupt Observed true 10:02:00
}

func ExampleParse() {
	notices, err := interruption.Parse([]byte(`{
		"version": "0", "source": "aws.ec2", "time": "2026-12-25T10:00:00Z",
		"detail-type": "EC2 Spot Instance Interruption Warning",
		"detail": {"instance-id": "i-0123456789abcdef0", "instance-action": "terminate"}
	}`))
	if err != nil {
		fmt.Println(err)
	}
	for _, n := range notices {
		line, _ := json.Marshal(n)
		fmt.Println(string(line))
	}
	// Output: {"instanceID":"i-0123456789abcdef0","cause":"SpotInterrupt","evidence":"Observed","advisory":false,"deadline":"2026-12-25T10:02:00Z","noticeTime":"2026-12-25T10:00:00Z","message":"EC2 sent a spot interruption warning."}
}
