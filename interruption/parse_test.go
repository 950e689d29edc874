package interruption_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	. "github.com/onsi/gomega"

	"github.com/nodedrift/nodedrift/interruption"
)

func bridge(source, kind, detail string) string {
	return fmt.Sprintf(`{"version":"0","id":"1","source":%q,"detail-type":%q,"account":"111122223333","time":"2026-12-25T12:00:00+02:00","region":"us-east-1","resources":[],"detail":%s}`, source, kind, detail)
}

func spotWarning(id string) string {
	return bridge("aws.ec2", "EC2 Spot Instance Interruption Warning", `{"instance-id":"`+id+`","instance-action":"terminate"}`)
}

func state(name string) string {
	return bridge("aws.ec2", "EC2 Instance State-change Notification", `{"instance-id":"i-1","state":"`+name+`"}`)
}

func health(service, category string) string {
	return bridge("aws.health", "AWS Health Event", `{"service":"`+service+`","eventTypeCategory":"`+category+`",
		"eventTypeCode":"AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED","startTime":"Fri, 25 Dec 2026 11:00:00 GMT",
		"affectedEntities":[{"entityValue":"i-1"},{"entityValue":"vol-1"},{"entityValue":"i-2"},{"entityValue":"i-1"}]}`)
}

func azureDocument(kind, status, notBefore string) string {
	return fmt.Sprintf(`{"DocumentIncarnation":2,"Events":[{"EventId":"1","EventType":%q,"EventStatus":%q,"ResourceType":"VirtualMachine","Resources":["vm"],"NotBefore":%q}]}`, kind, status, notBefore)
}

type parseCase struct {
	name, message string
	want          []interruption.Notice
}

// parseCases are synthetic.
func parseCases() []parseCase {
	about := func(t *interruption.Termination, ids ...string) (notices []interruption.Notice) {
		for _, id := range ids {
			notices = append(notices, interruption.Notice{InstanceID: id, Termination: *t})
		}
		return notices
	}
	const terminating = `"LifecycleTransition":"autoscaling:EC2_INSTANCE_TERMINATING","EC2InstanceId":"i-1"`
	return []parseCase{
		{"spot", spotWarning("i-1"), about(spot(0), "i-1")},
		{"rebalance", bridge("aws.ec2", "EC2 Instance Rebalance Recommendation", `{"instance-id":"i-1"}`), about(advice(seen(interruption.RebalanceRecommendation, 0)), "i-1")},
		{"capacity reservation", bridge("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning", `{"instance-id":"i-1"}`), about(seen(interruption.CapacityReservationInterrupt, 0), "i-1")},
		{"capacity reservation with its deadline", bridge("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning", `{"instance-id":"i-1","instance-termination-time":"2026-12-25T10:02:00Z"}`), about(by(120, seen(interruption.CapacityReservationInterrupt, 0)), "i-1")},
		{"stopping", state("stopping"), about(seen(interruption.InstanceStopped, 0), "i-1")},
		{"stopped", state("stopped"), about(seen(interruption.InstanceStopped, 0), "i-1")},
		{"shutting down", state("shutting-down"), about(seen(interruption.InstanceTerminated, 0), "i-1")},
		{"terminated", state("terminated"), about(seen(interruption.InstanceTerminated, 0), "i-1")},
		{"running", state("running"), nil},
		{"scheduled change", health("EC2", "scheduledChange"), about(by(hour, seen(interruption.ScheduledChange, 0)), "i-1", "i-2")},
		{"health of another service", health("RDS", "scheduledChange"), nil},
		{"health of another category", health("EC2", "issue"), nil},
		{"another source", strings.Replace(spotWarning("i-1"), "aws.ec2", "my.app", 1), nil},
		{"another version", strings.Replace(spotWarning("i-1"), `"0"`, `"1"`, 1), nil},
		{"lifecycle action", bridge("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action", "{"+terminating+"}"), about(seen(interruption.InstanceTerminated, 0), "i-1")},
		{"bare lifecycle action", `{"Time":"2026-12-25T10:00:00.000Z",` + terminating + "}", about(seen(interruption.InstanceTerminated, 0), "i-1")},
		{"launching", `{"LifecycleTransition":"autoscaling:EC2_INSTANCE_LAUNCHING","EC2InstanceId":"i-1"}`, nil},
		{"test notification", `{"Event":"autoscaling:TEST_NOTIFICATION","Time":"2026-12-25T10:00:00.000Z"}`, nil},
		{"metadata spot", `{"action":"hibernate","time":"2026-12-25T10:02:00Z"}`, about(by(120, undated(interruption.SpotInterrupt)), "")},
		{"metadata rebalance", `{"noticeTime":"2026-12-25T10:00:00Z"}`, about(advice(seen(interruption.RebalanceRecommendation, 0)), "")},
		{
			"metadata maintenance",
			`[{"Code":"system-reboot","State":"completed","NotBefore":"1 Dec 2026 09:00:00 GMT"},{"Code":"instance-stop","State":"active","NotBefore":"25 Dec 2026 11:00:00 GMT"}]`,
			about(by(hour, undated(interruption.ScheduledChange)), ""),
		},
		{"metadata without maintenance", `[]`, nil},
		{"metadata terminated", "Terminated\r\n", about(undated(interruption.InstanceTerminated), "")},
		{"metadata in service", "InService", nil},
		{"Azure preempt", azureDocument("Preempt", "Scheduled", "Fri, 25 Dec 2026 10:00:30 GMT"), about(by(30, undated(interruption.SpotInterrupt)), "vm")},
		{"Azure redeploy started", azureDocument("Redeploy", "Started", ""), about(undated(interruption.ScheduledChange), "vm")},
		{"Azure terminate", azureDocument("Terminate", "Started", ""), about(undated(interruption.InstanceTerminated), "vm")},
		{"Azure freeze", azureDocument("Freeze", "Started", ""), about(advice(undated(interruption.ScheduledChange)), "vm")},
		{"Azure at rest", `{"DocumentIncarnation":1,"Events":[]}`, nil},
		{"an empty queue", `{}`, nil},
		{"an S3 record", `{"Records":[{"eventSource":"aws:s3","s3":{}}]}`, nil},
		{"a note to an SNS topic", `{"Type":"Notification","Message":"The deploy is done."}`, nil},
		{"a subscription", `{"Type":"SubscriptionConfirmation","Message":"You have chosen to subscribe."}`, nil},
		{"our field names with other types", `{"action":"opened","time":7,"Message":{},"version":3}`, nil},
	}
}

