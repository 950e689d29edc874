package source

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// store holds the newest copy of each object of one kind.
type store struct {
	entries  []entry
	index    index
	nameless int
}

type entry struct {
	object metav1.Object
	whole  *unstructured.Unstructured // where it is wanted
	origin *origin
}

type objectKey struct{ namespace, name string }

func (e entry) key() objectKey { return objectKey{e.object.GetNamespace(), e.object.GetName()} }

func (st *store) find(key objectKey) (int, bool) {
	i, ok := st.index.candidate(key)
	return i, ok && i < len(st.entries) && st.entries[i].key() == key
}

func (st *store) get(key objectKey) (entry, bool) {
	if i, seen := st.find(key); seen {
		return st.entries[i], true
	}
	return entry{}, false
}

func (st *store) put(e entry) error {
	key := e.key()
	i, seen := st.find(key)
	if !seen || key.name == "" {
		if key.name == "" {
			// Each takes a kilobyte, and "{}" is enough to make one.
			if st.nameless++; st.nameless > 1000 {
				return errors.New("metadata.name is missing")
			}
		}
		if !seen {
			st.index.add(key, len(st.entries))
		}
		if len(st.entries) == cap(st.entries) {
			st.entries = slices.Grow(st.entries, len(st.entries)) // Smaller steps leave five times its size in garbage.
		}
		st.entries = append(st.entries, e)
		return nil
	}
	old := st.entries[i]
	order := compareAge(e.object, old.object)
	if order == 0 && (!reflect.DeepEqual(e.object, old.object) || !reflect.DeepEqual(e.whole, old.whole)) {
		if e.object.GetResourceVersion() == "" {
			return errors.New("given twice with different contents, and neither has a resourceVersion to tell which is newer: remove one")
		}
		// One copy was redacted or came through another API. Either will do, but
		// the order of the input must not decide.
		order = bytes.Compare(e.encoded(), old.encoded())
	}
	if order > 0 {
		st.entries[i] = e
	}
	return nil
}

func (e entry) encoded() []byte {
	encoded, _ := json.Marshal([]any{e.object, e.whole}) // it was decoded from JSON
	return encoded
}

func (st *store) remove(e entry) {
	i, seen := st.find(e.key())
	if !seen || compareAge(e.object, st.entries[i].object) < 0 {
		return
	}
	last := len(st.entries) - 1
	st.index.remove(e.key())
	if moved := st.entries[last]; i != last {
		st.entries[i] = moved
		st.index.remove(moved.key())
		st.index.add(moved.key(), i)
	}
	st.entries[last] = entry{}
	st.entries = st.entries[:last]
}

func (st *store) whole() []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	for _, e := range st.entries {
		if e.whole != nil {
			objects = append(objects, e.whole)
		}
	}
	return objects
}

// compareAge is positive when a is the newer of two objects with one name.
func compareAge(a, b metav1.Object) int {
	created := 0
	if a.GetUID() != b.GetUID() {
		created = a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
	}
	return cmp.Or(created, cmp.Compare(revision(a), revision(b)), cmp.Compare(a.GetGeneration(), b.GetGeneration()))
}

func revision(object metav1.Object) uint64 {
	n, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64) // 0 for none
	return n
}
