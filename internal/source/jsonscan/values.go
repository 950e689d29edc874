package jsonscan

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"strconv"
)

const (
	wantString  = "a string"
	wantObject  = "an object"
	wantList    = "a list"
	wantInteger = "a whole number"
	wantBool    = "true or false"

	internSlots = 1 << 13
)

// text consumes the string at the cursor and returns its content.
func (s *Scanner) text() []byte {
	start := s.pos
	end, plain := s.endOfString(start)
	s.pos = end
	if plain {
		return s.data[start+1 : end-1]
	}
	var unescaped string
	if s.err == nil {
		s.Fail(start, json.Unmarshal(s.data[start:end], &unescaped))
	}
	return []byte(unescaped)
}

// Bytes decodes a string. The result is valid while the data is.
func (s *Scanner) Bytes() []byte {
	if s.Peek() != '"' {
		s.mismatch(wantString)
		return nil
	}
	return s.text()
}

// Text decodes a string that is unlikely to be seen again, such as a UID.
func (s *Scanner) Text() string { return string(s.Bytes()) }

// Symbol decodes a string that is likely to recur, and shares its memory.
func (s *Scanner) Symbol() string { return s.intern(s.Bytes()) }

// intern uses a table of fixed size in which the newest string wins its slot.
func (s *Scanner) intern(b []byte) string {
	if len(b) > 256 {
		return string(b)
	}
	if s.interned == nil {
		s.interned = new([internSlots]string)
	}
	slot := &s.interned[maphash.Bytes(s.seed, b)%internSlots]
	if *slot != string(b) {
		*slot = string(b)
	}
	return *slot
}

// Int decodes a whole number that fits in the given number of bits.
func (s *Scanner) Int(bitSize int) int64 {
	start := s.Start()
	if s.Skip(); s.err != nil || s.data[start] == 'n' {
		return 0
	}
	n, err := strconv.ParseInt(string(s.Since(start)), 10, bitSize)
	if err != nil {
		s.Fail(start, Mismatch(wantInteger, s.Since(start)))
	}
	return n
}

// Bool decodes a boolean.
func (s *Scanner) Bool() bool {
	c := s.Peek()
	if c != 't' && c != 'f' {
		s.mismatch(wantBool)
		return false
	}
	s.Skip()
	return c == 't'
}

// Untyped decodes any value as unstructured objects hold it: whole numbers are
// int64 and others float64.
func (s *Scanner) Untyped() any { return s.untyped(0) }

func (s *Scanner) untyped(depth int) any {
	c, start := s.Peek(), s.pos
	if depth == MaxDepth && (c == '{' || c == '[') {
		s.Fail(start, ErrTooDeep)
		return nil
	}
	switch c {
	case '{':
		object := map[string]any{}
		for m := s.Object(); m.advance(); {
			key := s.intern(m.Key)
			if _, seen := object[key]; seen {
				s.Fail(s.Start(), DuplicateKey(key))
			}
			object[key] = s.untyped(depth + 1)
		}
		return object
	case '[':
		list := []any{}
		for e := s.Array(); e.Next(); {
			list = append(list, s.untyped(depth+1))
		}
		return list
	case '"':
		return s.Symbol()
	case 't', 'f':
		return s.Bool()
	}
	if s.Skip(); s.err != nil || c == 'n' {
		return nil
	}
	number := string(s.Since(start))
	if n, err := strconv.ParseInt(number, 10, 64); err == nil {
		return n
	}
	f, err := strconv.ParseFloat(number, 64)
	if err != nil {
		s.Fail(start, fmt.Errorf("the number %.40s is out of range", number))
	}
	return f
}
