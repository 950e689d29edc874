package jsonscan

import "bytes"

// Recent remembers the last few values of one field. When the same bytes come
// again they are compared, which is far quicker than scanning them, and the
// decoded value is shared. The zero value is ready to use.
type Recent[T any] struct {
	entries []recentEntry[T] // the most recently used first
}

type recentEntry[T any] struct {
	json  []byte
	value T
}

const (
	recentEntries = 16
	recentMaxSize = 64 << 10
)

// Decode consumes the next value and returns what decode makes of it.
func (r *Recent[T]) Decode(s *Scanner, decode func(*Scanner) T) T {
	// Only these end with a mark of their own: 1 is also how 12 begins.
	if c := s.Peek(); c != '{' && c != '[' && c != '"' {
		return decode(s)
	}
	start := s.pos
	for i := range r.entries {
		if known := r.entries[i].json; bytes.HasPrefix(s.data[start:], known) {
			s.pos += len(known)
			return r.promote(i).value
		}
	}
	value := decode(s)
	if s.err == nil && s.pos-start <= recentMaxSize {
		if len(r.entries) < recentEntries {
			r.entries = append(r.entries, recentEntry[T]{})
		}
		entry := r.promote(len(r.entries) - 1)
		entry.json, entry.value = append(entry.json[:0], s.Since(start)...), value
	}
	return value
}

func (r *Recent[T]) promote(i int) *recentEntry[T] {
	if i > 0 {
		entry := r.entries[i]
		copy(r.entries[1:], r.entries[:i])
		r.entries[0] = entry
	}
	return &r.entries[0]
}
