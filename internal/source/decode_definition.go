package source

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
)

var definitionType = typeMeta{apiextensionsv1.SchemeGroupVersion.String(), "CustomResourceDefinition"}

// decodeDefinition returns nil unless the CRD is of NodePools or of a NodeClass.
func (c *Collector) decodeDefinition(s *jsonscan.Scanner) metav1.Object {
	start := s.Start()
	var defined schema.GroupKind
	only(s, "spec", func() {
		for m := s.Object(); m.Next(); {
			switch string(m.Key) {
			case "group":
				defined.Group = s.Symbol()
			case "names":
				only(s, "kind", func() { defined.Kind = s.Symbol() })
			default:
				m.Skip()
			}
		}
	})
	if defined != (schema.GroupKind{Group: karpenterGroup, Kind: kindNodePool}) && !c.classes.includes(defined) {
		return nil
	}
	s.Seek(start)
	definition := jsonscan.Unmarshal[apiextensionsv1.CustomResourceDefinition](s)
	definition.TypeMeta = definitionType.meta()
	return &definition
}
