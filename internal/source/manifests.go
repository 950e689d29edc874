package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodedrift/nodedrift/internal/source/jsonscan"
)

// Manifest is an object as it was written, and where.
type Manifest struct {
	File   string
	Line   int
	Object *unstructured.Unstructured
	// text is the object as JSON, with every value on the line on which it was written.
	text []byte
}

// Find returns the line of a field, given as the API server names it, and its value as JSON. For a
// field that is not there it returns the line of the nearest parent that is, and nil.
func (m Manifest) Find(path string) (line int, value []byte) {
	s := jsonscan.New(m.text)
	at := 0
	for path != "" {
		start, rest := -1, path
		try := func(name string) {
			for _, spelling := range []string{name, "." + name, "[" + name + "]"} {
				// A name may hold dots, so the longest wins.
				if after, ok := strings.CutPrefix(path, spelling); ok && len(after) < len(rest) && (after == "" || after[0] == '.' || after[0] == '[') {
					at, start, rest = s.Offset(), s.Start(), after
				}
			}
			s.Skip()
		}
		switch s.Peek() {
		case '{':
			for members := s.Object(); members.Next(); {
				try(string(members.Key))
			}
		case '[':
			for i, elements := 0, s.Array(); elements.Next(); i++ {
				s.Start()
				try(strconv.Itoa(i))
			}
		}
		if start < 0 {
			break
		}
		s.Seek(start)
		if path = rest; path == "" {
			s.Skip()
			value = s.Since(start)
		}
	}
	return m.Line + bytes.Count(m.text[:at], []byte{'\n'}), value
}

// Manifests returns, in the order written and with any duplicates, the NodePools
// in the given paths and the objects that may be NodeClasses: those whose kind
// ends in NodeClass or is referred to by one of the pools, and custom resources
// without a namespace, to which a pool elsewhere might refer. Paths are as for
// [Load]. All else is ignored, unless it is a NodePool or NodeClass with a slip
// in its apiVersion or kind.
func Manifests(paths []string, stdin io.Reader) ([]Manifest, error) {
	found := manifestSink{referenced: map[schema.GroupKind]bool{}}
	if err := readPaths(paths, stdin, &found); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(found.manifests, func(m Manifest) bool {
		gk := m.Object.GroupVersionKind().GroupKind()
		return m.Object.GetNamespace() != "" && gk.Kind != kindNodePool && !namedNodeClass(gk.Kind) && !found.referenced[gk]
	}), nil
}

// ReadManifests is [Manifests] for one text. It keeps the custom resources that have a namespace too.
func ReadManifests(name string, text []byte) ([]Manifest, error) {
	found := manifestSink{referenced: map[schema.GroupKind]bool{}}
	w := walker{sink: &found}
	err := w.read(name, bytes.NewReader(text), jsonscan.New(nil))
	return found.manifests, err
}

type manifestSink struct {
	manifests  []Manifest
	referenced map[schema.GroupKind]bool
}

func (*manifestSink) listed(typeMeta, *DumpHeader) {}

func (k *manifestSink) take(s *jsonscan.Scanner, it item) {
	start := s.Start()
	fields, ok := s.Untyped().(map[string]any)
	if !ok || s.Err() != nil {
		return
	}
	object := &unstructured.Unstructured{Object: fields}
	t := typeMeta{object.GetAPIVersion(), object.GetKind()}.or(it.typeMeta)
	if err := checkType(t); err != nil {
		s.Fail(start, err)
		return
	}
	gk := t.groupKind()
	ref, _, _ := unstructured.NestedFieldNoCopy(fields, "spec", "template", "spec", "nodeClassRef")
	isPool := gk.Group == karpenterGroup && gk.Kind == kindNodePool
	if ref != nil && !isPool && fields["metadata"] != nil && (gk.Kind == kindNodePool || gk.Group == karpenterGroup || t == typeMeta{}) {
		s.Fail(start, fmt.Errorf("%w: it needs apiVersion %s and kind %s", errLooksLikePool, karpenterVersion, kindNodePool))
		return
	}
	if !isPool && !namedNodeClass(gk.Kind) && (gk.Kind == "" || !couldBeNodeClass(gk)) {
		return
	}
	if ref, ok := ref.(map[string]any); ok && isPool {
		group, _ := ref["group"].(string)
		kind, _ := ref["kind"].(string)
		k.referenced[schema.GroupKind{Group: group, Kind: kind}] = true
	}
	object.SetAPIVersion(t.apiVersion)
	object.SetKind(t.kind)
	k.manifests = append(k.manifests, Manifest{File: it.in.name, Line: it.in.line(), Object: object, text: bytes.Clone(s.Since(start))})
}

var errLooksLikePool = errors.New("this has the spec of a Karpenter NodePool")
