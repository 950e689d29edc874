package cli_test

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/karpenter/pkg/apis"

	"github.com/nodedrift/nodedrift/drift"
)

// poolCRD is Karpenter's own, as JSON, with pairs of a text and its replacement.
func poolCRD(t *testing.T, edits ...string) string {
	i := slices.IndexFunc(apis.CRDs, func(crd *apiextensionsv1.CustomResourceDefinition) bool { return crd.Spec.Names.Kind == "NodePool" })
	text := asJSON(apis.CRDs[i])
	for i := 0; i < len(edits); i += 2 {
		NewWithT(t).Expect(text).To(ContainSubstring(edits[i]))
	}
	return folderOf(t, map[string]string{"crd.json": strings.NewReplacer(edits...).Replace(text)})
}

func TestTheSchemaInTheInputGivesTheDefaults(t *testing.T) {
	g, omitted := NewWithT(t), steadyManifests(t, "      expireAfter: 720h\n", "")
	got := planOnSteady(t, omitted, "--from", poolCRD(t)).effects(g)
	g.Expect(got).To(BeEmpty())

	shorter := poolCRD(t, `"default":"720h"`, `"default":"336h"`)
	got = planOnSteady(t, omitted, "--from", shorter).effects(g)
	g.Expect(got).To(Equal(ofGeneral(drift.WillDrift)))

	dump := folderOf(t, map[string]string{"dump.json": runWith(t, "", "dump", "--from", awsSteady, "--from", shorter).stdout})
	got = runWith(t, omitted, "plan", "--from", dump, "-f", "-", "-o", "json").effects(g)
	g.Expect(got).To(Equal(ofGeneral(drift.WillDrift)), "a dump carries it")
}

func TestTheSchemaInTheInputDecidesWhatIsRefused(t *testing.T) {
	g, crd := NewWithT(t), poolCRD(t)
	pool := func(edits ...string) string { return steadyDocument(t, 1, edits...) }
	for manifest, want := range map[string]string{
		pool("720h", "30d"):                           "standard input:13: NodePool/general: spec.template.spec.expireAfter: Invalid",
		pool("expireAfter", "expiresAfter"):           "standard input:13: NodePool/general: spec.template.spec.expiresAfter: Forbidden",
		pool("        name: default\n", ""):           "standard input:14: NodePool/general: spec.template.spec.nodeClassRef.name: Required",
		pool("  kind: EC2NodeClass", "  kind: Other"): "standard input:14: NodePool/general: spec.template.spec.nodeClassRef: nodeClassRef.kind is immutable",
		pool("kubernetes.io/arch", "karpenter.sh/a"):  "standard input:19: NodePool/general: spec.template.spec.requirements[0].key: Invalid",
	} {
		g.Expect(planOnSteady(t, manifest, "--from", crd).stderr).To(MatchRegexp(strings.NewReplacer("[", `\[`, ": nodeClassRef.kind", ".*nodeClassRef.kind").Replace(want)))
	}
	g.Expect(planOnSteady(t, pool("720h", "${HOURS}h", "  disruption:", "  weight: ${W}\n  disruption:"), "--from", crd).code).To(BeZero())

	future := pool("WhenEmptyOrUnderutilized", "WhenCheaper")
	g.Expect(planOnSteady(t, future)).To(failWith("consolidationPolicy"))
	g.Expect(planOnSteady(t, future, "--from", poolCRD(t, `"WhenEmpty",`, `"WhenEmpty","WhenCheaper",`)).code).To(BeZero())

	got := planOnSteady(t, pool("720h", "1h"), "--from", poolCRD(t, "self.all(x, ", "self.future(x, "))
	g.Expect(got.code).To(BeZero(), got.stderr)
	g.Expect(got.stderr).To(ContainSubstring("could not be run"))
}
