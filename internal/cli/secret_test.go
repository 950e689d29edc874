package cli_test

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const planted = "S3CR3T"

func expectNoLeak(t *testing.T, objects string, commands ...string) {
	t.Helper()
	for _, command := range commands {
		_, out := outcome(objects, append(strings.Fields(command), "--from", "-")...)
		if at := strings.Index(out, planted); at >= 0 {
			t.Errorf("%s prints the secret: %s", command, out[max(at-150, 0):min(at+50, len(out))])
		}
	}
}

// plant adds the secret to every text below a value.
func plant(value any) any {
	switch value := value.(type) {
	case string:
		return value + planted
	case []any:
		for i := range value {
			value[i] = plant(value[i])
		}
	case map[string]any:
		for key := range value {
			value[key] = plant(value[key])
		}
	}
	return value
}

func TestNoOutputHasASecretFromWhereObjectsKeepThem(t *testing.T) {
	t.Parallel()
	g, objects := NewWithT(t), objectsIn(t, "aws-live/after-tag-changed")
	for _, o := range objects {
		set := func(value any, path ...string) {
			g.Expect(unstructured.SetNestedField(o.Object, value, path...)).To(Succeed())
		}
		set(`{"spec":{"userData":"`+planted+`"}}`, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
		set([]any{map[string]any{"manager": "kubectl", "fieldsV1": map[string]any{"f:" + planted: map[string]any{}}}}, "metadata", "managedFields")
		switch o.GetKind() {
		case "EC2NodeClass":
			set("TOKEN="+planted, "spec", "userData")
			set(planted, "metadata", "annotations", "kapp.k14s.io/original")
		case "PersistentVolume":
			set(planted, "spec", "csi", "volumeAttributes", "password")
		case "StorageClass":
			set(planted, "parameters", "password")
		case "Pod":
			set(planted, "metadata", "annotations", "example.com/config")
			container := []any{plant(map[string]any{"image": "", "command": []any{""}, "args": []any{""}, "env": []any{map[string]any{"name": "", "value": ""}}})}
			for _, list := range []string{"containers", "initContainers", "ephemeralContainers"} {
				set(container, "spec", list)
			}
			set([]any{plant(map[string]any{"name": "", "csi": map[string]any{"driver": ""}})}, "spec", "volumes")
			set([]any{plant(map[string]any{"image": "", "state": map[string]any{"terminated": map[string]any{"message": ""}}})}, "status", "containerStatuses")
		}
	}
	claim := objects[slices.IndexFunc(objects, isMarkedDrifted)].GetName()
	run(t, objects.list(), "status", "--from", "-")
	expectNoLeak(t, objects.list(), "dump", "dump -o yaml", "status -o json", "explain "+claim, "snapshot "+claim, "why "+claim,
		"gate --print-input", "workloads -o json", "history -o json", "plan -f "+clusters+"aws-live/class.json")
}

func TestNoErrorQuotesALineOfUserData(t *testing.T) {
	t.Parallel()
	const head = "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: a, uid: a}\n---\n" +
		"apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata:\n  name: a\nspec:\n  userData: |\n    #!/bin/sh\n"
	for _, line := range []string{
		"export TOKEN=%", "%: x", "echo %: x", "*%", "&% *%", "- %", "!!int %", "!% !x", `"%`, `"\%"`, "[%", "{%: 1, %: 2}", "? %", "%%", "<<: %", "\t%", "@%", "%: *%",
	} {
		line = strings.ReplaceAll(line, "%", planted)
		for _, indent := range []string{"", " ", "  ", "   "} {
			for _, times := range []int{1, 2} {
				expectNoLeak(t, head+strings.Repeat(indent+line+"\n", times), "dump")
			}
		}
	}
}
