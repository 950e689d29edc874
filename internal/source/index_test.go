package source

import (
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// So many keys have some ten collisions of their hashes.
func TestAStoreKeepsKeysWithEqualHashesApart(t *testing.T) {
	const count = 300_000
	var st store
	named := func(i int) entry { return entry{object: &metav1.ObjectMeta{Name: strconv.Itoa(i)}} }
	for i := range count {
		if err := st.put(named(i)); err != nil {
			t.Fatal(err)
		}
	}
	for i := 0; i < count; i += 2 {
		st.remove(named(i))
	}
	for i := range count {
		if _, found := st.get(named(i).key()); found != (i%2 == 1) {
			t.Fatalf("%d: found is %v", i, found)
		}
	}
}
