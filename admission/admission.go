package admission

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
)

// Admit returns a manifest as the API server would store it, reduced to its type, name and spec, and
// what the server would refuse in it. A field that the schema lacks is refused, as kubectl has it.
//
// live is the object that the manifest replaces, or nil. Rules on changes are checked against it,
// and a fault that it already has is let through. A rule that could not be run gives a fault of type
// [field.ErrorTypeInternal]. The error is for a schema that cannot be used.
func Admit(schema *apiextensionsv1.JSONSchemaProps, manifest, live *unstructured.Unstructured) (*unstructured.Unstructured, field.ErrorList, error) {
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(schema, &props, nil); err != nil {
		return nil, nil, err
	}
	shape, err := structural.NewStructural(&props)
	if err != nil {
		return nil, nil, err
	}
	// The server's code takes this for granted.
	if errs := structural.ValidateStructural(nil, shape); len(errs) > 0 {
		return nil, nil, errs.ToAggregate()
	}
	validator, _, err := validation.NewSchemaValidator(&props)
	if err != nil {
		return nil, nil, err
	}
	object, faults := decode(manifest, shape)

	var before any // Rules on changes are skipped if this is nil.
	var ratcheting []cel.Option
	if live == nil {
		faults = append(faults, validation.ValidateCustomResource(nil, object, validator)...)
		faults = append(faults, listtype.ValidateListSetsAndMaps(nil, shape, object)...)
	} else {
		old, _ := decode(live, shape)
		pair := common.NewCorrelatedObject(object, old, &model.Structural{Structural: shape})
		before, ratcheting = old, []cel.Option{cel.WithRatcheting(pair)}
		faults = append(faults, validation.ValidateCustomResourceUpdate(nil, object, old, validator, validation.WithRatcheting(pair))...)
		if len(listtype.ValidateListSetsAndMaps(nil, shape, old)) == 0 {
			faults = append(faults, listtype.ValidateListSetsAndMaps(nil, shape, object)...)
		}
	}
	if !slices.ContainsFunc(faults, stopsRules) {
		rules := cel.NewValidator(shape, true, celconfig.PerCallLimit)
		broken, _ := rules.Validate(context.Background(), nil, shape, object, before, celconfig.RuntimeCELCostBudget, ratcheting...)
		for _, fault := range broken {
			// The server compiled it, so it uses a function that is newer than this code.
			if strings.HasPrefix(fault.Detail, "rule compile error") {
				fault.Type = field.ErrorTypeInternal
			}
			faults = append(faults, fault)
		}
	}
	return &unstructured.Unstructured{Object: object}, faults, nil
}

// decode takes the steps that come before validation, on a copy.
func decode(o *unstructured.Unstructured, shape *structural.Structural) (object map[string]any, faults field.ErrorList) {
	// Through JSON, as in a request: 10.0 arrives as a whole number.
	data, err := json.Marshal(map[string]any{
		"apiVersion": o.GetAPIVersion(), "kind": o.GetKind(), "metadata": map[string]string{"name": o.GetName()}, "spec": o.Object["spec"],
	})
	if err == nil {
		err = json.Unmarshal(data, &object)
	}
	if err != nil {
		return map[string]any{}, field.ErrorList{field.Invalid(field.NewPath("spec"), field.OmitValueType{}, err.Error())}
	}
	if object["spec"] == nil {
		delete(object, "spec")
	}
	for _, path := range pruning.PruneWithOptions(object, shape, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}) {
		faults = append(faults, field.Forbidden(field.NewPath(path), "the cluster's schema has no such field: check the spelling and the indentation"))
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(object, shape)
	defaulting.Default(object, shape)
	return object, faults
}

// stopsRules is true of a fault after which the server does not run the CEL rules, as they could
// not rely on the types and sizes of their values.
func stopsRules(fault *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid,
	}, fault.Type)
}
