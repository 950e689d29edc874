package placement_test

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/nodedrift/nodedrift/e2e/internal/stack"
	"github.com/nodedrift/nodedrift/provider"
)

type description struct {
	VCpuInfo      struct{ DefaultVCpus int }
	MemoryInfo    struct{ SizeInMiB int }
	ProcessorInfo struct{ SupportedArchitectures []string }
}

// moto keeps EC2's own description of every instance type.
func describedTypes(g *WithT) (types map[string]description) {
	paths, err := filepath.Glob(stack.Path(".cache", "conda", "moto", "lib", "python3.12", "site-packages", "moto", "ec2", "resources", "instance_types.json.gz"))
	g.Expect(paths, err).To(HaveLen(1))
	file, err := os.Open(paths[0])
	g.Expect(err).NotTo(HaveOccurred())
	defer func() { _ = file.Close() }()
	text, err := gzip.NewReader(file)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(json.NewDecoder(text).Decode(&types)).To(Succeed())
	return types
}

func TestWhatANameImpliesIsTrueOfEveryInstanceType(t *testing.T) {
	g, catalog := NewWithT(t), provider.AWS().Catalog
	types := describedTypes(g)
	g.Expect(len(types)).To(BeNumerically(">", 1000))
	for name, info := range types {
		family, size, _ := strings.Cut(name, ".")
		labels := map[string]string{
			corev1.LabelArchStable: "amd64", catalog.CPULabel: strconv.Itoa(info.VCpuInfo.DefaultVCpus),
			catalog.MemoryLabel: strconv.Itoa(info.MemoryInfo.SizeInMiB),
		}
		if slices.Contains(info.ProcessorInfo.SupportedArchitectures, "arm64") {
			labels[corev1.LabelArchStable] = "arm64"
		}
		implied := slices.Concat(catalog.Implies[corev1.LabelInstanceTypeStable](name), catalog.Implies[instance+"family"](family), catalog.Implies[instance+"size"](size))
		contradicts := func(r corev1.NodeSelectorRequirement) bool {
			value, described := labels[r.Key]
			return described && !scheduling.NewRequirement(r.Key, r.Operator, r.Values...).Has(value)
		}
		for _, r := range implied {
			if contradicts(r) {
				t.Errorf("%s has %s=%s, not %s %v", name, r.Key, labels[r.Key], r.Operator, r.Values)
			}
			if r.Operator == corev1.NodeSelectorOpIn {
				labels[r.Key] = r.Values[0]
			}
		}
		if !slices.ContainsFunc(catalog.Shapes, func(shape []corev1.NodeSelectorRequirement) bool { return !slices.ContainsFunc(shape, contradicts) }) {
			t.Errorf("%s has none of the shapes: %v", name, labels)
		}
	}
}
