package synthetic_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	v1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/nodedrift/nodedrift/e2e/controller/internal/deployed"
	"github.com/nodedrift/nodedrift/e2e/internal/stack"
)

func TestPromtoolAcceptsTheAlertsAndTheMetrics(t *testing.T) {
	c := deployed.Start(t, cluster)
	a := newAWS(t, "alerts")
	a.setTrue(a.launch(a.create("a")), v1.ConditionTypeDrifted)
	rules := stack.Path("examples", "prometheus", "alerts.yaml")
	text, err := os.ReadFile(rules)
	a.Expect(err).NotTo(HaveOccurred())
	for _, name := range regexp.MustCompile(`nodedrift_\w+`).FindAllString(string(text), -1) {
		a.Eventually(c.Metrics).Should(ContainSubstring("\n" + name + "{"))
	}
	page, err := c.Metrics()
	a.Expect(err).NotTo(HaveOccurred())
	a.Expect(page).NotTo(ContainSubstring("alerts-a"), "no series may name a claim")
	ours := strings.Join(regexp.MustCompile(`.*nodedrift_.*\n`).FindAllString(page, -1), "")

	for _, args := range [][]string{
		{"check", "metrics"}, {"check", "rules", rules}, {"test", "rules", stack.Path("examples", "prometheus", "alerts_test.yaml")},
	} {
		a.Expect(cluster.StartProgram(t, stack.Tool("promtool"), strings.NewReader(ours), args...).Wait(t)).To(HaveField("ExitCode", 0))
	}
}
