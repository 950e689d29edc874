package aws_test

import (
	"fmt"
	"maps"
	"slices"

	"github.com/aws/karpenter-provider-aws/pkg/apis"
	"github.com/samber/lo"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"
)

type object = map[string]any

// node is one field of the provider's CRD. Specs and edits are made from it, so that a field which
// our table lacks is still edited.
type node struct {
	apiextensionsv1.JSONSchemaProps
	name string
}

func specSchema() node {
	return node{apis.CRDs[0].Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"], "spec"}
}

func (n node) members() []string { return slices.Sorted(maps.Keys(n.Properties)) }

// child is a member of an object, a value of a map or an element of a list.
func (n node) child(name string) node {
	switch {
	case n.Items != nil:
		return node{*n.Items.Schema, n.name}
	case n.AdditionalProperties != nil:
		return node{*n.AdditionalProperties.Schema, n.name}
	}
	return node{n.Properties[name], name}
}

func decode(raw apiextensionsv1.JSON) (value any) {
	lo.Must0(json.Unmarshal(raw.Raw, &value))
	return value
}

// scalars lists values to try, with a zero and two spellings of one value where the type has them.
// It returns nil for a container.
func (n node) scalars() []any {
	switch {
	case len(n.Enum) > 0:
		return lo.Map(n.Enum, func(raw apiextensionsv1.JSON, _ int) any { return decode(raw) })
	case n.Type == "object" || n.Type == "array":
		return nil
	case n.Type == "boolean":
		return []any{true, false}
	case n.Type == "integer":
		return []any{int64(7), int64(1), int64(0)}
	case n.name == "alias":
		return []any{"al2023@v1", "al2023@latest", "bottlerocket@v1", "al2@v1", "windows2019@latest", "windows2022@latest", "windows2025@latest"}
	case n.name == "volumeSize":
		return []any{"1024Gi", "1Ti", "1000G", "1T", "20Gi"}
	case n.name == "evictionSoftGracePeriod":
		return []any{"1m", "60s", "2h", "0s"}
	}
	return []any{"a", "b", ""}
}

// full has every field set.
func (n node) full() any {
	switch {
	case n.scalars() != nil:
		return n.scalars()[0]
	case n.Items != nil:
		return []any{n.child("").full()}
	case n.AdditionalProperties != nil:
		return object{"key": n.child("").full()}
	}
	return lo.SliceToMap(n.members(), func(name string) (string, any) { return name, n.child(name).full() })
}

// edit is a new value for a field.
type edit struct {
	name  string
	value any
}

// edits changes one thing at a time in a value from [node.full].
func (n node) edits(path string, value any) []edit {
	var out []edit
	switch value := value.(type) {
	case object:
		out = append(out, edit{path + "={}", object{}})
		for _, name := range slices.Sorted(maps.Keys(value)) {
			out = append(out, edit{path + "." + name + " removed", lo.OmitByKeys(value, []string{name})})
			for _, e := range n.child(name).edits(path+"."+name, value[name]) {
				out = append(out, edit{e.name, lo.Assign(value, object{name: e.value})})
			}
		}
	case []any:
		out = append(out, edit{path + "=[]", []any{}})
		for _, e := range n.child("").edits(path+"[0]", value[0]) {
			out = append(out, edit{e.name, []any{e.value}})
		}
	default:
		for _, scalar := range n.scalars()[1:] {
			out = append(out, edit{fmt.Sprintf("%s=%v", path, scalar), scalar})
		}
	}
	return out
}

func (n node) draw(t *rapid.T) any {
	if n.scalars() != nil {
		return rapid.SampledFrom(n.scalars()).Draw(t, n.name)
	}
	if n.Items != nil {
		return lo.Times(rapid.IntRange(0, 3).Draw(t, "length"), func(int) any { return n.child("").draw(t) })
	}
	out := object{}
	for _, name := range n.keys() {
		if rapid.Bool().Draw(t, "has "+name) {
			out[name] = n.child(name).draw(t)
		}
	}
	return out
}

func (n node) keys() []string {
	if n.AdditionalProperties != nil {
		return []string{"x", "y"}
	}
	return n.members()
}

// mutate returns a copy of value with one edit at a random depth.
func (n node) mutate(t *rapid.T, value any) any {
	switch value := value.(type) {
	case object:
		name := rapid.SampledFrom(n.keys()).Draw(t, "member")
		if rapid.IntRange(0, 4).Draw(t, "remove") == 4 {
			return lo.OmitByKeys(value, []string{name})
		}
		return lo.Assign(value, object{name: n.child(name).mutate(t, value[name])})
	case []any:
		if len(value) > 0 && rapid.Bool().Draw(t, "keep length") {
			out := rapid.Permutation(value).Draw(t, "order")
			if rapid.Bool().Draw(t, "edit element") {
				out[0] = n.child("").mutate(t, out[0])
			}
			return out
		}
	}
	return n.draw(t)
}

// stored returns a copy of value with the CRD's defaults.
func (n node) stored(value any) any {
	value = runtime.DeepCopyJSONValue(value)
	switch value := value.(type) {
	case object:
		for name, member := range n.Properties {
			if value[name] == nil && member.Default != nil {
				value[name] = decode(*member.Default)
			}
		}
		for name, member := range value {
			value[name] = n.child(name).stored(member)
		}
	case []any:
		for i, element := range value {
			value[i] = n.child("").stored(element)
		}
	}
	return value
}
