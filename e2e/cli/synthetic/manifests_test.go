package synthetic_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nodedrift/nodedrift/e2e/cli/internal/clitest"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

const (
	goodPool = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: web}
spec:
  weight: 10
  limits: {cpu: 100}
  disruption: {consolidateAfter: 1m, consolidationPolicy: WhenEmpty, budgets: [{nodes: 10%}]}
  template:
    metadata: {labels: {release: r1}, annotations: {note: hello}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      expireAfter: 720h
      terminationGracePeriod: 1h
      taints: [{key: dedicated, value: web, effect: NoSchedule}]
      requirements: [{key: example.com/size, operator: In, values: [small]}]
`
	goodClass = `
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: nodes
  amiSelectorTerms: [{alias: al2023@v20261101}]
  subnetSelectorTerms: [{id: subnet-0a}]
  securityGroupSelectorTerms: [{id: sg-0a}]
  detailedMonitoring: true
  kubelet: {maxPods: 110}
  metadataOptions: {httpTokens: required}
  tags: {team: red}
`
)

// The table does not say which edits are bad: the API server does.
func TestPlanRefusesWhatTheServerRefuses(t *testing.T) {
	cluster.Apply(t, goodPool+"---"+goodClass)
	t.Cleanup(func() { cluster.Kubectl(t, "delete", "nodepool/web", "ec2nodeclass/default") })
	// Saved like this the objects have no schema beside them, so that the built-in tables judge.
	saved := filepath.Join(t.TempDir(), "saved.json")
	NewWithT(t).Expect(os.WriteFile(saved, []byte(cluster.Kubectl(t, "get", "nodepools,ec2nodeclasses", "-o", "json")), 0o600)).To(Succeed())
	const requirement = "operator: In, values: [small]"
	refusals := 0
	for _, tc := range []struct {
		manifest, old, field string
		edits                []string
	}{
		{goodPool, "karpenter.sh/v1", "", []string{"karpenter.sh/v1beta1", "karpenter.sh/v2"}},
		{goodPool, "weight: 10", "weight", []string{"weight: 100", "weight: 0", "weight: 101", `weight: "10"`, "weight: 1.5", "weight: 10.0", "weight: null"}},
		{goodPool, "{cpu: 100}", "limits", []string{"{cpu: 1500m}", "{cpu: lots}", "{memory: 4GB}", "{cpu: 1.5}", "{cpu: true}", "[]", "{}"}},
		{goodPool, "consolidateAfter: 1m, ", "consolidateAfter", []string{"consolidateAfter: Never, ", "consolidateAfter: 30, ", "consolidateAfter: 1d, ", ""}},
		{goodPool, "WhenEmpty", "consolidationPolicy", []string{"WhenUnderutilized", "WhenEmptyOrUnderutilized"}},
		{goodPool, "{nodes: 10%}", "budgets", []string{
			`{nodes: "5"}`, "{nodes: 5}", "{nodes: 101%}", `{nodes: "-1"}`, "{}", "{nodes: 10%, reasons: [Expired]}", "{nodes: 10%, reasons: [Empty, Empty]}",
			`{nodes: 10%, schedule: "@daily"}`, `{nodes: 10%, schedule: "@daily", duration: 8h}`, `{nodes: 10%, schedule: "@daily", duration: 30s}`,
			`{nodes: 10%, schedule: often, duration: 8h}`,
		}},
		{goodPool, "{release: r1}", "labels", []string{
			"{release: 2}", "{release: true}", "{release: two words}", `{release: ""}`, "{release: null}", "{release: " + strings.Repeat("x", 64) + "}",
			"{karpenter.sh/nodepool: web}", "{karpenter.sh/capacity-type: spot}", "{kubernetes.io/hostname: a}", "[release]",
		}},
		{goodPool, "{note: hello}", "annotations", []string{"{note: 1}", "{note: two words}"}},
		{goodPool, ", name: default}", "nodeClassRef", []string{"}", `, name: ""}`, ", name: other}"}},
		{goodPool, "720h", "expireAfter", []string{"Never", "never", "30d", "720", "1.5h", "1h30m", "-1h", "500ms"}},
		{goodPool, "Period: 1h", "terminationGracePeriod", []string{"Period: Never", "Period: 0s", "Period: 60"}},
		{goodPool, "{key: dedicated, value: web, effect: NoSchedule}", "taints", []string{
			"{key: dedicated, effect: NoExecute}", "{key: dedicated}", "{effect: NoSchedule}", "{key: dedicated, effect: noschedule}",
			"{key: two words, effect: NoSchedule}", "{key: dedicated, value: true, effect: NoSchedule}", `{key: dedicated, value: "", effect: NoSchedule}`, "dedicated",
		}},
		{goodPool, requirement, "requirements", []string{
			"operator: Exists", "operator: Equals, values: [small]", "values: [small]", "operator: In", "operator: In, values: []", "operator: In, values: small",
			"operator: In, values: [4]", `operator: Gt, values: ["4"]`, "operator: Gt, values: [small]", `operator: Lte, values: ["1", "2"]`, `operator: Lt, values: ["-1"]`,
			requirement + ", minValues: 1", requirement + ", minValues: 2", requirement + ", minValues: 0", "operator: NotIn, values: []",
		}},
		{goodPool, "example.com/size", "requirements", []string{"karpenter.sh/nodepool", "karpenter.sh/other", "two words", "Example.com/size"}},
		{goodPool, "requirements: [{key: example.com/size, " + requirement + "}]", "requirements", []string{"requirements: []", ""}},
		{goodClass, "detailedMonitoring: true", "detailedMonitoring", []string{"detailedMonitoring: false", `detailedMonitoring: "true"`}},
		{goodClass, "{maxPods: 110}", "kubelet", []string{"{maxPods: 58}", "{maxPods: many}", "[]"}},
		{goodClass, "{httpTokens: required}", "metadataOptions", []string{"{httpTokens: optional}", "{httpTokens: always}", `{httpPutResponseHopLimit: "2"}`}},
		{goodClass, "{team: red}", "tags", []string{"{team: blue}", "{team: 7}", "[team]"}},
		{goodClass, "[{id: subnet-0a}]", "subnetSelectorTerms", []string{"{id: subnet-0a}", "[{tags: {team: red}}]"}},
	} {
		for _, edit := range tc.edits {
			t.Run(tc.field+" "+edit, func(t *testing.T) {
				g := NewWithT(t)
				g.Expect(strings.Count(tc.manifest, tc.old)).To(Equal(1))
				if expectSameVerdict(t, strings.Replace(tc.manifest, tc.old, edit, 1), tc.field, nil, []string{"--from", saved}) {
					refusals++
				}
			})
		}
	}
	t.Logf("the server refused %d", refusals)
	NewWithT(t).Expect(refusals).To(BeNumerically(">", 50))
}

// expectSameVerdict runs plan with each set of further arguments.
func expectSameVerdict(t *testing.T, manifest, field string, variants ...[]string) (refused bool) {
	t.Helper()
	// As for plan, the manifest replaces the live spec.
	verdict := cluster.StartProgram(t, stack.Tool("kubectl"), strings.NewReader(manifest), "replace", "--dry-run=server", "--validate=strict", "--filename=-").Wait(t)
	for _, args := range variants {
		plan := cluster.StartProgram(t, stack.Nodedrift(), strings.NewReader(manifest), append([]string{"plan", "-f", "-"}, args...)...).Wait(t)
		if verdict.ExitCode == 0 {
			NewWithT(t).Expect(plan).To(clitest.Exit(0), "the server accepts it, and plan %v should", args)
		} else {
			NewWithT(t).Expect(plan).To(failWith(field), "plan %v: %s", args, verdict.Stderr)
		}
	}
	return verdict.ExitCode != 0
}
