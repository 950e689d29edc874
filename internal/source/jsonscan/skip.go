package jsonscan

import (
	"encoding/binary"
	"math/bits"
)

// Eight bytes are examined at once by multiplying a byte with these.
const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// SkipSpace returns the index of the first byte from i that is not white space.
func SkipSpace(b []byte, i int) int {
	if i < len(b) && b[i] > ' ' {
		return i
	}
	return skipIndent(b, i)
}

func skipIndent(b []byte, i int) int {
	for i < len(b) {
		if c := b[i]; c > ' ' || (c != '\n' && c != ' ' && c != '\r' && c != '\t') {
			break
		}
		for i++; i+8 <= len(b); i += 8 {
			if other := binary.LittleEndian.Uint64(b[i:i+8]) ^ (lowBits * ' '); other != 0 {
				i += bits.TrailingZeros64(other) / 8
				break
			}
		}
	}
	return i
}

// Skip validates the next value and passes over it.
func (s *Scanner) Skip() {
	b, i, closers := s.data, s.pos, s.closers[:0]
	for {
		if i = SkipSpace(b, i); i >= len(b) {
			s.unexpected(i, "a value")
			return
		}
		opened := false
		switch c := b[i]; c {
		case '"':
			i, _ = s.endOfString(i)
		case '{', '[':
			if len(closers) == MaxDepth {
				s.Fail(i, ErrTooDeep)
				return
			}
			closers = append(closers, c+('}'-'{'))
			s.closers, opened = closers, true
			i++
		case 't':
			i = s.endOfWord(i, "true")
		case 'f':
			i = s.endOfWord(i, "false")
		case 'n':
			i = s.endOfWord(i, "null")
		default:
			i = s.endOfNumber(i)
		}

		var closer byte
		for {
			if len(closers) == 0 {
				s.pos = i
				return
			}
			closer = closers[len(closers)-1]
			if i = SkipSpace(b, i); i >= len(b) || b[i] != closer {
				break
			}
			closers, opened = closers[:len(closers)-1], false
			i++
		}
		if !opened {
			if i >= len(b) || b[i] != ',' {
				s.unexpected(i, "',' or '"+string(closer)+"'")
				return
			}
			i++
		}
		if closer == '}' {
			if i = SkipSpace(b, i); i >= len(b) || b[i] != '"' {
				s.unexpected(i, "a quoted key")
				return
			}
			i, _ = s.endOfString(i)
			if i = SkipSpace(b, i); i >= len(b) || b[i] != ':' {
				s.unexpected(i, "':'")
				return
			}
			i++
		}
	}
}

// endOfString returns the index after the string that opens at i, and whether
// it is ASCII without escapes. Like its siblings it returns len(data) on error.
func (s *Scanner) endOfString(i int) (end int, plain bool) {
	b := s.data
	plain = true
	for i++; ; {
		for ; i+8 <= len(b); i += 8 {
			// Subtraction borrows into the high bit of a byte that is too small.
			// It can also mark later bytes, but only the first mark is used.
			w := binary.LittleEndian.Uint64(b[i : i+8])
			quote, backslash := w^(lowBits*'"'), w^(lowBits*'\\')
			if marks := ((quote - lowBits) | (backslash - lowBits) | (w - lowBits*' ') | w) & highBits; marks != 0 {
				i += bits.TrailingZeros64(marks) / 8
				break
			}
		}
		switch {
		case i < len(b) && b[i] == '"':
			return i + 1, plain
		case i >= len(b) || b[i] < ' ':
			s.unexpected(i, "the rest of a string")
			return len(b), false
		case b[i] == '\\':
			i, plain = s.endOfEscape(i+1), false
		default:
			plain = plain && b[i] < 0x80
			i++
		}
	}
}

func (s *Scanner) endOfEscape(i int) int {
	b := s.data
	if i < len(b) {
		switch b[i] {
		case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
			return i + 1
		case 'u':
			end := i + 5
			for i++; i < len(b) && (isDigit(b[i]) || 'a' <= b[i]|0x20 && b[i]|0x20 <= 'f'); {
				if i++; i == end {
					return i
				}
			}
		}
	}
	s.unexpected(i, "an escape sequence")
	return len(b)
}

func (s *Scanner) endOfWord(i int, word string) int {
	for n := range len(word) {
		if i+n >= len(s.data) || s.data[i+n] != word[n] {
			s.unexpected(i+n, word)
			return len(s.data)
		}
	}
	return i + len(word)
}

// endOfNumber takes a number that touches the end of the data for truncated,
// since more digits may follow.
func (s *Scanner) endOfNumber(i int) int {
	b := s.data
	if b[i] == '-' {
		i++
	} else if !isDigit(b[i]) {
		s.unexpected(i, "a value")
		return len(b)
	}
	if i < len(b) && b[i] == '0' {
		i++
	} else {
		i = s.endOfDigits(i)
	}
	if i < len(b) && b[i] == '.' {
		i = s.endOfDigits(i + 1)
	}
	if i < len(b) && b[i]|0x20 == 'e' {
		if i++; i < len(b) && (b[i] == '+' || b[i] == '-') {
			i++
		}
		i = s.endOfDigits(i)
	}
	if i >= len(b) {
		s.Fail(len(b), ErrTruncated)
	}
	return i
}

func (s *Scanner) endOfDigits(i int) int {
	b, start := s.data, i
	for i < len(b) && isDigit(b[i]) {
		i++
	}
	if i == start {
		s.unexpected(i, "a digit")
		return len(b)
	}
	return i
}

func isDigit(c byte) bool { return c-'0' <= 9 }
