package provider

import (
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/karpenter/pkg/apis"
)

// NodePoolSpec describes the spec of a NodePool, with the shape and defaults of the CRD that
// Karpenter embeds.
func NodePoolSpec() Field {
	i := slices.IndexFunc(apis.CRDs, func(crd *apiextensionsv1.CustomResourceDefinition) bool {
		return crd.Spec.Names.Kind == "NodePool"
	})
	spec := fromSchema("spec", apis.CRDs[i].Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"])
	spec.Effect = EffectNone

	// What a CRD cannot say.
	spec.at("template").Effect = EffectDrift
	spec.at("template.metadata").ZeroIsAbsent = true
	spec.at("template.spec.requirements.values").ZeroIsAbsent = true
	requirements := spec.at("template.spec.requirements")
	requirements.Effect, requirements.Key = EffectSelector, []string{"key"}
	for _, path := range []string{"template.spec.taints", "template.spec.startupTaints"} {
		spec.at(path).Key = []string{"key", "effect"}
		spec.at(path + ".value").ZeroIsAbsent = true
	}
	for _, path := range []string{
		"template.spec.expireAfter", "template.spec.terminationGracePeriod",
		"disruption.consolidateAfter", "disruption.budgets.duration",
	} {
		spec.at(path).Type = Duration
	}
	// Karpenter 1.15 accepts more: it defaults consolidateAfter, and budgets node repair too.
	spec.at("disruption.consolidateAfter").Default = "0s"
	reasons := spec.at("disruption.budgets.reasons").Elem
	if !slices.Contains(reasons.Enum, "Unhealthy") {
		reasons.Enum = append(reasons.Enum, "Unhealthy")
	}
	return spec
}

// NodePoolSpec is the package's [NodePoolSpec] with this provider's own defaults.
func (r *Rules) NodePoolSpec() Field {
	spec := NodePoolSpec()
	if r.ExpireAfter != "" {
		spec.at("template.spec.expireAfter").Default = r.ExpireAfter
	}
	return spec
}

// at returns the field at a dotted path, looking through lists.
func (f *Field) at(path string) *Field {
	for name := range strings.SplitSeq(path, ".") {
		if f.Type == List {
			f = f.Elem
		}
		f = f.field(name)
	}
	return f
}

// FromSchema gives the shape and defaults of a CRD's field. A schema cannot say what an edit does.
func FromSchema(schema apiextensionsv1.JSONSchemaProps) Field { return fromSchema("", schema) }

func fromSchema(name string, schema apiextensionsv1.JSONSchemaProps) Field {
	f := Field{Name: name, Pattern: schema.Pattern, Min: schema.Minimum, Max: schema.Maximum}
	if schema.Default != nil {
		f.Default = fromJSON(*schema.Default)
	}
	for _, raw := range schema.Enum {
		if value, ok := fromJSON(raw).(string); ok {
			f.Enum = append(f.Enum, value)
		}
	}
	switch {
	case schema.XIntOrString:
		f.Type = Quantity
	case schema.Type == "string":
		f.Type = String
	case schema.Type == "boolean":
		f.Type = Bool
	case schema.Type == "integer":
		f.Type = Int64
	case schema.Type == "array" && schema.Items != nil && schema.Items.Schema != nil:
		f.Type, f.Elem = List, new(fromSchema("", *schema.Items.Schema))
	case schema.AdditionalProperties != nil && schema.AdditionalProperties.Schema != nil:
		f.Type, f.Elem = Map, new(fromSchema("", *schema.AdditionalProperties.Schema))
	case schema.Type == "object" && schema.XPreserveUnknownFields == nil:
		f.Type = Object
		for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
			member := fromSchema(name, schema.Properties[name])
			member.Required = slices.Contains(schema.Required, name)
			f.Fields = append(f.Fields, member)
		}
	}
	return f
}

func fromJSON(raw apiextensionsv1.JSON) any {
	var value any
	_ = json.Unmarshal(raw.Raw, &value) // These bytes were parsed when the CRD was.
	return value
}
