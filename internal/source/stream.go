package source

import (
	"io"
	"maps"
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
)

// Stream decodes what an API server sends for one resource, and keeps none of it. Its objects share
// memory with each other, so keep it for as long as they are kept.
type Stream struct {
	mutex   sync.Mutex
	scanner *jsonscan.Scanner
	decoder *decoder
	// siblings has what the last pod of each owner had in common with the others. The decoder shares
	// that only between neighbours, and a watch brings pods in any order.
	siblings map[types.UID]sibling
}

type sibling struct {
	labels map[string]string
	owners []metav1.OwnerReference
}

// mostOwners bounds siblings, which starts afresh when it is full.
const mostOwners = 20_000

// NewStream returns a Stream that has decoded nothing.
func NewStream() *Stream { return &Stream{scanner: jsonscan.New(nil), decoder: newDecoder()} }

// Page is a page of a list, or a watch event.
type Page struct {
	// Objects leaves out those of no interest. NodePools and NodeClasses are whole and unstructured.
	Objects []runtime.Object
	// Deleted says that the event is of a deletion.
	Deleted bool

	Continue, ResourceVersion string
}

// Decode takes a name for errors.
func (st *Stream) Decode(name string, r io.Reader) (Page, error) {
	st.mutex.Lock()
	defer st.mutex.Unlock()
	sink := pageSink{decoder: st.decoder}
	w := walker{sink: &sink, paged: true}
	err := w.read(name, r, st.scanner)
	sink.Continue, sink.ResourceVersion = w.continueToken, w.resourceVersion
	for _, object := range sink.Objects {
		if pod, ok := object.(*corev1.Pod); ok && len(pod.OwnerReferences) > 0 {
			st.share(pod)
		}
	}
	return sink.Page, err
}

func (st *Stream) share(pod *corev1.Pod) {
	if st.siblings == nil || len(st.siblings) > mostOwners {
		st.siblings = map[types.UID]sibling{}
	}
	last := st.siblings[pod.OwnerReferences[0].UID]
	if maps.Equal(last.labels, pod.Labels) {
		pod.Labels = last.labels
	}
	if reflect.DeepEqual(last.owners, pod.OwnerReferences) {
		pod.OwnerReferences = last.owners
	}
	st.siblings[pod.OwnerReferences[0].UID] = sibling{pod.Labels, pod.OwnerReferences}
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
