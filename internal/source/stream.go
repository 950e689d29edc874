package source

import (
	"bytes"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
)

// Stream decodes what an API server sends for one resource, and keeps none of it. Its objects share
// memory with each other. It is not safe for concurrent use.
type Stream struct {
	scanner *jsonscan.Scanner
	decoder *decoder
}

// NewStream returns a Stream that has decoded nothing.
func NewStream() *Stream { return &Stream{jsonscan.New(nil), newDecoder()} }

// Page is a page of a list, or a watch event.
type Page struct {
	// Objects leaves out those of no interest. NodePools and NodeClasses are whole and unstructured.
	Objects []runtime.Object
	// Deleted says that the event is of a deletion.
	Deleted bool

	Continue, ResourceVersion string
}

// Decode takes a name for errors.
func (st *Stream) Decode(name string, data []byte) (Page, error) {
	sink := pageSink{decoder: st.decoder}
	w := walker{sink: &sink, paged: true}
	err := w.read(name, bytes.NewReader(data), st.scanner)
	sink.Continue, sink.ResourceVersion = w.continueToken, w.resourceVersion
	return sink.Page, err
}

type pageSink struct {
	Page
	decoder *decoder
}

func (*pageSink) listed(typeMeta, *DumpHeader) {}

func (p *pageSink) take(s *jsonscan.Scanner, it item) {
	var object runtime.Object
	if isKnown(it.groupKind()) && it.kind != kindNodePool {
		object, _ = p.decoder.decode(s, it.typeMeta).(runtime.Object)
	} else if fields, ok := s.Untyped().(map[string]any); ok {
		fields["apiVersion"], fields["kind"] = it.apiVersion, it.kind
		object = &unstructured.Unstructured{Object: fields}
	}
	if object != nil && s.Err() == nil {
		p.Objects, p.Deleted = append(p.Objects, object), it.deleted
	}
}
