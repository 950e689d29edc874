package admission_test

import (
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/nodedrift/nodedrift/admission"
)

func ExampleAdmit() {
	var schema apiextensionsv1.JSONSchemaProps
	if err := yaml.Unmarshal([]byte(`
type: object
properties:
  spec:
    type: object
    properties:
      disk: {type: string, default: 80Gi}
      region: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: it cannot change}]}
`), &schema); err != nil {
		panic(err)
	}
	class := func(region string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "example.com/v1", "kind": "ExampleNodeClass", "spec": map[string]any{"region": region},
		}}
	}

	stored, faults, err := admission.Admit(&schema, class("south"), class("north"))
	if err != nil {
		panic(err)
	}
	fmt.Println(stored.Object["spec"])
	fmt.Println(faults.ToAggregate())
	// Output:
	// map[disk:80Gi region:south]
	// spec.region: Invalid value: "south": it cannot change
}
