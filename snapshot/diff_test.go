package snapshot_test

import (
	"encoding/json"
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nodedrift/nodedrift/snapshot"
)

func TestDiff(t *testing.T) {
	of := func(apiVersion, kind, hashVersion, wrapper string) func(string) snapshot.Object {
		return func(members string) snapshot.Object {
			return snapshot.Object{APIVersion: apiVersion, Kind: kind, HashVersion: hashVersion, Spec: parse[map[string]any](fmt.Sprintf(wrapper, members))}
		}
	}
	var (
		pool     = of("karpenter.sh/v1", "NodePool", "v3", `{%s}`)
		template = of("karpenter.sh/v1", "NodePool", "v3", `{"template": {"spec": {%s}}}`)
		aws      = of("karpenter.k8s.aws/v1", "EC2NodeClass", "v5", `{%s}`)
		awsV6    = of("karpenter.k8s.aws/v1", "EC2NodeClass", "v6", `{%s}`)
		awsV99   = of("karpenter.k8s.aws/v1", "EC2NodeClass", "v99", `{%s}`)
		gcp      = of("karpenter.k8s.gcp/v1alpha1", "GCENodeClass", "v4", `{%s}`)
		metal    = of("example.com/v1", "MetalClass", "", `{%s}`)
	)
	const a, b = `{"key": "a", "effect": "NoSchedule"}`, `{"key": "b", "effect": "NoExecute"}`
	for _, tc := range []struct {
		name     string
		object   func(string) snapshot.Object
		from, to string
		want     []string
	}{
		{"taints reordered", template, `"taints": [` + a + `,` + b + `]`, `"taints": [` + b + `,` + a + `]`, nil},
		{"taint added", template, ``, `"taints": [` + a + `]`,
			[]string{`Drift spec.template.spec.taints[a:NoSchedule] null {"effect":"NoSchedule","key":"a"}`}},
		{"taint value", template, `"taints": [` + a + `,` + b + `]`, `"taints": [` + b + `, {"key": "a", "value": "x", "effect": "NoSchedule"}]`,
			[]string{`Drift spec.template.spec.taints[a:NoSchedule].value null "x"`}},
		{"empty taint value", template, `"taints": [` + a + `]`, `"taints": [{"key": "a", "value": "", "effect": "NoSchedule"}]`, nil},
		{"empty list", template, ``, `"taints": []`, []string{`Drift spec.template.spec.taints null []`}},
		{"requirement", template, `"requirements": [{"key": "k", "values": ["1", "2"]}]`, `"requirements": [{"key": "k", "values": ["2"]}]`,
			[]string{`Selector spec.template.spec.requirements[k].values[1] "1" null`}},
		{"default respelt", template, ``, `"expireAfter": "43200m"`, nil},
		{"never", template, ``, `"expireAfter": "Never"`, []string{`Drift spec.template.spec.expireAfter "720h" "Never"`}},
		{"empty metadata", pool, `"template": {}`, `"template": {"metadata": {}}`, nil},
		{"empty labels", pool, `"template": {}`, `"template": {"metadata": {"labels": {}}}`, []string{`Drift spec.template.metadata.labels null {}`}},
		{"empty label value", pool, `"template": {}`, `"template": {"metadata": {"labels": {"a.b/c": ""}}}`,
			[]string{`Drift spec.template.metadata.labels.a.b/c null ""`}},
		{"limits by value", pool, `"limits": {"cpu": 1000}, "weight": 1`, `"limits": {"cpu": "1k"}, "weight": 2`, []string{`None spec.weight 1 2`}},

		{"disks by name", aws,
			`"blockDeviceMappings": [{"deviceName": "a", "ebs": {"volumeSize": "1024Gi"}}, {"deviceName": "b", "ebs": {"iops": 1}}]`,
			`"blockDeviceMappings": [{"deviceName": "b", "ebs": {"iops": 2}}, {"deviceName": "a", "ebs": {"volumeSize": "1Ti"}, "rootVolume": false}]`,
			[]string{`Drift spec.blockDeviceMappings[b].ebs.iops 1 2`}},
		{"explicit false", aws, ``, `"detailedMonitoring": false`, []string{`Drift spec.detailedMonitoring null false`}},
		{"family from the alias", aws, `"amiSelectorTerms": [{"alias": "al2@v1"}]`, `"amiSelectorTerms": [{"alias": "al2023@v1"}]`,
			[]string{`Drift spec.amiFamily "AL2" "AL2023"`, `Selector spec.amiSelectorTerms[0].alias "al2@v1" "al2023@v1"`}},
		{"kubelet by value", aws, `"kubelet": {"evictionSoftGracePeriod": {"m": "1m"}}`, `"kubelet": {"evictionSoftGracePeriod": {"m": "60s"}}`, nil},
		{"v6 kubelet as text", awsV6, `"kubelet": {"evictionSoftGracePeriod": {"m": "1m"}}`, `"kubelet": {"evictionSoftGracePeriod": {"m": "60s"}}`,
			[]string{`Drift spec.kubelet.evictionSoftGracePeriod.m "1m" "60s"`}},
		{"v6 kubelet in order", awsV6, `"kubelet": {"clusterDNS": ["a", "b"]}`, `"kubelet": {"clusterDNS": ["b", "a"]}`,
			[]string{`Drift spec.kubelet.clusterDNS ["a","b"] ["b","a"]`}},
		{"v6 empty kubelet", awsV6, ``, `"kubelet": {}`, nil},
		{"GCP boot disk", gcp, `"disks": [{"sizeGiB": 9}, {"boot": true, "sizeGiB": 50}]`, `"disks": [{"boot": true, "sizeGiB": 60}, {"sizeGiB": 9}]`,
			[]string{`Drift spec.disks[boot].sizeGiB 50 60`}},

		{"unknown field", aws, ``, `"tagz": 1`, []string{`Unknown spec.tagz null 1`}},
		{"unknown hash version", awsV99, `"role": "a"`, `"role": "b"`, []string{`Unknown spec.role "a" "b"`}},
		{"unknown kind", metal, `"disk": {"size": 1}`, `"disk": {"size": 2}`, []string{`Unknown spec.disk.size 1 2`}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			g, from, to := NewWithT(t), tc.object(tc.from), tc.object(tc.to)
			var got []string
			for _, c := range snapshot.Diff(from, to, snapshot.Options{}) {
				got = append(got, fmt.Sprintf("%s %s %s %s", c.Effect, c.Path, must(json.Marshal(c.From)), must(json.Marshal(c.To))))
			}
			g.Expect(got).To(BeComparableTo(tc.want))
			g.Expect(snapshot.Diff(to, from, snapshot.Options{})).To(HaveLen(len(tc.want)))
			g.Expect([]snapshot.Object{from, to}).To(Equal([]snapshot.Object{tc.object(tc.from), tc.object(tc.to)}))
		})
	}
}
