package jsonscan

import "hash/maphash"

// The lists and maps of neighbouring objects are seldom equal, but they run
// alike: the same label follows the same label, at the same indentation. So each
// string remembers what came after it last time, and if the same bytes come now,
// one comparison replaces scanning, validating and interning them.

// run is a string with its white space and punctuation. That gives each role a
// shape of its own, so a run is only predicted where it is valid: a key ends in
// a colon, a later key or element begins with a comma, and only a map's value or
// a list's first element has neither.
type run struct {
	json  string
	text  string
	next  *run // the following element or key
	value *run // the value of a key
}

const (
	maxRuns    = 1 << 14
	maxRunSize = 512
)

// find returns the run that ends at the cursor. The newest run wins its slot.
func (s *Scanner) find(start int, text []byte) *run {
	json := s.Since(start)
	if len(json) > maxRunSize {
		return &run{text: string(text)}
	}
	if s.runs == nil {
		s.runs = new([maxRuns]*run)
	}
	slot := &s.runs[maphash.Bytes(s.seed, json)%maxRuns]
	if old := *slot; old == nil || old.json != string(json) {
		if old != nil {
			old.next, old.value = nil, nil // or chains of evicted runs would pile up
		}
		*slot = &run{json: string(json), text: string(text)}
	}
	return *slot
}

// follows consumes r if it is next.
func (s *Scanner) follows(r *run) bool {
	if r == nil || r.json == "" || len(s.data)-s.pos < len(r.json) || string(s.data[s.pos:s.pos+len(r.json)]) != r.json {
		return false
	}
	s.pos += len(r.json)
	return true
}

// Strings decodes a list of strings. An empty list is not nil.
func (s *Scanner) Strings() []string {
	if s.Peek() != '[' {
		s.mismatch(wantList)
		return nil
	}
	s.scratch = s.scratch[:0]
	for e, last := s.Array(), (&run{}); ; {
		if start := s.pos; !s.follows(last.next) {
			if !e.Next() {
				break
			}
			text := s.Bytes()
			if s.err != nil {
				return nil
			}
			last.next = s.find(start, text)
		}
		last = last.next
		s.scratch = append(s.scratch, last.text)
	}
	list := make([]string, len(s.scratch))
	copy(list, s.scratch)
	return list
}

// StringMap decodes an object of strings. An empty object is not nil.
func (s *Scanner) StringMap() map[string]string {
	if s.Peek() != '{' {
		s.mismatch(wantObject)
		return nil
	}
	opening := s.pos
	s.scratch = s.scratch[:0]
	for m, key := s.Object(), (&run{}); ; {
		if start := s.pos; !s.follows(key.next) {
			if !m.advance() {
				break
			}
			key.next = s.find(start, m.Key)
		}
		key = key.next
		if start := s.pos; !s.follows(key.value) {
			text := s.Bytes()
			if s.err != nil {
				return nil
			}
			key.value = s.find(start, text)
		}
		s.scratch = append(s.scratch, key.text, key.value.text)
	}
	pairs := make(map[string]string, len(s.scratch)/2)
	for i := 0; i < len(s.scratch); i += 2 {
		if pairs[s.scratch[i]] = s.scratch[i+1]; len(pairs) <= i/2 {
			s.Fail(opening, DuplicateKey(s.scratch[i]))
			break
		}
	}
	return pairs
}