func envelopes(message string) map[string]string {
	quote := func(s string) string {
		data, _ := json.Marshal(s) // a string always encodes
		return string(data)
	}
	sns := `{"Type":"Notification","TopicArn":"arn","Message":` + quote(message) + `}`
	return map[string]string{
		"bare":                 message,
		"SNS":                  sns,
		"SQS message":          `{"MessageId":"1","Body":` + quote(message) + `}`,
		"ReceiveMessage":       `{"Messages":[{"MessageId":"1","ReceiptHandle":"h","Body":` + quote(message) + `}]}`,
		"SNS through SQS":      `{"Messages":[{"Body":` + quote(sns) + `}]}`,
		"Lambda from SQS":      `{"Records":[{"messageId":"1","eventSource":"aws:sqs","body":` + quote(sns) + `}]}`,
		"Lambda from SNS":      `{"Records":[{"EventSource":"aws:sns","Sns":` + sns + `}]}`,
		"a body, still quoted": quote(message),
	}
}

func TestParse(t *testing.T) {
	for _, tc := range parseCases() {
		t.Run(tc.name, func(t *testing.T) {
			g := NewWithT(t)
			for name, message := range envelopes(tc.message) {
				got, err := interruption.Parse([]byte(message))
				g.Expect(err).NotTo(HaveOccurred(), name)
				g.Expect(got).To(BeComparableTo(tc.want, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(interruption.Termination{}, "Message")), name)
			}
		})
	}
}

