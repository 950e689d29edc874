// Package jsonscan walks JSON that is held in memory, decoding the values it is
// asked for and validating the rest. It exists because most bytes of a saved
// cluster are indentation and fields that nobody reads.
//
// It accepts the grammar of encoding/json and decodes as Kubernetes does: keys
// are case-sensitive, and null stands for any zero value. A key that is read
// twice in one object is an error.
package jsonscan

import (
	"errors"
	"fmt"
	"hash/maphash"
	"regexp"
)

// MaxDepth is how deeply a value may nest. The API server stops there too.
const MaxDepth = 10000

// A value takes up to some hundred times its size in memory, so these bound what is decoded of one
// object: the elements of its lists, and the objects in a part that becomes Kubernetes' large structs.
const (
	MaxElements = 500_000
	maxStructs  = 100_000
)

// ErrTooMany means that an object passes [MaxElements].
var ErrTooMany = errors.New("more values than any Kubernetes object has")

// ErrTruncated means that the data ended inside a value.
var ErrTruncated = errors.New("the input ends unexpectedly: it is truncated, so save it again")

// ErrTooDeep means that a value nests past [MaxDepth].
var ErrTooDeep = fmt.Errorf("nested deeper than the limit of %d levels", MaxDepth)

// Scanner is a cursor over JSON. After its first error every method returns a
// zero value and every loop ends, so callers check [Scanner.Err] once.
type Scanner struct {
	data     []byte
	pos      int
	err      error
	errAt    int
	elements int

	keys    [][]byte // the keys read so far in every open object
	closers []byte   // Skip's stack
	scratch []string

	seed     maphash.Seed
	interned *[internSlots]string
	runs     *[maxRuns]*run
}

// New returns a Scanner at the start of data.
func New(data []byte) *Scanner { return &Scanner{data: data, seed: maphash.MakeSeed()} }

// Reset moves to the start of new data and forgets any error.
func (s *Scanner) Reset(data []byte) {
	s.data, s.pos, s.err, s.errAt, s.elements, s.keys = data, 0, nil, 0, 0, s.keys[:0]
}

// Err returns the first error.
func (s *Scanner) Err() error { return s.err }

// ErrOffset returns where the first error is.
func (s *Scanner) ErrOffset() int { return s.errAt }

// Offset returns the position of the cursor.
func (s *Scanner) Offset() int { return s.pos }

// Start moves to the first byte of the next value and returns its position.
func (s *Scanner) Start() int {
	s.pos = SkipSpace(s.data, s.pos)
	return s.pos
}

// Seek moves the cursor, unless there has been an error.
func (s *Scanner) Seek(offset int) {
	if s.err == nil {
		s.pos = offset
	}
}

// Since returns the data from offset to the cursor, without copying it.
func (s *Scanner) Since(offset int) []byte { return s.data[offset:s.pos] }

// Fail records err at offset, unless it is nil or there is an earlier error.
func (s *Scanner) Fail(offset int, err error) {
	if s.err == nil && err != nil {
		s.err, s.errAt, s.pos = err, offset, len(s.data)
	}
}

// Peek returns the first byte of the next token, or 0 at the end.
func (s *Scanner) Peek() byte {
	if s.pos < len(s.data) && s.data[s.pos] > ' ' {
		return s.data[s.pos]
	}
	if s.pos = skipIndent(s.data, s.pos); s.pos < len(s.data) {
		return s.data[s.pos]
	}
	return 0
}

// Expect consumes the punctuation c.
func (s *Scanner) Expect(c byte) {
	if s.Peek() != c {
		s.unexpected(s.pos, fmt.Sprintf("%q", c))
		return
	}
	s.pos++
}

func (s *Scanner) unexpected(i int, want string) {
	if i >= len(s.data) {
		s.Fail(len(s.data), ErrTruncated)
		return
	}
	s.Fail(i, fmt.Errorf("malformed JSON: expected %s, found %q", want, s.data[i:i+1]))
}

// mismatch consumes a value that is not of the wanted type. Only null will do.
func (s *Scanner) mismatch(want string) {
	start := s.Start()
	if s.Skip(); s.err == nil && s.data[start] != 'n' {
		s.Fail(start, Mismatch(want, s.Since(start)))
	}
}

