package synthetic_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nodedrift/nodedrift/e2e/cli/internal/clitest"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
	"github.com/nodedrift/nodedrift/rollup"
)

func saveDump(t *testing.T) (args []string) {
	t.Helper()
	dump, path := cluster.Run(t, "dump"), filepath.Join(t.TempDir(), "dump.json")
	NewWithT(t).Expect(dump).To(clitest.Exit(0))
	NewWithT(t).Expect(os.WriteFile(path, []byte(dump.Stdout), 0o600)).To(Succeed())
	return []string{"--from", path}
}

// The built-in tables know none of these rules.
func TestPlanFollowsTheServersRules(t *testing.T) {
	cluster.Apply(t, goodPool+"---"+goodClass)
	t.Cleanup(func() { cluster.Kubectl(t, "delete", "nodepool/web", "ec2nodeclass/default") })
	dump := saveDump(t)
	for _, tc := range []struct{ manifest, old, edit, field string }{
		{goodPool, "kind: EC2NodeClass", "kind: OtherNodeClass", "standard input:12: NodePool/web: spec.template.spec.nodeClassRef"},
		{goodPool, "weight: 10", "replicas: 1", "spec"},
		{goodPool, "expireAfter", "expiresAfter", "standard input:13: NodePool/web: spec.template.spec.expiresAfter"},
		{goodClass, "role: nodes", "role: nodes\n  instanceProfile: nodes", "instanceProfile"},
		{goodClass, "al2023@v20261101", "al2023", "amiSelectorTerms"},
		{goodClass, "{team: red}", "{karpenter.sh/nodepool: a}", "standard input:13: EC2NodeClass/default: spec.tags"},
		{goodClass, "[{id: sg-0a}]", "[]", "securityGroupSelectorTerms"},
	} {
		manifest := strings.Replace(tc.manifest, tc.old, tc.edit, 1)
		NewWithT(t).Expect(expectSameVerdict(t, manifest, tc.field, nil, dump)).To(BeTrue(), tc.edit)
	}
}

const (
	novelCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: novelnodeclasses.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: NovelNodeClass, plural: novelnodeclasses}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              role: {type: string}
              storage:
                type: object
                default: {}
                properties:
                  size: {x-kubernetes-int-or-string: true, default: 80Gi}
`
	novelClass = "{apiVersion: example.com/v1, kind: NovelNodeClass, metadata: {name: default}, spec: {role: nodes}}"
)

func TestPlanKnowsTheDefaultsOfAnUnknownProvider(t *testing.T) {
	g := clitest.Gomega(t)
	cluster.Apply(t, novelCRD)
	t.Cleanup(func() {
		cluster.Kubectl(t, "delete", "nodepool/web", "crd/novelnodeclasses.example.com", "serviceaccount/reader", "clusterrole/reader", "clusterrolebinding/reader")
	})
	g.Eventually(func() string {
		return cluster.StartProgram(t, stack.Tool("kubectl"), nil, "get", "--raw", "/openapi/v3/apis/example.com/v1").Wait(t).Stdout
	}).Should(ContainSubstring("80Gi"))
	// The default is spelt out here, so that managedFields cannot give it away.
	cluster.Apply(t, strings.Replace(novelClass, "role: nodes", "role: nodes, storage: {size: 80Gi}", 1)+"\n---"+
		strings.Replace(goodPool, "group: karpenter.k8s.aws, kind: EC2NodeClass", "group: example.com, kind: NovelNodeClass", 1))

	// This user may not read CRDs.
	cluster.Kubectl(t, "create", "serviceaccount", "reader")
	cluster.Kubectl(t, "create", "clusterrole", "reader", "--verb=list", "--resource=nodepools,nodeclaims,novelnodeclasses")
	cluster.Kubectl(t, "create", "clusterrolebinding", "reader", "--clusterrole=reader", "--serviceaccount=default:reader")
	for _, args := range [][]string{{"--kubeconfig", cluster.KubeconfigFor(t, "default", "reader")}, saveDump(t)} {
		action := func(manifest string) rollup.Action {
			result := cluster.StartProgram(t, stack.Nodedrift(), strings.NewReader(manifest), append([]string{"plan", "-f", "-", "-o", "json"}, args...)...).Wait(t)
			return clitest.Decode[rollup.Plan](t, result, 0).NodePools[0].Action
		}
		g.Expect(action(novelClass)).To(Equal(rollup.ActionNone), "%v", args)
		g.Expect(action(strings.Replace(novelClass, "role: nodes", "role: nodes, storage: {size: 90Gi}", 1))).To(Equal(rollup.ActionUpdate), "%v", args)
	}
}