func TestParseRefuses(t *testing.T) {
	for _, tc := range []struct{ message, want string }{
		{" \n", "empty"},
		{"null", "not a JSON object"},
		{"<html>404</html>", `starts with "<html>`},
		{spotWarning("i-1")[:60], "not valid JSON"},
		{spotWarning(""), "detail.instance-id is missing"},
		{state(""), "detail.state is missing"},
		{strings.Replace(state("stopped"), "2026-12-25T", "noon ", 1), "time: "},
		{strings.Replace(health("EC2", "scheduledChange"), "GMT", "PST", 1), "detail.startTime: "},
		{bridge("aws.health", "AWS Health Event", "null"), "detail is missing"},
		{`{"LifecycleTransition":"autoscaling:EC2_INSTANCE_TERMINATING"}`, "EC2InstanceId is missing"},
		{`{"action":"terminate"}`, "time is missing"},
		{azureDocument("Preempt", "Scheduled", "soon"), "Events[0]: NotBefore: "},
		{azureDocument("", "Scheduled", ""), "Events[0]: EventType is missing"},
		{bridge("aws.health", "AWS Health Event", `{"service":"EC2","eventTypeCategory":"scheduledChange"}`), "detail.affectedEntities is missing"},
		{`{"Type":"Notification","Message":"{\"version\":"}`, "Message: message is not valid JSON"},
		{`{"Messages":{}}`, "Messages is not a valid JSON array"},
		{`{"Messages":[{"Body":"{"}]}`, "Messages[0]: Body: message is not valid JSON"},
		{strings.Repeat("[", 50) + strings.Repeat("]", 50), "more than 8 envelopes"},
		{strings.Repeat(" ", interruption.MaxMessageSize) + "{}", "limit of 16 MiB"},
	} {
		got, err := interruption.Parse([]byte(tc.message))
		g := NewWithT(t)
		g.Expect(err).To(MatchError(ContainSubstring(tc.want)))
		g.Expect(got).To(BeEmpty())
	}
}

func TestParseKeepsTheRestOfABatch(t *testing.T) {
	g := NewWithT(t)
	got, err := interruption.Parse([]byte("[" + spotWarning("i-1") + "," + spotWarning("") + "," + spotWarning("i-3") + "]"))
	g.Expect(err).To(MatchError(HavePrefix("[1]: ")))
	g.Expect(got).To(HaveExactElements(HaveField("InstanceID", "i-1"), HaveField("InstanceID", "i-3")))

	got, err = interruption.Parse([]byte(`{"Events":[{"EventType":"Reboot"},{"EventType":"Preempt","Resources":["vm"]}]}`))
	g.Expect(err).To(MatchError(ContainSubstring("Events[0]: ")))
	g.Expect(got).To(HaveExactElements(HaveField("Cause", interruption.SpotInterrupt)))
}

func TestNoticeMatches(t *testing.T) {
	const compute = "azure:///subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/"
	for _, tc := range []struct {
		instance, providerID string
		want                 bool
	}{
		{"i-1", "aws:///us-east-1a/i-1", true},
		{"i-1", "aws:///us-east-1a/i-11", false},
		{"", "", false},
		{"AKS-web", compute + "virtualMachines/aks-web", true},
		{"aks-vmss_3", compute + "virtualMachineScaleSets/aks-vmss/virtualMachines/3", true},
		{"3", compute + "virtualMachineScaleSets/aks-vmss/virtualMachines/3", false},
	} {
		NewWithT(t).Expect(interruption.Notice{InstanceID: tc.instance}.Matches(tc.providerID)).To(Equal(tc.want), "%+v", tc)
	}
}

func FuzzParse(f *testing.F) {
	for _, tc := range parseCases() {
		f.Add([]byte(tc.message))
	}
	for _, message := range envelopes(spotWarning("i-1")) {
		f.Add([]byte(message))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		g := NewWithT(t)
		notices, _ := interruption.Parse(data) // whatever is returned beside an error must be sound too
		for _, n := range notices {
			g.Expect(n.Evidence).To(Equal(interruption.Observed))
			g.Expect(n.Advisory || n.Cause.Involuntary()).To(BeTrue())
			g.Expect(n.Message).NotTo(MatchRegexp(`\p{Cc}`))
			line, err := json.Marshal(n)
			g.Expect(err).NotTo(HaveOccurred())
			var back interruption.Notice
			g.Expect(json.Unmarshal(line, &back)).To(Succeed())
			g.Expect(back).To(BeComparableTo(n))
		}
	})
}