// Mismatch is the error for a valid JSON value that is not what was wanted.
func Mismatch(want string, value []byte) error {
	var found string
	switch value[0] {
	case '{':
		return fmt.Errorf("expected %s, found an object", want)
	case '[':
		return fmt.Errorf("expected %s, found a list", want)
	case '"':
		return fmt.Errorf("expected %s, found a string", want)
	case 'n':
		return fmt.Errorf("expected %s, found null", want)
	case 't', 'f':
		found = "the boolean " + string(value)
	default:
		found = fmt.Sprintf("the number %.40s", value)
	}
	if want == wantString {
		found += ": quote it"
	}
	return fmt.Errorf("expected %s, found %s", want, found)
}

// DuplicateKey is the error for a key that an object has twice.
func DuplicateKey(key string) error {
	return fmt.Errorf("duplicate key %q: remove one of the two", ShownKey(key))
}

var fieldOrLabel = regexp.MustCompile(`^\x{feff}?([a-z][a-zA-Z-]{0,39}|[a-z0-9.-]{1,60}\.[a-z]+/[a-z0-9.-]{1,63})$`)

// ShownKey hides a key that is neither a field's name nor a label's: a line of userData becomes a key
// when it is indented wrongly.
func ShownKey(key string) string {
	if !fieldOrLabel.MatchString(key) {
		return "(hidden)"
	}
	return key
}

// Members iterates over an object. After each Next the caller consumes the
// value, or calls Skip.
type Members struct {
	Key []byte // valid while the data is

	s             *Scanner
	base          int
	started, done bool
}

// Object opens an object. Null has no members.
func (s *Scanner) Object() Members {
	if s.Peek() != '{' {
		s.mismatch(wantObject)
		return Members{s: s, done: true}
	}
	s.pos++
	return Members{s: s, base: len(s.keys)}
}

// Resume continues an object when the cursor is behind one of its values.
func (s *Scanner) Resume() Members { return Members{s: s, base: len(s.keys), started: true} }

// Next moves to the next member's value.
func (m *Members) Next() bool {
	if !m.advance() {
		return false
	}
	s := m.s
	for _, key := range s.keys[m.base:] {
		if string(key) == string(m.Key) {
			s.Fail(s.Start(), DuplicateKey(string(key)))
			return false
		}
	}
	s.keys = append(s.keys, m.Key)
	return true
}

// advance is Next for callers that find duplicates themselves.
func (m *Members) advance() bool {
	s := m.s
	if m.done {
		return false
	}
	c := s.Peek()
	if c == '}' {
		s.pos++
		m.Close()
		return false
	}
	if m.started {
		if c != ',' {
			s.unexpected(s.pos, "',' or '}'")
			return false
		}
		s.pos++
		c = s.Peek()
	}
	m.started = true
	if c != '"' {
		s.unexpected(s.pos, "a quoted key")
		return false
	}
	m.Key = s.text()
	s.Expect(':')
	return s.err == nil
}

// Skip passes over the current value. Its key is forgotten, which keeps the
// search for duplicates short however many unknown keys there are.
func (m *Members) Skip() {
	m.Forget()
	m.s.Skip()
}

// Forget lets the current key come again. Call it before consuming the value.
func (m *Members) Forget() { m.s.keys = m.s.keys[:len(m.s.keys)-1] }

// Close abandons the object before its end.
func (m *Members) Close() {
	if !m.done {
		m.s.keys, m.done = m.s.keys[:m.base], true
	}
}

// Elements iterates over an array. After each Next the caller consumes a value.
type Elements struct {
	s             *Scanner
	started, done bool
}

// Array opens an array. Null has no elements.
func (s *Scanner) Array() Elements {
	if s.Peek() != '[' {
		s.mismatch(wantList)
		return Elements{done: true}
	}
	s.pos++
	return Elements{s: s}
}

// Next moves to the next element.
func (e *Elements) Next() bool {
	if e.done {
		return false
	}
	s := e.s
	switch c := s.Peek(); {
	case c == ']':
		s.pos++
		e.done = true
		return false
	case !e.started:
		e.started = true
	case c == ',':
		s.pos++
	default:
		s.unexpected(s.pos, "',' or ']'")
	}
	if s.elements++; s.elements > MaxElements {
		s.Fail(s.pos, ErrTooMany)
	}
	return s.err == nil
}
